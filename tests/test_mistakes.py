"""Mistakes that a newcomer is likely to make. Each must fail the test, and name the cause and the remedy."""

import unittest

from harbortest import HarborTestCase, Harness, Identity, call_tool, called, current_run, match
from tests.support import run_case


def refund(order_id):
    return order_id


def agent(text):
    return refund(17)


async def async_agent(text):
    return refund(17)


class Desk:
    def run(self, text):
        return text


class MistakeCase(unittest.TestCase):
    def assertExplains(self, mistake, cause, remedy):
        """Run ``mistake`` as the test method of a case that watches ``refund``, and read what it reports."""

        class Case(HarborTestCase):
            test = mistake

            def setUp(self):
                self.watch(refund)

        result = run_case(Case)
        self.assertEqual(len(result.errors + result.failures), 1, "the mistake should be reported once")
        [(_, report)] = result.errors + result.failures
        message = report.partition("Error: ")[2]  # The traceback before it quotes source code.
        self.assertIn(cause, message)
        self.assertIn(remedy, message)


class QuietMistakes(MistakeCase):
    def test_an_async_run_that_is_never_awaited(self):
        self.assertExplains(lambda test: test.runOnceAsync(async_agent) and None, "runOnceAsync never ran", "`await`")

    def test_a_tool_where_an_event_type_belongs_in_a_sequence(self):
        self.assertExplains(
            lambda test: test.assertSequence(test.runOnce(agent), ["refund"]),
            "nothing has the type",
            "called('refund')",
        )

    def test_a_count_where_the_error_class_belongs(self):
        self.assertExplains(lambda test: test.simulateFailure("refund", 2), "not an error class", "n=2")

    def test_a_fault_planned_after_the_run(self):
        self.assertExplains(
            lambda test: test.runOnce(agent) and test.simulateFailure("refund"), "never fired", "before the run"
        )


class PatternMistakes(MistakeCase):
    def assertCountExplains(self, pattern, cause, remedy):
        self.assertExplains(lambda test: test.assertEventCount(test.runOnce(agent), pattern(), 0), cause, remedy)

    def assertSequenceExplains(self, want, cause, remedy):
        self.assertExplains(lambda test: test.assertSequence(test.runOnce(agent), want), cause, remedy)

    def test_a_misspelt_event_type(self):
        self.assertSequenceExplains(["run.complete"], "the type 'run.complete'", "Did you mean 'run.completed'")
        self.assertCountExplains(lambda: "tool.faild", "the type 'tool.faild'", "Did you mean 'tool.failed'")

    def test_a_misspelt_tool(self):
        self.assertSequenceExplains([called("refnd")], "nothing called 'refnd'", "Did you mean 'refund'")
        self.assertCountExplains(lambda: called("refnd"), "no tool named 'refnd'", "Did you mean 'refund'")

    def test_a_misspelt_argument(self):
        self.assertCountExplains(lambda: called("refund", orderid=17), "named 'orderid'", "Did you mean 'order_id'")

    def test_a_tool_that_nobody_watched(self):
        self.assertCountExplains(lambda: called("send_mail"), "no tool named 'send_mail'", "Watch or register it")

    def test_a_tool_where_an_event_type_belongs(self):
        self.assertCountExplains(lambda: "refund", "a tool, not an event type", "called('refund')")

    def test_an_argument_where_a_field_belongs(self):
        self.assertCountExplains(lambda: match("tool.invoked", order_id=17), "no field 'order_id'", "use called(")

    def test_one_entry_where_a_list_belongs(self):
        self.assertSequenceExplains("tool.invoked", "not a str", "Put one entry in a list")

    def test_swapped_arguments(self):
        self.assertExplains(
            lambda test: test.assertSequence(["tool.invoked"], test.runOnce(agent)), "The log must be", "comes first"
        )


class RunMistakes(MistakeCase):
    def test_a_forgotten_await(self):
        def mistake(test):
            result = test.runOnceAsync(async_agent)
            test.addCleanup(result.close)
            test.assertSequence(result, ["run.completed"])

        self.assertExplains(mistake, "an await is missing", "await self.runOnceAsync(")

    def test_an_async_test_on_a_plain_test_case(self):
        async def mistake(test):
            await test.runOnceAsync(async_agent)

        self.assertExplains(mistake, "would pass it without running it", "unittest.IsolatedAsyncioTestCase")

    def test_a_coroutine_where_an_agent_belongs(self):
        self.assertExplains(
            lambda test: test.runOnce(async_agent("hi")), "the result of calling it", "Pass the async function itself"
        )

    def test_a_class_where_an_agent_belongs(self):
        self.assertExplains(lambda test: test.runOnce(Desk), "Desk is a class", "Pass an instance")

    def test_an_agent_of_two_arguments(self):
        self.assertExplains(lambda test: test.runOnce(lambda tenant, text: text), "takes one argument", "lambda text:")

    def test_a_tenant_where_an_identity_belongs(self):
        self.assertExplains(lambda test: test.runOnce(agent, identity="acme"), "not 'acme'", "Identity(tenant_id,")

    def test_an_identity_with_no_user(self):
        self.assertExplains(lambda _: Identity("acme", "", "s1"), "user_id is empty", "use a constant")

    def test_asking_for_the_run_outside_one(self):
        self.assertExplains(lambda _: current_run(), "No run is active", "actingAs")

    def test_a_harness_that_was_never_opened(self):
        self.assertExplains(lambda _: Harness().run_once(agent), "not open", "with Harness() as harness")

    def test_a_leak_check_before_any_run(self):
        self.assertExplains(lambda test: test.assertNoLeaks(), "nothing to look at", "runOnce")


class ToolMistakes(MistakeCase):
    def test_a_fault_for_a_misspelt_tool(self):
        def mistake(test):
            test.simulateFailure("refnd")
            test.runOnce(agent)

        self.assertExplains(mistake, "'refnd' never fired", "Did you mean 'refund'")

    def test_a_misspelt_error_class(self):
        self.assertExplains(
            lambda test: test.simulateFailure("refund", "timout"), "error class 'timout'", "Did you mean 'timeout'"
        )

    def test_watching_a_bare_name(self):
        self.assertExplains(lambda test: test.watch("refund"), "Can't find 'refund'", "a whole dotted path")

    def test_calling_a_tool_that_was_never_registered(self):
        self.assertExplains(
            lambda test: test.runOnce(lambda _: call_tool("send_mail")), "no tool named 'send_mail'", "catalog.register"
        )


class ExplorationMistakes(MistakeCase):
    def test_an_agent_where_a_factory_belongs(self):
        for given in (agent, Desk()):
            with self.subTest(given=given):
                self.assertExplains(
                    lambda test, given=given: test.assertIsolated(given), "builds a new agent", "lambda: Desk().answer"
                )

    def test_a_factory_that_returns_nothing(self):
        self.assertExplains(lambda test: test.assertIsolated(lambda: None), "returned None", "must return the agent")

    def test_an_input_with_no_canary(self):
        self.assertExplains(
            lambda test: test.assertIsolated(Desk, lambda who: "hi", families=["in_turn"]),
            "no canary ever appeared",
            "put canary(identity)",
        )

    def test_an_agent_where_a_scenario_belongs(self):
        self.assertExplains(lambda test: test.assertSurvivesFaults(agent), "no arguments", "runs the agent and asserts")

    def test_a_sweep_with_nothing_watched(self):
        self.assertExplains(
            lambda test: test.assertSurvivesFaults(lambda: test.runOnce(str)), "no recorded call", "Watch its tools"
        )

    def test_a_whole_class_given_to_watch(self):
        self.assertExplains(lambda test: test.watch(Desk), "not all of Desk", "like Desk.run")
