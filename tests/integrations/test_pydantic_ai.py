# ruff: noqa: E402
import asyncio
import json
import re
from dataclasses import replace
from unittest import mock

from harbortest import HarborError, HarborTestCase, Harness, ToolNotFoundError, called, canary
from tests.integrations import require
from tests.integrations.conformance import Adapter, Built, Conformance, run_example
from tests.support import ANN, BOB

require("mcp", "pydantic_ai")

from mcp.server.mcpserver import MCPServer
from pydantic_ai import (
    AbstractToolset,
    Agent,
    FunctionToolset,
    ModelResponse,
    RunContext,
    TextPart,
    Tool,
    ToolCallPart,
    ToolDefinition,
    exceptions,
    models,
)
from pydantic_ai.capabilities import AbstractCapability, RetryOnModelErrors
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.models.test import TestModel as StockModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.toolsets import ToolsetTool
from pydantic_core import SchemaValidator, core_schema


async def script(messages, info):
    """Call every tool with the question, then repeat the last reply."""
    last = messages[-1].parts[-1]
    if last.part_kind == "tool-return" or not info.function_tools:
        return ModelResponse([TextPart(last.content)])
    return ModelResponse([ToolCallPart(each.name, {"query": last.content}) for each in info.function_tools])


def model_of(script):
    async def stream(messages, info):
        for index, part in enumerate((await script(messages, info)).parts):
            if part.part_kind == "text":
                for word in re.findall(r" ?\S+", part.content):
                    yield word
            else:
                yield {index: DeltaToolCall(part.tool_name, json.dumps(part.args))}

    return FunctionModel(script, stream_function=stream)


def search(query: str) -> str:
    return f"found {query}"


async def streamed(agent, question="q"):
    async with agent.run_stream(question) as result:
        return await result.get_output()


def sync(call):
    with asyncio.Runner():  # It closes the loop that the sync entry points would leave open.
        return call()


def names(log):
    return [event.payload["tool"] for event in log if event.type.endswith(".invoked")]


def calls_watched(target, agent):
    with Harness() as harness:
        harness.watch(target)
        return names(harness.run_once(agent, "q").log)


THREE_STEPS = ["model", "search", "model"]


class Remote(AbstractToolset):
    """A toolset with no functions, as an MCP toolset is."""

    id = "remote"

    async def get_tools(self, ctx):
        validator = SchemaValidator(core_schema.any_schema())
        definitions = [ToolDefinition(name=name) for name in ("one", "two")]
        return {
            each.name: ToolsetTool(toolset=self, tool_def=each, max_retries=1, args_validator=validator)
            for each in definitions
        }

    async def call_tool(self, name, tool_args, ctx, tool):
        return name


class RetryTools(AbstractCapability):
    async def on_tool_execute_error(self, ctx, *, error, **call):
        raise exceptions.ModelRetry(str(error))


class PydanticAIAdapter(Adapter):
    modes = ("async", "sync", "stream")
    is_quick = False

    def build(self, tools, *, mode, retry=False, history=False):
        async def in_turn(messages, info):
            parts = [part for message in messages for part in message.parts]
            asked = max(index for index, part in enumerate(parts) if part.part_kind == "user-prompt")
            replies = [
                part.content for part in parts[asked:] if part.part_kind == "tool-return" and part.outcome == "success"
            ]
            calls = [ToolCallPart(each.__name__, {"text": parts[asked].content}) for each in tools[len(replies) :]]
            return ModelResponse(calls[:1] or [TextPart(" | ".join(replies))])

        capabilities = [RetryOnModelErrors(), RetryTools()] if retry else []
        agent, histories = Agent(model_of(in_turn), tools=tools, retries=3, capabilities=capabilities), {}

        def keep(key, result):
            if history:
                histories[key] = result.all_messages()
            return result

        def ask(text, key=None):
            return keep(key, sync(lambda: agent.run_sync(text, message_history=histories.get(key)))).output

        async def ask_async(text, key=None):
            return keep(key, await agent.run(text, message_history=histories.get(key))).output

        async def ask_stream(text, key=None):
            async with agent.run_stream(text, message_history=histories.get(key)) as result:
                output = await result.get_output()
            keep(key, result)
            return output

        return Built((agent,), {"sync": ask, "async": ask_async, "stream": ask_stream}[mode])


class ConformanceTests(Conformance, HarborTestCase):
    adapter = PydanticAIAdapter()


class AgentTests(HarborTestCase):
    def test_each_entry_point_gives_one_event_a_call(self):
        agent = Agent(model_of(script), tools=[search])
        self.watch(agent)

        async def events(question):
            async with agent.run_stream_events(question) as stream:
                return [each async for each in stream]

        for entry, call in {
            "run": agent.run,
            "run_sync": lambda question: sync(lambda: agent.run_sync(question)),
            "run_stream": lambda question: streamed(agent, question),
            "run_stream_sync": lambda question: sync(lambda: agent.run_stream_sync(question).get_output()),
            "run_stream_events": events,
            "rebuilt": Agent(model_of(script), tools=[search]).run,
        }.items():
            with self.subTest(entry):
                result = self.runOnce(call, "q")
                self.assertEqual(names(result.log), THREE_STEPS)
                self.assertEventCount(result, "model.completed", 2)
                prompt = result.log.select("model.invoked")[0].payload["args"]["messages"]
                self.assertEqual(prompt[0]["parts"][0]["content"], "q")

    def test_follows_a_model_given_by_name(self):
        for defer in (False, True):
            with self.subTest(defer=defer):
                first, second = (Agent("test", tools=[search], defer_model_check=defer) for _ in range(2))
                self.assertEqual(calls_watched(first, second.run), THREE_STEPS)

    def test_follows_overrides_but_not_another_agent(self):
        agent = Agent(model_of(script))
        self.watch(agent)
        self.assertEqual(names(self.runOnce(Agent(StockModel(), tools=[search]).run, "q").log), [])
        with agent.override(model=StockModel(), tools=[search]):
            self.assertEqual(names(self.runOnce(agent.run, "q").log), THREE_STEPS)
            self.assertEqual(names(self.runOnce(lambda _: streamed(agent)).log), THREE_STEPS)

    def test_can_be_watched_while_it_is_built_for_a_trial(self):
        def make_agent():
            agent, history = Agent(model_of(script)), []
            self.watch(agent)

            async def answer(text):
                history[:] = (await agent.run(text, message_history=history)).all_messages()

            return answer

        with self.assertRaisesRegex(AssertionError, "model.invoked"):
            self.assertIsolated(make_agent)

    def test_the_run_context_is_not_recorded(self):
        def lookup(ctx: RunContext[str], query: str):
            return query

        agent = Agent(model_of(script), tools=[lookup])
        self.watch(agent)
        with agent.override(deps=canary(BOB)):
            result = self.runOnce(lambda _: streamed(agent), identity=ANN)
        self.assertEqual(result.log.select("tool.invoked")[0].payload["args"], {"query": "q"})
        self.assertNoLeaks()

    def test_instructions_and_tool_descriptions_are_checked_for_leaks(self):
        for options in ({"instructions": canary(BOB)}, {"tools": [Tool(search, description=canary(BOB))]}):
            with self.subTest(list(options)), Harness() as harness:
                agent = Agent(model_of(script), **options)
                harness.watch(agent)
                harness.run_once(lambda _, agent=agent: streamed(agent), identity=ANN)
                self.assertRaisesRegex(AssertionError, "model.invoked", harness.assert_no_leaks)

    def test_refuses_what_would_give_an_empty_log(self):
        for target in (Agent(), FunctionToolset()):
            with self.assertRaisesRegex(ValueError, "found no tool or model"):
                self.watch(target)
        with self.assertRaisesRegex(TypeError, "doesn't understand TextPart"):
            self.watch(TextPart("hello"))
        with mock.patch.dict(vars(models)), self.assertRaisesRegex(HarborError, r"StreamedResponse.*-slim \d"):
            del models.StreamedResponse
            self.watch(StockModel())


class ToolTests(HarborTestCase):
    def test_tools_have_the_names_that_the_model_sees(self):
        async def rename(ctx, definition):
            return replace(definition, name="prepared")

        plain = FunctionToolset([search])
        for toolsets, expected in (
            ([plain.prefixed("help")], ["help_search"]),
            ([plain.renamed({"find": "search"}).prefixed("help")], ["help_find"]),
            ([plain.prefixed("a"), plain.prefixed("b")], ["a_search", "b_search"]),
            ([FunctionToolset([Tool(search, prepare=rename)])], ["prepared"]),
            ([lambda ctx: plain.prefixed("late")], ["late_search"]),
            ([Remote().prefixed("far")], ["far_one", "far_two"]),
        ):
            with self.subTest(expected):
                agent = Agent(model_of(script), toolsets=toolsets)
                self.assertCountEqual(calls_watched(agent, agent.run), [*expected, "model", "model"])

    def test_a_tool_or_toolset_can_be_watched_alone(self):
        tool, remote = Tool(search, name="find"), Remote()
        agent = Agent(model_of(script), tools=[tool], toolsets=[remote])
        for target, expected in ((tool, ["find"]), (FunctionToolset([tool]), ["find"]), (remote, ["one", "two"])):
            with self.subTest(type(target)):
                self.assertCountEqual(calls_watched(target, agent.run), expected)

    def test_a_tool_with_no_function_can_fail(self):
        agent = Agent(model_of(script), toolsets=[Remote()])
        self.watch(agent)
        self.simulateFailure("two")
        result = self.runOnce(agent.run, "q", check=False)
        self.assertIsInstance(result.error, ConnectionError)
        self.assertSequence(result, [called("two", query="q"), "tool.failed"])

    def test_an_mcp_call_that_is_watched_at_both_ends_is_one_call(self):
        with mock.patch("logging.basicConfig"):
            (server := MCPServer("help")).add_tool(search)
        for name, toolset in {"search": MCPToolset(server), "help_search": MCPToolset(server).prefixed("help")}.items():
            with self.subTest(name), Harness() as harness:
                harness.watch(agent := Agent(model_of(script), toolsets=[toolset]), server)
                result = harness.run_once(agent.run, "q")
                self.assertEqual(names(result.log), ["model", name, "model"])
                if name != "search":
                    self.assertRaises(ToolNotFoundError, harness.assert_event_count, result, called("search"), 0)

    def test_a_later_watch_of_a_function_takes_over(self):
        agent = Agent(model_of(script), tools=[search])
        self.watch(agent)
        self.watch(search, name="mine")
        self.assertEqual(names(self.runOnce(agent.run, "q").log), ["model", "mine", "model"])


class ModelTests(HarborTestCase):
    def test_faults_are_of_the_types_that_its_retry_knows(self):
        plain, retrying = Agent(model_of(script)), Agent(model_of(script), capabilities=[RetryOnModelErrors()])
        self.watch(plain)
        for error_class, kind, attempts in (
            ("transient", exceptions.ModelConnectionError, 2),
            ("timeout", exceptions.ModelTimeoutError, 2),
            ("5xx", exceptions.ModelServerError, 2),
            ("permanent", exceptions.ModelRequestRejectedError, 1),
            ("rate_limited", exceptions.ModelRateLimitError, 2),
            ("unauthorized", exceptions.ModelAuthenticationError, 1),
        ):
            with self.subTest(error_class):
                self.simulateFailure("model", error_class, 2)
                self.assertIsInstance(self.runOnce(plain.run, "q", check=False).error, kind)
                result = self.runOnce(retrying.run, "q", check=False, virtual_time=True)
                self.assertEventCount(result, "model.invoked", attempts)

    def test_a_fallback_reacts_to_a_fault_and_wrappers_add_no_event(self):
        agent = Agent(FallbackModel(WrapperModel(model_of(script)), StockModel(custom_output_text="spare")))
        self.watch(agent.model)
        for call in (agent.run, lambda question: streamed(agent, question)):
            self.simulateFailure("model", "5xx")
            result = self.runOnce(call, "q")
            self.assertEqual(
                (names(result.log), getattr(result.output, "output", result.output)), (["model"] * 2, "spare")
            )

    def test_a_stream_is_recorded_and_can_break_part_way(self):
        agent = Agent(model_of(script))
        self.watch(agent)
        self.simulateFailure("model", after_items=2)
        result = self.runOnce(lambda _: streamed(agent, "a b c"), check=False)
        self.assertIsInstance(result.error, exceptions.ModelConnectionError)
        first, second = result.log.select("model.failed")[0].payload["result"]
        self.assertEqual((first["part"]["content"], second["delta"]["content_delta"]), ("a", " b"))

    def test_a_stream_that_is_left_early_is_not_in_flight(self):
        async def peek(question):
            async with agent.run_stream(question):
                pass

        agent = Agent(model_of(script))
        self.watch(agent)
        log = self.runOnce(peek, "a b c").log
        self.assertEqual(names(log), ["model"])
        self.assertFalse(log.select("run.completed")[0].payload["unfinished"])


class ExampleTests(HarborTestCase):
    def test_the_docs_example_passes(self):
        run_example(self, "pydantic_ai")
