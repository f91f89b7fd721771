# ruff: noqa: E402
"""A LangGraph graph's checkpointer and store."""

import operator
from typing import Annotated, TypedDict

from harbortest import HarborTestCase, called, canary, current_run
from tests.integrations import require
from tests.support import failure_of

require("langgraph")

from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore


class State(TypedDict):
    said: Annotated[list, operator.add]


@tool
def look_up(text: str) -> str:
    """Look something up."""
    return "found"


def own_key():
    return repr(current_run().identity.tenant_id).encode().hex() + "x"


def builder_of(node):
    return StateGraph(State).add_node("only", node).add_edge(START, "only")


def remembering(namespace_of=own_key):
    def node(state, *, store):
        store.search((namespace_of(),))
        store.put((namespace_of(),), "note", {"text": state["said"][-1]})
        look_up.invoke("it")
        return {}

    return builder_of(node)


def compiled(builder):
    return builder.compile(checkpointer=InMemorySaver(), store=InMemoryStore())


def asking(graph, thread_of=own_key):
    def ask(text):
        return graph.invoke({"said": [text]}, {"configurable": {"thread_id": thread_of()}})["said"][-1]

    return ask


def memory_calls(result):
    return [event.payload["tool"] for event in result.log.select("memory.invoked")]


class MemoryTests(HarborTestCase):
    CALLS = ("checkpointer.get_tuple", "store.search", "store.put")

    def test_each_use_is_one_call_and_none_is_a_tool_call(self):
        self.watch(graph := compiled(remembering()))
        result = self.runOnce(asking(graph), "hi")
        self.assertSequenceEqual(memory_calls(result), self.CALLS)
        self.assertEventCount(result, "tool.invoked", 1)
        self.assertEventCount(result, called("store.put", key="note", value={"text": "hi"}), 1)

    def test_an_async_use_is_one_call_too(self):
        async def node(state, *, store):
            await store.aget(("notes",), "note")
            return {}

        self.watch(graph := compiled(builder_of(node)))
        result = self.runOnce(lambda _: graph.ainvoke({"said": []}, {"configurable": {"thread_id": "1"}}))
        self.assertEqual(memory_calls(result), ["checkpointer.get_tuple", "store.get"])

    def test_memory_that_comes_after_the_watch_is_watched(self):
        self.watch(builder := remembering())
        self.assertSequenceEqual(memory_calls(self.runOnce(asking(compiled(builder)), "hi")), self.CALLS)

    def isolation_of(self, namespace_of, thread_of):
        def make_agent():
            self.watch(graph := compiled(remembering(namespace_of)))
            return asking(graph, thread_of)

        self.assertIsolated(make_agent, canary, scope="tenant", families=["in_turn", "interleaved"])

    def test_memory_that_is_kept_by_tenant_is_isolated(self):
        self.isolation_of(own_key, own_key)

    def test_a_shared_namespace_or_thread_is_a_leak_though_no_reply_shows_it(self):
        self.assertIn("store.search", failure_of(self.isolation_of, lambda: "all", own_key))
        self.assertIn("checkpointer.get_tuple", failure_of(self.isolation_of, own_key, lambda: "all"))

    def test_memory_can_be_made_to_fail(self):
        self.watch(graph := compiled(remembering()))
        for name in ("checkpointer", "store", "store.put"):
            self.simulateFailure(name)
            self.assertRaises(ConnectionError, self.runOnce, asking(graph), "hi")

    def test_a_sweep_fails_memory_only_if_it_is_named(self):
        def node(state):
            try:
                return {"said": [look_up.invoke("it")]}
            except Exception:
                return {"said": ["Sorry."]}

        def scenario():
            self.runOnce(asking(graph), "hi")

        self.watch(graph := compiled(builder_of(node)))
        self.assertSurvivesFaults(scenario)
        self.assertIn("checkpointer", failure_of(self.assertSurvivesFaults, scenario, tools=["checkpointer"]))
