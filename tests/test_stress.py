import asyncio
import collections
import gc
import pdb  # noqa: F401  With a debugger loaded, as under pytest, each deadline looks out for its prompt.
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor

import coverage

from harbortest import HarborTestCase, Identity, emit

from .context.test_patches import process_state
from .support import PATIENCE
from .tools import shop

STEPS = ["run.started", "tool.invoked", "tool.completed", "step", "run.completed"]


class ConcurrentRunTests(HarborTestCase):
    def assertNothingLostOrReordered(self, results):
        log, by_caller = self.event_log.all(), collections.defaultdict(list)
        self.assertEqual([event.sequence for event in log], list(range(1, len(log) + 1)))
        for event in log:
            by_caller[event.identity, event.run_id].append(event.type)
        for result in results:
            self.assertEqual(by_caller[result.identity, result.run_id], STEPS)
            first = result.log[0].sequence - 1
            self.assertTrue(result.log.all() == log[first : first + len(result.log)])
        self.assertNoLeaks()

    def test_a_thousand_runs_at_once_on_one_loop(self):
        gate = asyncio.Barrier(1000)

        async def agent(key):
            shop.get_order(key)
            await gate.wait()
            emit("step")

        async def main():
            runs = [self.runOnceAsync(agent, n, identity=Identity(n, n, n), timeout=None) for n in range(1000)]
            return await asyncio.gather(*runs)

        self.watch(shop.get_order)
        self.assertNothingLostOrReordered(asyncio.run(main()))

    def test_a_thousand_runs_from_two_hundred_threads(self):
        gate = threading.Barrier(200, timeout=PATIENCE * 4)

        def agent(key):
            shop.get_order(key)
            gate.wait()
            emit("step")

        self.watch(shop.get_order)
        with ThreadPoolExecutor(200) as pool:
            results = pool.map(lambda n: self.runOnce(agent, n, identity=Identity(n, n, n), timeout=None), range(1000))
        self.assertNothingLostOrReordered(results)


class LongSuiteTests(unittest.TestCase):
    def test_ten_thousand_tests_leave_threads_patches_and_memory_flat(self):
        if meter := coverage.Coverage.current():  # It keeps objects for each thread and code object.
            meter.stop()
            self.addCleanup(meter.start)

        class Case(HarborTestCase):
            def test(self):
                self.watch(shop.charge)
                self.simulateFailure("charge")
                self.runOnce(shop.charge, 5, inline=bool(result.testsRun % 10))

        def objects_after(count):
            for _ in range(count):
                Case("test").run(result)
            gc.collect()
            return len(gc.get_objects())

        result, before = unittest.TestResult(), process_state()
        warm = objects_after(100)
        self.assertLess(objects_after(9900) - warm, 500)
        self.assertEqual((result.testsRun, result.wasSuccessful(), process_state(before)), (10_000, True, before))
