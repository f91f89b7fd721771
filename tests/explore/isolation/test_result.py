"""A pass says what it tried, and is complete only if it left nothing out."""

import itertools

from harbortest import call_tool
from tests.explore.isolation.support import SharedStateCase, model, send
from tests.explore.support import IsolationCase, harmless

FAMILIES = ["in_turn", "interleaved", "between_lines", "lookalike_ids", "after_fault", "same_question"]


class ResultTests(IsolationCase):
    def test_a_pass_reports_what_it_tried(self):
        result = self.assertIsolated(harmless)
        self.assertCountEqual(result.by_family, FAMILIES)
        self.assertEqual((result.scenarios, result.complete), (sum(result.by_family.values()), True))
        self.assertCountEqual(result.skipped, ["lost_data", "borrowed_ids", "cancelled"])
        self.assertEqual(result.calls, result.runs)
        self.assertTrue(0 < result.excused < result.runs)

    def test_a_small_budget_is_spread_over_the_families(self):
        result = self.assertIsolated(harmless, max_scenarios=13)
        self.assertEqual((result.scenarios, list(result.by_family), result.complete), (13, FAMILIES, False))

    def test_a_budget_tries_every_call_once_before_any_twice(self):
        def build():
            last = {}

            def agent(text):
                for _ in range(30):
                    call_tool("echo", "think")
                try:
                    last["reply"] = call_tool("echo", text)
                finally:
                    return last.get("reply")  # noqa: B012

            return agent

        self.assertFails("reached.*31st call of echo", build, max_scenarios=5)

    def test_a_tool_that_only_some_callers_use_and_that_is_never_failed_clears_complete(self):
        calls = itertools.count()

        def agent(text):
            if next(calls) == 2:  # Only for the last caller who is alone.
                call_tool("letters", "warming up").close()
            return call_tool("echo", text)

        result = self.assertIsolated(lambda: agent, scope="tenant", families="after_fault")
        self.assertFalse(result.complete)
        self.assertEqual(result.skipped["after_fault"], "in part: the 1st call of letters was never reached")

    def test_a_tool_that_every_lone_caller_uses_and_that_is_never_failed_fails_the_check(self):
        calls = itertools.count()

        def agent(text):
            if next(calls) < 3:  # Only while callers are alone.
                call_tool("letters", "warming up").close()
            return call_tool("echo", text)

        self.assertFails("No fault of letters was reached.*around=", lambda: agent, scope="tenant")


class CacheTests(SharedStateCase):
    def test_a_correct_cache_is_checked_completely(self):
        def answer(state, text):
            state["config"] = state.get("config") or model("config")
            return send(text=text)

        self.assertTrue(self.passes(answer).complete)
