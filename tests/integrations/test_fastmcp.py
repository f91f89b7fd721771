# ruff: noqa: E402
"""Servers of the separate fastmcp package."""

import logging
from unittest import mock

from harbortest import HarborTestCase, called
from tests.integrations import require
from tests.integrations.conformance import Adapter, Built, Conformance

require("fastmcp", "openapi_pydantic")  # The second comes with the server's half of the package.

from fastmcp import Client, Context, FastMCP
from fastmcp.dependencies import Depends
from fastmcp.exceptions import ToolError
from fastmcp.server import create_proxy
from fastmcp.server.transforms import Namespace
from fastmcp.tools import Tool


def server_of(**tools):
    server = FastMCP("test")
    for name, function in tools.items():
        server.tool(function, name=name)
    return server


def search(query: str) -> str:
    return f"found {query}"


class Quiet:
    def setUp(self):
        super().setUp()
        self.enterContext(mock.patch.object(logging.getLogger("fastmcp"), "handlers", [logging.NullHandler()]))


class FastMCPAdapter(Adapter):
    has_model = has_history = retries_tools = False

    def build(self, tools, *, mode, retry=False, history=False):
        server = server_of(**{each.__name__: each for each in tools})

        async def ask(text, key=None):
            replies = [await server.call_tool(each.__name__, {"text": text}) for each in tools]
            return " | ".join(reply.content[0].text for reply in replies)

        return Built((server,), ask)


class ConformanceTests(Quiet, Conformance, HarborTestCase):
    adapter = FastMCPAdapter()


class ServerTests(Quiet, HarborTestCase):
    def call(self, server, *names, **options):
        async def agent(query):
            async with Client(server) as client:
                return [await client.call_tool(name, {"query": query}) for name in names]

        return self.runOnce(agent, "q", **options)

    def assert_calls(self, server, *names):
        log = self.call(server, *names).log
        found = [(event.payload["tool"], event.payload["args"]) for event in log.select("tool.invoked")]
        self.assertEqual(found, [(name, {"query": "q"}) for name in names])

    def test_tools_have_the_names_and_arguments_that_clients_see(self):
        async def lookup(query: str, ctx: Context, users: str = Depends(lambda: "shared")) -> str:
            return users

        self.watch(server := server_of(web=search, news=search, people=lookup))
        self.assert_calls(server, "web", "news", "people")

    def test_mounted_renamed_and_late_tools_have_those_names_too(self):
        self.watch(server := server_of(find=search))
        server.mount(server_of(find=search), namespace="help")
        server.tool(lambda query: query, name="late")
        server.add_tool(Tool.from_tool(Tool.from_function(lambda query: query, name="old"), name="new"))
        self.assert_calls(server, "find", "help_find", "late", "new", "help_find")

    def test_a_transform_of_the_whole_server_renames_its_tools(self):
        (server := server_of(find=search)).add_transform(Namespace("v1"))
        self.watch(server)
        self.assert_calls(server, "v1_find")

    def test_a_proxys_tools_are_recorded_and_can_fail(self):
        self.watch(proxy := create_proxy(server_of(one=search, two=search)))
        self.assert_calls(proxy, "one", "two", "one")
        self.simulateFailure("two")
        self.assertIsInstance(self.call(proxy, "two", check=False).error, ToolError)

    def test_another_server_is_not_watched_even_from_within_a_tool(self):
        other = server_of(other=search)

        async def ask_other(query: str) -> str:
            return str(await other.call_tool("other", {"query": query}))

        self.watch(server := server_of(ask=ask_other))
        self.assert_calls(server, "ask")
        self.assertEventCount(self.call(other, "other"), "tool.invoked", 0)

    def test_a_call_that_is_watched_at_both_ends_is_one_call(self):
        async def find(query):
            async with Client(server) as client:
                return (await client.call_tool("find", {"query": query})).data

        self.watch(find, server := server_of(find=search))
        self.assertEventCount(self.runOnce(find, "q"), called("find"), 1)

    def test_an_empty_server_is_refused(self):
        self.assertRaisesRegex(ValueError, "found no tool or model in this FastMCP", self.watch, server_of())
