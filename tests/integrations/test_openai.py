# ruff: noqa: E402
"""The OpenAI SDK, over a mock transport."""

import asyncio
import importlib
import json
import time
from unittest import mock, skipUnless

from harbortest import HarborError, HarborTestCase, called
from tests.integrations import require
from tests.integrations.conformance import Adapter, Built, Conformance, calls_in, run_example
from tests.integrations.providers import HttpModelChecks, Ways

require("openai")

import openai
import pydantic

http = importlib.import_module("httpx" if openai.__version__.startswith(("1.", "2.")) else "httpx2")
ASK = {"model": "m", "messages": [{"role": "user", "content": "hello"}]}
MODEL_CALL = [("model.invoked", "model"), ("model.completed", "model")]


def next_message(body):
    """Call the first tool that has no result since the question, or else answer."""
    messages = body["messages"]
    asked = max(index for index, each in enumerate(messages) if each["role"] == "user")
    results = [each["content"] for each in messages[asked:] if each["role"] == "tool"]
    if "tools" not in body:
        return {"content": '{"text": "hi"}'}
    if len(results) == len(body["tools"]):
        return {"content": " | ".join(results)}
    name = body["tools"][len(results)]["function"]["name"]
    function = {"name": name, "arguments": json.dumps({"text": messages[asked]["content"]})}
    return {"tool_calls": [{"index": 0, "id": f"call{len(messages)}", "type": "function", "function": function}]}


def event_stream(events):
    text = "".join(f"data: {json.dumps(each)}\n\n" for each in events)
    return http.Response(200, text=text, headers={"content-type": "text/event-stream"})


def serve(request):
    body = json.loads(request.content)
    if request.url.path.endswith("/embeddings"):
        return http.Response(200, json={"data": [{"embedding": [0.5], "index": 0}]})
    if request.url.path.endswith("/responses"):
        content = [{"type": "output_text", "text": '{"text": "hi"}', "annotations": []}]
        output = [{"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content}]
        reply = {"id": "r", "object": "response", "status": "completed", "output": output}
        events = [
            {"type": "response.created", "sequence_number": 0, "response": {**reply, "output": []}},
            {"type": "response.completed", "sequence_number": 1, "response": reply},
        ]
        return event_stream(events) if body.get("stream") else http.Response(200, json=reply)
    message = {"role": "assistant", **next_message(body)}
    if not body.get("stream"):
        return http.Response(200, json={"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]})
    choices = [{"index": 0, "delta": message}, {"index": 0, "delta": {}, "finish_reason": "stop"}]
    return event_stream({"object": "chat.completion.chunk", "choices": [each]} for each in choices)


def make_client(is_async=False, handler=serve, **options):
    kind, pool = (openai.AsyncOpenAI, http.AsyncClient) if is_async else (openai.OpenAI, http.Client)
    pool = pool(transport=http.MockTransport(handler))
    return kind(api_key="sk-very-secret", base_url="http://model.invalid/v1", http_client=pool, **options)


class ToolLoop(Adapter):
    """A hand-written loop, with the retry and the history that people write round the SDK."""

    modes = ("sync", "async", "stream")

    def build(self, tools, *, mode, retry=False, history=False):
        client = make_client(is_async=mode == "async")
        by_name = {tool.__name__: tool for tool in tools}
        request = {"model": "m", "tools": [{"type": "function", "function": {"name": name}} for name in by_name]}
        histories = {}

        async def think(messages):
            if mode == "stream":
                with client.chat.completions.stream(messages=messages, **request) as stream:
                    return stream.get_final_completion().choices[0].message
            reply = client.chat.completions.create(messages=messages, **request)
            return (await reply if mode == "async" else reply).choices[0].message

        async def use(call):
            return by_name[call.function.name](**json.loads(call.function.arguments))

        async def attempt(step, argument):
            for _ in range(2 * retry):
                try:
                    return await step(argument)
                except (ConnectionError, openai.APIConnectionError):
                    await asyncio.sleep(5) if mode == "async" else time.sleep(5)
            return await step(argument)

        async def ask(text, key=None):
            messages = histories.setdefault(key, []) if history else []
            messages.append({"role": "user", "content": text})
            while calls := (message := await attempt(think, messages)).tool_calls:
                messages.append({"role": "tool", "tool_call_id": calls[0].id, "content": await attempt(use, calls[0])})
            return message.content

        def ask_sync(text, key=None):
            try:
                ask(text, key).send(None)  # With a sync client the loop never suspends.
            except StopIteration as end:
                return end.value

        return Built((client, *tools), ask if mode == "async" else ask_sync)


class ConformanceTests(Conformance, HarborTestCase):
    adapter = ToolLoop()


class HttpModelTests(HttpModelChecks, HarborTestCase):
    def build(self, client_options):
        client, async_client = openai.OpenAI(**client_options), openai.AsyncOpenAI(**client_options)
        self.addCleanup(client.close)

        async def stream_async(text):
            return await read(async_client.chat.completions.create(**asking(text), stream=True))

        def asking(text):
            return {"model": "m", "messages": [{"role": "user", "content": text}]}

        return Ways(
            [client, async_client],
            whole=[lambda text, c=each: c.chat.completions.create(**asking(text)) for each in (client, async_client)],
            streamed=[lambda text: list(client.chat.completions.create(**asking(text), stream=True)), stream_async],
        )


class Greeting(pydantic.BaseModel):
    text: str


async def settle(value):
    return await value if hasattr(value, "__await__") else value


async def read(stream):
    stream = await settle(stream)
    return [each async for each in stream] if hasattr(stream, "__aiter__") else list(stream)


async def within(manager, use):
    if hasattr(manager, "__aenter__"):
        async with manager as entered:
            return await settle(use(entered))
    with manager as entered:
        return await settle(use(entered))


async def read_raw(response):
    return await read((await settle(response)).parse())


FORMS = {
    "create": lambda c: c.chat.completions.create(**ASK),
    "parse": lambda c: c.chat.completions.parse(**ASK, response_format=Greeting),
    "stream=True": lambda c: read(c.chat.completions.create(**ASK, stream=True)),
    "stream": lambda c: within(c.chat.completions.stream(**ASK), read),
    "raw": lambda c: c.chat.completions.with_raw_response.create(**ASK),
    "raw stream": lambda c: read_raw(c.chat.completions.with_raw_response.create(**ASK, stream=True)),
    "streaming response": lambda c: within(
        c.chat.completions.with_streaming_response.create(**ASK, stream=True), read_raw
    ),
    "responses.create": lambda c: c.responses.create(model="m", input="hello"),
    "responses.parse": lambda c: c.responses.parse(model="m", input="hello", text_format=Greeting),
    "responses.stream": lambda c: within(c.responses.stream(model="m", input="hello"), read),
    "with_options": lambda c: c.with_options(timeout=3).chat.completions.create(**ASK),
}


class ClientTests(HarborTestCase):
    def clients(self, **options):
        clients = make_client(), make_client(is_async=True)
        self.watch(*clients, **options)
        return clients

    def call(self, form, client, **options):
        async def agent(_):
            return await settle(form(client))

        return self.runOnce(agent, **options)

    def test_each_form_of_call_records_its_prompt_and_reply_once(self):
        for client in self.clients():
            for name, form in FORMS.items():
                with self.subTest(name, client=type(client).__name__):
                    result = self.call(form, client)
                    self.assertEqual(calls_in(result), MODEL_CALL)
                    self.assertIn("hello", str(result.log.select("model.invoked")[0].payload["args"]))
                    self.assertIn("hi", str(result.log.select("model.completed")[0].payload["result"]))

    def test_args_are_what_is_sent_and_no_more(self):
        client, _ = self.clients()
        extras = {"extra_headers": {"X-Team": "sk-other"}, "extra_body": {"top_k": 3}, "seed": openai.NOT_GIVEN}
        client.chat.completions.create(model="m", messages=iter(ASK["messages"]), **extras)
        client.embeddings.create(model="e", input="hello", encoding_format="float")
        self.assertEqual(self.event_log.select("model.invoked")[0].payload["args"], {**ASK, "top_k": 3})
        self.assertSequence(self.event_log, [called("model", model="e", input="hello")])
        self.assertNotIn("sk-", str([event.payload for event in self.event_log]))

    def test_each_class_of_fault_is_the_sdks_own_error_in_each_form(self):
        errors = {
            "transient": openai.APIConnectionError,
            "timeout": openai.APITimeoutError,
            "5xx": openai.InternalServerError,
            "permanent": openai.BadRequestError,
        }
        for client in self.clients():
            for name, form in FORMS.items():
                for error_class, kind in errors.items():
                    with self.subTest(name, error_class=error_class, client=type(client).__name__):
                        self.simulateFailure("model", error_class)
                        self.assertIs(type(self.call(form, client, check=False).error), kind)

    def test_an_async_fault_comes_at_the_await(self):
        _, client = self.clients()
        self.simulateFailure("model")
        pending = client.chat.completions.create(**ASK)
        self.assertRaises(openai.APIConnectionError, asyncio.run, pending)

    def test_a_stream_can_break_part_way(self):
        client, _ = self.clients()
        self.simulateFailure("model", after_items=1)
        stream = client.chat.completions.create(**ASK, stream=True)
        self.assertIsInstance(stream, openai.Stream)
        self.assertEqual(next(stream).choices[0].delta.role, "assistant")
        self.assertRaises((openai.APIConnectionError, http.ReadError), next, stream)

    def test_leaving_a_stream_early_completes_its_call(self):
        openers = [
            lambda c: c.chat.completions.stream(**ASK),
            lambda c: c.responses.stream(model="m", input="hello"),
            lambda c: c.chat.completions.with_streaming_response.create(**ASK, stream=True),
        ]
        for client in self.clients():
            for index, opener in enumerate(openers):
                with self.subTest(index, client=type(client).__name__):
                    result = self.call(lambda c, opener=opener: within(opener(c), lambda kept: [kept]), client)
                    self.assertEqual(calls_in(result), MODEL_CALL)

    def test_the_sdks_own_retries_are_inside_one_call(self):
        refusals = [http.Response(503), http.Response(503)]
        client = make_client(handler=lambda request: refusals.pop() if refusals else serve(request))
        self.watch(client)
        self.assertEqual(calls_in(self.call(FORMS["create"], client, virtual_time=True)), MODEL_CALL)
        self.assertEqual(refusals, [])

    def test_a_client_stands_for_its_copies_and_no_other(self):
        client = make_client()
        earlier = client.with_options(max_retries=0)
        self.watch(client)
        moved = client.with_options(http_client=http.Client(transport=http.MockTransport(serve)))
        for other, want in [(earlier, MODEL_CALL), (moved, MODEL_CALL), (make_client(), [])]:
            self.assertEqual(calls_in(self.call(FORMS["create"], other)), want)

    def test_a_class_stands_for_clients_made_later(self):
        self.watch(openai.OpenAI)
        self.assertEqual(calls_in(self.call(FORMS["create"], make_client())), MODEL_CALL)

    def test_name_errors_and_hide_are_honoured(self):
        client, _ = self.clients(name="judge", errors={"timeout": KeyError}, hide=["messages"])
        self.simulateFailure("judge", "timeout")
        self.simulateFailure("judge", "5xx")
        self.assertRaises(KeyError, FORMS["create"], client)
        self.assertRaises(openai.InternalServerError, FORMS["create"], client)
        self.assertEqual(self.event_log.select("model.invoked")[0].payload["args"], {"model": "m"})

    def test_a_query_does_not_hide_a_model_call(self):
        client, _ = self.clients()
        post = lambda c: c.post("/responses?beta=true", cast_to=object, body={"input": "hello"})  # noqa: E731
        self.assertEqual(calls_in(self.call(post, client)), MODEL_CALL)

    def test_a_client_whose_requests_are_mocked_away_still_fails(self):
        client, _ = self.clients()
        self.simulateFailure("model", "timeout")
        with mock.patch.object(client, "request"):
            self.assertRaises(TimeoutError, FORMS["create"], client)

    def test_a_part_of_a_client_is_refused(self):
        self.assertRaisesRegex(TypeError, "whole OpenAI client", self.watch, make_client().chat.completions)

    def test_a_missing_hook_is_named(self):
        client = make_client()
        with mock.patch.dict(vars(openai._response)):
            del openai._response.APIResponse
            self.assertRaisesRegex(HarborError, "APIResponse, which openai", self.watch, client)

    @skipUnless(http.__name__ == "httpx2", "the example is written for version 3")
    def test_the_manuals_example_passes(self):
        run_example(self, "openai")
