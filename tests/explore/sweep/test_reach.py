"""Which calls a sweep fails, and what it says of those that it couldn't."""

import collections
import contextlib
import functools
import itertools
import secrets
from concurrent.futures import ThreadPoolExecutor

from harbortest import (
    ErrorClass,
    call_tool,
)
from tests.explore.isolation.support import SharedStateCase, model
from tests.explore.support import replay_in
from tests.explore.sweep.support import SweepCase, retry
from tests.support import failure_of


class ReachTests(SweepCase):
    def test_depth_two_reaches_a_call_that_only_a_fault_brings_about(self):
        def agent(_):
            try:
                return call_tool("get_order", 1)
            except Exception:
                return call_tool("refund", "key")

        scenario = self.scenario_of(agent, lambda result: result.error is None)
        self.assertSurvivesFaults(scenario)
        message = failure_of(self.assertSurvivesFaults, scenario, depth=2)
        self.assertRegex(message, "1st call of get_order lost .*; then 1st call of refund lost")
        failure_of(self.assertSurvivesFaults, scenario, replay=replay_in(message))

    def test_a_second_fault_that_is_never_reached_clears_complete(self):
        def falling_back(times):
            fallbacks = itertools.count()

            def agent(_):
                if retry([0], call_tool, "get_order", 1) is None and next(fallbacks) < times:
                    with contextlib.suppress(Exception):
                        call_tool("refund", "key")

            return self.scenario_of(agent)

        self.assertTrue(self.assertSurvivesFaults(falling_back(100), depth=2, errors="5xx").complete)
        self.assertFalse(self.assertSurvivesFaults(falling_back(1), depth=2, errors="5xx").complete)

    def test_a_call_that_a_warm_cache_keeps_from_recurring_fails_until_around_clears_it(self):
        cached = functools.cache(lambda: retry([0], call_tool, "get_order", 1))
        scenario = self.scenario_of(lambda _: cached())
        self.assertRegex(
            failure_of(self.assertSurvivesFaults, scenario), "(?s)1st call of get_order again.*around=.*tools="
        )

        @contextlib.contextmanager
        def cold():
            cached.cache_clear()
            yield

        self.assertTrue(self.assertSurvivesFaults(scenario, around=cold).complete)

    def test_the_scenarios_own_calls_never_fail_if_it_starts_a_run(self):
        get_order = self.catalog.resolve("get_order")

        def scenario():
            get_order(1)
            self.runOnce(lambda _: call_tool("get_order", 2), check=False)
            with ThreadPoolExecutor() as pool:
                pool.submit(get_order, 3).result()

        self.assertEqual(self.assertSurvivesFaults(scenario, errors="5xx", outages=False).scenarios, 3)

    def test_a_budget_fails_every_call_once_before_any_twice(self):
        def agent(_):
            for order in range(7):
                call_tool("get_order", order)
            return retry([0], call_tool, "refund", "key") or "refunded"

        scenario = self.scenario_of(agent, lambda result: result.error or self.refunds)
        self.assertIn("1st call of refund", failure_of(self.assertSurvivesFaults, scenario, max_scenarios=9))

    def test_the_budget_is_kept(self):
        result = self.assertSurvivesFaults(self.refunding(itertools.repeat("key")), max_scenarios=3)
        self.assertEqual((result.scenarios, result.complete), (3, False))

    def test_classes_that_cannot_apply_are_left_out_and_never_pass_alone(self):
        scenario = self.scenario_of(lambda _: call_tool("refund", "key"))
        self.assertEqual(*(self.assertSurvivesFaults(scenario, errors=each).scenarios for each in (ErrorClass, None)))
        self.assertRaisesRegex(
            ValueError, "nothing was failed", self.assertSurvivesFaults, scenario, errors="cancelled"
        )


class RepeatabilityTests(SharedStateCase):
    def test_parallel_pool_jobs_get_the_same_verdict_each_time(self):
        def scenario():
            got = []

            def job(number):
                sum(range(secrets.randbelow(300000)))
                with contextlib.suppress(ConnectionError):
                    model(number)
                    return got.append(number)
                got.extend([number] if number != 2 else [])
                return None

            def agent(text):
                with ThreadPoolExecutor(4) as pool:
                    list(pool.map(job, range(4)))

            self.runOnce(agent)
            self.assertEqual(len(got), 4)

        verdicts = collections.Counter()
        for _ in range(4):
            try:
                self.assertSurvivesFaults(scenario, outages=False, errors=["transient"])
                verdicts["passed"] += 1
            except AssertionError as error:
                verdicts[replay_in(str(error))] += 1
        self.assertEqual(len(verdicts), 1, verdicts)
