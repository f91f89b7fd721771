import json
import os

os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"

import notebook
from agents import Agent, RunContextWrapper, function_tool
from agents.tool_context import ToolContext

from harbortest import HarborTestCase


@function_tool
def add_note(run: RunContextWrapper[str], text: str) -> dict:
    """Save a note."""
    return notebook.add(run.context, text)


@function_tool
def search_notes(run: RunContextWrapper[str], query: str) -> list[dict]:
    """Find the notes that contain some text."""
    return notebook.search(run.context, query)


@function_tool
def get_note(run: RunContextWrapper[str], note_id: str) -> dict:
    """Read a note."""
    return notebook.find(run.context, note_id)


@function_tool
def delete_note(run: RunContextWrapper[str], note_id: str) -> str:
    """Delete a note."""
    return notebook.delete(run.context, note_id)


agent = Agent("notes", tools=[add_note, search_notes, get_note, delete_note])


class ToolTests(HarborTestCase):
    def test_no_tool_crosses_users(self):
        by_name = {each.name: each for each in agent.tools}

        async def call(who, name, arguments):
            text = json.dumps(arguments)
            context = ToolContext(who.user_id, tool_name=name, tool_call_id="1", tool_arguments=text)
            return await by_name[name].on_invoke_tool(context, text)

        self.assertToolsIsolated(call, agent.tools)
