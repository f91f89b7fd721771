import os

os.environ["LANGSMITH_TRACING"] = "false"

import notebook
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool

from harbortest import HarborTestCase


@tool
def add_note(text: str, config: RunnableConfig) -> dict:
    """Save a note."""
    return notebook.add(config["configurable"]["user"], text)


@tool
def search_notes(query: str, config: RunnableConfig) -> list[dict]:
    """Find the notes that contain some text."""
    return notebook.search(config["configurable"]["user"], query)


@tool
def get_note(note_id: str, config: RunnableConfig) -> dict:
    """Read a note."""
    return notebook.find(config["configurable"]["user"], note_id)


@tool
def delete_note(note_id: str, config: RunnableConfig) -> str:
    """Delete a note."""
    return notebook.delete(config["configurable"]["user"], note_id)


TOOLS = [add_note, search_notes, get_note, delete_note]


class ToolTests(HarborTestCase):
    def test_no_tool_crosses_users(self):
        by_name = {each.name: each for each in TOOLS}

        def call(who, name, arguments):
            return by_name[name].invoke(arguments, {"configurable": {"user": who.user_id}})

        self.assertToolsIsolated(call, TOOLS)
