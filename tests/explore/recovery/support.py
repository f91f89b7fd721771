"""A case for the tests of assertRecovers, whose tools only answer."""

from contextlib import suppress

from harbortest import HarborTestCase, call_tool
from tests.support import failure_of


def attempt(times, tool, *arguments, **keywords):
    """Call a tool, trying again after a lost connection or a timeout."""
    for _ in range(times - 1):
        with suppress(ConnectionError, TimeoutError):
            return call_tool(tool, *arguments, **keywords)
    return call_tool(tool, *arguments, **keywords)


def or_else(fallback, tool, *arguments, **keywords):
    try:
        return call_tool(tool, *arguments, **keywords)
    except Exception:
        return fallback


async def ask(text):
    return "It ships on Monday."


def stream(text):
    yield from ("Never mix ", "it with ", "bleach.")


class RecoveryCase(HarborTestCase):
    def setUp(self):
        super().setUp()
        self.catalog.register(lambda query: ["parcels", "returns"], name="search")
        self.catalog.register(lambda order, **options: {"receipt": "paid"}, name="refund")
        self.catalog.register(ask)
        self.catalog.register(stream)

    def failure(self, make_agent, *arguments, **options):
        return failure_of(self.assertRecovers, make_agent, *arguments, **options)

    def assertFails(self, words, make_agent, *arguments, **options):
        self.assertRegex(self.failure(make_agent, *arguments, **options), f"(?s){words}")

    def assertPasses(self, make_agent, *arguments, **options):
        result = self.assertRecovers(make_agent, *arguments, **options)
        self.assertTrue(result.complete, result)
        return result
