"""Time doesn't jump while a request waits for a server on a thread of this process."""

import asyncio
import select
import socket
import threading
import time
from unittest import mock

from harbortest import HarborTestCase
from tests.support import PATIENCE
from tests.waiting.test_virtual_time import HOUR
from tests.waiting.test_who_is_blocked import in_io
from tests.web import test_uvicorn


class BusyServerTests(HarborTestCase):
    def test_a_request_that_it_has_not_read_yet_is_answered_before_a_sleep_ends(self):
        app, loops, is_busy = test_uvicorn.make_app(None), [], threading.Event()

        @app.get("/")
        async def note_loop():
            loops.append(asyncio.get_running_loop())

        def agent(url):
            with socket.create_connection((url.host, url.port)) as connection:
                connection.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
                time.sleep(HOUR)
                return select.select([connection], [], [], 0)[0]

        with mock.patch.object(test_uvicorn, "make_app", return_value=app), test_uvicorn.serving() as client:
            self.runOnce(client.get, "/")  # A server is known from its first request.
            loops[0].call_soon_threadsafe(lambda: is_busy.set() or in_io(0.5))
            self.assertTrue(is_busy.wait(PATIENCE))
            self.assertTrue(self.runOnce(agent, client.base_url, virtual_time=True).output)
