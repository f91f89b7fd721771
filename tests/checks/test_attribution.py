"""Whose the work of a shared worker is, and what a leak check needs to have seen."""

import queue
import threading
from concurrent.futures import ThreadPoolExecutor

from harbortest import HarborTestCase, called, canary
from tests.support import ANN, BOB, PATIENCE, failure_of


def refund(order):
    return "refunded"


class SharedWorkerTests(HarborTestCase):
    def setUp(self):
        super().setUp()
        self.watch(refund)
        self.jobs = queue.Queue()
        self.enterContext(ThreadPoolExecutor(1)).submit(self.serve)
        self.addCleanup(self.jobs.put, None)

    def serve(self):
        for order, done in iter(self.jobs.get, None):
            refund(order)
            done.set()

    def hand_over(self, order):
        self.jobs.put((order, done := threading.Event()))
        done.wait(PATIENCE)

    def test_its_calls_count_for_the_only_run_under_way(self):
        result = self.runOnce(self.hand_over, 17)
        self.assertSequence(result, [called("refund", order=17), "run.completed"])
        self.assertIn("found 1", failure_of(self.assertEventCount, result, called("refund"), 0))
        self.assertEventCount(self.runOnce(str), called("refund"), 0)

    def test_with_several_under_way_a_count_that_they_could_change_fails(self):
        with self.actingAs(BOB):
            result = self.runOnce(self.hand_over, 17, identity=ANN)
        for count in 0, 1:
            self.assertIn("can't count", failure_of(self.assertEventCount, result, called("refund"), count))
        self.assertEventCount(result, called("refund", order=18), 0)
        self.assertEventCount(self.event_log, called("refund"), 1)


class NothingSeenTests(HarborTestCase):
    def test_tags_alone_pass_until_a_canary_is_made_and_then_it_must_show(self):
        self.runOnce(len, "hello", identity=ANN)
        self.assertNoLeaks()
        canary(BOB)
        self.assertNoLeaks()
        with self.actingAs(ANN):
            canary(ANN)
        self.assertIn("assign run.output", failure_of(self.assertNoLeaks))
        self.runOnce(str, canary(ANN), identity=ANN)
        self.assertNoLeaks()
