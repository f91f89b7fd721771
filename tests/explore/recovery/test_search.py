"""What assertRecovers plays, what it accounts for, and what it refuses."""

import asyncio
import random
import sqlite3
import time
from unittest import IsolatedAsyncioTestCase

from harbortest import ToolNotFoundError, call_tool, canary
from tests.corpus.parts import me
from tests.explore.recovery.support import RecoveryCase, attempt, or_else
from tests.explore.support import replay_in, response
from tests.support import failure_of


def searching():
    return lambda text: call_tool("search", text)


def crashing():
    return lambda text: or_else(None, "search", text).copy()


def chat_of(turns):
    def chat(who):
        for number in range(turns):
            yield f"Question {number} of {canary(who)}"

    return chat


class FirstTrialTests(RecoveryCase):
    def test_a_service_that_refuses_the_test_fails(self):
        self.assertFails("answered 401 with no fault", lambda: lambda text: response(401, call_tool("search", text)))

    def test_an_agent_with_no_recorded_call_fails(self):
        self.assertFails("made no recorded call", lambda: str.upper)

    def test_a_repeat_may_be_refused(self):
        def make_agent():
            known = set()

            def sign_up(text):
                if me() in known:
                    return response(409, "")
                known.add(me())
                return response(201, call_tool("search", text))

            return sign_up

        self.assertPasses(make_agent)

    def test_a_mistake_in_an_option_names_its_cause(self):
        for error, words, options in (
            (ToolNotFoundError, "effects= names 'serch'.*Did you mean 'search'", {"effects": ["serch"]}),
            (ToolNotFoundError, "optional= names 'refund'", {"optional": "refund"}),
            (ValueError, "'tiket' is the key of search", {"effects": {"search": "tiket"}}),
            (TypeError, "retries= maps each tool", {"retries": 2}),
            (ValueError, "Name those tools in effects=", {"succeeded": lambda result: True}),
            (ValueError, "within", {"within": None}),
            (ValueError, "None of errors= can apply", {"errors": ["cancelled"]}),
            (ValueError, "names no scenario", {"replay": "search#1:timeout:lost"}),
        ):
            with self.subTest(options), self.assertRaisesRegex(error, words):
                self.assertRecovers(searching, **options)


class ReachTests(RecoveryCase):
    def test_further_turns_like_the_others_add_few_runs(self):
        runs = [self.assertPasses(searching, chat_of(turns)).runs for turns in (5, 25)]
        self.assertLessEqual(runs[1] - runs[0], 3 * 20)

    def test_further_rounds_of_a_loop_add_no_scenario(self):
        def looping(rounds):
            return lambda: lambda text: [call_tool("search", text) for _ in range(rounds)]

        self.assertEqual(self.assertPasses(looping(3)).scenarios, self.assertPasses(looping(30)).scenarios)

    def test_a_call_that_is_made_only_sometimes_is_failed(self):
        chance = random.Random(5)
        self.assertFails("crashed", lambda: lambda text: chance.random() < 0.3 and crashing()(text))

    def test_a_call_that_only_a_returning_caller_makes_is_failed(self):
        def make_agent():
            known = set()
            return lambda text: crashing()(text) if me() in known else known.add(me())

        self.assertFails("A's 1st call of search.*A2!search", make_agent)

    def test_a_call_that_a_module_caches_makes_the_pass_incomplete(self):
        cache = []
        result = self.assertRecovers(lambda: lambda text: cache or cache.extend(call_tool("search", text)))
        self.assertFalse(result.complete)
        self.assertIn("reset it in around=", result.skipped["one_fault"])

    def test_a_handler_that_no_fault_reaches_is_named(self):
        def agent(text):
            try:
                return call_tool("insert")
            except sqlite3.OperationalError:
                return "Try later."

        self.catalog.register(lambda: 1, name="insert")
        self.assertRegex(
            self.assertPasses(lambda: agent).skipped["insert"], "OperationalError at test_search.py.*errors="
        )
        self.assertEqual(self.assertPasses(lambda: agent, errors=[sqlite3.OperationalError]).skipped, {})

    def test_a_call_that_comes_too_late_for_a_next_visit_is_named(self):
        def following_up(seconds):
            async def follow_up(text):
                await asyncio.sleep(seconds)
                or_else(None, "search", text)

            async def agent(text):
                tasks.append(asyncio.create_task(follow_up(text)))

            tasks = []
            return lambda: agent

        self.assertIn("search is called so long after", self.assertRecovers(following_up(600)).skipped["one_fault"])
        self.assertNotIn("one_fault", self.assertRecovers(following_up(10)).skipped)

    def test_a_budget_is_accounted_for(self):
        result = self.assertRecovers(searching, max_scenarios=2)
        self.assertEqual((result.scenarios, result.complete), (2, False))

    def test_on_real_time_nothing_is_waited_out(self):
        self.assertPasses(searching, virtual_time=False)


class ReportTests(RecoveryCase):
    def test_a_replay_fails_alike_and_passes_once_the_bug_is_fixed(self):
        replay = replay_in(self.failure(crashing))
        self.assertEqual(replay_in(self.failure(crashing, replay=replay)), replay)
        self.assertEqual(self.assertRecovers(searching, replay=replay).scenarios, 1)

    def test_a_known_failure_passes_as_incomplete(self):
        self.assertIn("'crash/one_fault/search'", self.failure(crashing, known=[]))
        self.assertFalse(self.assertRecovers(crashing, known=["crash/*/search"]).complete)


class OwnLoopTests(RecoveryCase, IsolatedAsyncioTestCase):
    async def test_the_awaited_check_gives_the_same_verdicts(self):
        async def agent(text):
            attempt(2, "refund", 17)
            return await call_tool("ask", text)

        self.assertTrue((await self.assertRecoversAsync(lambda: agent)).complete)
        with self.assertRaisesRegex(AssertionError, "refund took effect 2 times"):
            await self.assertRecoversAsync(lambda: agent, effects=["refund"])


class OtherCheckTests(RecoveryCase):
    def sweep(self, *agents):
        return self.assertSurvivesFaults(lambda: [self.runOnce(agent, "hi", check=False) for agent in agents])

    def test_a_sweep_needs_one_run_that_is_served(self):
        def refused(text):
            return response(401, call_tool("search", text))

        self.assertIn("only runs that answered 401", failure_of(self.sweep, refused))
        self.assertTrue(self.sweep(refused, searching()).complete)

    def test_a_sweep_tolerates_a_call_that_is_made_only_sometimes(self):
        chance = random.Random(1)
        self.assertTrue(self.sweep(lambda text: chance.random() < 0.5 and call_tool("search", text)).complete)

    def test_a_sweep_winds_the_date_back_for_a_token_that_earlier_trials_have_aged(self):
        expires = time.time() + 900

        def agent(text):
            if time.time() > expires:
                raise PermissionError
            if not or_else(None, "search", text):
                time.sleep(400)

        self.assertTrue(self.sweep(agent).complete)

    def test_isolation_raises_what_a_handler_names_and_finds_the_leak_in_it(self):
        def make_agent():
            last = []

            def agent(text):
                try:
                    call_tool("search", text)
                except sqlite3.OperationalError:
                    return last
                last[:] = [text]
                return text

            return agent

        message = failure_of(self.assertIsolated, make_agent, families=["after_fault"])
        self.assertIn("raised OperationalError", message)
        self.assertIn("reached", failure_of(self.assertIsolated, make_agent, replay=replay_in(message)))
