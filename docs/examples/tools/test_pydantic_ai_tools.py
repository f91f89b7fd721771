import os

os.environ.update(PYDANTIC_AI_NO_VERSION_CHECK="1", PYDANTIC_AI_NO_BANNER="1")

import notebook
from pydantic_ai import Agent, FunctionToolset, RunContext, RunUsage
from pydantic_ai.models.test import TestModel

from harbortest import HarborTestCase

toolset = FunctionToolset()
agent = Agent(deps_type=str, toolsets=[toolset])


@toolset.tool
def add_note(context: RunContext[str], text: str) -> dict:
    """Save a note."""
    return notebook.add(context.deps, text)


@toolset.tool
def search_notes(context: RunContext[str], query: str) -> list[dict]:
    """Find the notes that contain some text."""
    return notebook.search(context.deps, query)


@toolset.tool
def get_note(context: RunContext[str], note_id: str) -> dict:
    """Read a note."""
    return notebook.find(context.deps, note_id)


@toolset.tool
def delete_note(context: RunContext[str], note_id: str) -> str:
    """Delete a note."""
    return notebook.delete(context.deps, note_id)


class ToolTests(HarborTestCase):
    def test_no_tool_crosses_users(self):
        async def call(who, name, arguments):
            context = RunContext(deps=who.user_id, model=TestModel(), usage=RunUsage())
            tool = (await toolset.get_tools(context))[name]
            return await toolset.call_tool(name, tool.args_validator.validate_python(arguments), context, tool)

        self.assertToolsIsolated(call, [tool.tool_def for tool in toolset.tools.values()])
