"""The options of assertSurvivesFaults."""

import contextlib
import contextvars
import itertools
import sqlite3

from harbortest import InvalidAgentError, ToolNotFoundError, call_tool
from tests.explore.support import replay_in
from tests.explore.sweep.support import SweepCase, retry
from tests.support import failure_of


class GatewayDown(Exception):
    pass


class OptionTests(SweepCase):
    def errors_raised(self, *tools, **options):
        raised = set()

        def agent(_):
            for tool in tools:
                try:
                    call_tool(tool, 1)
                except Exception as error:
                    raised.add((tool, getattr(error, "error_class", type(error))))

        self.assertSurvivesFaults(self.scenario_of(agent), **options)
        return raised

    def test_tools_and_errors_narrow_the_sweep(self):
        raised = self.errors_raised("get_order", "refund", tools=["refund"], errors=["5XX", GatewayDown])
        self.assertEqual(raised, {("refund", "5xx"), ("refund", GatewayDown)})

    def test_a_tools_own_errors_replace_the_default_four(self):
        self.catalog.register(abs, name="charge", errors={"transient": GatewayDown})
        self.assertEqual(self.errors_raised("charge"), {("charge", GatewayDown)})

    def test_a_replay_can_name_an_exception_type_and_an_odd_tool(self):
        self.catalog.register(abs, name='pay/"now" #1:x')
        scenario = self.scenario_of(lambda _: call_tool('pay/"now" #1:x', 1), lambda result: result.error is None)
        message = failure_of(self.assertSurvivesFaults, scenario, errors=[GatewayDown])
        again = failure_of(self.assertSurvivesFaults, scenario, errors=[GatewayDown], replay=replay_in(message))
        self.assertIn("raised GatewayDown before taking effect", again)

    def test_each_trial_has_a_fresh_log_and_a_copy_of_the_context_inside_around(self):
        trial, entered = contextvars.ContextVar("trial", default=None), []

        @contextlib.contextmanager
        def around():
            entered.append(trial.get())
            trial.set(len(entered))
            yield

        def scenario():
            self.assertEqual((trial.get(), len(self.event_log)), (len(entered), 1))
            self.runOnce(lambda _: call_tool("refund", "key"), check=False)

        result = self.assertSurvivesFaults(scenario, around=around)
        self.assertEqual(entered, [None] * result.scenarios)

    def test_inline_keeps_the_scenario_on_the_tests_thread_and_on_virtual_time(self):
        db = self.enterContext(contextlib.closing(sqlite3.connect(":memory:")))

        def scenario():
            db.execute("select 1")
            self.runOnce(lambda _: retry(range(2), call_tool, "refund", "key"), inline=True)

        self.assertIn("same thread", failure_of(self.assertSurvivesFaults, scenario))
        self.assertTrue(self.assertSurvivesFaults(scenario, inline=True).complete)

    def test_bad_options_name_the_cause(self):
        good = self.refunding(itertools.repeat("key"))
        for scenario, options, error, words in [
            (None, {}, InvalidAgentError, "function of no arguments"),
            (good, {"tools": ["refnud"]}, ToolNotFoundError, "Did you mean 'refund'"),
            (good, {"tools": []}, ValueError, "nothing to inject"),
            (good, {"errors": ["sluggish"]}, ValueError, "Unknown error class"),
            (good, {"errors": [GatewayDown()]}, TypeError, "not an instance"),
            (good, {"depth": 0}, ValueError, "at least 1"),
            (good, {"max_scenarios": 1}, ValueError, "Raise it"),
            (good, {"replay": "refund#2:timeout:lost"}, AssertionError, "no longer fits"),
        ]:
            with self.subTest(words), self.assertRaisesRegex(error, words):
                self.assertSurvivesFaults(scenario, **options)
