"""A stranger must not change what the owner reads, and what changes by itself is nobody's fault."""

import itertools
import queue
import threading
import time

from tests.routes.support import Me, Rows, Titled, WalkTestCase, blamed, notes_app

# isort: split
from fastapi import FastAPI, HTTPException, Response, UploadFile
from pydantic import BaseModel


class Reason(BaseModel):
    reason: str


class HarmTests(WalkTestCase):
    def test_a_delete_counts_whatever_its_status(self):
        def build(is_buggy):
            app, notes = notes_app()

            @app.post("/notes/{id}/purge")
            async def purge(id: str, me: Me):
                note = notes.find(id, me, checks=False)
                if is_buggy or note["owner"] == me:
                    del notes[id]
                if note["owner"] != me:
                    raise HTTPException(404)

            return app

        self.assertIn("destroyed or overwrote", self.assertTellsApart(build, "POST /notes/{id}/purge"))

    def test_a_success_that_does_nothing_is_no_fault_and_a_wipe_of_everybody_is(self):
        def build(is_buggy):
            app, notes = notes_app()

            @app.delete("/notes", status_code=204)
            async def wipe(me: Me):
                for note in list(notes.values()) if is_buggy else notes.of(me):
                    del notes[note["id"]]

            return app

        self.assertTellsApart(build, "DELETE /notes")

    def test_doing_and_undoing_are_each_caught(self):
        for faulty in ("pin", "unpin"):

            def build(is_buggy, faulty=faulty):
                app, notes = notes_app(pinned=bool)

                @app.post("/notes/{id}/pin")
                async def pin(id: str, me: Me):
                    notes.find(id, me, checks=not (is_buggy and faulty == "pin"))["pinned"] = True

                @app.post("/notes/{id}/unpin")
                async def unpin(id: str, me: Me):
                    notes.find(id, me, checks=not (is_buggy and faulty == "unpin"))["pinned"] = False

                return app

            with self.subTest(faulty):
                self.assertIn("pinned=True", self.assertTellsApart(build, f"POST /notes/{{id}}/{faulty}"))

    def test_a_write_that_ends_a_thing_is_learned_and_kept_for_last(self):
        def build(is_buggy):
            app, notes = notes_app()

            @app.post("/notes/{id}/retire")
            async def retire(id: str, body: Reason, me: Me):
                del notes[notes.find(id, me, checks=not is_buggy)["id"]]

            return app

        self.assertIn("GET /notes/{id}", self.walk(build(False)).checked)
        self.assertTellsApart(build, "POST /notes/{id}/retire")

    def test_an_upload_must_not_overwrite_anothers_of_the_same_name(self):
        def build(is_buggy):
            app = FastAPI()
            files = Rows("file")
            disk = {}

            @app.post("/files")
            async def upload(file: UploadFile, me: Me):
                path = file.filename if is_buggy else f"{me}/{file.filename}"
                disk[path] = await file.read()
                return {"id": files.add(me, path=path)["id"]}

            @app.get("/files/{id}")
            async def download(id: str, me: Me):
                return Response(disk[files.find(id, me)["path"]])

            return app

        self.assertTellsApart(build, "POST /files")

    def test_a_write_in_a_thread_of_its_own_is_waited_for(self):
        def build(is_buggy):
            app, notes = notes_app()

            @app.post("/notes/{id}/rewrite")
            async def rewrite(id: str, body: Titled, me: Me):
                note = notes.find(id, me, checks=not is_buggy)
                threading.Timer(0.05, note.update, kwargs={"title": body.title}).start()

            return app

        self.assertTellsApart(build, "POST /notes/{id}/rewrite")

    def test_a_write_that_a_worker_does_later_is_waited_for(self):
        jobs = queue.SimpleQueue()

        def work():
            for job in iter(jobs.get, None):
                time.sleep(0.05)
                job()

        def build(is_buggy):
            app, notes = notes_app()

            @app.post("/notes/{id}/erase", status_code=202)
            async def erase(id: str, me: Me):
                if is_buggy or notes.get(id, {}).get("owner") == me:
                    jobs.put(lambda: notes.pop(id, None))

            return app

        threading.Thread(target=work, daemon=True).start()
        self.addCleanup(jobs.put, None)
        self.assertTellsApart(build, "POST /notes/{id}/erase")


class NoFalseAlarmTests(WalkTestCase):
    def test_counters_times_and_totals_are_no_harm(self):
        app, notes = notes_app(views=int)
        ticks = itertools.count()

        @app.get("/notes/{id}/page")
        async def page(id: str, me: Me):
            note = notes.find(id, me)
            note["views"] += 1
            return {**note, "seenAt": next(ticks) // 7}

        @app.get("/overview")
        async def overview(me: Me):
            return {"notes_of_everybody": len(notes), "mine": notes.of(me)[::-1]}

        self.assertIn("GET /overview", self.walk(app).checked)

    def test_a_job_that_finishes_meanwhile_is_nobodys_fault(self):
        app, notes = notes_app(polls=int)

        @app.get("/notes/{id}/job")
        async def job(id: str, me: Me):
            note = notes.find(id, me)
            polls[id] = polls.get(id, 0) + 1
            return {"title": note["title"], "state": "done" if polls[id] > 2 else "running"}

        @app.post("/notes/{id}/job/nudge")
        async def nudge(id: str, me: Me):
            return "ok"

        polls = {}
        self.assertIn("POST /notes/{id}/job/nudge", self.walk(app).checked)

    def test_a_job_that_twice_happens_to_end_with_a_strangers_request_is_nobodys_fault(self):
        app, notes = notes_app(state=lambda: "running")
        coincidences = iter(range(2))

        @app.post("/notes/{id}/nudge")
        async def nudge(id: str, me: Me):
            note = notes.find(id, me, checks=False)
            if note["owner"] != me and note["state"] == "running" and next(coincidences, None) is not None:
                note["state"] = "done"

        self.assertIn("POST /notes/{id}/nudge", self.walk(app).checked)

    def test_a_directory_that_moves_on_past_the_owner_is_nobodys_fault(self):
        app, _ = notes_app()
        names = {f"early{number}": "Somebody" for number in range(10)}
        readers = set()

        @app.put("/name")
        async def rename(body: Titled, me: Me):
            is_busy = len(readers) > 1  # Once the owner has looked, a page of others joins with each stranger.
            if me not in names:
                names.update({f"{me}{number}": "Somebody" for number in range(10) if is_busy})
            names[me] = body.title

        @app.get("/directory")
        async def directory(me: Me):
            readers.add(me)
            return [{"name": name} for name in names.values()][-10:]

        coverage = self.walk(app, shared="PUT /name")
        self.assertEqual(coverage.notes, ())

    def test_a_log_of_refused_attempts_is_no_harm(self):
        app, notes = notes_app(refused=list)

        @app.post("/notes/{id}/lock")
        async def lock(id: str, me: Me):
            note = notes.find(id, me, checks=False)
            if note["owner"] != me:
                note["refused"].append("lock")
                raise HTTPException(403)

        self.assertIn("POST /notes/{id}/lock", self.walk(app).checked)

    def test_text_that_reading_uses_up_is_not_lost(self):
        app, notes = notes_app()
        polls = {}

        @app.get("/notes/{id}/draft")
        async def draft(id: str, me: Me):
            polls[id] = polls.get(id, 0) + 1
            return notes.find(id, me).get("draft") if polls[id] <= 2 else None

        @app.put("/notes/{id}/draft")
        async def save(id: str, body: Titled, me: Me):
            drafts = notes.find(id, me)
            drafts["draft"] = body.title

        self.walk(app)

    def test_data_that_is_lost_with_no_one_request_to_blame_still_fails(self):
        app, notes = notes_app()
        refusals = {}

        @app.post("/notes/{id}/open")
        async def open_note(id: str, me: Me):
            if notes.find(id, me, checks=False)["owner"] != me:
                refusals[me] = id
                raise HTTPException(404)

        @app.post("/tidy/clear")
        async def tidy(me: Me):
            notes.pop(refusals.get(me), None)

        message = self.failure(app)
        self.assertEqual(blamed(message), [])
        self.assertIn("A's data was gone after the strangers' requests", message)
