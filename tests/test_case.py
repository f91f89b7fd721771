import asyncio
import functools
import pickle
import unittest

import testtools

from harbortest import HarborTestCase, Harness, called

from .support import ANN, run_case
from .tools import shop


class Legacy(unittest.TestCase):
    def setUp(self):
        self.bus = self.catalog = "the suite's own"

    def tearDown(self):
        pass


class Recovers:
    def test_recovers(self):
        self.watch(shop.charge)
        self.simulateFailure("charge")
        self.assertSequence(self.runOnce(shop.charge, 5), ["tool.failed", called("charge", amount=5)])
        self.assertNoLeaks()

    def test_unfired(self):
        self.simulateFailure("charge")
        self.runOnce(repr)


def case_of(test, *bases, **attributes):
    return type("Case", bases or (HarborTestCase,), {"test": test, **attributes})


def problems_of(case):
    result = run_case(case)
    return [text for _, text in result.failures], [text for _, text in result.errors]


class MixingTests(unittest.TestCase):
    def test_it_mixes_with_other_bases_in_either_order(self):
        code = shop.charge.__wrapped__.__code__
        for base in Legacy, unittest.IsolatedAsyncioTestCase, testtools.TestCase:
            for bases in (HarborTestCase, base), (base, HarborTestCase):
                with self.subTest(bases):
                    result = run_case(type("Case", (Recovers, *bases), {}))
                    ((test, text),) = result.failures + result.errors
                    self.assertEqual((result.testsRun, test.id().rpartition(".")[2]), (2, "test_unfired"))
                    self.assertIn("never fired", text)
                    self.assertIs(shop.charge.__wrapped__.__code__, code)

    def test_async_tests_run_in_either_order(self):
        async def test(self):
            self.watch(shop.fetch)
            with self.actingAs(ANN):
                await shop.fetch("a")
            await self.runOnceAsync(shop.fetch, "b")
            self.assertEventCount(self.event_log, called("fetch"), 3)

        bases = HarborTestCase, unittest.IsolatedAsyncioTestCase
        for order in bases, bases[::-1]:
            (text,), errors = problems_of(case_of(test, *order))
            self.assertEqual(errors, [])
            self.assertIn("found 2", text)

    def test_an_async_test_on_a_plain_test_case_is_refused_unless_a_decorator_runs_it(self):
        async def test(self):
            self.fail("it ran")

        for method in test, functools.wraps(test)(lambda self: test(self)):
            self.assertIn("IsolatedAsyncioTestCase", problems_of(case_of(method))[1][0])
        driven = functools.wraps(test)(lambda self: asyncio.run(test(self)))
        self.assertIn("it ran", problems_of(case_of(driven))[0][0])

    def test_a_test_object_gets_a_new_harness_each_time_it_runs(self):
        sizes = []
        for bases in (HarborTestCase,), (Legacy, HarborTestCase):
            case = case_of(lambda self: sizes.append(self.runOnce(repr) and len(self.event_log)), *bases)("test")
            self.assertTrue(case.run().wasSuccessful() and case.run().wasSuccessful())
        self.assertEqual(sizes, [4] * 4)

    def test_a_harness_that_cannot_be_used_is_refused(self):
        with Harness() as used:
            pass
        for made in None, used:
            case = case_of(repr, makeHarness=lambda self, made=made: made)
            self.assertIn("makeHarness must return a", problems_of(case)[1][0])

    def test_a_skip_or_an_expected_failure_is_not_failed_by_its_unfired_fault(self):
        def skips(self):
            Recovers.test_unfired(self)
            self.skipTest("no model here")

        @unittest.expectedFailure
        def fails(self):
            Recovers.test_unfired(self)
            self.fail()

        for test in skips, fails:
            self.assertEqual(problems_of(case_of(test)), ([], []))


class FailureTests(unittest.TestCase):
    def test_each_assertion_honours_msg_long_message_and_failure_exception(self):
        class Wrong(Exception):
            pass

        for check in [
            lambda self: self.assertSequence([], ["missing"], msg="my words"),
            lambda self: self.assertEventCount([], "missing", 1, "my words"),
            lambda self: self.assertNoLeaks(msg="my words"),
            lambda self: self.assertIsolated(lambda: len, families=["in_turn"], msg="my words"),
            lambda self: self.assertSurvivesFaults(lambda: None, msg="my words"),
        ]:
            (long,), _ = problems_of(case_of(check))
            (short,), _ = problems_of(case_of(check, longMessage=False, failureException=Wrong))
            self.assertRegex(long, r"(?s)AssertionError: .{20,} : my words")
            self.assertIn("Wrong: my words", short)
            self.assertEqual(long.count('  File "'), 1, long)
            self.assertIn(f'File "{__file__}"', long)

    def test_an_agents_own_assertion_keeps_its_frames(self):
        def careful_agent(_):
            raise AssertionError("the agent's own")

        (text,), _ = problems_of(case_of(lambda self: self.runOnce(careful_agent)))
        self.assertIn("in careful_agent", text)


class OwnTests(HarborTestCase):
    def test_a_running_test_pickles(self):
        self.watch(shop.get_order)
        self.runOnce(shop.get_order, 1)
        outcome, self._outcome = self._outcome, None  # The runner's own, which a parallel runner handles itself.
        try:
            self.assertEqual(pickle.loads(pickle.dumps(self)), self)
        finally:
            self._outcome = outcome

    def test_methods_can_be_read_and_called_from_the_class(self):
        self.assertEqual(HarborTestCase.runOnce.__doc__, Harness.run_once.__doc__)
        self.assertEqual(HarborTestCase.runOnce(self, str.upper, "a").output, "A")
        self.assertIs(HarborTestCase.bus, vars(HarborTestCase)["bus"])
