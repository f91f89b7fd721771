"""A scenario must work with no fault, and may give up after one but not crash."""

import asyncio

from harbortest import (
    call_tool,
)
from tests.explore.sweep.support import SweepCase, retry
from tests.support import failure_of


class BrokenRunTests(SweepCase):
    def test_the_pass_with_no_fault_must_work_and_make_calls(self):
        def plans_in_vain():
            self.simulateFailure("refund")
            self.runOnce(lambda _: call_tool("get_order", 1))

        def generator():
            yield

        for scenario, words in [
            (self.scenario_of(lambda _: call_tool("refund", "key") / 0), "had a run that failed with no fault"),
            (lambda: 1 / 0, "failed with no fault injected"),
            (self.scenario_of(lambda _: None), "made no recorded call"),
            (plans_in_vain, "failure of refund that never fired"),
            (generator, "Remove its yield"),
        ]:
            with self.subTest(words):
                self.assertIn(words, failure_of(self.assertSurvivesFaults, scenario))

    def test_a_scenario_that_returns_false_is_refused(self):
        def scenario():
            return self.runOnce(lambda _: call_tool("get_order", 1), check=False).error is None

        self.assertIn("Assert instead", failure_of(self.assertSurvivesFaults, scenario))

    def test_a_crash_is_not_a_way_to_give_up(self):
        def raising(error):
            def agent(_):
                if retry([0], call_tool, "get_order", 1) is None:
                    raise error

            return self.scenario_of(agent)

        for error in NameError, AttributeError, TypeError, AssertionError, ExceptionGroup("", [TypeError()]):
            with self.subTest(error):
                self.assertIn("had a run that crashed", failure_of(self.assertSurvivesFaults, raising(error)))
        self.assertGreater(self.assertSurvivesFaults(raising(LookupError)).excused, 0)
        self.assertSurvivesFaults(self.scenario_of(lambda _: call_tool("get_order", 1)), errors=[TypeError])

    def test_a_crash_in_a_task_that_nobody_awaits_is_found(self):
        def sending_receipts(fallback):
            async def send_receipt():
                try:
                    order = call_tool("get_order", 17)
                except Exception:
                    order = fallback
                return order["id"]

            async def agent(_):
                return asyncio.create_task(send_receipt()) and "done"

            return self.scenario_of(agent)

        message = failure_of(self.assertSurvivesFaults, sending_receipts(None))
        self.assertRegex(message, "(?s)a task that crashed.*in send_receipt.*TypeError")
        self.assertSurvivesFaults(sending_receipts({"id": 0}))
