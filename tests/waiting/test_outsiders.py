"""Threads from before a run, such as a database driver's, which may answer it at any moment."""

import asyncio
import http.client
import http.server
import select
import socket
import sys
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from harbortest._waiting import outsiders
from harbortest._waiting.clock import Clock
from harbortest._waiting.threads import WaitUntil
from tests.support import PATIENCE


class LateAnswerTests(unittest.TestCase):
    def test_an_outsider_that_answers_and_goes_idle_after_a_stall_still_counts(self):
        clock, answered = Clock(list), threading.Event()
        clock.threads.states[-1] = WaitUntil(answered.is_set)
        # The moment between the stall and the look at outsiders is too short to hit with real threads.
        with mock.patch.object(outsiders, "may_any_answer", return_value=False):
            self.assertFalse(clock.may_outsider_answer())
            answered.set()
            self.assertTrue(clock.may_outsider_answer())

    def test_to_wait_for_a_thread_to_start_is_no_stall(self):
        clock = Clock(list)
        clock.threads.states[-1] = WaitUntil(lambda: False)
        thread = threading.Thread()
        # Nothing can hold a real thread between the call of start() and its first line.
        with mock.patch.dict(threading._limbo, {thread: thread}):
            self.assertFalse(clock.threads.waits_if_stalled(clock.now()))
            self.assertTrue(outsiders.may_any_answer(set(sys._current_frames())))
        self.assertTrue(clock.threads.waits_if_stalled(clock.now()))


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.has_request.set()
        select.select([self.server.may_reply], [], [], PATIENCE)
        self.send_response_only(204)
        self.end_headers()


class ServerTests(unittest.TestCase):
    """A timeout gives an outsider that may answer a real second, so a mock server would slow every check."""

    def setUp(self):
        self.earlier = set(sys._current_frames())

    def assertBecomes(self, may_answer):
        end = time.monotonic() + PATIENCE
        while outsiders.may_any_answer(self.earlier) is not may_answer:
            self.assertLess(time.monotonic(), end)
            time.sleep(0.001)

    def test_a_threaded_server_may_answer_only_while_it_has_a_request(self):
        server = self.enterContext(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.may_reply, let_reply = map(self.enterContext, socket.socketpair())
        server.has_request = threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        self.addCleanup(server.shutdown)
        self.assertBecomes(False)

        client = http.client.HTTPConnection(*server.server_address)
        self.addCleanup(client.close)
        client.request("GET", "/")
        self.assertTrue(server.has_request.wait(PATIENCE))
        self.assertTrue(outsiders.may_any_answer(self.earlier))
        let_reply.send(b"!")
        client.getresponse()
        self.assertBecomes(False)  # The connection is kept alive.

    def test_a_loop_that_only_listens_may_answer_only_while_it_has_a_timer(self):
        loop = asyncio.new_event_loop()
        self.addCleanup(loop.close)
        self.addCleanup(loop.run_until_complete(asyncio.start_server(print, "127.0.0.1")).close)
        self.enterContext(ThreadPoolExecutor(1)).submit(loop.run_forever)
        self.addCleanup(loop.call_soon_threadsafe, loop.stop)
        self.assertBecomes(False)

        async def set_timer():
            loop.call_later(3600, print)

        asyncio.run_coroutine_threadsafe(set_timer(), loop).result()
        for _ in range(20):
            self.assertTrue(outsiders.may_any_answer(self.earlier))
            time.sleep(0.001)
