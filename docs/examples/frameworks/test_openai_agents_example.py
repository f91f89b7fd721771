import os

os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"

from agents import Agent, Runner, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

from harbortest import HarborTestCase, called


@function_tool
def search(query: str) -> str:
    """Search the help pages."""
    return f"A page about {query}"


class SupportTests(HarborTestCase):
    def test_the_run_goes_on_after_a_tool_fails(self):
        searches = [[function_call("search", {"query": "refunds"}, call_id=name)] for name in ("first", "again")]
        agent = Agent("support", tools=[search], model=ScriptedModel([*searches, [assistant_message("Found it.")]]))
        self.watch(agent)
        self.simulateFailure("search", "timeout")
        result = self.runOnce(lambda text: Runner.run(agent, text), "How do refunds work?")
        self.assertSequence(result, ["tool.failed", called("search", query="refunds"), "tool.completed"])
        self.assertEqual(result.output.final_output, "Found it.")
