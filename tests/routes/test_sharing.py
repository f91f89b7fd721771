"""What is published may be read, and still may not be changed."""

from typing import Literal

from tests.routes.support import Me, Rows, Titled, WalkTestCase, blamed, notes_app

# isort: split
from fastapi import HTTPException
from pydantic import BaseModel


class Invitation(BaseModel):
    user_id: str


class Grant(Invitation):
    role: Literal["editor", "viewer"]


class Named(BaseModel):
    name: str


class Mood(BaseModel):
    emoji: str
    message: str


def blog(is_buggy):
    app, _ = notes_app()
    posts = Rows("post")

    @app.post("/posts")
    async def post(body: Titled, me: Me):
        return posts.add(me, title=body.title, comments=[], likes=0)

    @app.get("/posts")
    async def latest():
        return list(posts.values())[-2:]

    @app.get("/posts/{id}")
    async def read(id: str):
        return posts.find(id, None, checks=False)

    @app.patch("/posts/{id}")
    async def edit(id: str, body: Titled, me: Me):
        posts.find(id, me, checks=not is_buggy)["title"] = body.title

    @app.post("/posts/{id}/comments")
    async def comment(id: str, body: Titled, me: Me):
        posts.find(id, me, checks=False)["comments"].append(body.title)

    @app.post("/posts/{id}/like")
    async def like(id: str, me: Me):
        posts.find(id, me, checks=False)["likes"] += 1

    return app


def with_moods(shows_others_tags):
    """Everybody's mood is public, and may be any text, even one that is the id of another's note or tag."""
    app, _ = notes_app()
    moods = []
    tags = {}

    @app.post("/tags")
    async def tag(body: Named, me: Me):
        tags[me, body.name] = {"id": body.name}
        return tags[me, body.name]

    @app.get("/tags")
    async def own_tags(me: Me):
        return [tag for (owner, _), tag in tags.items() if owner == me]

    @app.delete("/tags/{id}")
    async def untag(id: str, me: Me):
        tags.pop((me, id), None)

    @app.get("/suggestions")
    async def suggestions(me: Me):
        return [name for owner, name in tags if owner == me or shows_others_tags]

    @app.post("/moods")
    async def set_mood(body: Mood, me: Me):
        moods.append(body.model_dump())

    @app.get("/moods")
    async def all_moods():
        return moods

    return app


def with_guests(path, model, guests_may_clear):
    app, notes = notes_app(guests=list)

    def as_guest(id, me):
        note = notes.find(id, me, checks=False)
        if me != note["owner"] and me not in note["guests"]:
            raise HTTPException(404)
        return note

    @app.post(f"/notes/{{id}}/{path}")
    async def let_in(id: str, body: model, me: Me):
        if body.user_id == me:
            raise HTTPException(400, "That is you.")
        notes.find(id, me)["guests"].append(body.user_id)

    @app.get("/notes/{id}/text")
    async def text(id: str, me: Me):
        return as_guest(id, me)["title"]

    @app.delete("/notes/{id}/text")
    async def clear(id: str, me: Me):
        (as_guest(id, me) if guests_may_clear else notes.find(id, me))["title"] = ""

    @app.post("/notes/{id}/leave")
    async def leave(id: str, me: Me):
        guests = as_guest(id, me)["guests"]
        guests[:] = [guest for guest in guests if guest != me]

    return app


class PublishingTests(WalkTestCase):
    def test_public_text_fails_with_the_pattern_to_paste(self):
        message = self.failure(blog(False))
        self.assertIn("GET /posts", blamed(message))
        self.assertRegex(message, r"add to shared=: .*'POST /posts")

    def test_the_pattern_is_the_write_that_makes_a_thing_and_never_its_update(self):
        message = self.failure(notes_app(unchecked=["get"])[0])
        self.assertIn("with PATCH /notes/{id}", message)
        self.assertIn("add to shared=: 'POST /notes'\n", message)

    def test_others_may_comment_and_like_but_not_edit(self):
        self.assertTellsApart(blog, "PATCH /posts/{id}", shared="POST /posts*")

    def test_what_a_stranger_quotes_in_their_own_public_record_is_neither_a_leak_nor_a_change(self):
        def sign_in(who):  # With tenants there is a second stranger, who reads what the first has written.
            return {"Authorization": f"Bearer {who.tenant_id}.{who.user_id}"}

        self.assertTellsApart(with_moods, "GET /suggestions", sign_in=sign_in, shared="POST /moods")

    def test_a_like_that_is_not_named_fails_with_its_remedy(self):
        message = self.failure(blog(False), shared=["POST /posts", "POST /posts/{id}/comments"])
        self.assertIn("If others may do this, add to shared=: 'POST /posts/{id}/like'", message)


class SharingTests(WalkTestCase):
    def test_a_link_is_for_whoever_holds_it_but_only_the_owner_may_make_one(self):
        def build(is_buggy):
            app, notes = notes_app()
            links = Rows("link")

            @app.post("/notes/{id}/share")
            async def share(id: str, me: Me):
                return {"token": links.add(me, note=notes.find(id, me, checks=not is_buggy))["id"]}

            @app.get("/s/{token}")
            async def follow(token: str):
                return links.find(token, None, checks=False)["note"]["title"]

            return app

        self.assertTellsApart(build, "POST /notes/{id}/share")

    def test_only_the_owner_may_take_a_thing_out_of_sharing(self):
        for method, path in (("DELETE", "share"), ("POST", "unshare")):

            def build(is_buggy, method=method, path=path):
                app, notes = notes_app(is_open=bool)

                @app.post("/notes/{id}/share")
                async def share(id: str, body: Titled, me: Me):
                    notes.find(id, me)["is_open"] = True

                @app.api_route(f"/notes/{{id}}/{path}", methods=[method])
                async def unshare(id: str, me: Me):
                    notes.find(id, me, checks=not is_buggy)["is_open"] = False

                return app

            with self.subTest(path):
                self.assertTellsApart(build, f"{method} /notes/{{id}}/{path}")

    def test_a_guest_may_read_and_leave_but_not_destroy(self):
        for path, model, shared in (
            ("invite", Invitation, "POST /notes/{id}/invite"),
            ("share", Invitation, ()),
            ("members", Grant, ()),
        ):
            with self.subTest(path):
                message = self.assertTellsApart(
                    lambda is_buggy, path=path, model=model: with_guests(path, model, is_buggy),
                    "DELETE /notes/{id}/text",
                    shared=shared,
                )
                self.assertIn("which was only shared with B", message)

    def test_a_member_with_no_stated_role_may_do_anything(self):
        self.assertIn("POST /notes/{id}/members", self.walk(with_guests("members", Invitation, True)).checked)
