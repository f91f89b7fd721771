"""A stranger meets the owner's things in each state, and sends values that would change them."""

from typing import Literal

from tests.routes.support import Me, Rows, Titled, WalkTestCase, notes_app

# isort: split
from fastapi import FastAPI, HTTPException
from pydantic import BaseModel


class Reason(BaseModel):
    reason: str


class Budget(BaseModel):
    amount: int


class Revision(BaseModel):
    title: str
    version: int


class Settings(BaseModel):
    theme: Literal["light", "dark"] = "light"


def app_with_a_trash(bug):
    app = FastAPI()
    notes = Rows()

    @app.post("/notes")
    async def create(body: Titled, me: Me):
        return notes.add(me, title=body.title, deleted=False)

    @app.get("/notes")
    async def index(me: Me, deleted: bool = False):
        rows = notes.values() if deleted and bug == "GET /notes" else notes.of(me)
        return [note for note in rows if note["deleted"] == deleted]

    @app.delete("/notes/{id}")
    async def delete(id: str, me: Me):
        notes.find(id, me)["deleted"] = True

    @app.post("/notes/{id}/restore")
    async def restore(id: str, me: Me):
        note = notes.find(id, me, checks=bug != "POST /notes/{id}/restore")
        if not note["deleted"]:
            raise HTTPException(409)
        note["deleted"] = False

    return app


class StateTests(WalkTestCase):
    def test_what_the_owner_has_deleted_is_still_theirs(self):
        for operation in ("GET /notes", "POST /notes/{id}/restore"):
            with self.subTest(operation):
                self.assertTellsApart(lambda is_buggy, bug=operation: app_with_a_trash(is_buggy and bug), operation)

    def test_an_act_that_works_only_once_is_tried_before_the_owner_has_done_it(self):
        def build(is_buggy):
            app, notes = notes_app(state=lambda: "open")

            @app.post("/notes/{id}/reject")
            async def reject(id: str, body: Reason, me: Me):
                note = notes.find(id, me, checks=not is_buggy)
                if note["state"] != "open":
                    raise HTTPException(409)
                note.update(state="rejected", reason=body.reason)

            return app

        self.assertTellsApart(build, "POST /notes/{id}/reject")

    def test_an_update_that_quotes_a_version_is_tried_on_the_first_version(self):
        def build(is_buggy):
            app, notes = notes_app(version=lambda: 1)

            @app.put("/notes/{id}")
            async def update(id: str, body: Revision, me: Me):
                note = notes.find(id, me, checks=not is_buggy)
                if body.version != note["version"]:
                    raise HTTPException(409)
                note.update(title=body.title, version=body.version + 1)

            return app

        self.assertTellsApart(build, "PUT /notes/{id}")

    def test_a_job_that_any_request_moves_on_is_not_a_strangers_doing(self):
        def build(is_buggy):
            app = FastAPI()
            jobs = Rows()

            @app.middleware("http")
            async def work(request, call_next):
                for job in jobs.values():
                    job["work"] += 1
                return await call_next(request)

            @app.post("/jobs")
            async def create(body: Titled, me: Me):
                return jobs.add(me, title=body.title, work=0)

            @app.get("/jobs/{id}")
            async def read(id: str, me: Me):
                job = jobs.find(id, me)
                return {"title": job["title"], "status": "done" if job["work"] >= 4 else "queued"}

            @app.delete("/jobs/{id}")
            async def delete(id: str, me: Me):
                del jobs[jobs.find(id, me, checks=not is_buggy)["id"]]

            return app

        self.assertTellsApart(build, "DELETE /jobs/{id}")


class ValueTests(WalkTestCase):
    def test_a_write_of_numbers_is_sent_with_other_numbers_than_the_owners(self):
        def build(is_buggy):
            app, notes = notes_app(amount=lambda: 1)

            @app.put("/notes/{id}/budget")
            async def set_budget(id: str, body: Budget, me: Me):
                notes.find(id, me, checks=not is_buggy)["amount"] = body.amount

            return app

        self.assertTellsApart(build, "PUT /notes/{id}/budget")

    def test_settings_with_no_text_are_the_owners_too(self):
        def build(is_buggy):
            app, _ = notes_app()
            settings = {}

            @app.get("/users/{user_id}/settings")
            async def read(user_id: str, me: Me):
                return settings.get(me, Settings())

            @app.put("/users/{user_id}/settings")
            async def write(user_id: str, body: Settings, me: Me):
                settings[user_id if is_buggy else me] = body

            return app

        self.assertTellsApart(build, "PUT /users/{user_id}/settings")
