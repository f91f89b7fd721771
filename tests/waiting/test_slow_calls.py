"""A slow call outlasts the timers that are pending, and moves time no further."""

import asyncio
import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harbortest import HarborTestCase, Harness


def save(_=None):
    return "saved"


async def save_async():
    return "saved"


class SlowCallTests(HarborTestCase):
    def outcome_and_seconds(self, agent, tool="save_async"):
        self.watch(save, save_async)
        self.simulateFailure(tool, "slow")
        began = self.runOnce(lambda _: time.monotonic(), virtual_time=True).output
        result = self.runOnce(agent, virtual_time=True, check=False)
        ended = self.runOnce(lambda _: time.monotonic()).output
        return result.output or type(result.error), ended - began

    def test_with_no_deadline_time_stays_where_it_is(self):
        for agent, tool in (save, "save"), (lambda _: save_async(), "save_async"):
            outcome, seconds = self.outcome_and_seconds(agent, tool)
            self.assertEqual((outcome, seconds // 60), ("saved", 0))

    def test_a_long_deadline_fires(self):
        outcome, seconds = self.outcome_and_seconds(lambda _: asyncio.wait_for(save_async(), 1800))
        self.assertEqual((outcome, seconds // 60), (TimeoutError, 30))

    def test_a_deadline_on_another_thread_fires(self):
        pool = self.enterContext(ThreadPoolExecutor(1))
        outcome, seconds = self.outcome_and_seconds(lambda _: pool.submit(save).result(1800), "save")
        self.assertEqual((outcome, seconds // 60), (TimeoutError, 30))

    def test_a_deadline_that_is_kept_by_polling_fires(self):
        async def by_the_clock(_):
            call, end = asyncio.create_task(save_async()), time.monotonic() + 120
            while not call.done() and time.monotonic() < end:
                await asyncio.sleep(0.1)
            return "gave up" if call.cancel() else call.result()

        self.assertEqual(self.outcome_and_seconds(by_the_clock)[0], "gave up")

    def test_a_deadline_of_more_than_an_hour_is_not_waited_for(self):
        outcome, seconds = self.outcome_and_seconds(lambda _: asyncio.wait_for(save_async(), 86400))
        self.assertEqual((outcome, seconds // 60), ("saved", 0))

    def test_a_background_ticker_does_not_prolong_it(self):
        async def tick():
            while True:
                await asyncio.sleep(1)

        async def start_ticker(_):
            self.ticker = asyncio.create_task(tick())

        self.runOnce(start_ticker, virtual_time=True)
        outcome, seconds = self.outcome_and_seconds(lambda _: save_async())
        self.assertEqual((outcome, seconds // 60), ("saved", 0))

    def test_a_check_leaves_a_throttle_ready_for_the_next_test(self):
        lock, next_call = threading.Lock(), [0.0]

        def agent(text):
            with lock:
                time.sleep(max(0, next_call[0] - time.monotonic()))
                next_call[0] = time.monotonic() + 0.001
            with contextlib.suppress(Exception):
                save()
            return text

        with Harness() as harness:
            harness.watch(save)
            harness.assert_isolated(lambda: agent, families=["after_fault"])
            harness.assert_survives_faults(lambda: harness.run_once(agent))
        self.assertLess(next_call[0] - time.monotonic(), 60)
