"""Services whose reads show a write late, or show a thing without its text. The walk must try as much on them."""

import time
from collections import Counter

from tests.routes.support import Me, Rows, Titled, WalkTestCase, add_resource, blamed, notes_app

# isort: split
from fastapi import FastAPI, Response

DELAY = 0.05
BUGS = {
    "get": "GET /threads/{id}",
    "rename": "PATCH /threads/{id}",
    "delete": "DELETE /threads/{id}",
    "delete_shared": "DELETE /threads/{id}",
}


def chat_app(show, bug=None, *, names_the_thread=False):
    """Only the list tells a caller their thread's id. ``show(thread)`` gives its item, or ``None`` to leave it out."""
    app = FastAPI()
    threads = Rows("thread")

    @app.post("/notes")  # Another write, which the list's ids must not be put down to.
    async def note(body: Titled, me: Me):
        return {}

    @app.post("/chat")
    async def chat(body: Titled, me: Me, response: Response):
        thread = threads.add(me, title=body.title, is_shared=False, made_at=time.monotonic())
        if names_the_thread:
            response.headers["x-thread"] = thread["id"]
        return {"answer": "Hello."}

    @app.get("/threads")
    async def index(me: Me):
        return [item for item in map(show, threads.of(me)) if item]

    @app.get("/threads/{id}")
    async def get(id: str, me: Me):
        return {"title": threads.find(id, me, checks=bug != "get")["title"]}

    @app.patch("/threads/{id}", status_code=204)
    async def rename(id: str, body: Titled, me: Me):
        threads.find(id, me, checks=bug != "rename")["title"] = body.title

    @app.post("/threads/{id}/share", status_code=204)
    async def share(id: str, me: Me):
        threads.find(id, me)["is_shared"] = True

    @app.delete("/threads/{id}", status_code=204)
    async def delete(id: str, me: Me):
        is_open = bug == "delete_shared" and threads.find(id, me, checks=False)["is_shared"]
        del threads[threads.find(id, me, checks=bug != "delete" and not is_open)["id"]]

    return app


def titled(thread):
    return {"id": thread["id"], "title": thread["title"]}


def untitled(thread):
    return {"id": thread["id"], "title": None}


def is_scouts(thread):
    return thread["owner"].startswith("scout")


def is_new(row):
    return time.monotonic() < row["made_at"] + DELAY


class LateListTests(WalkTestCase):
    def assertFindsEachBug(self, make_show):
        coverage = self.walk(chat_app(make_show()))
        self.assertTrue(coverage.complete, coverage)
        self.assertLessEqual(set(BUGS.values()), set(coverage.checked), coverage)
        for bug, operation in BUGS.items():
            with self.subTest(bug):
                self.assertEqual(blamed(self.failure(chat_app(make_show(), bug))), [operation])

    def test_a_list_that_never_has_text(self):
        self.assertFindsEachBug(lambda: untitled)

    def test_a_title_that_is_late_only_for_the_first_caller(self):
        self.assertFindsEachBug(lambda: lambda thread: untitled(thread) if is_scouts(thread) else titled(thread))

    def test_a_title_that_is_late_for_all_but_the_first_caller(self):
        def make_show():
            readings = Counter()

            def show(thread):
                readings[thread["id"]] += 1
                return titled(thread) if is_scouts(thread) or readings[thread["id"]] > 3 else untitled(thread)

            return show

        self.assertFindsEachBug(make_show)

    def test_a_thing_that_is_listed_late(self):
        self.assertFindsEachBug(lambda: lambda thread: None if is_new(thread) else titled(thread))

    def test_a_thing_that_is_never_listed_for_its_owner_leaves_the_walk_incomplete(self):
        app = chat_app(lambda thread: titled(thread) if is_scouts(thread) else None)
        add_resource(app, "/folders")
        coverage = self.walk(app, skip=["*/share"])
        self.assertFalse(coverage.complete)
        self.assertRegex(coverage.reasons["GET /threads/{id}"], "had no id")

    def test_a_part_that_has_no_text_and_is_named_only_by_its_holders_list(self):
        def build(is_buggy):
            app, notes = notes_app()
            runs = Rows("run")

            @app.post("/notes/{id}/start", status_code=204)
            async def start(id: str, me: Me):
                runs.add(me, note=notes.find(id, me)["id"])

            @app.get("/notes/{id}/runs")
            async def index(id: str, me: Me):
                note = notes.find(id, me)
                return [{"id": run["id"]} for run in runs.values() if run["note"] == note["id"]]

            @app.delete("/runs/{run_id}", status_code=204)
            async def cancel(run_id: str, me: Me):
                del runs[runs.find(run_id, me, checks=not is_buggy)["id"]]

            return app

        self.assertTellsApart(build, "DELETE /runs/{run_id}")

    def test_an_id_in_a_header_needs_no_list_whatever_the_header_is_called(self):
        def build(is_buggy):
            return chat_app(lambda thread: None, "get" if is_buggy else None, names_the_thread=True)

        self.assertTellsApart(build, "GET /threads/{id}")


class LateIndexTests(WalkTestCase):
    def test_a_search_that_finds_text_only_after_a_while(self):
        def build(is_buggy):
            app = FastAPI()
            notes = Rows("note")

            @app.post("/notes")
            async def create(body: Titled, me: Me):
                return {"id": notes.add(me, title=body.title, made_at=time.monotonic())["id"]}

            @app.get("/search")
            async def search(q: str, me: Me):
                found = notes.values() if is_buggy else notes.of(me)
                return [note["title"] for note in found if q in note["title"] and not is_new(note)]

            return app

        self.assertTellsApart(build, "GET /search")
