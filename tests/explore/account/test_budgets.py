"""A budget ends a check early, and the pass says what that left out."""

from harbortest import call_tool
from tests.explore.support import IsolationCase, for_all_but_the_first, harmless


class BudgetTests(IsolationCase):
    def test_each_family_that_a_budget_cut_short_is_named(self):
        result = self.assertIsolated(harmless, max_scenarios=2)
        self.assertEqual(result.skipped["in_turn"], "in part: max_scenarios=2 ran out")
        self.assertEqual(result.skipped["after_fault"], "max_scenarios=2 ran out")
        self.assertIn("NOT complete", str(result))

    def test_a_check_with_no_time_left_still_plays_one_scenario(self):
        result = self.assertIsolated(harmless, max_seconds=0)
        self.assertEqual((result.scenarios, result.complete), (1, False))
        self.assertIn("max_seconds=0 ran out", result.skipped["interleaved"])

    def test_that_scenario_can_find_a_leak(self):
        def build():
            seen = []
            return lambda text: seen.append(text) or seen[0]

        self.assertFails("reached", build, max_seconds=0)

    def test_a_sweep_with_no_time_left_still_fails_one_call(self):
        result = self.assertSurvivesFaults(lambda: self.runOnce(harmless(), "hi", check=False), max_seconds=0)
        self.assertEqual((result.by_family, result.complete), ({"no_fault": 1, "one_fault": 1}, False))

    def test_a_budget_that_is_not_used_up_leaves_the_pass_complete(self):
        build = for_all_but_the_first(lambda text: call_tool("echo", text))
        self.assertTrue(self.assertIsolated(build, scope="tenant", families="in_turn", max_seconds=3600).complete)

    def test_a_budget_must_be_a_number(self):
        with self.assertRaisesRegex(TypeError, "max_seconds must be a number"):
            self.assertIsolated(harmless, max_seconds="1m")
