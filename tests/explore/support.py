"""The cases, tools and small agents that the tests of the explorations share."""

import re
import threading
from types import SimpleNamespace

from harbortest import HarborTestCase, call_tool
from tests.corpus.parts import me
from tests.corpus.tools import TOOLS
from tests.support import ANN, BOB, failure_of

STRANGERS = {"identities": [ANN, BOB]}
"""They share no id, so neither may be refused for having the other's."""


class Busy(Exception):
    pass


def response(status, text):
    return SimpleNamespace(status_code=status, headers={}, text=text)


def replay_in(message):
    return re.search(r'replay="([^"]+)"', message)[1]


def harmless():
    return lambda text: call_tool("echo", text)


def for_all_but_the_first(answer):
    """Return a ``make_agent`` whose agent serves its first caller, and leaves the others to ``answer``."""

    def make_agent():
        state = {}
        return lambda text: text if state.setdefault("first", me()) == me() else answer(text)

    return make_agent


def one_at_a_time(take, error=Busy):
    """Return a ``make_agent`` whose agent has one slot, and raises ``error`` unless ``take(slot)`` gets it."""

    def build():
        slot = threading.Lock()

        def agent(text):
            if not take(slot):
                raise error
            try:
                return call_tool("echo", text)
            finally:
                slot.release()

        return agent

    return build


class IsolationCase(HarborTestCase):
    """Has the tools of the corpus in its catalog."""

    def setUp(self):
        super().setUp()
        for tool in TOOLS:
            self.catalog.register(tool)

    def explore(self, build, *args, **options):
        """Call assertIsolated, closing each agent that has a close() when its trial ends."""

        def make_agent():
            agent = build(*args)
            yield agent
            if hasattr(agent, "close"):
                agent.close()

        return self.assertIsolated(make_agent, **options)

    def assertFails(self, words, make_agent, **options):
        self.assertRegex(failure_of(self.assertIsolated, make_agent, **options), f"(?s){words}")
