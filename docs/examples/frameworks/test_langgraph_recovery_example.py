import os

os.environ["LANGSMITH_TRACING"] = "false"

import scripted_model
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from harbortest import HarborTestCase, current_run


@tool
def search(query: str) -> str:
    """Search the help pages."""
    return f"A page about {query}"


@wrap_model_call
def answer_open_calls(request, ask_model):
    answered = {message.tool_call_id for message in request.messages if message.type == "tool"}
    messages = []
    for message in request.messages:
        messages.append(message)
        for call in getattr(message, "tool_calls", []):
            if call["id"] not in answered:
                messages.append(ToolMessage("This call was interrupted.", tool_call_id=call["id"], status="error"))
    return ask_model(request.override(messages=messages))


class SupportTests(HarborTestCase):
    def setUp(self):
        super().setUp()
        url = self.enterContext(scripted_model.serving(search=""))  # It searches for whatever it is asked.
        self.model = ChatOpenAI(model="small", base_url=f"{url}/v1", api_key="unused", max_retries=0)

    def make_agent(self, *middleware):
        agent = create_agent(self.model, [search], middleware=middleware, checkpointer=InMemorySaver())
        self.watch(agent)

        def answer(question):
            thread = {"configurable": {"thread_id": current_run().identity.session_id}}
            return agent.invoke({"messages": [question]}, thread)["messages"][-1].text

        return answer

    def test_the_stock_agent_leaves_a_call_unanswered(self):
        with self.assertRaisesRegex(AssertionError, "a call and its result don't match"):
            self.assertRecovers(self.make_agent)

    def test_the_repaired_agent_recovers(self):
        self.assertRecovers(lambda: self.make_agent(answer_open_calls))
