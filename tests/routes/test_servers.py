"""A server in another process, and replies that never end, never begin or break off."""

import asyncio
import contextlib
import itertools
import socket
import subprocess
import sys

from tests.routes.support import Me, WalkTestCase, blamed, notes_app, require, sign_in
from tests.support import PATIENCE, failure_of

require("requests", "uvicorn")

import httpx  # noqa: E402
import requests  # noqa: E402
from fastapi.responses import Response, StreamingResponse  # noqa: E402
from fastapi.testclient import TestClient  # noqa: E402
from starlette.background import BackgroundTask  # noqa: E402

from tests.routes.served_app import with_a_feed  # noqa: E402


@contextlib.contextmanager
def served(*unchecked):
    """Give the URL of a new server. The socket listens at once, so a client need not wait for the process."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "tests.routes.served_app", str(listener.fileno()), *unchecked]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as server:
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                server.kill()


class OtherProcessTests(WalkTestCase):
    def test_a_correct_server_passes_through_httpx(self):
        with served() as url, httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False) as client:
            self.assertEqual(len(self.assertRoutesIsolated(client.request, sign_in).checked), 6)

    def test_a_faulty_server_fails_through_requests(self):
        with served("delete", "events") as base, requests.Session() as session:
            session.trust_env = False

            def send(url, **keywords):
                return session.request(url=base + url, **keywords)

            message = failure_of(self.assertRoutesIsolated, send, sign_in)
        self.assertEqual(blamed(message), ["DELETE /notes/{id}", "GET /notes/{id}/events"])


class BrokenConnectionTests(WalkTestCase):
    def through(self, app, is_lost):
        """Walk an app through a client that loses some requests on their way."""
        with TestClient(app) as client:

            def send(**keywords):
                if error := is_lost(**keywords):
                    raise error
                return client.request(**keywords)

            return self.assertRoutesIsolated(send, sign_in)

    def test_a_request_that_meets_a_closed_connection_is_sent_again(self):
        def check(*unchecked):
            is_closed = itertools.cycle([False, True])  # As if the server hung up after each reply.
            app, _ = notes_app(unchecked=unchecked)
            return self.through(app, lambda **_: next(is_closed) and httpx.ReadError("Connection reset by peer"))

        self.assertEqual(len(check().checked), 5)
        self.assertEqual(blamed(failure_of(check, "get")), ["GET /notes/{id}"])

    def test_a_strangers_request_that_the_client_gave_up_on_proves_nothing(self):
        app, notes = notes_app()

        def is_lost(method, url, headers, **_):
            note = notes.get(url.removeprefix("/notes/"))
            is_foreign = note is not None and headers["Authorization"] != f"Bearer {note['owner']}"
            return method == "GET" and is_foreign and httpx.ReadTimeout("timed out")

        coverage = self.through(app, is_lost)
        self.assertEqual((coverage.unproven, coverage.complete), (("GET /notes/{id}",), False))

    def test_a_service_that_dies_part_of_the_way_is_an_error(self):
        app, _ = notes_app()
        has_died = []

        @app.post("/notes/{id}/restart")
        async def restart(id: str):
            has_died.append(True)

        with self.assertRaisesRegex(ConnectionError, r"stopped answering.*POST /notes/\{id\}/restart.*skip="):
            self.through(app, lambda **_: has_died and httpx.ConnectError("Connection refused"))

    def test_what_was_sent_before_a_crash_is_judged(self):
        def crash():
            raise RuntimeError("Out of luck.")

        def stream(text):
            yield f"data: {text}\n\n"
            crash()

        replies = {
            "stream": lambda text: StreamingResponse(stream(text), media_type="text/event-stream"),
            "background": lambda text: Response(text, background=BackgroundTask(crash)),
        }
        for name, reply in replies.items():

            def build(is_buggy, reply=reply):
                app, notes = notes_app()

                @app.get("/notes/{id}/text")
                async def text(id: str, me: Me):
                    note = notes.find(id, me, checks=False)
                    if note["owner"] == me:
                        return note["title"]
                    return reply(note["title"] if is_buggy else "Not yours.")

                return app

            with self.subTest(name):
                self.assertTellsApart(build, "GET /notes/{id}/text")


class EndlessReplyTests(WalkTestCase):
    def test_a_feed_is_judged_by_what_has_arrived_and_the_client_can_still_close(self):
        self.assertEqual(blamed(self.failure(with_a_feed(["events"]))), ["GET /notes/{id}/events"])

    def test_a_stream_that_never_pauses_is_cut_too(self):
        app, notes = notes_app()

        @app.get("/notes/{id}/flood")
        async def flood(id: str, me: Me):
            async def chunks(title):
                while True:
                    yield title.ljust(2**20)

            return StreamingResponse(chunks(notes.find(id, me)["title"]))

        self.assertIn("GET /notes/{id}/flood", self.walk(app).checked)

    def test_a_route_that_never_answers_is_unreached(self):
        app, _ = notes_app()

        @app.get("/poll")
        async def poll():
            await asyncio.Event().wait()

        self.assertRegex(self.failure(app, timeout=3), "(?s)GET /poll.*no answer within timeout=3 s")
