"""A sweep reports a run that never ends, and lets a long one finish."""

import asyncio
import contextlib
import itertools
import socket
import subprocess
import sys
import threading
import time

from harbortest import (
    call_tool,
)
from tests.explore.sweep.support import SweepCase, retry
from tests.support import PATIENCE, failure_of


class EndlessRetryTests(SweepCase):
    def test_an_outage_finds_a_retry_loop_that_never_ends(self):
        scenario = self.scenario_of(lambda _: retry(itertools.count(), call_tool, "refund", "key"))
        self.assertIn("called refund 200 times without giving up", failure_of(self.assertSurvivesFaults, scenario))
        self.assertTrue(self.assertSurvivesFaults(scenario, outages=False).complete)

    def test_an_endless_loop_outside_any_run_is_found_too(self):
        refund = self.catalog.resolve("refund")
        message = failure_of(self.assertSurvivesFaults, lambda: retry(itertools.count(), refund, "key"))
        self.assertIn("200 times", message)

    def test_a_large_batch_may_call_a_failing_tool_more_than_200_times(self):
        scenario = self.scenario_of(lambda _: [retry(range(2), call_tool, "get_order", n) for n in range(150)])
        self.assertTrue(self.assertSurvivesFaults(scenario, errors=["timeout"]).complete)

    def test_a_retry_that_is_bounded_by_time_is_not_endless_but_one_with_no_sleep_is(self):
        def for_five_minutes(_):
            end = time.monotonic() + 300
            while time.monotonic() < end:
                with contextlib.suppress(Exception):
                    return call_tool("get_order", 1)
                time.sleep(1)
            return None

        def spinning(_):
            while True:
                with contextlib.suppress(Exception):
                    return call_tool("get_order", 1)

        self.assertSurvivesFaults(self.scenario_of(for_five_minutes), errors="timeout")
        self.assertIn("10,000 times", failure_of(self.assertSurvivesFaults, self.scenario_of(spinning)))


class HangTests(SweepCase):
    def test_a_hang_shows_where_it_is(self):
        gate = threading.Event()
        self.addCleanup(gate.set)

        def wait_if_it_fails(_=None):
            if retry([0], self.catalog.resolve("refund"), "key") is None:
                gate.wait()

        for scenario in (wait_if_it_fails, self.scenario_of(wait_if_it_fails)):
            with self.subTest(scenario.__name__):
                message = failure_of(self.assertSurvivesFaults, scenario, replay="refund#1:5xx:before", timeout=0.5)
                self.assertIn("the scenario hung when the 1st call of refund got a 5xx reply", message)
                self.assertIn("gate.wait()", message)

    def test_a_deadlock_is_reported_with_no_deadline_at_all(self):
        program = """if True:
            import threading, harbortest
            with harbortest.Harness() as harness:
                harness.assert_survives_faults(threading.Event().wait, timeout=None)"""
        self.assertIn(
            "nothing is left to wake one",
            subprocess.run(
                [sys.executable, "-c", program], capture_output=True, text=True, timeout=2 * PATIENCE
            ).stderr,
        )

    def test_a_slow_call_passes_quickly_beside_a_ticker_and_an_idle_socket(self):
        self.catalog.register(asyncio.sleep, name="think")
        near, _ = map(self.enterContext, socket.socketpair())

        async def agent(_):
            asyncio.get_running_loop().add_reader(near, int)
            began, thinking = time.monotonic(), asyncio.create_task(call_tool("think", 0))
            while not thinking.done():
                await asyncio.sleep(0.01)
            asyncio.get_running_loop().remove_reader(near)
            waits.append(time.monotonic() - began > 200)

        waits = []
        self.assertSurvivesFaults(self.scenario_of(agent), errors="slow")
        self.assertEqual(waits, [False, True])
