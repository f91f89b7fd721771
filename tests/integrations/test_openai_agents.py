# ruff: noqa: E402
"""OpenAI Agents, with scripted models."""

import asyncio
import json
from unittest import mock

from harbortest import HarborError, HarborTestCase, called, canary, match
from tests.integrations import require
from tests.integrations.conformance import ANSWER, TOOLS, Adapter, Built, Conformance, calls_in, refund, run_example
from tests.integrations.providers import HttpModelChecks, Ways
from tests.support import ANN, BOB, failure_of

require("agents")

import agents.mcp
import mcp.types
import openai
import pydantic
from agents import Agent, FunctionTool, ModelRetrySettings, ModelSettings, RunConfig, Runner, function_tool
from openai.types import responses

from tests.integrations.test_openai import MODEL_CALL, make_client


def assistant_message(text):
    content = [responses.ResponseOutputText(type="output_text", text=text, annotations=[])]
    return responses.ResponseOutputMessage(
        id="m", type="message", role="assistant", status="completed", content=content
    )


def function_call(name, arguments, call_id):
    return responses.ResponseFunctionToolCall(
        type="function_call", name=name, arguments=json.dumps(arguments), call_id=call_id
    )


class Script(agents.Model):
    """Calls each tool in turn and then answers. With ``retry`` it repeats a call that it is told has failed."""

    def __init__(self, retry=False):
        self.retry = retry

    def output(self, items, tools):
        asked = max(index for index, item in enumerate(items) if item.get("role") == "user")
        results = [item["output"] for item in items[asked:] if item.get("type") == "function_call_output"]
        results = [each for each in results if not (self.retry and each.startswith("An error occurred"))]
        if len(results) == len(tools):
            return [assistant_message(" | ".join(results))]
        return [function_call(tools[len(results)].name, {"text": items[asked]["content"]}, call_id=f"c{len(items)}")]

    async def get_response(self, system_instructions, input, model_settings, tools, *args, **kwargs):
        return agents.ModelResponse(self.output(input, tools), agents.Usage(), None)

    async def stream_response(self, system_instructions, input, model_settings, tools, *args, **kwargs):
        response = responses.Response.construct(id="r", status="completed", output=self.output(input, tools))
        yield responses.ResponseCompletedEvent(type="response.completed", sequence_number=0, response=response)


class ScriptedModel(Script):
    """Gives its replies in order. Older releases have no such model of their own."""

    def __init__(self, replies):
        self.replies = iter(replies)

    def output(self, items, tools):
        return next(self.replies)


class HttpModelTests(HttpModelChecks, HarborTestCase):
    def build(self, client_options):
        agent = Agent("desk", model=agents.OpenAIChatCompletionsModel("m", openai.AsyncOpenAI(**client_options)))
        return Ways([agent.model], [entry(agent)], [entry(agent, "stream")])


class Provider(agents.ModelProvider):
    def get_model(self, model_name):
        return Script()


def entry(agent, mode="async", session_for=lambda key: None, **options):
    def ask_sync(text, key=None):
        try:
            return Runner.run_sync(agent, text, session=session_for(key), **options).final_output
        finally:
            asyncio.get_event_loop().close()  # run_sync leaves its thread's loop open.
            asyncio.set_event_loop(None)

    async def ask(text, key=None):
        if mode == "async":
            return (await Runner.run(agent, text, session=session_for(key), **options)).final_output
        result = Runner.run_streamed(agent, text, session=session_for(key), **options)
        async for _ in result.stream_events():
            pass
        return result.final_output

    return ask_sync if mode == "sync" else ask


class AgentsAdapter(Adapter):
    modes = ("async", "sync", "stream")

    def build(self, tools, *, mode, retry=False, history=False):
        retries = ModelRetrySettings(max_retries=2, policy=agents.retry_policies.network_error())
        settings = ModelSettings(retry=retries if retry else None)
        agent = Agent("desk", model=Script(retry), tools=list(map(function_tool, tools)), model_settings=settings)
        sessions = {}

        def session_for(key):
            if history and key not in sessions:
                sessions[key] = agents.SQLiteSession(key)
            return sessions.get(key)

        return Built((agent,), entry(agent, mode, session_for))


class ConformanceTests(Conformance, HarborTestCase):
    adapter = AgentsAdapter()


def desk(*tools, name="desk", **options):
    return Agent(name, tools=list(tools), **{"model": Script(), **options})


class WatchTests(HarborTestCase):
    def ask(self, agent, mode="async", **options):
        return self.runOnce(entry(agent, mode, **options), "17")

    def invoked(self, result):
        return [(event.payload["tool"], event.payload["args"]) for event in result.log.select("tool.invoked")]

    def test_each_kind_of_tool_is_recorded_under_the_name_that_the_model_sees(self):
        async def with_context(context: agents.RunContextWrapper, text: str):
            return text

        async def by_hand(context, arguments):
            return json.loads(arguments)["text"]

        class Callable:
            def __call__(self, text: str):
                return text

        schema = {"type": "object", "properties": {"text": {"type": "string"}}}
        tools = [
            *(function_tool(refund, name_override=name) for name in ("repay", "credit")),
            *(FunctionTool(name, "", schema, by_hand) for name in ("first", "second")),
            function_tool(with_context),
            function_tool(Callable(), name_override="callable"),
        ]
        agent = desk(*tools)
        self.watch(agent)
        self.assertEqual(self.invoked(self.ask(agent)), [(tool.name, {"text": "17"}) for tool in tools])

    def test_follows_handoffs_in_a_circle(self):
        for wrap in (lambda agent: agent, agents.handoff):
            billing = desk(function_tool(refund), name="billing")
            model = ScriptedModel([[function_call("transfer_to_billing", {}, call_id="h")], [assistant_message("no")]])
            triage = Agent("triage", model=model, handoffs=[wrap(billing)])
            billing.handoffs.append(triage)
            billing.model = ScriptedModel(
                [[function_call("refund", {"text": "17"}, call_id="r")], [assistant_message("ok")]]
            )
            with self.subTest(wrap), self.makeHarness() as harness:
                harness.watch(triage)
                result = harness.run_once(entry(triage), "17")
                self.assertEqual(self.invoked(result), [("refund", {"text": "17"})])
                self.assertEqual(len(result.log.select("model.completed")), 3)

    def test_an_agent_as_a_tool_is_a_call_with_its_own_calls_inside(self):
        tool = desk(function_tool(refund), name="billing").as_tool("ask_billing", "Ask.")
        steps = [[function_call("ask_billing", {"input": "17"}, call_id=id)] for id in "ab"]
        agent = desk(tool, model=ScriptedModel([*steps, [assistant_message("done")]]))
        self.watch(agent)
        self.simulateFailure("ask_billing")
        want = ["tool.failed", called("ask_billing", input="17"), called("refund", text="17")]
        self.assertSequence(self.ask(agent), [*want, match("tool.completed", tool="ask_billing", result="refunded 17")])

    def test_a_model_that_the_run_chooses_is_watched(self):
        choices = [("small", RunConfig(model_provider=Provider())), (None, RunConfig(model_provider=Provider()))]
        for model, config in [*choices, (Script(), RunConfig(model=Script()))]:
            for mode in AgentsAdapter.modes:
                with self.subTest(model=model, mode=mode), self.makeHarness() as harness:
                    agent = desk(model=model)
                    harness.watch(agent)
                    harness.assert_event_count(harness.event_log, called("model"), 0)
                    ask = entry(agent.clone(name="rebuilt"), mode, run_config=config)
                    self.assertEqual(calls_in(harness.run_once(ask, "17")), MODEL_CALL)
                    harness.simulate_failure("model", "timeout")
                    self.assertRaises(openai.APITimeoutError, harness.run_once, ask, "17")

    def test_a_rebuilt_agent_stays_watched(self):
        agent = desk(*map(function_tool, TOOLS))
        self.watch(agent)
        result = self.ask(desk(*map(function_tool, TOOLS), name="another", model=agent.model))
        self.assertEqual((result.output, calls_in(result)), (ANSWER, calls_in(self.ask(agent))))
        self.assertEqual(len(calls_in(result)), 14)

    def test_a_tool_that_arrives_later_is_watched(self):
        agent = desk()
        self.watch(agent)
        agent.tools.append(function_tool(refund))
        self.assertEqual(self.invoked(self.ask(agent)), [("refund", {"text": "17"})])

    def test_an_mcp_servers_tools_are_recorded_and_can_fail(self):
        schema = {"type": "object", "properties": {"text": {"type": "string"}}}

        class Server(agents.mcp.MCPServer):
            name = "shop"
            connect = cleanup = list_prompts = get_prompt = None

            async def list_tools(self, *args, **kwargs):
                return [mcp.types.Tool(name=name, inputSchema=schema) for name in ("find", "repay")]

            async def call_tool(self, tool_name, arguments, *args, **kwargs):
                return mcp.types.CallToolResult(content=[mcp.types.TextContent(type="text", text=tool_name)])

        calls = [[function_call(name, {"text": "17"}, call_id=name)] for name in ("find", "repay")]
        agent = desk(mcp_servers=[Server()], model=ScriptedModel([*calls, [assistant_message("done")]]))
        self.watch(agent)
        self.simulateFailure("repay")
        result = self.ask(agent)
        self.assertEqual(self.invoked(result), [("find", {"text": "17"}), ("repay", {"text": "17"})])
        self.assertSequence(result, ["tool.completed", "tool.failed", "run.completed"])

    def test_a_tool_or_a_model_alone_takes_a_name_and_errors(self):
        agent = desk(function_tool(refund, failure_error_function=None))
        self.watch(agent.tools[0], name="repay", errors={"timeout": OSError("the bank is slow")})
        self.assertEqual(calls_in(self.ask(agent)), [("tool.invoked", "repay"), ("tool.completed", "repay")])
        self.simulateFailure("repay", "timeout")
        self.assertRaisesRegex(agents.UserError, "the bank is slow", self.ask, agent)
        self.watch(agent.model, name="planner", errors={"timeout": KeyError})
        self.simulateFailure("planner", "timeout")
        self.assertRaises(KeyError, self.ask, agent)

    def test_an_agent_and_its_client_give_one_pair_of_events_a_call(self):
        for kind in (agents.OpenAIResponsesModel, agents.OpenAIChatCompletionsModel):
            for mode in ("async", "stream"):
                for watched in ("agent", "client", "agent client", "client agent"):
                    with self.subTest(kind.__name__, mode=mode, watched=watched), self.makeHarness() as harness:
                        client = make_client(is_async=True)
                        parts = {"client": client, "agent": desk(model=kind("m", client))}
                        harness.watch(*map(parts.get, watched.split()))
                        self.assertEqual(calls_in(harness.run_once(entry(parts["agent"], mode), "17")), MODEL_CALL)

    def test_what_a_model_is_sent_beside_its_prompt_is_checked_for_leaks(self):
        secret = canary(BOB)
        output_type = type("Answer", (pydantic.BaseModel,), {"__doc__": secret})
        for name, options in {
            "description": {"tools": [function_tool(refund, description_override=secret)]},
            "hosted tool": {"tools": [agents.FileSearchTool(vector_store_ids=[secret])]},
            "handoff": {"handoffs": [desk(name="billing", handoff_description=secret)]},
            "settings": {"model_settings": ModelSettings(metadata={"user": secret})},
            "output": {"output_type": output_type},
        }.items():
            with self.subTest(name), self.makeHarness() as harness:
                agent = Agent("desk", model=ScriptedModel([[assistant_message("{}")]]), **options)
                harness.watch(agent)
                harness.run_once(entry(agent), "17", identity=ANN)
                self.assertIn("model.invoked", failure_of(harness.assert_no_leaks))

    def test_the_conversation_that_a_model_is_told_to_continue_is_checked_for_leaks(self):
        self.watch(agent := desk(model=agents.OpenAIResponsesModel("m", make_client(is_async=True))))
        for name in ("previous_response_id", "conversation_id"):
            with self.subTest(name):
                ask = entry(agent, **{name: canary(BOB)})
                self.assertIn(f"args.{name}", failure_of(self.assertNoLeaks, self.runOnce(ask, "17", identity=ANN)))
                self.assertNoLeaks(self.runOnce(ask, "17", identity=BOB))

    def test_a_scripted_model_raises_the_sdks_refusals(self):
        self.watch(agent := desk())
        self.simulateFailure("model", "rate_limited")
        with self.assertRaises(openai.RateLimitError) as caught:
            self.ask(agent)
        self.assertIn("message", caught.exception.body)

    def test_what_cannot_be_watched_is_refused(self):
        self.assertRaisesRegex(TypeError, "doesn't understand WebSearchTool", self.watch, agents.WebSearchTool())
        self.assertRaisesRegex(ValueError, "one tool or model", self.watch, desk(), name="desk")

    def test_a_missing_hook_is_named(self):
        module = agents.run_internal.turn_preparation
        with mock.patch.dict(vars(module)):
            del module.get_model
            self.assertRaisesRegex(HarborError, "get_model, which openai-agents", self.watch, desk())


class ExampleTests(HarborTestCase):
    def test_the_manuals_example_passes(self):
        run_example(self, "openai_agents")
