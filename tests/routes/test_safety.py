"""The walk stays on loopback, and shows no credential and no markup from the service."""

import os
import pathlib
import socket
import tempfile
from unittest import mock
from urllib.parse import urlsplit

from tests.routes.support import Me, WalkTestCase, notes_app

OUTSIDE = "192.0.2.1"  # Reserved for documentation.


class LoopbackTests(WalkTestCase):
    def setUp(self):
        # These lie under the guard, so no packet can leave even if it lets everything by.
        super().setUp()
        answer = [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (OUTSIDE, 25))]
        self.look_up = self.enterContext(mock.patch.object(socket, "getaddrinfo", return_value=answer))
        self.connected = []
        self.enterContext(
            mock.patch.object(socket.socket, "connect", lambda _, address: self.connected.append(address))
        )

    def reaching(self, connect):
        app, _ = notes_app()

        @app.post("/mail")
        async def mail(me: Me):
            with connect():
                return "sent"

        return app

    def by_address(self, host):
        def connect():
            with socket.socket() as connection:
                connection.connect((host, 25))
            return connection

        return self.reaching(connect)

    def test_a_name_is_not_even_looked_up(self):
        message = self.failure(self.reaching(lambda: socket.create_connection(("mail.invalid", 25))))
        self.assertIn("pass hosts=['mail.invalid']", message)
        self.look_up.assert_not_called()

    def test_a_host_that_the_walk_made_up_is_refused_with_another_remedy(self):
        app, _ = notes_app()

        @app.post("/imports")
        async def fetch(url: str, me: Me):
            socket.create_connection((urlsplit(url).hostname, 80)).close()

        message = self.failure(app)
        self.assertIn("pass that in examples=", message)
        self.assertNotIn("hosts=", message)
        self.look_up.assert_not_called()

    def test_an_address_is_refused_and_a_pass_says_so(self):
        coverage = self.walk(self.by_address(OUTSIDE), allow_unreached="POST /mail")
        self.assertIn(OUTSIDE, coverage.notes[0])
        self.assertEqual(self.connected, [])

    def test_loopback_and_named_hosts_are_allowed(self):
        self.walk(self.by_address("127.0.0.1"))
        self.walk(self.reaching(lambda: socket.create_connection(("mail.invalid", 25))), hosts="Mail.invalid")
        self.assertEqual(set(self.connected), {("127.0.0.1", 25), (OUTSIDE, 25)})

    def test_the_guard_ends_with_the_walk(self):
        self.walk(notes_app()[0])
        socket.create_connection(("mail.invalid", 25)).close()
        self.assertEqual(self.connected, [(OUTSIDE, 25)])

    def test_a_url_in_hosts_is_refused(self):
        with self.assertRaisesRegex(ValueError, "no scheme or port"):
            self.walk(notes_app()[0], hosts=["postgres://db.invalid:5432"])


class ShowingTests(WalkTestCase):
    def test_credentials_are_hidden_and_the_services_text_stays_text(self):
        app, notes = notes_app()

        @app.get("/notes/{id}/debug")
        async def debug(id: str, me: Me):
            title = notes.find(id, me, checks=False)["title"]
            return {"title": title, "by": me, "api_key": "hunter2", "tip": "<script>alert(1)</script>\x1b[2J"}

        folder = self.enterContext(tempfile.TemporaryDirectory())
        self.enterContext(mock.patch.dict(os.environ, HARBORTEST_REPORT_DIR=folder))
        message = self.failure(app, sign_in=lambda who: {"Authorization": f"Bearer opensesame-{who.user_id}"})
        [page] = [path.read_text() for path in pathlib.Path(folder).iterdir()]
        for text in (message, page):
            for hidden in ("opensesame", "hunter2", "\x1b"):
                self.assertNotIn(hidden, text)
        self.assertNotIn("<script>", page)
        self.assertIn("<td>GET /notes/{id}/debug</td><td>failed</td>", page)
        self.assertIn("<td>GET /notes</td><td>checked</td>", page)
