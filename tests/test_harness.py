import unittest

from harbortest import (
    BusClosedError,
    HarborError,
    Harness,
    NoActiveRunError,
    StackConstructionError,
    ToolCatalog,
    ToolNotFoundError,
    call_tool,
    called,
    canary,
    current_run,
    emit,
    run_once,
)

from .support import ANN, BOB, failure_of
from .tools import attempt, payloads, shop


class HarnessTests(unittest.TestCase):
    def test_it_uses_the_parts_that_it_is_given(self):
        catalog = ToolCatalog()
        catalog.register(shop.get_order)
        with Harness(catalog=catalog, redactor=lambda _: {}, event_types=["step"]) as harness:
            self.assertEqual(harness.run_once(lambda _: call_tool("get_order", 1)["id"]).output, 1)
            self.assertRaisesRegex(ValueError, "Did you mean 'step'", harness.run_once, emit, "stpe")
        self.assertEqual(harness.event_log[-1].payload, {})
        self.assertRaises(BusClosedError, harness.bus.publish, "step")
        self.assertRaisesRegex(StackConstructionError, "catalog", Harness, catalog=[])

    def test_it_serves_one_test_and_only_while_open(self):
        harness = Harness()
        self.assertRaisesRegex(HarborError, r"with Harness\(\)", harness.run_once, repr)
        with harness:
            pass
        self.assertRaisesRegex(HarborError, "not open", harness.watch, shop.get_order)
        self.assertRaisesRegex(HarborError, "Make a new one", harness.__enter__)

    def test_a_watched_call_is_recorded_on_its_runs_own_bus(self):
        with Harness() as harness:
            harness.watch(shop.get_order)
            result = run_once(shop.get_order, 1)
            harness.assert_event_count(result, called("get_order"), 1)
            harness.assert_event_count(harness.event_log, called("get_order"), 0)

    def test_two_open_harnesses_keep_their_own_watches_and_faults(self):
        with Harness() as outer, Harness() as inner:
            outer.watch(shop.get_order, name="outer")
            inner.watch(shop.get_order, name="inner")
            outer.simulate_failure("outer")
            self.assertEqual(inner.run_once(shop.get_order, 1).output["id"], 1)
            self.assertEqual(outer.run_once(shop.get_order, 1, check=False).error.tool, "outer")

    def test_a_misspelt_tool_or_argument_cannot_pass_as_a_count_of_zero(self):
        with Harness() as harness:
            harness.watch(shop.get_order)
            count, log = harness.assert_event_count, harness.event_log
            self.assertRaisesRegex(ToolNotFoundError, "Did you mean 'get_order'", count, log, called("get_ordr"), 0)
            self.assertRaisesRegex(ValueError, "Did you mean 'order_id'", count, log, called("get_order", order=1), 0)


class UnfiredFaultTests(unittest.TestCase):
    @staticmethod
    def play(tool, agent=shop.get_order, **options):
        with Harness() as harness:
            harness.watch(shop.get_order)
            harness.simulate_failure(tool, **options)
            if agent:
                harness.run_once(agent, 1)
        return harness.event_log

    def test_it_fails_with_the_reason_and_the_line_that_planned_it(self):
        for tool, options, reason in [
            ("get_ordr", {}, "Did you mean 'get_order'"),
            ("refund", {}, "Is it watched or registered"),
            ("get_order", {"skip": 1}, "no call of it fitted"),
            ("get_order", {"after_items": 1}, "no call of it fitted"),
        ]:
            with self.subTest(tool, **options):
                message = failure_of(self.play, tool, **options)
                self.assertRegex(message, rf"(?s)never fired.*{reason}.*test_harness.py:\d+ in play.*required=False")

    def test_it_passes_if_the_fault_fired_is_optional_or_empty_or_nothing_ran(self):
        for options, failures in [
            ({"agent": lambda key: attempt(shop.get_order, key), "n": 5}, 1),
            ({"skip": 1, "required": False}, 0),
            ({"n": 0}, 0),
            ({"agent": None}, 0),
        ]:
            with self.subTest(**options):
                self.assertEqual(len(self.play("get_order", **options).select("tool.failed")), failures)

    def test_it_does_not_hide_the_tests_own_error(self):
        self.assertRaises(ZeroDivisionError, self.play, "get_order", lambda _: 1 / 0)


class ActingTests(unittest.TestCase):
    def setUp(self):
        self.harness = self.enterContext(Harness())

    def test_a_block_is_a_run_and_blocks_nest(self):
        with self.harness.acting_as(ANN) as outer:
            with self.harness.acting_as(BOB):
                emit("step")
            self.assertIs(current_run(), outer)
        self.assertRaises(NoActiveRunError, current_run)
        self.assertEqual([event.identity for event in self.harness.event_log[1:]], [ANN, BOB, BOB, BOB, ANN])

    def test_an_assigned_output_is_recorded_and_checked(self):
        with self.harness.acting_as(ANN) as run:
            run.output = canary(BOB)
        self.assertEqual(payloads(self.harness.event_log, "run.completed", "output"), [canary(BOB)])
        self.assertIn(str(BOB), failure_of(self.harness.assert_no_leaks))

    def test_an_error_in_the_block_is_recorded_and_raised(self):
        with self.assertRaises(KeyError), self.harness.acting_as(ANN):
            raise KeyError
        self.assertEqual(self.harness.event_log[-1].type, "run.failed")
