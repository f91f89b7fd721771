import logging

from mcp import Client
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from harbortest import HarborTestCase, called

logging.getLogger("mcp").setLevel(logging.CRITICAL)  # The server would print each injected fault.
server = MCPServer("help", log_level="WARNING")


@server.tool()
def search(query: str) -> str:
    """Search the help pages."""
    return f"A page about {query}"


async def ask(question):
    async with Client(server) as client:
        return await client.call_tool("search", {"query": question})


class SupportTests(HarborTestCase):
    def setUp(self):
        super().setUp()
        self.watch(server)

    def test_a_failed_tool_gives_an_error_result(self):
        self.simulateFailure("search", error=ToolError("the index is down"))
        result = self.runOnce(ask, "refunds")
        self.assertSequence(result, [called("search", query="refunds"), "tool.failed"])
        self.assertTrue(result.output.is_error)

    def test_tenants_never_see_each_other(self):
        self.assertIsolated(lambda: ask, scope="tenant")
