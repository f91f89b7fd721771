"""A mistake in the call of a check gets an error that names it."""

import contextlib

from harbortest import InvalidAgentError, call_tool, canary
from tests.explore.support import IsolationCase, harmless
from tests.support import ANN


class MistakeTests(IsolationCase):
    def test_bad_options_name_the_cause(self):
        def async_agent():
            return lambda text: call_tool("echo_async", text)

        for make_agent, options, error, words in [
            (harmless(), {}, InvalidAgentError, "make_agent builds a new agent"),
            (lambda: None, {}, InvalidAgentError, "make_agent returned None"),
            (harmless, {"make_input": "hello"}, InvalidAgentError, "make_input takes an identity"),
            (harmless, {"make_input": lambda who: 1 / 0}, ZeroDivisionError, "division"),
            (harmless, {"scope": "team"}, ValueError, "Unknown scope"),
            (harmless, {"families": ["in_trun"]}, ValueError, "Did you mean 'in_turn'"),
            (harmless, {"families": []}, ValueError, "nothing to try"),
            (async_agent, {"families": ["between_lines"]}, ValueError, "the agent is async"),
            (harmless, {"identities": [ANN, ANN]}, ValueError, "cross the scope"),
            (harmless, {"max_scenarios": 0}, ValueError, "at least 1"),
            (harmless, {"around": contextlib.nullcontext()}, TypeError, "pass the function"),
            (harmless, {"replay": 3}, TypeError, "replay is the string"),
        ]:
            with self.subTest(words), self.assertRaisesRegex(error, words):
                self.assertIsolated(make_agent, **options)

    def test_a_bad_fixture_or_conversation_names_the_cause(self):
        def twice():
            yield harmless()
            yield harmless()

        def failing_tear_down():
            yield harmless()
            raise KeyError("tear-down")

        async def async_input(who):
            return ""

        def endless(who):
            while True:
                yield ""

        def careless(who):
            reply = yield canary(who)
            yield reply["thread"]

        for make_agent, options, error, words in [
            (twice, {}, InvalidAgentError, "twice must yield once"),
            (failing_tear_down, {}, KeyError, "tear-down"),
            (harmless, {"around": lambda: None}, TypeError, "around must give a context manager"),
            (harmless, {"make_input": async_input}, InvalidAgentError, "can't be async"),
            (harmless, {"make_input": endless}, InvalidAgentError, "has not ended"),
            (harmless, {"make_input": careless}, TypeError, "string indices"),
            (harmless, {"ok": True}, InvalidAgentError, "ok takes a RunResult"),
            (harmless, {"packages": "no_such_package"}, ValueError, "can't be imported"),
            (harmless, {"packages": [17]}, TypeError, "modules or their names"),
            (harmless, {"max_scenario": 3}, TypeError, "assert_isolated"),
        ]:
            with self.subTest(words), self.assertRaisesRegex(error, words):
                self.assertIsolated(make_agent, **options)

    def test_a_conversation_may_yield_from_a_list_and_is_still_sent_its_other_replies(self):
        def small_talk():
            yield from ["hello", "how are you?"]

        def chat(who):
            yield from small_talk()
            self.assertEqual((yield canary(who)), canary(who))

        self.assertTrue(self.assertIsolated(harmless, chat, families=["in_turn"]).complete)
