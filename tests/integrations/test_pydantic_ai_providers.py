# ruff: noqa: E402
"""Pydantic AI with a provider's model. It runs on the oldest version too, so it uses only what that has."""

from harbortest import HarborTestCase, called, canary
from tests.integrations import require
from tests.integrations.conformance import calls_in
from tests.integrations.providers import HttpModelChecks, Ways
from tests.support import ANN, BOB, failure_of

require("openai", "pydantic_ai")

import openai
import pydantic_ai
from pydantic_ai import Agent, FunctionToolset, ModelResponse, NativeOutput, TextPart, capabilities
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.models.test import TestModel as StockModel
from pydantic_ai.providers.openai import OpenAIProvider


def search(query: str) -> str:
    return query


def saying(text, **options):
    return FunctionModel(lambda messages, info: ModelResponse([TextPart(text)]), **options)


class HttpModelTests(HttpModelChecks, HarborTestCase):
    def build(self, client_options):
        model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=openai.AsyncOpenAI(**client_options)))
        agent = Agent(model)

        async def stream(text):
            async with agent.run_stream(text) as result:
                return await result.get_output()

        return Ways([model], [agent.run], [stream])


class ScriptedModelTests(HarborTestCase):
    def test_what_a_run_chooses_is_watched(self):
        agent = Agent(saying("no"), toolsets=[lambda context: FunctionToolset([search]).prefixed("late")])
        self.watch(agent)
        result = self.runOnce(lambda text: agent.run(text, model=StockModel()), "Hi")
        self.assertSequence(result, [called("model"), called("late_search"), called("model")])
        self.assertEqual(len(calls_in(result)), 6)

    def test_a_fallback_reacts_to_each_fault(self):
        self.watch(agent := Agent(FallbackModel(saying("first"), StockModel(custom_output_text="spare"))))
        for error_class in ("transient", "timeout", "5xx", "permanent", "rate_limited", "unauthorized"):
            self.simulateFailure("model", error_class)
            self.assertEqual(self.runOnce(agent.run, "Hi").output.output, "spare")

    def test_what_a_model_is_sent_beside_its_prompt_is_checked_for_leaks(self):
        secret = canary(BOB)
        hosted = getattr(capabilities, "NativeTool", None) or capabilities.BuiltinTool
        for name, agent in {
            "hosted tool": Agent(
                saying("1"), capabilities=[hosted(pydantic_ai.FileSearchTool(file_store_ids=[secret]))]
            ),
            "output": Agent(saying('{"response": 1}'), output_type=NativeOutput(int, description=secret)),
            "settings": Agent(saying("1", settings={"extra_body": {"user": secret}})),
        }.items():
            with self.subTest(name), self.makeHarness() as harness:
                harness.watch(agent)
                harness.run_once(lambda text, agent=agent: agent.run(text), "Hi", identity=ANN)
                self.assertIn("model.invoked", failure_of(harness.assert_no_leaks))
