"""The walk finds a working request where a document says too little, and needs no example for it."""

from typing import Annotated, Literal

from tests.routes.support import Me, Rows, Titled, WalkTestCase, notes_app

# isort: split
from fastapi import FastAPI, Form, Header, HTTPException, Request, UploadFile
from pydantic import BaseModel, Field


class UserMessage(BaseModel):
    role: Literal["user"] = "user"
    content: str


class SystemMessage(BaseModel):
    role: Literal["system"] = "system"
    content: str


class Chat(BaseModel):
    messages: list[Annotated[UserMessage | SystemMessage, Field(discriminator="role")]]
    flavour: str | None = None


class Guarded(Titled):
    guardrails: list[str] | None = None


class Look(BaseModel):
    font: str | None = None
    caption: str | None = None


class Job(Titled):
    cron_expr: str
    colour_name: str | None = None


class ReachTests(WalkTestCase):
    def assertReaches(self, app, operation):
        coverage = self.walk(app)
        self.assertIn(operation, coverage.checked + coverage.unproven)

    def test_the_tag_of_a_union_is_kept_when_optional_fields_are_dropped(self):
        app, _ = notes_app()

        @app.post("/chat")
        async def chat(body: Chat, me: Me):
            if body.flavour:
                raise HTTPException(400)

        self.assertReaches(app, "POST /chat")

    def test_an_optional_feature_that_is_switched_off_is_left_out(self):
        app, _ = notes_app()

        @app.post("/responses")
        async def respond(body: Guarded, me: Me):
            if body.guardrails:
                raise HTTPException(503, "Enable the safety service, or remove the 'guardrails' parameter.")

        self.assertReaches(app, "POST /responses")

    def test_a_schedule_is_given_as_a_cron_line(self):
        app, _ = notes_app()

        @app.post("/jobs")
        async def schedule(body: Job, me: Me):
            if len(body.cron_expr.split()) != 5:
                raise HTTPException(422)

        self.assertReaches(app, "POST /jobs")

    def test_an_update_that_refuses_to_be_empty_gets_one_text(self):
        app, notes = notes_app()

        @app.put("/notes/{id}/look")
        async def restyle(id: str, body: Look, me: Me):
            if body.font or not body.caption:
                raise HTTPException(400)
            notes.find(id, me)["caption"] = body.caption

        self.assertIn("PUT /notes/{id}/look", self.walk(app).checked)

    def test_an_optional_upload_is_sent_whole_when_other_fields_are_refused(self):
        app, notes = notes_app()

        @app.post("/notes/{id}/import")
        async def load(id: str, me: Me, file: UploadFile | None = None, label: Annotated[str | None, Form()] = None):
            if label or file is None:
                raise HTTPException(400)
            notes.find(id, me)["text"] = (await file.read()).decode()

        self.assertIn("POST /notes/{id}/import", self.walk(app).checked)

    def test_a_move_to_another_workspace_does_not_hide_the_owners_things(self):
        def build(is_buggy):
            app = FastAPI()
            notes = Rows()
            current = {}

            @app.post("/notes")
            async def create(body: Titled, me: Me):
                return notes.add(current.get(me, me), title=body.title)

            @app.get("/notes/{id}")
            async def read(id: str, me: Me):
                note = notes.find(id, None, checks=False)
                if note["owner"] != current.get(me, me) and not (is_buggy and me not in note["owner"]):
                    raise HTTPException(403)
                return note

            @app.post("/account/workspaces")
            async def move_into_a_new_workspace(body: Titled, me: Me):
                current[me] = (me, body.title)

            @app.post("/account/workspaces/switch")
            async def move_back(me: Me):
                current.pop(me, None)

            return app

        self.assertIn("GET /notes/{id}", self.walk(build(False)).checked)
        self.assertTellsApart(build, "GET /notes/{id}")

    def test_a_job_that_has_failed_is_not_taken_for_a_wrong_id(self):
        app, notes = notes_app()

        @app.get("/notes/{id}/job")
        async def job(id: str, me: Me):
            if not notes.find(id, me).get("has_run"):
                raise HTTPException(400)
            return {"id": id, "status": "failed"}

        @app.post("/notes/{id}/job")
        async def start(id: str, me: Me):
            notes.find(id, me)["has_run"] = True

        self.assertReaches(app, "GET /notes/{id}/job")

    def test_a_body_that_the_document_omits_is_sent_empty(self):
        app, notes = notes_app()

        @app.post("/notes/{id}/versions")
        async def versions(id: str, request: Request, me: Me):
            if not await request.body():
                raise HTTPException(422)
            return [notes.find(id, me)]

        self.assertReaches(app, "POST /notes/{id}/versions")

    def test_an_accept_header_is_sent_if_the_document_requires_a_value(self):
        app, _ = notes_app()

        @app.post("/rpc")
        async def rpc(accept: Annotated[Literal["text/event-stream", "application/json"], Header()]):
            pass

        self.assertReaches(app, "POST /rpc")

    def test_a_thing_is_destroyed_inside_one_that_is_everybodys(self):
        def build(is_buggy):
            app = FastAPI()
            runs = Rows("run")

            @app.get("/agents")
            async def agents(me: Me):
                return [{"id": "helper"}]

            @app.post("/agents/{agent_id}/runs")
            async def start(agent_id: str, body: Titled, me: Me):
                return runs.add(me, agent=agent_id, title=body.title)

            @app.get("/runs")
            async def index(me: Me):
                return runs.of(me)

            @app.delete("/agents/{agent_id}/runs/{run_id}")
            async def delete(agent_id: str, run_id: str, me: Me):
                if agent_id != "helper":
                    raise HTTPException(404)
                del runs[runs.find(run_id, me, checks=not is_buggy)["id"]]

            return app

        self.assertTellsApart(build, "DELETE /agents/{agent_id}/runs/{run_id}")

    def test_the_example_to_paste_has_no_optional_fields(self):
        app, _ = notes_app()

        @app.post("/jobs")
        async def schedule(body: Job, me: Me):
            raise HTTPException(400, "colour_name or something else is wrong")

        self.assertIn("'POST /jobs': {'title': ..., 'cron_expr': ...},", self.failure(app))
