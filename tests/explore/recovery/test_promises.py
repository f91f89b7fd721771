"""optional= and retries= are promises, retries end, and no call is abandoned."""

import asyncio
from contextlib import suppress

from harbortest import call_tool
from tests.explore.recovery.support import RecoveryCase, attempt, or_else
from tests.explore.support import response


class PromiseTests(RecoveryCase):
    def test_a_run_works_without_an_optional_tool(self):
        def make_agent(status):
            return lambda: lambda text: response(200 if or_else(None, "search", text) else status, "")

        self.assertFails("goes on without search, but .* it answered 503", make_agent(503), optional="search")
        self.assertPasses(make_agent(203), optional="search")

    def test_ok_judges_a_run_without_an_optional_tool(self):
        options = {"optional": ["search"], "ok": lambda result: result.output[0]}
        self.assertFails("ok= rejects", lambda: lambda text: or_else([], "search", text), **options)

    def test_a_loop_that_is_one_short_breaks_the_promise_of_retries(self):
        retries = {"search": 2}
        self.assertFails("gave up after 2", lambda: lambda text: attempt(2, "search", text), retries=retries)
        self.assertPasses(lambda: lambda text: attempt(3, "search", text), retries=retries)

    def test_a_retry_without_end_fails(self):
        async def agent(text):
            while True:
                with suppress(ConnectionError):
                    return await call_tool("ask", text)
                await asyncio.sleep(30)

        self.assertFails("called ask 200 times without giving up", lambda: agent)

    def test_a_sibling_that_is_left_in_flight_fails(self):
        async def export():
            await asyncio.sleep(5)

        async def agent(text, waits_for_all):
            return await asyncio.gather(export(), call_tool("ask", text), return_exceptions=waits_for_all)

        self.watch(export)
        self.assertFails("export still in flight", lambda: lambda text: agent(text, False))
        self.assertPasses(lambda: lambda text: agent(text, True))
