import os

os.environ["LANGSMITH_TRACING"] = "false"

import scripted_model
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

from harbortest import HarborTestCase, called


@tool
def search(query: str) -> str:
    """Search the help pages."""
    return f"A page about {query}"


class SupportTests(HarborTestCase):
    def setUp(self):
        super().setUp()
        url = self.enterContext(scripted_model.serving(search=""))  # It searches for whatever it is asked.
        model = ChatOpenAI(model="small", base_url=f"{url}/v1", api_key="unused")
        self.agent = create_agent(model, [search], middleware=[ModelRetryMiddleware()])
        self.watch(self.agent)

    def answer(self, question):
        return self.agent.invoke({"messages": [question]})["messages"][-1].text

    def test_retries_a_model_that_times_out(self):
        self.simulateFailure("model", "timeout", 2)
        result = self.runOnce(self.answer, "refunds", virtual_time=True)
        self.assertSequence(result, ["model.failed", "model.failed", called("search", query="refunds")])
        self.assertIn("A page about refunds", result.output)

    def test_tenants_never_see_each_other(self):
        self.assertIsolated(lambda: self.answer, scope="tenant")
