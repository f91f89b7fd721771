# ruff: noqa: E402
"""SDKs that have no module in the kit, with watchHttp alone, against a scripted server on loopback."""

import json
import threading
import warnings

from harbortest import HarborTestCase, canary
from tests.http.server import SSE, Server, amazon_frame, events
from tests.integrations import require
from tests.integrations.providers import CHUNKS, complete_chat
from tests.support import ANN, BOB, PATIENCE, failure_of

require("anthropic", "boto3", "google", "litellm")

import anthropic
import boto3
import botocore.config
import litellm
from google import genai


class SdkChecks:
    """Mix into a HarborTestCase. ``ask(text)`` returns "abcdef", and ``stream(text)`` gives its letters."""

    content_type = SSE
    events_to_first_letter = 1

    def setUp(self):
        super().setUp()
        self.server = Server(self, self.answer)
        self.connect(self.server.url)
        self.watchHttp(model=self.server.url)

    def test_a_prompt_and_its_reply_are_recorded(self):
        for agent in (self.ask, lambda text: "".join(self.stream(text))):
            result = self.runOnce(agent, "Hello there")
            [call], [end] = result.log.select("model.invoked"), result.log.select("model.completed")
            self.assertIn("Hello there", str(call.payload["args"]["body"]))
            self.assertRegex(str(end.payload["result"]["body"]), "'abcdef'|'e'.*'f'")
            self.assertEqual(result.output, "abcdef")
        self.assertNotIn("very-secret", str([event.payload for event in self.event_log]))

    def test_a_leak_in_a_prompt_is_found(self):
        self.runOnce(self.ask, canary(ANN), identity=ANN)
        self.assertNoLeaks()
        self.runOnce(lambda _: self.ask(canary(BOB)), identity=ANN)
        self.assertIn("args.body", failure_of(self.assertNoLeaks))

    def test_the_sdk_retries_a_503_and_a_429(self):
        self.simulateFailure("model", "5xx")
        self.simulateFailure("model", "rate_limited")
        result = self.runOnce(self.ask, "Hi", virtual_time=True)
        self.assertSequence(result, ["model.failed", "model.failed", "model.completed"])
        self.assertEqual((result.output, len(self.server.received)), ("abcdef", 1))

    def test_a_broken_stream_raises_what_a_really_broken_one_does(self):
        has_read, letters = threading.Event(), []

        def read(text):
            for letter in self.stream(text):
                letters.append(letter)
                has_read.set()

        self.simulateFailure("model", "transient", after_items=self.events_to_first_letter)
        injected = self.runOnce(read, "Hi", check=False).error
        has_read.clear()
        self.server.answer = lambda visit: visit.stream(
            self.chunks()[: self.events_to_first_letter],
            self.content_type,
            then=lambda: (has_read.wait(PATIENCE), visit.reset()),
        )
        real = self.runOnce(read, "Hi", check=False).error
        self.assertIsNotNone(real)
        self.assertEqual((type(injected), letters), (type(real), ["a", "a"]))


def user(text):
    return [{"role": "user", "content": text}]


class AnthropicTests(SdkChecks, HarborTestCase):
    events_to_first_letter = 3
    MESSAGE = {"id": "1", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": {}}  # noqa: RUF012

    def connect(self, url):
        self.client = self.enterContext(anthropic.Anthropic(api_key="very-secret", base_url=url))

    def chunks(self):
        block = {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
        delta = {"type": "content_block_delta", "index": 0}
        values = [{"type": "message_start", "message": self.MESSAGE}, block]
        values += [{**delta, "delta": {"type": "text_delta", "text": each}} for each in "abcdef"]
        return [f"event: {each['type']}\n".encode() + events(each)[0] for each in [*values, {"type": "message_stop"}]]

    def answer(self, visit):
        if json.loads(visit.body).get("stream"):
            visit.stream(self.chunks())
        else:
            visit.reply({**self.MESSAGE, "content": [{"type": "text", "text": "abcdef"}]})

    def ask(self, text):
        return self.client.messages.create(model="m", max_tokens=9, messages=user(text)).content[0].text

    def stream(self, text):
        with self.client.messages.stream(model="m", max_tokens=9, messages=user(text)) as stream:
            yield from stream.text_stream

    def test_a_server_error_midway_is_an_error_event(self):
        self.simulateFailure("model", "5xx", after_items=3)
        self.assertRaises(anthropic.APIStatusError, list, self.stream("Hi"))


class GoogleTests(SdkChecks, HarborTestCase):
    def connect(self, url):
        options = {"base_url": url, "retry_options": {"attempts": 3}}
        self.client = self.enterContext(genai.Client(vertexai=False, api_key="very-secret", http_options=options))

    def saying(self, text):
        return {"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}}]}

    def chunks(self):
        return events(*map(self.saying, "abcdef"))

    def answer(self, visit):
        visit.stream(self.chunks()) if "alt=sse" in visit.path else visit.reply(self.saying("abcdef"))

    def ask(self, text):
        return self.client.models.generate_content(model="m", contents=text).text

    def stream(self, text):
        return (each.text for each in self.client.models.generate_content_stream(model="m", contents=text))

    def test_a_server_error_midway_is_an_error_event(self):
        self.simulateFailure("model", "5xx", after_items=1)
        self.assertRaises(genai.errors.ServerError, list, self.stream("Hi"))

    def test_its_async_client_which_uses_aiohttp_retries_too(self):
        async def ask(text):
            async with self.client.aio as client:
                return (await client.models.generate_content(model="m", contents=text)).text

        self.simulateFailure("model", "5xx")
        self.assertEqual(self.runOnce(ask, "Hi", virtual_time=True).output, "abcdef")


class LiteLLMTests(SdkChecks, HarborTestCase):
    answer = staticmethod(complete_chat)

    def connect(self, url):
        self.enterContext(warnings.catch_warnings(action="ignore"))  # It warns of its own types as it starts.
        litellm.suppress_debug_info = True
        self.options = {"model": "openai/m", "api_key": "very-secret", "api_base": url}

    def chunks(self):
        return CHUNKS

    def ask(self, text):
        return litellm.completion(messages=user(text), **self.options).choices[0].message.content

    def stream(self, text):
        chunks = litellm.completion(messages=user(text), stream=True, **self.options)
        return (each.choices[0].delta.content or "" for each in chunks)

    def test_its_async_request_through_httpx_and_aiohttp_is_one_call(self):
        async def ask(text):
            reply = await litellm.acompletion(messages=user(text), **self.options)
            await litellm.close_litellm_async_clients()
            return reply.choices[0].message.content

        self.assertEventCount(self.runOnce(ask, "Hi"), "model.invoked", 1)


class BedrockTests(SdkChecks, HarborTestCase):
    content_type = "application/vnd.amazon.eventstream"

    def connect(self, url):
        session = boto3.Session("unused", "unused", "very-secret", region_name="us-east-1")
        config = botocore.config.Config(retries={"mode": "standard"}, proxies={})
        self.client = session.client("bedrock-runtime", endpoint_url=url, config=config)
        self.addCleanup(self.client.close)

    def chunks(self):
        return [amazon_frame(b"contentBlockDelta", {"delta": {"text": each}}) for each in "abcdef"]

    def answer(self, visit):
        if visit.path.endswith("stream"):
            visit.stream(self.chunks(), self.content_type)
        else:
            visit.reply({"output": {"message": {"role": "assistant", "content": [{"text": "abcdef"}]}}})

    def ask(self, text):
        reply = self.client.converse(modelId="m", messages=user([{"text": text}]))
        return reply["output"]["message"]["content"][0]["text"]

    def stream(self, text):
        stream = self.client.converse_stream(modelId="m", messages=user([{"text": text}]))["stream"]
        return (each["contentBlockDelta"]["delta"]["text"] for each in stream)

    def test_a_rate_limit_is_the_sdks_throttling_error(self):
        self.simulateFailure("model", "rate_limited", None)
        error = self.runOnce(self.ask, "Hi", check=False, virtual_time=True).error
        self.assertIsInstance(error, self.client.exceptions.ThrottlingException)
