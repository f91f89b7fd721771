"""What runs leave behind is waited for while it works, and doesn't put the clock ahead while it only ticks."""

import asyncio
import itertools
import select
import threading
import time
from contextlib import ExitStack, contextmanager

from harbortest import call_tool
from harbortest._waiting import outsiders
from tests.explore.support import IsolationCase, harmless

FEW = {"families": "in_turn", "max_scenarios": 4}
PERIOD = 30


def in_a_thread(agent, on_tick):
    stop = threading.Event()

    def tick():
        while not stop.wait(PERIOD):
            on_tick()

    thread = threading.Thread(target=tick, daemon=True)
    thread.start()
    yield agent
    stop.set()
    thread.join()


async def in_a_task(agent, on_tick):
    async def tick():
        while True:
            await asyncio.sleep(PERIOD)
            on_tick()

    task = asyncio.create_task(tick())
    yield agent
    task.cancel()


class TickerTests(IsolationCase):
    def check_beside(self, ticker, on_tick, readings):
        def agent(text):
            readings.append(time.monotonic())
            return text

        self.assertIsolated(lambda: ticker(agent, on_tick), **FEW)

    def test_a_ticker_ticks_but_leaves_no_throttle_ahead(self):
        for ticker in (in_a_thread, in_a_task):
            with self.subTest(ticker.__name__):
                ticks = itertools.count()
                readings = []
                self.check_beside(ticker, ticks.__next__, readings)
                self.assertGreater(next(ticks), 20)
                self.assertLess(readings[-1] - readings[0], 10 * PERIOD)

    def test_a_ticker_that_a_run_starts_leaves_no_throttle_ahead_in_a_sweep(self):
        readings = []

        def agent(stack):
            readings.append(time.monotonic())
            return stack.enter_context(contextmanager(in_a_thread)(harmless(), lambda: None))("hi")

        def scenario():
            with ExitStack() as stack:
                self.runOnce(lambda _: agent(stack), check=False)

        self.assertSurvivesFaults(scenario, errors=["transient", "timeout"])
        self.assertLess(readings[-1] - readings[0], 4 * PERIOD)

    def test_no_time_is_skipped_while_the_kit_starts_a_worker(self):
        ticks = []

        def scenario():
            with contextmanager(in_a_thread)(harmless(), lambda: ticks.append(1)) as agent:
                self.runOnce(agent, "hi", check=False)

        self.assertSurvivesFaults(scenario, errors=["transient"])
        self.assertEqual(ticks, [])

    def test_time_that_a_ticker_has_read_never_goes_back(self):
        readings = []
        for ticker in (in_a_thread, in_a_task):
            self.check_beside(ticker, lambda: readings.append(time.monotonic()), readings)
        self.assertEqual(readings, sorted(readings))


class BusyWorkTests(IsolationCase):
    def test_a_daemon_of_the_users_gets_the_whole_timeout(self):
        done = []

        def work():
            if not done:
                select.select([], [], [], 1.5)  # More than the tenth of timeout= that a service gets.
            done.append(True)

        def agent(text):
            threading.Thread(target=work, daemon=True).start()
            return call_tool("echo", text)

        def scenario():
            before = len(done)
            self.runOnce(agent, "hi", check=False)
            self.assertEqual(len(done), before + 1)

        self.assertTrue(self.assertSurvivesFaults(scenario, errors=["transient"], timeout=10).complete)

    def test_a_shared_worker_that_stays_busy_is_in_the_account(self):
        def make_agent():
            stop = threading.Event()

            def work():
                while not stop.is_set():
                    select.select([], [], [], 0.01)

            threading.Thread(target=work, daemon=True).start()
            yield lambda text: text
            stop.set()

        self.assertIn("still busy", str(self.assertIsolated(make_agent, timeout=3, **FEW)))


class PileTests(IsolationCase):
    def disregarded_after_check(self, most_threads):
        stop = threading.Event()
        self.addCleanup(stop.set)
        threads = []

        def agent(text):
            for _ in range(min(5, most_threads - len(threads))):
                threads.append(threading.Thread(target=lambda: stop.wait(100_000), daemon=True))
                threads[-1].start()
            return text

        self.assertIsolated(lambda: agent, **FEW)
        return [outsiders._is_disregarded(thread.ident) for thread in threads]

    def test_a_pile_that_keeps_growing_is_no_longer_waited_for(self):
        self.assertTrue(all(self.disregarded_after_check(most_threads=1000)))

    def test_workers_that_are_started_once_still_are(self):
        self.assertFalse(any(self.disregarded_after_check(most_threads=5)))
