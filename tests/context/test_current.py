import asyncio
import contextvars
import queue
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor

from harbortest import Harness, NoActiveRunError, call_tool, current_run, emit, run_once

from ..support import ANN, BOB, PATIENCE
from ..tools import attempt, shop

tenant = contextvars.ContextVar("tenant", default="lost")


def who():
    return current_run().identity


def in_thread(function):
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results[0]


class CurrentRunTests(unittest.TestCase):
    def setUp(self):
        self.pool = self.enterContext(ThreadPoolExecutor(1))

    def test_outside_a_run_the_error_says_how_to_get_one(self):
        run_once(repr, inline=True)
        for call in current_run, lambda: emit("step"), lambda: call_tool("refund"):
            self.assertRaisesRegex(NoActiveRunError, "run_once.*actingAs", call)

    def test_the_run_has_its_parts(self):
        with Harness() as harness:
            run = harness.run_once(lambda _: current_run(), identity=ANN, run_id="r1").output
        self.assertEqual((run.identity, run.run_id, run.bus, run.catalog), (ANN, "r1", harness.bus, harness.catalog))
        self.assertEqual(repr(run), "<Run 'r1' as 'acme/ann/s1'>")

    def test_it_answers_in_tasks_threads_and_jobs(self):
        async def ask():
            return who()

        async def agent(_):
            return [
                await asyncio.create_task(ask()),
                await asyncio.create_task(ask(), context=contextvars.Context()),
                await asyncio.create_task(ask(), context=contextvars.copy_context()),
                await asyncio.to_thread(who),
                await asyncio.get_running_loop().run_in_executor(None, who),
                in_thread(lambda: in_thread(who)),
            ]

        self.assertEqual(run_once(agent, identity=ANN).output, [ANN] * 6)

    def test_a_warm_pool_works_for_whoever_submitted_the_job(self):
        for caller in ANN, BOB:
            self.assertEqual(run_once(lambda _: self.pool.submit(who).result(), identity=caller).output, caller)
        with Harness():
            self.assertIsInstance(self.pool.submit(who).exception(), NoActiveRunError)

    def test_a_context_kept_from_a_finished_run_does_not_take_over_a_live_ones_job(self):
        kept = run_once(lambda _: contextvars.copy_context(), identity=ANN).output
        self.assertEqual(run_once(lambda _: self.pool.submit(kept.run, who).result(), identity=BOB).output, BOB)

    def test_the_users_own_lost_context_is_not_repaired(self):
        def agent(_):
            tenant.set("acme")
            return in_thread(tenant.get), self.pool.submit(tenant.get).result()

        self.pool.submit(int).result()
        self.assertEqual(run_once(agent).output, contextvars.Context().run(agent, None))

    def test_a_thread_that_outlives_its_run_reports_to_the_test(self):
        gate = threading.Event()
        thread = threading.Thread(target=lambda: gate.wait(PATIENCE) and shop.get_order(1))
        with Harness() as harness:
            harness.watch(shop.get_order)
            run_once(threading.Thread.start, thread)
            gate.set()
            thread.join()
            harness.assert_sequence(harness.event_log, ["tool.invoked", "tool.completed"])

    def test_a_thread_still_cannot_be_started_twice(self):
        def agent(_):
            thread = threading.Thread()
            thread.start()
            thread.join()
            thread.start()

        self.assertRaisesRegex(RuntimeError, "started once", run_once, agent)


class LeftOverThreadTests(unittest.TestCase):
    def test_a_finished_tests_thread_is_recorded_but_never_consumes_a_later_tests_fault(self):
        for in_a_run in True, False:
            with self.subTest(in_a_run=in_a_run):
                gate, results = threading.Event(), queue.SimpleQueue()

                def straggle(gate=gate, results=results):
                    gate.wait(PATIENCE)
                    results.put(attempt(shop.get_order, 1))

                thread = threading.Thread(target=straggle)
                with Harness() as earlier:
                    earlier.run_once(threading.Thread.start, thread) if in_a_run else thread.start()
                with Harness() as later:
                    later.watch(shop.get_order)
                    later.simulate_failure("get_order")
                    gate.set()
                    thread.join()
                    self.assertRaises(ConnectionError, shop.get_order, 2)
                self.assertEqual(results.get(), {"id": 1, "full": False})
                self.assertEqual([event.identity for event in later.event_log.select("tool.completed")], [None])
