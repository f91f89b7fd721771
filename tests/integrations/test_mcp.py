# ruff: noqa: E402
import logging
from contextlib import nullcontext
from typing import Annotated
from unittest import mock

from harbortest import HarborError, HarborTestCase, called
from tests.integrations import require
from tests.integrations.conformance import Adapter, Built, Conformance, run_example

require("mcp")

from mcp import Client
from mcp.server import Server
from mcp.server.mcpserver import Context, MCPServer, Resolve


def server_of(**tools):
    with mock.patch("logging.basicConfig"):  # A server would set up the whole process's logging.
        server = MCPServer("test")
    for name, function in tools.items():
        server.add_tool(function, name)
    return server


def calling(server, *tools):
    async def call(query):
        async with Client(server) as client:
            return [await client.call_tool(name, {"query": query}) for name in tools]

    return call


def search(query: str) -> str:
    return f"found {query}"


def calls(log):
    return [(event.payload["tool"], event.payload["args"]) for event in log.select("tool.invoked")]


class Quiet:
    def setUp(self):
        super().setUp()
        self.enterContext(mock.patch.object(logging.getLogger("mcp"), "handlers", [logging.NullHandler()]))


class MCPAdapter(Adapter):
    modes = ("client", "direct")
    has_model = has_history = retries_tools = False

    def build(self, tools, *, mode, retry=False, history=False):
        server = server_of(**{each.__name__: each for each in tools})

        async def ask(text, key=None):
            async with Client(server) if mode == "client" else nullcontext(server) as peer:
                replies = [await peer.call_tool(each.__name__, {"text": text}) for each in tools]
            return " | ".join(reply.content[0].text for reply in replies)

        return Built((server,), ask)


class ConformanceTests(Quiet, Conformance, HarborTestCase):
    adapter = MCPAdapter()


class ServerTests(Quiet, HarborTestCase):
    def test_tools_have_the_names_and_arguments_that_clients_see(self):
        def everyone() -> str:
            return "shared"

        async def lookup(query: str, ctx: Context, users: Annotated[str, Resolve(everyone)]) -> str:
            return users

        server = server_of(web=search, news=search, people=lookup)
        self.watch(server)
        result = self.runOnce(calling(server, "web", "news", "people"), "q")
        self.assertEqual(calls(result.log), [(name, {"query": "q"}) for name in ("web", "news", "people")])

    def test_a_rebuilt_server_stays_watched(self):
        self.watch(server_of(find=search))
        result = self.runOnce(lambda query: server_of(find=search).call_tool("find", {"query": query}), "q")
        self.assertEqual(calls(result.log), [("find", {"query": "q"})])

    def test_a_tool_that_is_added_later_is_watched_but_not_another_servers(self):
        server, other = server_of(find=search), server_of(other=lambda query: query)
        self.watch(server)
        server.add_tool(lambda query: query, "late")
        self.assertSequence(self.runOnce(calling(server, "late"), "q"), [called("late", query="q")])
        self.assertEqual(calls(self.runOnce(calling(other, "other"), "q").log), [])

    def test_a_client_gets_the_same_reply_for_an_injected_fault_as_for_a_real_one(self):
        def broken(query: str) -> str:
            raise ConnectionError("simulated transient failure of find")

        server = server_of(find=search)
        self.watch(server)
        self.simulateFailure("find")
        injected, real = (self.runOnce(calling(each, "find"), "q").output for each in (server, server_of(find=broken)))
        self.assertTrue(injected[0].is_error)
        self.assertEqual(injected, real)

    def test_refuses_what_would_give_an_empty_log(self):
        with self.assertRaisesRegex(ValueError, "found no tool or model in this MCPServer"):
            self.watch(server_of())
        with self.assertRaisesRegex(TypeError, "doesn't understand Server"):
            self.watch(Server("low-level"))
        server = server_of(find=search)
        del server._tool_manager
        with self.assertRaisesRegex(HarborError, r"MCPServer._tool_manager, which mcp \d"):
            self.watch(server)


class ExampleTests(HarborTestCase):
    def test_the_docs_example_passes(self):
        self.enterContext(mock.patch("logging.basicConfig"))
        self.addCleanup(logging.getLogger("mcp").setLevel, logging.NOTSET)
        run_example(self, "mcp")
