"""A failure gives the same replay each time, and that replay finds it again."""

import unittest
from concurrent.futures import ThreadPoolExecutor

from tests.corpus.agents import races
from tests.corpus.parts import me
from tests.explore.isolation.support import SharedStateCase, amodel, model
from tests.explore.support import IsolationCase, harmless, replay_in
from tests.integrations.processes import python


class FitTests(IsolationCase):
    def test_a_replay_that_fits_the_repaired_code_passes(self):
        build = races.request_parked_on_a_shared_object
        self.assertEqual(self.explore(build, True, replay="interleaved/user/A@before:echo#1/B").scenarios, 1)

    def test_a_replay_that_the_code_no_longer_follows_fails_and_says_where(self):
        for replay, words in {
            "interleaved/tenant/A@before:gone#1/B": "never reached the pause before gone",
            "interleaved/tenant/A@before:echo#1/B@after:echo#2": "never reached the pause after echo .the 2nd time",
            "after_fault/tenant/A/B/B!echo#2:timeout:lost": "never reached the 2nd call of echo",
            "between_lines/tenant/A@line:support.py:21#1/B": "never reached the pause before support.py:21",
            "until/00000000": "no longer has that scenario",
        }.items():
            with self.subTest(replay):
                self.assertFails(f"{words}.*Remove replay=", harmless, scope="tenant", replay=replay)

    def test_a_string_that_names_no_scenario_is_an_error(self):
        for replay in (
            "first/37",  # Of version 0.2.
            "after_fault/tenant/A/B/A!echo#1:timeout:soon",
            "lookalike_ids/tenant:case/A/Z",
            "in_turn/planet/A/B",
            "in_turn/tenant/extra",
            "echo#1:timeout:lost",
            "in_turn/tenant",  # These three are of version 0.1.
            "interleaved/tenant/before:echo#1",
            "after_fault/tenant/A/echo#1:timeout:before",
            "",
        ):
            with self.subTest(replay), self.assertRaisesRegex(ValueError, "Remove replay="):
                self.assertIsolated(harmless, replay=replay)


class RepeatabilityTests(SharedStateCase):
    def test_parallel_pool_jobs_give_the_same_replay_each_time(self):
        def answer(state, text):

            def job(number):
                state[number] = text
                model(number)
                return state[number]

            with ThreadPoolExecutor(3) as pool:
                return list(pool.map(job, range(3)))

        self.assertEqual(len({replay_in(self.leaks(answer)) for _ in range(5)}), 1)

    def test_a_replay_fills_module_state_as_the_scenarios_before_it_did(self):
        seen = []

        async def answer(state, text):
            if len(seen) > 30 and seen[0][0] != me().tenant_id:
                return seen[0][1]
            seen.append((me().tenant_id, text))
            return await amodel(text)

        replay = replay_in(self.leaks(answer))
        seen.clear()
        self.leaks(answer, replay=replay)


class NewProcessTests(unittest.TestCase):
    PROGRAM = """if True:
        import sys, harbortest
        unsent = []
        def send(text): return text
        def agent(text):
            try:
                return send(text), harbortest.current_run().identity.tenant_id == "default" and unsent
            except TimeoutError:
                unsent[:] = [text]
        with harbortest.Harness() as harness:
            harness.watch(send)
            try: harness.assert_isolated(lambda: agent, max_scenarios=200, scope="tenant", replay=sys.argv[1] or None)
            except AssertionError as error: print(error)"""

    def test_a_replay_brings_the_earlier_scenario_that_the_data_came_from(self):
        first = python("-c", self.PROGRAM, "")
        self.assertRegex(replay_in(first), r"^until/\w+$")
        self.assertRegex(python("-c", self.PROGRAM, replay_in(first)), "(?s)reached.*something outlives the agent")
