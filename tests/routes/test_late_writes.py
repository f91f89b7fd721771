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


def is_new(row, delay=DELAY):
    return time.monotonic() < row["made_at"] + delay


def listed_only_for_the_scout():
    app = chat_app(lambda thread: titled(thread) if is_scouts(thread) else None)
    add_resource(app, "/folders")
    return app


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

    def test_the_write_that_makes_an_item_is_found_among_many(self):
        def build(is_buggy):
            app = chat_app(untitled, "rename" if is_buggy else None)

            async def ignore(body: Titled, me: Me):
                return {}

            for number in range(9):  # By their names, each is likelier than the chat.
                app.post(f"/threads/hint{number}")(ignore)
            return app

        self.assertTellsApart(build, "PATCH /threads/{id}")

    def test_an_operation_for_which_the_owner_has_no_id_fails_the_check(self):
        message = self.failure(listed_only_for_the_scout(), skip=["*/share"])
        self.assertRegex(message, r"had no id.*DELETE /threads/\{id\}.*allow_unreached=")

    def test_a_change_that_cannot_be_repeated_for_lack_of_an_id_fails_the_check(self):
        owners = set()

        def show(thread):
            if len(owners) < 3:  # The scout, the first owner and their stranger.
                owners.add(thread["owner"])
            return titled(thread) if thread["owner"] in owners else None

        message = self.failure(chat_app(show, "rename"), skip=["*/share"])
        self.assertRegex(message, r"had no id.*PATCH /threads/\{id\}")

    def test_a_thing_that_is_never_listed_for_its_owner_leaves_the_walk_incomplete(self):
        coverage = self.walk(listed_only_for_the_scout(), skip=["*/share"], allow_unreached=["* /threads/*"])
        self.assertFalse(coverage.complete)
        self.assertRegex(coverage.reasons["GET /threads/{id}"], "had no id")

    def test_a_thing_with_no_text_in_its_list_is_tried_after_its_owner_has_deleted_it(self):
        def build(is_buggy):
            app = FastAPI()
            threads = Rows("thread")

            @app.post("/chat", status_code=204)
            async def chat(body: Titled, me: Me):
                threads.add(me, title=body.title, is_deleted=False)

            @app.get("/threads")
            async def index(me: Me):
                return [untitled(thread) for thread in threads.of(me) if not thread["is_deleted"]]

            @app.get("/threads/{id}")
            async def get(id: str, me: Me):
                return threads.find(id, me)

            @app.delete("/threads/{id}", status_code=204)
            async def delete(id: str, me: Me):
                threads.find(id, me)["is_deleted"] = True

            @app.post("/threads/{id}/restore", status_code=204)
            async def restore(id: str, me: Me):
                threads.find(id, me, checks=not is_buggy)["is_deleted"] = False

            return app

        self.assertTellsApart(build, "POST /threads/{id}/restore")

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
    def assertChecksTheSearch(self, is_indexed):
        def build(is_buggy):
            app = FastAPI()
            notes = Rows("note")

            @app.post("/notes")
            async def create(body: Titled, me: Me):
                return {"id": notes.add(me, title=body.title, made_at=time.monotonic())["id"]}

            @app.get("/search")
            async def search(q: str, me: Me):
                found = notes.values() if is_buggy else notes.of(me)
                return [note["title"] for note in found if q in note["title"] and is_indexed(note)]

            add_resource(app, "/folders")
            return app

        self.assertTellsApart(build, "GET /search")

    def test_a_search_that_finds_text_only_after_a_while(self):
        self.assertChecksTheSearch(lambda note: not is_new(note))

    def test_a_search_is_given_longer_than_other_reads(self):
        self.assertChecksTheSearch(lambda note: not is_new(note, delay=1.5))

    def test_a_read_that_was_quick_for_the_first_caller_is_given_longer(self):
        def build(is_buggy):
            app, notes = notes_app(made_at=time.monotonic)

            @app.get("/notes/{id}/summary")
            async def summary(id: str, me: Me):
                note = notes.find(id, me, checks=not is_buggy)
                return {"summary": note["title"] if is_scouts(note) or not is_new(note, delay=1.5) else None}

            return app

        self.assertTellsApart(build, "GET /notes/{id}/summary")
