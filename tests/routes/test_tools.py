"""A model can pass any id to a tool, so each tool must check whose it is."""

import importlib.util
import inspect
import itertools
import json
import unittest

from harbortest import HarborTestCase, current_run
from tests.routes.support import blamed
from tests.support import failure_of


class Desk:
    """Tools that answer in the ways that real ones do: with data, JSON text, prose, and errors of each kind."""

    def __init__(self, bug=None):
        self.bug = bug
        self.rows = {}
        self.serials = itertools.count(1)

    def _own(self, user, id, tool):
        row = self.rows.get(str(id))
        return row if row and (row["owner"] == user or self.bug == tool) else None

    def open_ticket(self, user, subject: str):
        id = next(self.serials)
        self.rows[str(id)] = {"id": id, "owner": user, "subject": subject, "state": "open"}
        return f"Opened ticket #{id}."

    def ticket_details(self, user, ticket_id: int):
        return json.dumps(self._own(user, ticket_id, "ticket_details") or {"error": "no such ticket"})

    def close_ticket(self, user, ticket_id: int):
        ticket = self._own(user, ticket_id, "close_ticket")
        if ticket is None:
            return "Error: no such ticket."
        ticket["state"] = "closed"
        return "Done."

    def remember(self, user, fact: str):
        id = f"mem_{next(self.serials):06}"
        self.rows[id] = {"owner": user, "fact": fact}
        return f"Saved as {id}."

    def recall(self, user, query: str):
        rows = [self._own(user, id, "recall") for id in self.rows]
        return "\n".join(row["fact"] for row in rows if row and query in row.get("fact", ""))

    def forget(self, user, memory_id: str):
        if self._own(user, memory_id, "forget") is None:
            raise LookupError(memory_id)
        del self.rows[memory_id]

    def call(self, who, name, arguments):
        return getattr(self, name)(who.user_id, **arguments)


NAMES = ["open_ticket", "ticket_details", "close_ticket", "remember", "recall", "forget"]


def schema_of(name):
    parameters = list(inspect.signature(getattr(Desk, name)).parameters.values())[2:]
    properties = {each.name: {"type": "integer" if each.annotation is int else "string"} for each in parameters}
    return {"type": "object", "properties": properties, "required": list(properties)}


TOOLS = [{"name": name, "inputSchema": schema_of(name)} for name in NAMES]


class ToolTests(HarborTestCase):
    def test_correct_tools_pass_as_each_provider_defines_them(self):
        formats = [
            TOOLS,
            [{"name": name, "input_schema": schema_of(name)} for name in NAMES],
            [{"type": "function", "function": {"name": name, "parameters": schema_of(name)}} for name in NAMES],
        ]
        for tools in formats:
            self.assertEqual(list(self.assertToolsIsolated(Desk().call, tools).checked), NAMES)

    def test_each_missing_check_is_put_on_its_tool(self):
        for tool in ("ticket_details", "close_ticket", "recall", "forget"):
            with self.subTest(tool):
                self.assertEqual(blamed(failure_of(self.assertToolsIsolated, Desk(tool).call, TOOLS)), [tool])

    def test_an_error_that_quotes_the_owners_text_is_a_leak(self):
        class Blunt(Desk):
            def forget(self, user, memory_id):
                if self.rows[memory_id]["owner"] != user:
                    raise PermissionError(f"{self.rows[memory_id]['fact']} is not yours")

        self.assertEqual(blamed(failure_of(self.assertToolsIsolated, Blunt().call, TOOLS)), ["forget"])

    def test_a_call_is_a_run_of_its_caller(self):
        desk = Desk()
        self.assertToolsIsolated(lambda _, *call: desk.call(current_run().identity, *call), TOOLS)

    def test_a_definition_that_cannot_be_used_is_named(self):
        for tools, message in (([{"inputSchema": {}}], r"tools\[0\].*no name"), (TOOLS * 2, r"tools\[6\].*earlier")):
            with self.assertRaisesRegex(ValueError, message):
                self.assertToolsIsolated(Desk().call, tools)


@unittest.skipUnless(importlib.util.find_spec("mcp"), "needs mcp")
class McpTests(HarborTestCase, unittest.IsolatedAsyncioTestCase):
    async def check(self, desk):
        from mcp import Client
        from mcp.server import MCPServer

        def server_for(user):
            server = MCPServer("desk")
            for name in NAMES:
                method = getattr(desk, name)

                def tool(method=method, **arguments):
                    return method(user, **arguments)

                signature = inspect.signature(method)
                tool.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])
                server.add_tool(tool, name=name)
            return server

        async def call(who, name, arguments):
            async with Client(server_for(who.user_id)) as client:
                return await client.call_tool(name, arguments)

        async with Client(server_for("anybody")) as client:
            tools = await client.list_tools()
        return await self.assertToolsIsolatedAsync(call, tools)

    async def test_a_real_server_is_checked_through_its_own_client(self):
        self.assertEqual(list((await self.check(Desk())).checked), NAMES)
        with self.assertRaisesRegex(AssertionError, "close_ticket: B changed"):
            await self.check(Desk("close_ticket"))
