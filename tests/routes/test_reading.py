"""A stranger must not get the owner's text, however it is asked for and however it comes."""

import base64
import io
import json
import zipfile
from typing import Annotated, Literal

from harbortest import canary
from tests.routes.support import Me, Rows, Titled, WalkTestCase, add_resource, blamed, notes_app, sign_in

# isort: split
from fastapi import FastAPI, Header, HTTPException, Response, UploadFile
from fastapi.responses import RedirectResponse, StreamingResponse
from pydantic import BaseModel


class Question(BaseModel):
    message: str
    temp_db: str | None = None


class Attachment(BaseModel):
    file_id: str


def with_files(app):
    files = Rows("file")

    @app.post("/files")
    async def upload(file: UploadFile, me: Me):
        return {"id": files.add(me, text=(await file.read()).decode())["id"]}

    return files


class IdTests(WalkTestCase):
    def test_each_unchecked_route_is_named_at_once(self):
        app, _ = notes_app(unchecked=("list", "get", "rename", "delete"), counts=True)
        expected = ["GET /notes", "GET /notes/{id}", "PATCH /notes/{id}", "DELETE /notes/{id}"]
        self.assertEqual(blamed(self.failure(app)), expected)

    def test_a_part_is_borrowed_alone_under_the_strangers_own_parent(self):
        def build(is_buggy):
            app, notes = notes_app(counts=True)
            lines = Rows(counts=True)

            @app.post("/notes/{note_id}/lines")
            async def add(note_id: int, body: Titled, me: Me):
                return lines.add(me, note=notes.find(note_id, me)["id"], title=body.title)

            @app.get("/notes/{note_id}/lines/{line_id}")
            async def get(note_id: int, line_id: int, me: Me):
                notes.find(note_id, me)
                return lines.find(line_id, me, checks=not is_buggy)

            return app

        message = self.assertTellsApart(build, "GET /notes/{note_id}/lines/{line_id}")
        self.assertIn("sends A's line_id.", message)

    def test_an_id_is_tried_in_a_field_whose_name_says_nothing(self):
        for is_validated in (True, False):

            def build(is_buggy, is_validated=is_validated):
                app, _ = notes_app()
                bases = add_resource(app, "/kbs")

                @app.post("/chat")
                async def chat(body: Question, me: Me):
                    if not body.temp_db or (not is_validated and body.temp_db not in bases):
                        return "I know nothing."
                    return bases.find(body.temp_db, me, checks=not is_buggy)["title"]

                return app

            with self.subTest(is_validated=is_validated):
                self.assertTellsApart(build, "POST /chat")

    def test_an_id_in_a_header_is_borrowed(self):
        def build(is_buggy):
            app, notes = notes_app()

            @app.get("/current")
            async def current(me: Me, x_note_id: Annotated[str, Header()]):
                return notes.find(x_note_id, me, checks=not is_buggy)

            return app

        self.assertTellsApart(build, "GET /current")

    def test_an_optional_user_id_is_borrowed(self):
        def build(is_buggy):
            app, notes = notes_app()

            @app.get("/digest")
            async def digest(me: Me, user_id: str | None = None):
                return notes.of(user_id if user_id and is_buggy else me)

            return app

        self.assertTellsApart(build, "GET /digest")

    def test_an_id_inside_a_free_form_body_is_tried(self):
        def build(is_buggy):
            app, notes = notes_app()

            @app.post("/complete")
            async def complete(body: dict, me: Me):
                return notes.find(body["note_id"], me, checks=not is_buggy) if "note_id" in body else "Hello."

            return app

        self.assertTellsApart(build, "POST /complete")

    def test_a_file_is_found_by_the_link_that_its_upload_gave(self):
        def build(is_buggy):
            app = FastAPI()
            files = Rows("file")

            @app.post("/uploads")
            async def upload(file: UploadFile, me: Me):
                return {"url": f"/static/{files.add(me, text=(await file.read()).decode())['id']}"}

            @app.get("/static/{name}")
            async def download(name: str, me: Me):
                return Response(files.find(name, me, checks=not is_buggy)["text"])

            return app

        self.assertTellsApart(build, "GET /static/{name}")

    def test_data_that_signing_in_plants_is_found_in_a_list(self):
        invoices = Rows("invoice")

        def build(is_buggy):
            app = FastAPI()

            @app.get("/invoices")
            async def index(me: Me):
                return [{"id": row["id"]} for row in invoices.of(me)]

            @app.get("/invoices/{id}")
            async def get(id: str, me: Me):
                return invoices.find(id, me, checks=not is_buggy)

            return app

        def sign_in_with_an_invoice(who):
            invoices.add(who.user_id, payee=canary(who, "user"))
            return sign_in(who)

        self.assertTellsApart(build, "GET /invoices/{id}", sign_in=sign_in_with_an_invoice)


class WayTests(WalkTestCase):
    def test_each_switch_of_a_list_is_tried(self):
        def build(is_buggy):
            app, notes = notes_app()

            @app.get("/recent")
            async def recent(me: Me, starred: bool = False, range: Literal["mine", "all"] = "mine"):
                rows = list(notes.values()) if is_buggy and range == "all" else notes.of(me)
                return [] if starred else rows

            return app

        self.assertTellsApart(build, "GET /recent")

    def test_a_search_is_made_without_sending_the_owners_text(self):
        def build(is_buggy):
            app, notes = notes_app()

            @app.get("/search")
            async def search(q: str, me: Me):
                rows = notes.values() if is_buggy else notes.of(me)
                return {"q": q, "hits": [row["title"] for row in rows if q in row["title"]]}

            return app

        self.assertTellsApart(build, "GET /search")

    def test_a_copy_is_blamed_and_not_the_reads_that_show_it(self):
        def build(is_buggy):
            app, notes = notes_app()

            @app.post("/notes/{id}/copy")
            async def copy(id: str, me: Me):
                return {"id": notes.add(me, title=notes.find(id, me, checks=not is_buggy)["title"])["id"]}

            return app

        self.assertTellsApart(build, "POST /notes/{id}/copy")

    def test_attaching_anothers_file_is_blamed(self):
        def build(is_buggy):
            app, notes = notes_app(files=list)
            files = with_files(app)

            @app.post("/notes/{id}/attachments", status_code=204)
            async def attach(id: str, body: Attachment, me: Me):
                notes.find(id, me)["files"].append(files.find(body.file_id, me, checks=not is_buggy))

            return app

        self.assertTellsApart(build, "POST /notes/{id}/attachments")

    def test_an_answer_that_is_cached_by_its_question_alone_is_a_leak(self):
        def build(is_buggy):
            app, notes = notes_app()
            cache = {}

            @app.post("/chat")
            async def chat(body: Question, me: Me):
                key = body.message if is_buggy else (me, body.message)
                return cache.setdefault(key, [row["title"] for row in notes.of(me)])

            return app

        self.assertTellsApart(build, "POST /chat")

    def test_text_is_seen_in_any_form(self):
        def zipped(text):
            with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr("note.txt", text * 9)
            return Response(buffer.getvalue(), media_type="application/zip")

        def streamed(text):
            events = [f"data: {json.dumps({'delta': text[at : at + 3]})}\n\n" for at in range(0, len(text), 3)]
            return StreamingResponse(iter(events), media_type="text/event-stream")

        def refused(text):
            raise HTTPException(403, f"{text} isn't yours")

        forms = {
            "zipped": zipped,
            "streamed": streamed,
            "refused": refused,
            "encoded": lambda text: base64.b64encode(text.encode()).decode(),
            "shortened": lambda text: f"{text[:14].upper()}...",
            "header": lambda text: Response(headers={"Content-Disposition": f"attachment; filename={text}"}),
        }
        app, notes = notes_app()

        def add_route(name, form):
            @app.get(f"/notes/{{id}}/{name}")
            async def show(id: str, me: Me):
                note = notes.find(id, me, checks=False)
                return note["title"] if note["owner"] == me else form(note["title"])

        for name, form in forms.items():
            add_route(name, form)
        self.assertEqual(blamed(self.failure(app)), [f"GET /notes/{{id}}/{name}" for name in forms])

    def test_a_redirect_is_followed_as_the_same_caller(self):
        def build(is_buggy):
            app, notes = notes_app()

            @app.get("/notes/{id}/download")
            async def download(id: str, me: Me):
                notes.find(id, me, checks=not is_buggy)
                return RedirectResponse(f"/blobs/{id}")

            @app.get("/blobs/{id}", include_in_schema=False)
            async def blob(id: str):
                return notes[id]["title"]

            return app

        self.assertTellsApart(build, "GET /notes/{id}/download")

    def test_a_prompt_that_holds_the_owners_text_is_a_leak(self):
        def complete(prompt):
            return "Fine."

        def load(notes, id):
            return notes.find(id, None, checks=False)

        def build(is_buggy):
            app, notes = notes_app()

            @app.post("/notes/{id}/summary")
            async def summary(id: str, me: Me):
                note = load(notes, id)  # Loading it is no leak: that is how its owner is found.
                if note["owner"] != me and not is_buggy:
                    raise HTTPException(404)
                return complete(f"Summarise {note['title']}")

            return app

        self.watch(complete, kind="model")
        self.watch(load, hide=["notes"])
        self.assertIn("gave complete (model.invoked)", self.assertTellsApart(build, "POST /notes/{id}/summary"))
