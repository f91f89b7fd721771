import asyncio
import logging

import notebook
from mcp import Client
from mcp.server.mcpserver import Context, MCPServer

from harbortest import HarborTestCase

logging.getLogger("mcp").setLevel(logging.CRITICAL)  # The server would print each refusal.
server = MCPServer("notes", log_level="WARNING")


def user_of(context):
    """The host says who is calling, in the request's metadata. The model has no say in that."""
    return context.request_context.meta["user"]


@server.tool()
def add_note(text: str, context: Context) -> dict:
    """Save a note."""
    return notebook.add(user_of(context), text)


@server.tool()
def search_notes(query: str, context: Context) -> list[dict]:
    """Find the notes that contain some text."""
    return notebook.search(user_of(context), query)


@server.tool()
def get_note(note_id: str, context: Context) -> dict:
    """Read a note."""
    return notebook.find(user_of(context), note_id)


@server.tool()
def delete_note(note_id: str, context: Context) -> str:
    """Delete a note."""
    return notebook.delete(user_of(context), note_id)


class ToolTests(HarborTestCase):
    def test_no_tool_crosses_users(self):
        async def list_tools():
            async with Client(server) as client:
                return await client.list_tools()

        async def call(who, name, arguments):
            async with Client(server) as client:
                return await client.call_tool(name, arguments, meta={"user": who.user_id})

        self.assertToolsIsolated(call, asyncio.run(list_tools()))
