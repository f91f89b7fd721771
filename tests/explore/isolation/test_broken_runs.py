"""A pass says that the runs worked, and that there was something to look at."""

import collections
import logging
import threading
import unittest

from harbortest import call_tool, canary
from tests.corpus.parts import log, me
from tests.explore.support import STRANGERS, Busy, IsolationCase, for_all_but_the_first, harmless, response
from tests.support import failure_of


class NothingToSeeTests(IsolationCase):
    def test_a_check_that_saw_no_canary_fails(self):
        self.assertIn("no canary ever appeared", failure_of(self.assertIsolated, lambda: len))
        self.assertIn("no canary ever appeared", failure_of(self.assertIsolated, harmless, lambda who: "hello"))
        self.assertIn(
            "no canary ever appeared", failure_of(self.assertIsolated, lambda: len, replay="in_turn/user/A/B")
        )

    def test_a_caller_alone_has_two_turns_to_show_a_canary(self):
        def showing_from(turn):
            turns = collections.Counter()
            return lambda text: turns.update([me()]) or (text if turns[me()] >= turn else "Noted.")

        self.assertIsolated(lambda: showing_from(2), scope="tenant")
        self.assertFails("nothing to look at.*run.completed output='Noted.'", lambda: showing_from(3))


class BrokenRunTests(IsolationCase):
    def test_an_error_status_or_an_error_record_is_no_pass_and_names_the_option(self):
        def logging_at(level):
            return lambda: lambda text: log.log(level, "no order 17") or text

        self.assertFails("answered 422.*ok=", lambda: lambda text: response(422, text))
        self.assertFails("logged an error.*no order 17.*ok=", logging_at(logging.ERROR))
        self.assertIsolated(lambda: lambda text: response(302, text), scope="tenant")
        self.assertIsolated(logging_at(logging.WARNING), scope="tenant")

    def test_ok_replaces_the_default_either_way(self):
        self.assertIsolated(lambda: lambda text: response(404, text), ok=lambda result: result.error is None)
        self.assertFails("ok= rejects", harmless, ok=lambda result: not result.log.select("tool.completed"))

    def test_an_agent_that_raises_with_no_fault_fails_and_shows_where(self):
        def agent(text):
            raise KeyError("password=hunter2")

        message = failure_of(self.assertIsolated, lambda: agent)
        self.assertIn("the agent raised with no fault injected, in A's run", message)
        self.assertRegex(message, r'test_broken_runs.py", line \d+, in agent')
        self.assertNotIn("hunter2", message)

    def test_a_crash_that_needs_a_race_fails(self):
        def build():
            shared = {}

            def agent(text):
                shared["busy"] = True
                call_tool("echo", text)
                del shared["busy"]

            return agent

        message = failure_of(self.assertIsolated, build, families=["interleaved"])
        self.assertIn("KeyError", message)
        self.assertIn("echo while B ran", message)

    def test_a_lock_that_a_fault_leaves_held_is_a_hang(self):
        def build():
            slot = threading.Semaphore()

            def agent(text):
                slot.acquire()
                call_tool("echo", text)
                slot.release()

            agent.close = slot.release
            return agent

        message = failure_of(self.explore, build, replay="after_fault/tenant/A/B/A!echo#1:timeout:before", timeout=0.5)
        self.assertIn("the agent hung", message)
        self.assertIn("slot.acquire()", message)

    def test_a_skip_in_the_agent_skips_the_test(self):
        with self.assertRaises(unittest.SkipTest):
            self.assertIsolated(lambda: lambda text: self.skipTest("no backend"))


class ConversationTests(IsolationCase):
    @staticmethod
    def conversation(who):
        reply = yield canary(who)
        yield reply.upper()

    def test_a_reply_that_only_another_caller_makes_unusable_is_shown_with_its_scenario(self):
        with self.assertRaisesRegex(AssertionError, "(?s)make_input raised.*A ran, then B ran.*upper.*replay="):
            self.assertIsolated(
                for_all_but_the_first(lambda text: None), self.conversation, families="in_turn", **STRANGERS
            )

    def test_a_reply_that_is_unusable_for_a_lone_caller_is_the_tests_error(self):
        with self.assertRaisesRegex(AttributeError, "upper"):
            self.assertIsolated(lambda: lambda text: [text], self.conversation)

    def test_an_assertion_that_fails_for_a_lone_caller_shows_its_line(self):
        def conversation(who):
            reply = yield canary(who)
            assert reply.isupper()

        self.assertIsolated(lambda: str.upper, conversation, families="in_turn")
        with self.assertRaisesRegex(AssertionError, r"assert reply\.isupper"):
            self.assertIsolated(lambda: str.lower, conversation, families="in_turn")

    def test_the_caller_whose_ids_are_borrowed_must_be_served(self):
        served = set()

        def agent(text):
            served.add(me())
            if len(served) > 2:  # Two are alone first.
                raise Busy
            return text

        self.assertFails(
            "in A's run.*Busy", lambda: agent, make_input=self.conversation, scope="tenant", families="borrowed_ids"
        )
