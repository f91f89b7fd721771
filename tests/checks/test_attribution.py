"""Whose the work of a shared worker is, and what a leak check needs to have seen."""

import asyncio
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

from harbortest import HarborTestCase, called, canary, current_run, find_leaks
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


class LateWorkTests(HarborTestCase):
    """A thread or task that a run leaves behind is the request's own, or a worker that serves everybody."""

    def setUp(self):
        super().setUp()
        self.watch(refund)
        self.threads, self.jobs, self.gate = [], queue.Queue(), threading.Event()
        self.addCleanup(self.finish)

    def start(self, work):
        self.threads.append(threading.Thread(target=work, daemon=True))
        self.threads[-1].start()

    def finish(self):
        self.gate.set()
        for _ in self.threads:
            self.jobs.put(None)
        for thread in self.threads:
            thread.join(PATIENCE)

    def serve(self):
        self.gate.wait(PATIENCE)
        for order in iter(self.jobs.get, None):
            refund(order)
            self.jobs.task_done()

    def call(self, agent):
        for who in ANN, BOB:
            self.runOnce(agent, canary(who), identity=who)

    def later(self, starters, order_of):
        """Return an agent that remembers its order, and for ``starters`` refunds ``order_of(orders, own)`` later."""
        orders = []

        def agent(order):
            orders.append(order)
            if current_run().identity in starters:
                self.start(lambda: self.gate.wait(PATIENCE) and refund(order_of(orders, order)))
            return order

        return agent

    def test_a_thread_that_sends_a_later_callers_data_leaks(self):
        self.call(self.later([ANN, BOB], lambda orders, own: orders[-1]))
        self.finish()
        self.assertEqual([(leak.owner, leak.receiver) for leak in find_leaks(self.event_log)], [(BOB, ANN)])
        self.assertIn("left behind", failure_of(self.assertNoLeaks))

    def test_the_only_thread_leaks_if_it_sends_an_earlier_callers_data(self):
        self.call(self.later([BOB], lambda orders, own: orders[0]))
        self.finish()
        self.assertEqual([(leak.owner, leak.receiver) for leak in find_leaks(self.event_log)], [(ANN, BOB)])

    def test_threads_that_send_their_own_data_pass(self):
        self.call(self.later([ANN, BOB], lambda orders, own: own))
        self.finish()
        self.assertNoLeaks()

    def test_a_task_that_sends_a_later_callers_data_leaks(self):
        orders, tasks, gate = [], [], asyncio.Event()

        async def refund_later():
            await gate.wait()
            refund(orders[-1])

        async def agent(order):
            orders.append(order)
            tasks.append(asyncio.create_task(refund_later()))

        async def drain(_):
            gate.set()
            await asyncio.gather(*tasks)

        self.call(agent)
        self.runOnce(drain, identity=BOB)
        self.assertEqual([(leak.owner, leak.receiver) for leak in find_leaks(self.event_log)], [(BOB, ANN)])

    def test_a_worker_that_the_first_request_started_passes_after_it_has_stopped(self):
        self.call(lambda order: self.jobs.put(order) or bool(self.threads) or self.start(self.serve))
        self.finish()
        self.assertNoLeaks()

    def test_a_worker_that_had_no_job_from_its_starter_passes_while_it_runs(self):
        self.runOnce(lambda _: self.start(self.serve), identity=ANN)
        self.runOnce(self.jobs.put, canary(BOB), identity=BOB)
        self.gate.set()
        self.jobs.join()
        self.assertNoLeaks()

    def test_threads_that_each_take_the_others_job_from_one_queue_pass(self):
        self.call(self.later([ANN, BOB], lambda orders, own: orders[1 - orders.index(own)]))
        self.finish()
        self.assertNoLeaks()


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
