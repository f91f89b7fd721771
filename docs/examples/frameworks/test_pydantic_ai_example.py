import os

os.environ.update(PYDANTIC_AI_NO_VERSION_CHECK="1", PYDANTIC_AI_NO_BANNER="1")

import scripted_model
from pydantic_ai import Agent
from pydantic_ai.capabilities import RetryOnModelErrors
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from harbortest import HarborTestCase, called


def search(query: str) -> str:
    """Search the help pages."""
    return f"A page about {query}"


class SupportTests(HarborTestCase):
    def setUp(self):
        super().setUp()
        url = self.enterContext(scripted_model.serving(search=""))  # It searches for whatever it is asked.
        model = OpenAIChatModel("small", provider=OpenAIProvider(base_url=f"{url}/v1", api_key="unused"))
        self.agent = Agent(model, tools=[search], capabilities=[RetryOnModelErrors()])
        self.watch(self.agent)

    async def answer(self, question):
        return (await self.agent.run(question)).output

    def test_retries_a_model_that_times_out(self):
        self.simulateFailure("model", "timeout", 2)
        result = self.runOnce(self.answer, "refunds", virtual_time=True)
        self.assertSequence(result, ["model.failed", "model.failed", called("search", query="refunds")])
        self.assertIn("A page about refunds", result.output)

    def test_tenants_never_see_each_other(self):
        self.assertIsolated(lambda: self.answer, scope="tenant")
