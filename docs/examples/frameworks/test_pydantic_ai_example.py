import os

os.environ.update(PYDANTIC_AI_NO_VERSION_CHECK="1", PYDANTIC_AI_NO_BANNER="1")

from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.capabilities import RetryOnModelErrors
from pydantic_ai.models.function import FunctionModel

from harbortest import HarborTestCase, called


async def script(messages, info):
    """Search for what was asked, then repeat what was found."""
    last = messages[-1].parts[-1]
    if last.part_kind == "tool-return":
        return ModelResponse([TextPart(last.content)])
    return ModelResponse([ToolCallPart("search", {"query": last.content})])


agent = Agent(FunctionModel(script), capabilities=[RetryOnModelErrors()])


@agent.tool_plain
def search(query: str) -> str:
    """Search the help pages."""
    return f"A page about {query}"


async def answer(question):
    return (await agent.run(question)).output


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
