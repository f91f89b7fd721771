# ruff: noqa: E402
"""The manual's scripted model behaves alike in each format, as the real SDKs see it."""

import ast
import json
import math
import runpy
import sys
import unittest
from typing import Literal

from harbortest import HarborTestCase
from tests.integrations import require
from tests.integrations.processes import ROOT, python
from tests.support import failure_of

require("anthropic", "openai")

import anthropic
import openai
import pydantic

PATH = ROOT / "docs/examples/scripted_model.py"
serving = runpy.run_path(str(PATH))["serving"]

RULES = {"refund": r"refund order (?P<order>\d+)", "search": "look up"}
TOOLS = {
    "refund": {
        "type": "object",
        "properties": {"order": {"type": "integer"}, "reason": {"type": "string"}, "note": {"type": "string"}},
        "required": ["order", "reason"],
    },
    "search": {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]},
}
LONG = "A question that takes several events of a stream, with a naïve 日本語 word."


class Step(pydantic.BaseModel):
    kind: Literal["ask", "tell"]
    text: str
    count: int
    following: "Step | None"
    parts: "list[Step]"


def user(content):
    return {"role": "user", "content": content}


class FormatChecks:
    """Mix into a HarborTestCase.

    ``ask(history, tools, forced)`` sends the system prompt "Be brief.", adds the reply to ``history``, and returns its
    text, or its tool call as a name and arguments. ``add_result(history, text)`` answers that call.
    """

    streams = False

    def setUp(self):
        super().setUp()
        self.url = self.enterContext(serving(**RULES))
        self.client = self.enterContext(self.connect())

    def connect(self):
        # Strict validation makes the SDK check each reply against its own types.
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key="unused", _strict_response_validation=True)

    def test_it_repeats_the_system_prompt_and_each_of_the_users_messages_but_not_its_own(self):
        history = [user(LONG)]
        self.assertEqual(self.ask(history), f"Be brief.\n{LONG}")
        history += [user("And?"), {"role": "assistant", "content": "My own words."}, user("Again?")]
        self.assertEqual(self.ask(history), f"Be brief.\n{LONG}\nAnd?\nAgain?")

    def test_it_calls_each_tool_whose_rule_matches_once_and_then_repeats_the_results(self):
        question = "Please refund order 17, and look up tea."
        history = [user(question)]
        self.assertEqual(self.ask(history, TOOLS), ("refund", {"order": 17, "reason": question}))
        self.add_result(history, "Refunded.")
        self.assertEqual(self.ask(history, TOOLS), ("search", {"query": question}))
        self.add_result(history, "A page.")
        self.assertEqual(self.ask(history, TOOLS), f"Be brief.\n{question}\nRefunded.\nA page.")
        history.append(user("Now refund order 18."))
        self.assertEqual(self.ask(history, TOOLS)[1]["order"], 18)

    def test_it_calls_no_tool_that_is_not_offered_or_whose_rule_does_not_match(self):
        self.assertEqual(self.ask([user("refund order 17")]), "Be brief.\nrefund order 17")
        self.assertEqual(self.ask([user("Hello")], TOOLS), "Be brief.\nHello")

    def test_it_calls_a_tool_that_the_request_forces(self):
        self.assertEqual(self.ask([user("Hello")], TOOLS, "search"), ("search", {"query": "Be brief.\nHello"}))

    def test_a_structured_reply_fits_its_schema_and_holds_the_prompt(self):
        self.assertEqual(self.parse("Hello", Step).text, "Hello")

    def test_a_leak_into_the_prompt_shows_in_the_reply_and_a_correct_agent_passes(self):
        shared = []

        def leaky(text):
            shared.append(user(text))
            return self.ask(shared)

        options = {"scope": "tenant", "families": "in_turn"}
        self.assertTrue(self.assertIsolated(lambda: lambda text: self.ask([user(text)]), **options).complete)
        self.assertIn("<-- leak", failure_of(self.assertIsolated, lambda: leaky, **options))


class ChatCompletionsTests(FormatChecks, HarborTestCase):
    def ask(self, history, tools=None, forced=None):
        request = {"model": "m", "messages": [{"role": "system", "content": "Be brief."}, *history]}
        if tools:
            request["tools"] = [
                {"type": "function", "function": {"name": name, "parameters": schema}} for name, schema in tools.items()
            ]
        if forced:
            request["tool_choice"] = {"type": "function", "function": {"name": forced}}
        if self.streams:
            with self.client.chat.completions.stream(**request, stream_options={"include_usage": True}) as stream:
                reply = stream.get_final_completion()
        else:
            reply = self.client.chat.completions.create(**request)
        self.assertEqual(reply.usage.total_tokens, 2)
        message = reply.choices[0].message
        history.append(message.model_dump(exclude_none=True))
        if reply.choices[0].finish_reason == "tool_calls":
            return message.tool_calls[0].function.name, json.loads(message.tool_calls[0].function.arguments)
        return message.content

    def add_result(self, history, text):
        history.append({"role": "tool", "tool_call_id": history[-1]["tool_calls"][0]["id"], "content": text})

    def parse(self, text, kind):
        reply = self.client.chat.completions.parse(model="m", messages=[user(text)], response_format=kind)
        return reply.choices[0].message.parsed


class ResponsesTests(FormatChecks, HarborTestCase):
    def ask(self, history, tools=None, forced=None):
        request = {"model": "m", "instructions": "Be brief.", "input": history}
        if tools:
            request["tools"] = [{"type": "function", "name": name, "parameters": each} for name, each in tools.items()]
        if forced:
            request["tool_choice"] = {"type": "function", "name": forced}
        if self.streams:
            with self.client.responses.stream(**request) as stream:
                text = "".join(event.delta for event in stream if event.type == "response.output_text.delta")
                reply = stream.get_final_response()
            self.assertEqual(text, reply.output_text)
        else:
            reply = self.client.responses.create(**request)
        [item] = reply.output
        history.append(item.model_dump(exclude_none=True, warnings=False))
        if item.type == "function_call":
            return item.name, json.loads(item.arguments)
        return reply.output_text

    def add_result(self, history, text):
        history.append({"type": "function_call_output", "call_id": history[-1]["call_id"], "output": text})

    def parse(self, text, kind):
        return self.client.responses.parse(model="m", input=text, text_format=kind).output_parsed

    def test_it_remembers_the_conversation_of_a_previous_response(self):
        first = self.client.responses.create(model="m", input="Hello")
        second = self.client.responses.create(model="m", input="Again?", previous_response_id=first.id)
        self.assertEqual(second.output_text, "Hello\nAgain?")


class MessagesTests(FormatChecks, HarborTestCase):
    def connect(self):
        return anthropic.Anthropic(base_url=self.url, api_key="unused", _strict_response_validation=True)

    def ask(self, history, tools=None, forced=None):
        request = {"model": "m", "max_tokens": 9, "system": "Be brief.", "messages": history}
        if tools:
            request["tools"] = [{"name": name, "input_schema": schema} for name, schema in tools.items()]
        if forced:
            request["tool_choice"] = {"type": "tool", "name": forced}
        if self.streams:
            with self.client.messages.stream(**request) as stream:
                reply = stream.get_final_message()
        else:
            reply = self.client.messages.create(**request)
        history.append({"role": "assistant", "content": reply.content})
        [block] = reply.content
        if reply.stop_reason == "tool_use":
            return block.name, block.input
        return block.text

    def add_result(self, history, text):
        history.append(user([{"type": "tool_result", "tool_use_id": history[-1]["content"][0].id, "content": text}]))

    def parse(self, text, kind):
        return self.client.messages.parse(
            model="m", max_tokens=9, messages=[user(text)], output_format=kind
        ).parsed_output


class StreamedChatCompletionsTests(ChatCompletionsTests):
    streams = True


class StreamedResponsesTests(ResponsesTests):
    streams = True


class StreamedMessagesTests(MessagesTests):
    streams = True


class OtherRequestTests(unittest.TestCase):
    def setUp(self):
        url = self.enterContext(serving())
        self.client = self.enterContext(openai.OpenAI(base_url=f"{url}/v1", api_key="unused"))

    def embed(self, texts, **options):
        return [each.embedding for each in self.client.embeddings.create(model="m", input=texts, **options).data]

    def test_texts_with_words_in_common_have_nearer_embeddings(self):
        tea, more_tea, other = self.embed(["green tea", "Tea, please", "a red bicycle"])
        self.assertLess(math.dist(tea, more_tea), math.dist(tea, other))

    def test_an_embedding_has_the_size_that_is_asked_for_in_either_encoding(self):
        for text in "green tea", [17, 18], "?":
            with self.subTest(text):
                [packed] = self.embed(text, dimensions=8)
                [plain] = self.embed(text, dimensions=8, encoding_format="float")
                self.assertEqual(len(plain), 8)
                self.assertAlmostEqual(math.hypot(*plain), 1)
                self.assertAlmostEqual(math.dist(packed, plain), 0, places=5)

    def test_a_reply_that_is_pasted_into_the_next_prompt_does_not_double(self):
        self.assertEqual(self.client.responses.create(model="m", input="a\nb\na\nb\nc").output_text, "a\nb\nc")

    def test_a_request_that_it_cannot_answer_is_refused_with_the_cause(self):
        with self.assertRaisesRegex(openai.NotFoundError, "has no /v1/models. It has /chat/completions"):
            self.client.models.list()
        with self.assertRaisesRegex(openai.BadRequestError, "resp_unknown"):
            self.client.responses.create(model="m", input="Hello", previous_response_id="resp_unknown")


class FileTests(unittest.TestCase):
    def test_it_imports_only_the_standard_library(self):
        nodes = list(ast.walk(ast.parse(PATH.read_text(encoding="utf-8"))))
        modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
        modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        self.assertLessEqual({name.partition(".")[0] for name in modules}, sys.stdlib_module_names)

    def test_a_model_that_is_never_stopped_lets_the_process_end(self):
        script = f"import runpy; model = runpy.run_path({str(PATH)!r})['serving'](); print(model.__enter__())"
        self.assertRegex(python("-c", script), r"\Ahttp://127.0.0.1:\d+\n\Z")

    def test_the_package_never_imports_it(self):
        sources = ROOT.glob("harbortest/**/*.py")
        self.assertEqual([path for path in sources if "import scripted_model" in path.read_text(encoding="utf-8")], [])
