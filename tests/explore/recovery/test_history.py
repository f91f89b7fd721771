"""A conversation's history stays valid."""

import itertools
from collections import defaultdict
from contextlib import suppress

from harbortest import call_tool, canary
from tests.explore.recovery.support import RecoveryCase, or_else

thread_ids = itertools.count()


def model(messages, user_id="u1"):
    if messages[-1]["role"] == "tool":
        return {"role": "assistant", "content": "Found it."}
    return {"role": "assistant", "calls": [{"ref_id": f"c{len(messages)}"}]}


def chat(who):
    """Each visit has a new thread, so only sending a failed turn again reads the one that it damaged."""
    thread = next(thread_ids)
    yield thread, f"I live at {canary(who)}."
    yield thread, "And my parcel?"


def with_threads(take_turn):
    def make_agent():
        threads = defaultdict(list)
        return lambda request: take_turn(threads[request[0]], request[1])

    return make_agent


def tool_loop(messages, text, search=lambda text: call_tool("search", text), key="answers_id"):
    messages.append({"role": "user", "content": text})
    messages.append(asked := model(messages))
    messages.append({"role": "tool", "content": search(text), key: asked["calls"][0]["ref_id"]})
    messages.append(model(messages))
    return messages[-1]["content"]


class HistoryTests(RecoveryCase):
    def setUp(self):
        super().setUp()
        self.watch(model, kind="model")

    def test_a_call_left_without_its_result_fails_in_a_format_of_ones_own(self):
        words = "don't match.*sent again.*messages.calls.ref_id and messages.answers_id hold the same ids"
        self.assertFails(words, with_threads(tool_loop), chat)

    def test_a_result_that_says_failed_passes(self):
        def take_turn(messages, text):
            return tool_loop(messages, text, lambda text: or_else(f"No results for {text}", "search", text))

        self.assertPasses(with_threads(take_turn), chat)

    def test_saving_a_turn_only_when_it_is_whole_passes(self):
        def take_turn(messages, text):
            draft = messages.copy()
            answer = tool_loop(draft, text)
            messages[:] = draft
            return answer

        self.assertPasses(with_threads(take_turn), chat)

    def test_a_call_and_its_result_may_share_one_field(self):
        def take_turn(items, text):
            items.append({"role": "user", "call_id": f"c{len(items)}"})
            items.append({"role": "tool", "call_id": items[-1]["call_id"], "output": call_tool("search", text)})
            return model(items)

        self.assertFails("each messages.call_id comes twice", with_threads(take_turn), chat)

    def test_a_question_may_go_unanswered_though_ids_tie_it_to_its_answer(self):
        def take_turn(messages, text):
            past = messages.copy()
            messages.append({"role": "user", "question_id": f"q{len(past)}"})
            model([*past, {"role": "user", "content": text}])
            messages.append({"role": "assistant", "reply_to_id": f"q{len(past)}"})

        self.assertPasses(with_threads(take_turn), chat)

    def test_a_retry_that_adds_the_message_again_fails(self):
        def take_turn(messages, text):
            for _ in range(2):
                messages.append({"role": "user", "content": text})
                with suppress(ConnectionError):
                    return model(messages)
            return None

        self.assertFails("sent the user's message twice", with_threads(take_turn), chat)


class EmptyMessageTests(RecoveryCase):
    def test_a_reply_that_is_saved_before_it_has_text_fails(self):
        def make_agent(saves_early):
            histories = {}

            def agent(text):
                history = histories.setdefault(text, [])
                prompt = [*history, {"role": "user", "content": text}]
                reply = {"role": "assistant", "content": ""}
                if saves_early:
                    history[:] = [*prompt, reply]
                reply["content"] = call_tool("complete", prompt)
                history[:] = [*prompt, reply]
                return reply["content"]

            return agent

        self.catalog.register(lambda messages: "Hello.", name="complete")
        self.assertFails("a history with an empty message.*known=", lambda: make_agent(True))
        self.assertPasses(lambda: make_agent(False))
