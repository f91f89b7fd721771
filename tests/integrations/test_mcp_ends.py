# ruff: noqa: E402
"""An MCP call that is watched at both its ends. It runs on the oldest version of mcp too."""

import importlib
import logging
from unittest import mock

from harbortest import HarborTestCase, called
from tests.integrations import require

require("mcp")

import mcp

if hasattr(mcp, "Client"):
    Server, connect = importlib.import_module("mcp.server.mcpserver").MCPServer, mcp.Client
else:
    from mcp.server.fastmcp import FastMCP as Server
    from mcp.shared.memory import create_connected_server_and_client_session

    def connect(server):
        return create_connected_server_and_client_session(server._mcp_server)


class BothEndsTests(HarborTestCase):
    def setUp(self):
        super().setUp()
        self.enterContext(mock.patch.object(logging.getLogger("mcp"), "handlers", [logging.NullHandler()]))
        with mock.patch("logging.basicConfig"):
            self.server, self.refunds = Server("shop"), []

        @self.server.tool()
        def refund(order: int) -> str:
            self.refunds.append(order)
            return "Paid."

    async def ask(self, orders):
        async with connect(self.server) as client:
            return [await client.call_tool("refund", {"order": order}) for order in orders]

    def assert_counted(self, orders):
        self.refunds.clear()
        result = self.runOnce(self.ask, orders)
        self.assertEqual(self.refunds, orders)
        self.assertEventCount(result, called("refund"), len(orders))
        return result

    def test_the_servers_end_alone_records_and_fails_a_call(self):
        self.watch(self.server)
        self.assert_counted([7])
        self.simulateFailure("refund")
        self.assertIn("Error", self.runOnce(self.ask, [8]).output[0].content[0].text)

    def test_one_call_counts_once_and_a_repeat_within_it_counts_again(self):
        self.watch(self.ask, name="refund")
        self.watch(self.server)
        self.assert_counted([7])
        self.assert_counted([7, 7])

    def test_a_tool_of_another_name_and_the_servers_are_each_recorded(self):
        self.watch(self.ask, self.server)
        self.assertEventCount(self.assert_counted([7]), called("ask"), 1)
