"""A check's runs follow the distinct places of the code, and the bugs of late turns and rounds are still found."""

import asyncio

from harbortest import canary
from tests.corpus.parts import me
from tests.explore.isolation.support import SharedStateCase, amodel, model


def chat_of(turns):
    def chat(who):
        for turn in range(turns):
            yield f"Message {turn} is about {canary(who)}"

    return chat


def history_in(state, text):
    history = state.setdefault(me(), [])
    history.append(text)
    return history


async def remembers(state, text):
    return await amodel(history_in(state, text)[-1])


class LongChatTests(SharedStateCase):
    def test_a_further_alike_turn_adds_at_most_twenty_runs_and_the_pass_says_why(self):
        short = self.passes(remembers, chat_of(12))
        long = self.passes(remembers, chat_of(16))
        self.assertLessEqual(long.runs - short.runs, 20 * 4)
        self.assertTrue(long.complete)
        self.assertIn("Turns after the first 3 do nothing new", str(long))

    def test_a_race_that_needs_a_long_history_is_found(self):
        async def answer(state, text):
            is_long = len(history_in(state, text)) > 13
            state["latest"] = text
            await amodel()
            return state["latest"] if is_long else text

        self.leaks(answer, chat_of(15))

    def test_a_careless_key_that_only_late_turns_use_is_found(self):
        def answer(state, text):
            if len(history_in(state, text)) > 13:
                return state.setdefault(me().session_id, text)
            return text

        self.leaks(answer, chat_of(15), families="in_turn")

    def test_a_fault_is_tried_at_a_call_that_only_one_late_turn_makes(self):
        def answer(state, text):
            if len(history_in(state, text)) == 9:
                state["draft"] = text
                model("summarise")
                del state["draft"]
            return state.get("draft", text)

        self.leaks(answer, chat_of(15), families="after_fault")


class SharedHelperTests(SharedStateCase):
    def test_a_helpers_await_is_a_place_for_each_line_that_leads_to_it(self):
        async def query():
            await asyncio.sleep(0)

        async def answer(state, text):
            reply = state.get("draft", text)
            await query()
            await query()
            await query()
            state["draft"] = text
            await query()
            del state["draft"]
            await query()
            return reply

        self.leaks(answer, families="cancelled")


class FullPoolTests(SharedStateCase):
    def agent_with_a_pool_of(self, size, cleans_up=True):
        async def answer(state, text):
            async with state.setdefault("pool", asyncio.Semaphore(size)):
                state["latest"] = text
                try:
                    return await amodel(text)
                except ConnectionError:
                    return "Sorry." if cleans_up else state["latest"]

        return answer

    def test_a_pool_that_only_the_last_caller_finds_full_adds_one_overlap(self):
        roomy = self.passes(self.agent_with_a_pool_of(100), families="after_fault")
        tight = self.passes(self.agent_with_a_pool_of(6), families="after_fault")
        self.assertEqual(tight.scenarios, roomy.scenarios + 1)

    def test_a_leak_after_a_fault_in_an_overlap_is_found_behind_any_pool(self):
        for size in (2, 6, 100):
            with self.subTest(size):
                self.leaks(self.agent_with_a_pool_of(size, cleans_up=False), families="after_fault")
