import os

os.environ["LANGSMITH_TRACING"] = "false"

from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool

from harbortest import HarborTestCase, called


@tool
def search(query: str) -> str:
    """Search the help pages."""
    return f"A page about {query}"


class ScriptedModel(BaseChatModel):
    """Searches for what it was asked, then repeats what it found."""

    _llm_type = "scripted"

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        last = messages[-1]
        call = {"name": "search", "args": {"query": last.text}, "id": "1"}
        reply = AIMessage(last.text) if last.type == "tool" else AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=reply)])


agent = create_agent(ScriptedModel(), [search], middleware=[ModelRetryMiddleware()])


def answer(question):
    return agent.invoke({"messages": [question]})["messages"][-1].text


class SupportTests(HarborTestCase):
    def setUp(self):
        super().setUp()
        self.watch(agent)

    def test_retries_a_model_that_times_out(self):
        self.simulateFailure("model", "timeout", 2)
        result = self.runOnce(answer, "refunds", virtual_time=True)
        self.assertSequence(result, ["model.failed", "model.failed", called("search", query="refunds")])
        self.assertEqual(result.output, "A page about refunds")

    def test_tenants_never_see_each_other(self):
        self.assertIsolated(lambda: answer, scope="tenant")
