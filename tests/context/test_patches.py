import asyncio
import logging
import threading
import time
import unittest
import zlib
from concurrent.futures import thread
from unittest import mock

from harbortest import HarborTestCase, Harness, _patches

from ..support import run_case
from ..tools import shop


def process_state(before=None):
    """Return all that the kit might leave changed. A thread of an earlier test may have ended since ``before``."""
    owners = threading, threading.Thread, thread._WorkItem, asyncio.BaseEventLoop, logging.Logger, shop
    values = [(name, value) for owner in owners for name, value in vars(owner).items()]
    slots = [(name, id(value), getattr(value, "__code__", None)) for name, value in values]
    return slots, {*threading.enumerate(), *(before[1] if before else ())}, list(logging.root.handlers)


class PatchTests(unittest.TestCase):
    def assertLeavesNothing(self, case, errors=0):
        before = process_state()
        result = run_case(case)
        self.assertEqual((result.testsRun, len(result.errors), result.failures), (1, errors, []), result.errors)
        self.assertEqual(process_state(before), before)

    def test_nothing_remains_after_a_test_that_crashes(self):
        class Case(HarborTestCase):
            def test(self):
                self.watch(shop.get_order, f"{shop.__name__}.crc32")
                self.runOnce(shop.fetch, "a")
                self.runOnce(shop.crc32, None)

        self.assertLeavesNothing(Case, errors=1)

    def test_nothing_remains_after_a_set_up_that_fails(self):
        class Case(HarborTestCase):
            def setUp(self):
                self.watch(shop.get_order)
                raise KeyError

            def test(self):
                self.fail()

        self.assertLeavesNothing(Case, errors=1)

    def test_nothing_remains_beside_mock_patch_in_either_order(self):
        def patch(case):
            case.enterContext(mock.patch.object(shop, "crc32", return_value=0))
            case.enterContext(mock.patch.object(threading.Thread, "start"))

        def watch(case):
            case.watch(f"{shop.__name__}.crc32")

        for steps in (patch, watch), (watch, patch), (watch, patch, watch):

            class Case(HarborTestCase):
                def setUp(self, steps=steps):
                    for step in steps:
                        step(self)

                def test(self):
                    self.assertEqual(shop.crc32(b"a"), 0)

            with self.subTest([step.__name__ for step in steps]):
                self.assertLeavesNothing(Case)
                self.assertIs(shop.crc32, zlib.crc32)

    def test_looking_at_a_test_that_is_not_running_patches_nothing(self):
        before, case = process_state(), HarborTestCase()
        self.assertTrue(all([case.bus, case.runOnce]))
        self.assertEqual(process_state(before), before)

    def test_a_group_that_fails_part_way_leaves_nothing_and_can_be_tried_again(self):
        def patches(is_broken):
            yield _patches.wrap(shop, "get_order", print)
            yield _patches.wrap(shop, "no_such_function" if is_broken else "crc32", print)

        before = process_state()
        for collect in iter, list:
            outcomes = [False, True]
            group = _patches.PatchGroup(lambda: collect(patches(outcomes.pop())))  # noqa: B023
            self.assertRaises(AttributeError, group.__enter__)
            self.assertEqual(process_state(before), before)
            with group:
                self.assertNotEqual(process_state(before), before)
            self.assertEqual(process_state(before), before)

    def test_a_patch_that_another_library_unwraps_is_back_for_the_next_run(self):
        group = _patches.PatchGroup(lambda: [_patches.wrap(shop, "crc32", lambda *_: "patched")])
        with group:
            shop.crc32 = shop.crc32.__wrapped__
            with group:
                self.assertEqual(shop.crc32(b""), "patched")
        self.assertIs(shop.crc32, zlib.crc32)


class MockTests(unittest.TestCase):
    """A test mocks these to keep its own code from using them, before the kit's patches or on top of them."""

    TARGETS = (
        "threading.Thread", "threading.Thread.start", "threading.Timer", "subprocess.Popen", "os.fork", "queue.Queue",
        "concurrent.futures.ThreadPoolExecutor", "multiprocessing.Process", "datetime.datetime", "asyncio.sleep",
    )  # fmt: skip

    def check(self, harness):
        def agent(text):
            time.sleep(3600)
            return text

        self.assertEqual(harness.run_once(agent, "hi", virtual_time=True).output, "hi")
        self.assertTrue(harness.assert_isolated(lambda: agent, families=["interleaved"], scope="tenant").complete)

    def test_a_mock_of_what_the_kit_patches_breaks_no_check_and_leaves_nothing(self):
        with Harness() as harness:
            self.check(harness)  # It imports all that it needs.
        before = process_state()
        for target in self.TARGETS:
            with self.subTest(target):
                with mock.patch(target), Harness() as harness:
                    self.check(harness)
                with Harness() as harness:
                    self.check(harness)
                    with mock.patch(target):
                        self.check(harness)
                self.assertEqual(process_state(before), before)

    def test_a_mocked_reading_is_kept_and_is_gone_afterwards(self):
        builtin = time.time
        with Harness() as harness:
            harness.run_once(str, virtual_time=True)
            with mock.patch("time.time", return_value=1000.0):
                self.assertEqual(harness.run_once(lambda _: time.time(), virtual_time=True).output, 1000.0)
        self.assertIs(time.time, builtin)
