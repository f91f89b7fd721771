"""The checks work in an async test, awaited or not."""

import asyncio
import contextlib
import threading
import unittest

from harbortest import (
    HarborTestCase,
    call_tool,
)
from tests.corpus.agents import races
from tests.explore.support import (
    IsolationCase,
)
from tests.explore.sweep.support import SweepCase
from tests.support import PATIENCE, failure_of, run_case


class AwaitedTests(IsolationCase, unittest.IsolatedAsyncioTestCase):
    async def test_an_async_agent_runs_on_the_tests_loop_and_a_sync_one_can_be_paused(self):
        loops = set()

        async def agent(text):
            loops.add(asyncio.get_running_loop())
            return await call_tool("slow_echo", text)

        self.assertTrue((await self.assertIsolatedAsync(lambda: agent, scope="tenant")).complete)
        self.assertEqual(loops, {asyncio.get_running_loop()})
        for build in races.thread_local_under_asyncio, races.ids_from_a_read_then_write_counter:
            with self.subTest(build.__name__), self.assertRaisesRegex(AssertionError, "reached"):
                await self.assertIsolatedAsync(lambda build=build: build(False))

    async def test_a_sweep_runs_there_on_virtual_time(self):
        async def agent(_):
            with contextlib.suppress(Exception):
                return await call_tool("echo_async", 1)
            await asyncio.sleep(3600)
            return await call_tool("echo_async", 1)

        async def scenario(most):
            result = await self.runOnceAsync(agent, check=False)
            self.assertLessEqual(len(result.log.select("tool.invoked")), most)

        self.assertTrue((await self.assertSurvivesFaultsAsync(lambda: scenario(2))).complete)
        with self.assertRaisesRegex(AssertionError, "replay="):
            await self.assertSurvivesFaultsAsync(lambda: scenario(1))

    async def test_cancelling_the_check_tears_its_trial_down(self):
        started, gate, log = asyncio.Event(), threading.Event(), []
        self.addCleanup(gate.set)

        async def make_agent():
            yield lambda _: started.set() or asyncio.to_thread(gate.wait)
            log.append("down")

        check = asyncio.create_task(self.assertIsolatedAsync(make_agent))
        await started.wait()
        check.cancel()
        await asyncio.wait([check])
        gate.set()
        self.assertEqual((check.cancelled(), log), (True, ["down"]))

    async def test_one_that_is_never_awaited_fails_the_test(self):
        class Case(HarborTestCase):
            def test(self):
                self.assertSurvivesFaultsAsync(int)

        [(_, text)] = (await asyncio.to_thread(run_case, Case)).failures
        self.assertIn("assertSurvivesFaultsAsync never ran: put `await` before it", text)


class BlockingIsolationTests(IsolationCase, unittest.IsolatedAsyncioTestCase):
    async def test_both_kinds_of_agent_are_explored_from_an_async_test(self):
        asyncio.get_running_loop().slow_callback_duration = float("inf")  # An exploration holds the loop.
        for build in (races.request_parked_on_a_shared_object, races.thread_local_under_asyncio):
            with self.subTest(build.__name__):
                self.assertIn("interleaved", failure_of(self.explore, build, False))
                self.assertTrue(self.explore(build, True, scope="tenant").complete)


class BlockingSweepTests(SweepCase, unittest.IsolatedAsyncioTestCase):
    async def test_an_async_scenario_runs_on_virtual_time(self):
        asyncio.get_running_loop().slow_callback_duration = float("inf")  # An exploration holds the loop.

        async def agent(keys):
            for key in keys:
                with contextlib.suppress(Exception):
                    return call_tool("refund", key)
                await asyncio.sleep(2 * PATIENCE)
            return None

        async def scenario(keys):
            self.refunds.clear()
            await self.runOnceAsync(agent, keys)
            self.assertLessEqual(len(self.refunds), 1)

        self.assertSurvivesFaults(lambda: scenario("aa"))
        self.assertIn("after taking effect", failure_of(self.assertSurvivesFaults, lambda: scenario("ab")))
