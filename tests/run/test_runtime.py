"""A test's runs share a worker and a loop, as a server's requests do."""

import asyncio
import importlib.util
import threading
import unittest
import unittest.mock
from concurrent.futures import ThreadPoolExecutor

from harbortest import HarborTestCase, Harness, RunTimeoutError, canary
from tests.support import ANN, BOB, PATIENCE, failure_of


async def whereabouts(_):
    return threading.current_thread(), asyncio.get_running_loop()


class SharingTests(HarborTestCase):
    def test_runs_and_trials_have_one_thread_and_one_loop_which_end_with_the_test(self):
        places = set()

        async def agent(text):
            places.add(await whereabouts(None))
            await asyncio.sleep(0)
            return text

        with Harness() as harness:
            harness.run_once(agent)
            harness.assert_isolated(lambda: agent, scope="tenant")
            harness.catalog.register(agent)
            harness.assert_survives_faults(lambda: harness.run_once(harness.catalog.resolve("agent"), check=False))
            [(thread, loop)] = places
            self.assertIs(harness.run_once(lambda _: threading.current_thread()).output, thread)
        self.assertEqual((thread.is_alive(), loop.is_closed()), (False, True))

    def test_a_sync_agent_after_an_async_one_sees_no_running_loop(self):
        self.runOnce(whereabouts)
        self.assertEqual(self.runOnce(lambda text: asyncio.run(asyncio.sleep(0, text)), "hi").output, "hi")

    def test_a_task_that_is_left_behind_goes_on_until_the_test_ends(self):
        jobs, served = asyncio.Queue(), threading.Event()

        async def serve():
            await jobs.get()
            served.set()
            await jobs.get()

        async def start(_):
            return [asyncio.create_task(serve())]

        with Harness() as harness:
            [task] = harness.run_once(start).output
            harness.run_once(jobs.put)
            self.assertTrue(served.wait(PATIENCE))
        self.assertTrue(task.cancelled())

    def test_a_thread_local_history_shows_as_a_leak(self):
        local = threading.local()

        def agent(text):
            vars(local).setdefault("history", []).append(text)
            return local.history

        for who in ANN, BOB:
            self.runOnce(agent, canary(who), identity=who)
        self.assertIn("reached", failure_of(self.assertNoLeaks))

    def test_concurrent_runs_get_more_workers(self):
        together = threading.Barrier(3)
        with ThreadPoolExecutor(3) as pool:
            results = pool.map(lambda _: self.runOnce(together.wait, PATIENCE).output, range(3))
            self.assertCountEqual(results, range(3))

    def test_a_hung_worker_is_replaced(self):
        gate = threading.Event()
        self.addCleanup(gate.set)
        self.assertRaises(RunTimeoutError, self.runOnce, gate.wait, timeout=0.05)
        self.assertEqual(self.runOnce(str, 17).output, "17")


class PolicyTests(HarborTestCase):
    @unittest.skipUnless(importlib.util.find_spec("uvloop"), "needs uvloop")
    def test_uvloop_is_used_unless_the_clock_must_see_into_the_loop(self):
        import uvloop

        self.enterContext(unittest.mock.patch("asyncio.new_event_loop", uvloop.new_event_loop))
        with Harness() as harness:
            self.assertIsInstance(harness.run_once(whereabouts).output[1], uvloop.Loop)
        with Harness() as harness:
            self.assertEqual(harness.run_once(lambda _: asyncio.sleep(3600, "woke"), virtual_time=True).output, "woke")
