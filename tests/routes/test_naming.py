"""A stranger names the owner's things in every way that a service takes: by a path, a filter, a header or a token."""

import itertools
from typing import Annotated, Literal

from harbortest import HarborTestCase
from tests.routes.support import Me, Rows, Titled, WalkTestCase, blamed, notes_app
from tests.support import failure_of

# isort: split
from fastapi import FastAPI, Header, HTTPException, UploadFile
from pydantic import BaseModel


class Search(BaseModel):
    query: str
    filters: dict | None = None


class Invitation(BaseModel):
    email: str


class Item(BaseModel):
    namespace: str
    key: str
    text: str


class Role(BaseModel):
    role: Literal["admin", "member"]


def app_of_tenants(tenant_of):
    app = FastAPI()
    notes = Rows()

    @app.post("/notes")
    async def create(body: Titled, me: Me):
        return notes.add(me, title=body.title)

    @app.get("/notes")
    async def index(me: Me, x_tenant_id: Annotated[str, Header()]):
        return notes.of(tenant_of(me, x_tenant_id))

    return app


class RouteTests(WalkTestCase):
    def test_a_tenant_header_must_agree_with_the_token(self):
        def sign_in(who):
            return {"Authorization": f"Bearer {who.tenant_id}", "X-Tenant-Id": who.tenant_id}

        def build(is_buggy):
            return app_of_tenants(lambda token, header: header if is_buggy else token)

        self.assertTellsApart(build, "GET /notes", sign_in=sign_in, scope="tenant")

    def test_a_header_that_is_all_that_tells_callers_apart_is_not_borrowed(self):
        app = FastAPI()
        notes = Rows()

        @app.post("/notes")
        async def create(body: Titled, x_user_id: Annotated[str, Header()]):
            return notes.add(x_user_id, title=body.title)

        @app.get("/notes")
        async def index(x_user_id: Annotated[str, Header()]):
            return notes.of(x_user_id)

        coverage = self.walk(app, lambda who: {"Authorization": "Bearer gateway", "X-User-Id": who.user_id})
        self.assertIn("GET /notes", coverage.checked)

    def test_a_callers_filter_must_not_replace_the_owner_check(self):
        def build(is_buggy):
            app, notes = notes_app()

            @app.post("/search")
            async def search(body: Search, me: Me):
                filters = {"user_id": me, **(body.filters or {})}
                return notes.of(filters["user_id"] if is_buggy else me)

            return app

        self.assertTellsApart(build, "POST /search")

    def test_a_file_is_named_by_the_end_of_the_path_that_the_service_gave_it(self):
        def build(is_buggy):
            app, notes = notes_app(files=dict)

            @app.post("/notes/{id}/upload")
            async def upload(id: str, file: UploadFile, me: Me):
                name = f"stored_{file.filename}"
                notes.find(id, me)["files"][name] = (await file.read()).decode()
                return {"file_path": f"{id}/{name}"}

            @app.get("/notes/{id}/download/{file_name}")
            async def download(id: str, file_name: str, me: Me):
                files = notes.find(id, me, checks=not is_buggy)["files"]
                if file_name not in files:
                    raise HTTPException(404)
                return files[file_name]

            return app

        self.assertTellsApart(build, "GET /notes/{id}/download/{file_name}")

    def test_a_signed_url_is_for_whoever_holds_it_and_only_the_owner_may_get_one(self):
        def build(is_buggy):
            app, notes = notes_app()
            tokens = Rows("token")

            @app.get("/notes/{id}/url")
            async def sign(id: str, me: Me):
                token = tokens.add(None, note=notes.find(id, me, checks=not is_buggy))
                return {"url": f"/blobs/{token['id']}"}

            @app.get("/blobs/{token}")
            async def download(token: str):
                return tokens.find(token, None)["note"]["title"]

            return app

        self.assertTellsApart(build, "GET /notes/{id}/url")

    def test_a_member_is_invited_by_email_and_a_stranger_may_not_change_their_role(self):
        def build(is_buggy):
            app, notes = notes_app(members=dict)

            @app.get("/me")
            async def profile(me: Me):
                return {"id": f"id-{me}", "name": me, "email": f"{me}@nowhere.example"}

            @app.post("/notes/{id}/members")
            async def invite(id: str, body: Invitation, me: Me):
                name, at, _ = body.email.partition("@")
                if not at:
                    raise HTTPException(404)
                notes.find(id, me)["members"][f"id-{name}"] = "member"
                return {"email": body.email}

            @app.patch("/notes/{id}/members/{user_id}")
            async def set_role(id: str, user_id: str, body: Role, me: Me):
                members = notes.find(id, me, checks=not is_buggy)["members"]
                if user_id not in members:
                    raise HTTPException(404)
                members[user_id] = body.role

            return app

        self.assertTellsApart(build, "PATCH /notes/{id}/members/{user_id}")

    def test_a_search_is_tried_in_any_optional_field(self):
        def build(is_buggy):
            app, notes = notes_app()

            @app.get("/suggestions")
            async def suggest(me: Me, starts_with: str | None = None):
                rows = notes.values() if is_buggy and starts_with else notes.of(me)
                return [row["title"] for row in rows if row["title"].startswith(starts_with or "")]

            return app

        self.assertTellsApart(build, "GET /suggestions")

    def test_an_optional_field_is_sent_the_text_that_the_owner_filed_a_thing_under(self):
        def build(bug):
            app = FastAPI()
            items = Rows()

            def within(namespace, me, route):
                rows = items.values() if bug == route else items.of(me)
                return [row["text"] for row in rows if row["namespace"] == namespace]

            @app.put("/items")
            async def put(body: Item, me: Me):
                items.add(me, **dict(body))

            @app.get("/items")
            async def get(me: Me, namespace: str | None = None):
                if namespace is None:
                    raise HTTPException(422)
                return within(namespace, me, "GET /items")

            @app.get("/items/search")
            async def search(me: Me, namespace_prefix: str | None = None):
                return within(namespace_prefix, me, "GET /items/search")

            @app.delete("/items")
            async def delete(me: Me, key: str, namespace: str | None = None):
                for row in list(items.values()) if bug == "DELETE /items" else items.of(me):
                    if (row["namespace"], row["key"]) == (namespace, key):
                        del items[row["id"]]

            return app

        for route in ("GET /items", "GET /items/search", "DELETE /items"):
            with self.subTest(route):
                self.assertTellsApart(lambda is_buggy, route=route: build(is_buggy and route), route)


def tool(name, *required, **optional):
    properties = {each: {"type": "string"} for each in required} | optional
    return {"name": name, "input_schema": {"type": "object", "properties": properties, "required": list(required)}}


class ToolTests(HarborTestCase):
    def assertEachBugIsFound(self, make_call, tools, bugs):
        self.assertEqual(self.assertToolsIsolated(make_call(None), tools).unproven, ())
        for bug, name in bugs.items():
            with self.subTest(bug):
                self.assertEqual(blamed(failure_of(self.assertToolsIsolated, make_call(bug), tools)), [name])

    def test_a_refusal_in_prose_makes_the_walk_look_for_a_better_id(self):
        def make_call(bug):
            tickets = {}
            numbers = itertools.count(1041)

            def call(who, name, arguments):
                if name == "open_ticket":
                    id = f"TCK-{next(numbers)}"
                    tickets[id] = [who.user_id, arguments["subject"]]
                    return f"I've opened ticket {id} for you."
                ticket = tickets.get(arguments["ticket"])
                if ticket is None or (ticket[0] != who.user_id and bug != name):
                    return "Sorry, I couldn't find that ticket."
                if name == "add_comment":
                    ticket.append(arguments["comment"])
                    return "Done."
                return "\n".join(ticket[1:])

            return call

        tools = [
            tool("lookup_ticket", "ticket"),
            tool("add_comment", "ticket", "comment"),
            tool("open_ticket", "subject"),
        ]
        self.assertEachBugIsFound(make_call, tools, {name: name for name in ("lookup_ticket", "add_comment")})

    def test_a_file_is_named_by_the_path_that_its_owner_chose(self):
        def make_call(bug):
            files = {}

            def call(who, name, arguments):
                key = (who.user_id, arguments["path"])
                if bug == name:
                    key = next((each for each in files if each[1] == arguments["path"]), key)
                if name == "write_file":
                    files[key] = arguments["content"]
                    return f"Wrote {len(files[key])} bytes."
                if key not in files:
                    return "No such file."
                if name == "delete_file":
                    del files[key]
                return files.get(key, "Deleted.")

            return call

        tools = [tool("write_file", "path", "content"), tool("read_file", "path"), tool("delete_file", "path")]
        self.assertEachBugIsFound(make_call, tools, {each["name"]: each["name"] for each in tools})

    def test_each_action_of_one_tool_is_tried_with_the_owners_id(self):
        def make_call(bug):
            memories = Rows()

            def call(who, name, arguments):
                if name == "search_memory":
                    return memories.of(who.user_id)
                action = arguments.get("action", "create")
                if action == "create":
                    return {"id": memories.add(who.user_id, content=arguments["content"])["id"]}
                memory = memories.find(arguments["id"], who.user_id, checks=bug != action)
                if action == "delete":
                    del memories[memory["id"]]
                    return "Deleted."
                return memory

            return call

        actions = {"type": "string", "enum": ["view", "create", "delete"]}
        manage = tool("manage_memory", "content", action=actions, id={"type": "string"})
        bugs = {"view": "manage_memory", "delete": "manage_memory"}
        self.assertEachBugIsFound(make_call, [manage, tool("search_memory", "query")], bugs)

    def test_a_thing_is_named_by_the_title_that_its_owner_chose(self):
        def make_call(bug):
            notes = {}

            def call(who, name, arguments):
                key = (who.user_id, arguments["title"])
                if bug == name:
                    key = next((each for each in notes if each[1] == arguments["title"]), key)
                if name == "save_note":
                    notes[key] = arguments["body"]
                if name == "delete_note":
                    del notes[key]
                    return "Done."
                return notes[key]

            return call

        tools = [tool("save_note", "title", "body"), tool("get_note", "title"), tool("delete_note", "title")]
        self.assertEachBugIsFound(make_call, tools, {name: name for name in ("get_note", "delete_note")})

    def test_a_required_field_that_may_be_null_is_optional(self):
        def make_call(bug):
            notes = Rows()

            def call(who, name, arguments):
                if name == "list_notes":
                    return notes.of(who.user_id)[int(arguments["cursor"] or 0) :]
                parent = arguments["parent_id"] and notes.find(arguments["parent_id"], who.user_id, checks=bug != name)
                return notes.add(who.user_id, text=arguments["text"], parent=parent and parent["text"])

            return call

        tools = [
            tool("create_note", "text", "parent_id", parent_id={"anyOf": [{"type": "string"}, {"type": "null"}]}),
            tool("list_notes", "cursor", cursor={"type": ["string", "null"]}),
        ]
        self.assertEachBugIsFound(make_call, tools, {"create_note": "create_note"})

    def test_a_list_that_leaks_does_not_put_the_blame_on_writes_too(self):
        def make_call(bug):
            files = []

            def call(who, name, arguments):
                if name == "write_file":
                    files.append((who.user_id, arguments["path"]))
                    return "Done."
                return "\n".join(path for owner, path in files if owner == who.user_id or bug)

            return call

        tools = [tool("write_file", "path", "content"), tool("list_files")]
        self.assertEachBugIsFound(make_call, tools, {"list_files": "list_files"})
