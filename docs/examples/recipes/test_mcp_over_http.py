import asyncio
import socket
import uuid
from contextlib import asynccontextmanager
from unittest import IsolatedAsyncioTestCase

import httpx2
import uvicorn
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from harbortest import HarborTestCase

server = MCPServer("notes", log_level="CRITICAL")
notes = {}


@server.tool()
def save_note(text: str, context: Context) -> dict:
    note_id = uuid.uuid4().hex
    notes[note_id] = {"owner": context.headers["x-user"], "text": text}
    return {"note_id": note_id}


@server.tool()
def read_note(note_id: str, context: Context) -> str:
    note = notes.get(note_id)
    if note is None or note["owner"] != context.headers["x-user"]:
        raise ToolError("No such note.")
    return note["text"]


class Tests(HarborTestCase, IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        http_server = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="critical"))
        serving = asyncio.create_task(http_server.serve([listener]))
        self.addAsyncCleanup(asyncio.wait, [serving])
        self.addCleanup(setattr, http_server, "should_exit", True)

    @asynccontextmanager
    async def client_of(self, user):
        async with (
            httpx2.AsyncClient(headers={"x-user": user}, trust_env=False) as http,
            Client(streamable_http_client(self.url, http_client=http)) as client,
        ):
            yield client

    async def test_no_tool_crosses_users(self):
        async def call(who, name, arguments):
            async with self.client_of(who.user_id) as client:
                return await client.call_tool(name, arguments)

        async with self.client_of("anyone") as client:
            tools = (await client.list_tools()).tools
        await self.assertToolsIsolatedAsync(call, tools)
