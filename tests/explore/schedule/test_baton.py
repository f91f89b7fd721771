"""One caller runs at a time, until it waits for one who is paused."""

import select
import sqlite3
import tempfile
import threading
import time

from harbortest import call_tool
from tests.explore.support import IsolationCase, one_at_a_time


class BatonTests(IsolationCase):
    def race_behind(self, wait):
        def build():
            shared = {}

            def agent(text):
                wait()
                shared["text"] = text
                call_tool("echo", "think")
                return shared["text"]

            return agent

        return build

    def test_the_baton_stays_with_a_caller_who_sleeps_or_does_io(self):
        replay = "interleaved/tenant/A@before:echo#1/B"
        waits = lambda: select.select([], [], [], 0.1), lambda: time.sleep(600), lambda: threading.Event().wait(5)
        for wait in waits:
            self.assertFails("reached", self.race_behind(wait), scope="tenant", replay=replay)

    def test_the_baton_is_taken_from_one_who_waits_for_a_lock_that_cannot_be_seen(self):
        path = f"{self.enterContext(tempfile.TemporaryDirectory())}/notes.db"

        def agent(text):
            db = sqlite3.connect(path, timeout=60)
            try:
                db.execute("begin exclusive")
                return call_tool("echo", text)
            finally:
                db.close()

        self.assertTrue(self.assertIsolated(lambda: agent, scope="tenant", families="interleaved").complete)

    def test_one_who_is_woken_in_anothers_turn_waits_for_its_own(self):
        lock, order = threading.Lock(), []

        def agent(text):
            with lock:
                order.append("began")
                call_tool("echo", text)
            time.sleep(1)
            order.append("ended")

        self.assertIsolated(lambda: agent, scope="tenant", replay="interleaved/tenant/A@before:echo#1/B/A")
        self.assertEqual(order[-4:], ["began", "ended", "began", "ended"])

    def test_the_baton_is_taken_from_one_who_spins(self):
        def spinning(slot):
            while not slot.acquire(blocking=False):
                pass
            return True

        build = one_at_a_time(spinning)
        self.assertTrue(self.assertIsolated(build, scope="tenant", families="interleaved").complete)
