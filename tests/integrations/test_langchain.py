# ruff: noqa: E402
import asyncio
import functools
import types
from typing import Annotated
from unittest import mock

from harbortest import HarborError, HarborTestCase, Harness, called, canary
from tests.integrations import require
from tests.integrations.conformance import Adapter, Built, Conformance, run_example
from tests.support import ANN, BOB

require("langchain", "langgraph")

from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware, ModelRetryMiddleware, ToolRetryMiddleware
from langchain.tools import ToolRuntime
from langchain_core import exceptions
from langchain_core.language_models import BaseChatModel, FakeListLLM, GenericFakeChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import BaseTool, StructuredTool, Tool, base, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode
from langgraph.types import RetryPolicy


class Scripted(BaseChatModel):
    """Calls each tool in turn with the question, then joins the replies. Binding tools makes a copy."""

    _llm_type = "scripted"
    steps: tuple = ("search",)
    parameter: str = "query"

    def bind_tools(self, tools, **kwargs):
        return self.model_copy()

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        asked = max(index for index, each in enumerate(messages) if each.type == "human")
        replies = [each.text for each in messages[asked:] if each.type == "tool"]
        calls = [
            {"name": name, "args": {self.parameter: messages[asked].text}, "id": str(len(messages))}
            for name in self.steps[len(replies) :][:1]
        ]
        reply = AIMessage("" if calls else " | ".join(replies), tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=reply)])

    def _stream(self, messages, stop=None, run_manager=None, **kwargs):
        reply = self._generate(messages).generations[0].message
        yield ChatGenerationChunk(message=AIMessageChunk(reply.content, tool_calls=reply.tool_calls))


@tool("search")
def find(query: str) -> str:
    """Search."""
    return f"found {query}"


MODEL = Scripted()
QUESTION = {"messages": ["q"]}
THREE_STEPS = ["model", "search", "model"]


def talker():
    return GenericFakeChatModel(messages=iter(["one two three"] * 9))


def graph_of(node, **options):
    return StateGraph(MessagesState).add_node("only", node, **options).add_edge(START, "only").compile()


def ask_global(state):
    return {"messages": MODEL.invoke(state["messages"])}


async def drain(stream):
    return [each async for each in stream]


def names(log):
    return [event.payload["tool"] for event in log if event.type.endswith(".invoked")]


def run_watched(target, agent):
    with Harness() as harness:
        harness.watch(target)
        return harness.run_once(agent)


class LangChainAdapter(Adapter):
    modes = ("sync", "async", "stream")

    def build(self, tools, *, mode, retry=False, history=False):
        agent = create_agent(
            Scripted(steps=[each.__name__ for each in tools], parameter="text"),
            tools,
            middleware=[ModelRetryMiddleware(), ToolRetryMiddleware()] if retry else [],
            checkpointer=InMemorySaver() if history else None,
        )

        def request(text, key):
            return {"messages": [text]}, {"configurable": {"thread_id": key}}

        def ask(text, key=None):
            return agent.invoke(*request(text, key))["messages"][-1].text

        async def ask_async(text, key=None):
            return (await agent.ainvoke(*request(text, key)))["messages"][-1].text

        async def ask_stream(text, key=None):
            parts = await drain(agent.astream(*request(text, key), stream_mode=["messages", "values"]))
            return parts[-1][1]["messages"][-1].text

        return Built((agent,), {"sync": ask, "async": ask_async, "stream": ask_stream}[mode])


class ConformanceTests(Conformance, HarborTestCase):
    adapter = LangChainAdapter()


class GraphTests(HarborTestCase):
    def test_each_entry_point_gives_one_event_a_call(self):
        agent = create_agent(MODEL, [find])
        self.watch(agent)
        for entry, call in {
            "invoke": lambda _: agent.invoke(QUESTION),
            "ainvoke": lambda _: agent.ainvoke(QUESTION),
            "batch": lambda _: agent.batch([QUESTION]),
            "stream": lambda _: list(agent.stream(QUESTION, stream_mode="messages")),
            "astream": lambda _: drain(agent.astream(QUESTION, stream_mode="messages")),
            "astream_events": lambda _: drain(agent.astream_events(QUESTION)),
            "rebuilt": lambda _: create_agent(Scripted(), [find]).invoke(QUESTION),
        }.items():
            with self.subTest(entry):
                result = self.runOnce(call)
                self.assertEqual(names(result.log), THREE_STEPS)
                self.assertEventCount(result, "model.completed", 2)
                self.assertEqual(result.log.select("model.invoked")[0].payload["args"]["messages"][0]["content"], "q")

    def test_finds_what_nodes_hold(self):
        model, registry = Scripted(), {"chat": types.SimpleNamespace(model=Scripted())}

        class Node:
            shared = Scripted()

            def __call__(self, state):
                return {"messages": self.ask(state)}

            def ask(self, state):
                return self.shared.invoke(state["messages"])

        for holder, node in {
            "global": ask_global,
            "helper": lambda state: ask_global(state),
            "closure": lambda state: {"messages": model.invoke(state["messages"])},
            "container": lambda state: {"messages": registry["chat"].model.invoke(state["messages"])},
            "partial": functools.partial(lambda state, chat: {"messages": chat.invoke("q")}, chat=Scripted()),
            "object": Node(),
            "method": Node().__call__,
            "subgraph": graph_of(ask_global),
        }.items():
            with self.subTest(holder):
                result = run_watched(graph_of(node), lambda _, node=node: graph_of(node).invoke(QUESTION))
                self.assertEqual(names(result.log), ["model"])

    def test_finds_a_tool_node_and_an_agent_inside_a_tool(self):
        inner = create_agent(MODEL, [StructuredTool.from_function(lambda query: query, None, "search", "Search.")])

        @tool
        def search(query: str) -> str:
            """Delegate."""
            return inner.invoke({"messages": [query]})["messages"][-1].text

        builder = StateGraph(MessagesState).add_sequence([ask_global, ("tools", ToolNode([search]))])
        builder.add_edge(START, "ask_global")
        result = run_watched(builder, lambda _: builder.compile().invoke(QUESTION))
        self.assertEqual(names(result.log), ["model", "search", *THREE_STEPS])

    def test_adopts_a_model_that_a_node_makes_but_none_outside_the_graph(self):
        graph = graph_of(lambda state: {"messages": [find.invoke("q"), talker().invoke("q")]})
        self.watch(graph)
        self.assertEqual(names(self.runOnce(lambda _: talker().invoke("q")).log), [])
        for _ in range(2):
            result = self.runOnce(lambda _: graph.with_config(tags=["copy"]).invoke(QUESTION))
            self.assertEqual(names(result.log), ["search", "model"])

    def test_can_be_watched_while_it_is_built_for_a_trial(self):
        def make_agent():
            agent, history = create_agent(Scripted(), [find]), []
            self.watch(agent)
            return lambda text: history.append(text) or len(agent.invoke({"messages": history}))

        with self.assertRaisesRegex(AssertionError, "model.invoked"):
            self.assertIsolated(make_agent)

    def test_injected_arguments_are_not_recorded(self):
        @tool
        def search(query: str, runtime: ToolRuntime, config: RunnableConfig, state: Annotated[dict, InjectedState]):
            """Search."""
            return query

        agent = create_agent(MODEL, [search])
        self.watch(agent)
        result = self.runOnce(lambda _: agent.invoke(QUESTION, {"configurable": {"all": canary(BOB)}}), identity=ANN)
        self.assertEqual(result.log.select("tool.invoked")[0].payload["args"], {"query": "q"})
        self.assertNoLeaks()

    def test_refuses_what_would_give_an_empty_or_misnamed_log(self):
        for target in (graph_of(lambda state: state), RunnableLambda(str.upper)):
            with self.assertRaisesRegex(ValueError, "found no tool or model"):
                self.watch(target)
        with self.assertRaisesRegex(ValueError, "name= names one tool or model"):
            self.watch(graph_of(ask_global), name="all")
        with self.assertRaisesRegex(TypeError, "doesn't understand AIMessage"):
            self.watch(AIMessage("hello"))
        with mock.patch.dict(vars(base)), self.assertRaisesRegex(HarborError, r"FILTERED_ARGS.*-core \d"):
            del base.FILTERED_ARGS
            self.watch(find)

    def test_a_mock_of_a_model_is_an_ordinary_target(self):
        with mock.patch(f"{__name__}.MODEL", mock.Mock(spec=Scripted)), Harness() as harness:
            harness.watch(f"{__name__}.MODEL.invoke")
            self.assertEqual(names(harness.run_once(ask_global, QUESTION).log), ["invoke"])


class ToolTests(HarborTestCase):
    def test_each_kind_of_tool_gives_one_event_a_call(self):
        def plain(query: str):
            return query

        async def delegating(query: str):
            return plain(query)

        class Search(BaseTool):
            name: str = "search"
            description: str = "Search."

            def _run(self, query: str, config: RunnableConfig = None, run_manager=None):
                return query

        class AsyncSearch(Search):
            async def _arun(self, query: str):
                return await asyncio.to_thread(self._run, query)

        both = StructuredTool.from_function(plain, delegating, "search", "Search.")
        for each in (find, both, Tool("search", plain, "Search."), Search(), AsyncSearch()):
            for call in (each.invoke, each.ainvoke):
                with self.subTest(tool=type(each), call=call.__name__):
                    log = run_watched(each, lambda _, call=call: call("q")).log
                    self.assertEqual(names(log), ["search"])
                    self.assertEqual(log.select("tool.invoked")[0].payload["args"], {"query": "q"})

    def test_tools_that_share_a_function_or_have_a_mock_keep_their_names(self):
        def look(query, where):
            return where

        tools = [Tool(name, functools.partial(look, where=name), "Look.") for name in ("web", "news")]
        tools.append(Tool("stub", mock.Mock(return_value="stub"), "Look."))
        result = run_watched(tools, lambda _: [each.invoke("q") for each in tools])
        self.assertEqual(names(result.log), ["web", "news", "stub"])

    def test_a_function_that_is_also_watched_is_recorded_once(self):
        self.watch(find, find.func, create_agent(MODEL, [find]))
        self.assertSequence(self.runOnce(find.invoke, "q"), [called("search", query="q")])
        self.assertEventCount(self.event_log, "tool.invoked", 1)


class ModelTests(HarborTestCase):
    def test_a_model_or_chain_gives_one_event_a_call(self):
        prompt = ChatPromptTemplate([("user", "{text}")])
        for target, question in (
            (talker(), "q"),
            (talker().bind(stop=["x"]).with_retry(), "q"),
            (prompt | talker(), {"text": "q"}),
            (FakeListLLM(responses=["one"]), "q"),
        ):
            for call in (
                target.invoke,
                target.ainvoke,
                lambda text, target=target: list(target.stream(text)),
                lambda text, target=target: drain(target.astream(text)),
            ):
                with self.subTest(target=type(target), call=call), Harness() as harness:
                    harness.watch(target)
                    self.assertEqual(names(harness.run_once(call, question).log), ["model"])

    def test_a_stream_is_recorded_and_can_break_part_way(self):
        model = talker()
        self.watch(model)
        self.simulateFailure("model", after_items=2)
        result = self.runOnce(lambda text: list(model.stream(text)), "q", check=False)
        self.assertIsInstance(result.error, exceptions.ModelConnectionError)
        self.assertEqual(
            [each["content"] for each in result.log.select("model.failed")[0].payload["result"]], ["one", " "]
        )

    def test_faults_are_of_the_types_that_the_retry_middleware_knows(self):
        agent = create_agent(MODEL, [find], middleware=[ModelRetryMiddleware(max_retries=1, on_failure="error")])
        self.watch(agent)
        for error_class, kind, attempts in (
            ("transient", exceptions.ModelConnectionError, 2),
            ("timeout", exceptions.ModelTimeoutError, 2),
            ("5xx", exceptions.ModelAPIError, 2),
            ("permanent", exceptions.ModelInvalidRequestError, 1),
            ("rate_limited", exceptions.ModelRateLimitError, 2),
            ("unauthorized", exceptions.ModelAuthenticationError, 1),
        ):
            with self.subTest(error_class):
                self.simulateFailure("model", error_class, attempts)
                result = self.runOnce(agent.invoke, QUESTION, check=False, virtual_time=True)
                self.assertIsInstance(result.error, kind)
                self.assertEventCount(result, "model.failed", attempts)

    def test_a_retry_policy_reacts_to_a_timeout(self):
        graph = graph_of(ask_global, retry_policy=RetryPolicy())
        self.watch(graph)
        self.simulateFailure("model", "timeout", 2)
        self.assertEqual(names(self.runOnce(graph.invoke, QUESTION, virtual_time=True).log), ["model"] * 3)

    def test_errors_replaces_only_the_classes_that_it_names(self):
        self.watch(MODEL, errors={"Timeout": KeyError})
        for error_class, kind in (("timeout", KeyError), ("5xx", exceptions.ModelAPIError)):
            self.simulateFailure("model", error_class)
            self.assertIsInstance(self.runOnce(MODEL.invoke, "q", check=False).error, kind)

    def test_one_model_stands_for_its_copies_but_not_for_its_fallback(self):
        self.watch(MODEL, name="primary")
        self.simulateFailure("primary", n=None)
        agent = create_agent(MODEL, [find], middleware=[ModelFallbackMiddleware(Scripted())])
        result = self.runOnce(agent.invoke, QUESTION)
        self.assertEqual((names(result.log), result.output["messages"][-1].text), (["primary"] * 2, "found q"))

    def test_leaves_no_patch_behind(self):
        functions = [BaseTool.run, BaseChatModel.generate, Scripted._generate, find.func]
        before = [each.__code__ for each in functions]
        agent = create_agent(MODEL, [find])
        run_watched(agent, lambda _: agent.invoke(QUESTION))
        self.assertEqual([each.__code__ for each in functions], before)


class ExampleTests(HarborTestCase):
    def test_the_docs_example_passes(self):
        run_example(self, "langchain")

    def test_the_docs_example_of_a_repaired_history_passes(self):
        run_example(self, "langgraph_recovery")
