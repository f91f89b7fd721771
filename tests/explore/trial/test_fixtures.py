"""Each trial is set up and torn down, with every form of make_agent and around."""

import asyncio
import contextlib
import contextvars
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import anyio

from harbortest import (
    Harness,
    call_tool,
)
from tests.corpus import parts, tools
from tests.explore.support import (
    IsolationCase,
    harmless,
)
from tests.support import failure_of


class FormTests(IsolationCase):
    def forms(self, value, log):
        def generator():
            log.append("up")
            yield value
            log.append("down")

        async def async_generator():
            async with anyio.create_task_group():  # It must be left by the task that entered it.
                log.append("up")
                yield value
                log.append("down")

        class Manager:
            def __enter__(self):
                return log.append("up") or value

            def __exit__(self, *exc_info):
                log.append("down")

        as_managers = contextlib.contextmanager(generator), contextlib.asynccontextmanager(async_generator)
        return generator, async_generator, Manager, *as_managers

    def assertBalanced(self, log):
        self.assertEqual(log, ["up", "down"] * max(len(log) // 2, 2))
        log.clear()

    def test_each_form_of_make_agent_is_torn_down_after_a_pass_and_after_a_failure(self):
        log, history = [], []
        for form in self.forms(harmless(), log):
            self.assertIsolated(form, scope="tenant", families=["in_turn", "interleaved"])
            self.assertBalanced(log)
        for form in self.forms(lambda text: history.append(text) or history, log):
            self.assertIn("reached", failure_of(self.assertIsolated, form))
            self.assertBalanced(log)
            history.clear()

    def test_each_form_of_around_spans_each_trial(self):
        log = []
        for form in self.forms(None, log):
            self.assertIsolated(lambda: log[-1] == "up" and harmless(), around=form, families="in_turn")
            self.assertBalanced(log)

    def test_an_agent_that_is_also_a_context_manager_is_not_entered(self):
        class Desk(contextlib.ExitStack):
            run = staticmethod(harmless())

        desk = Desk()
        desk.callback(self.fail, "the shared agent was closed")
        self.assertIsolated(lambda: desk, families="in_turn")

    def test_what_a_fixture_sets_in_the_context_reaches_the_agent(self):
        settings = contextvars.ContextVar("settings")

        async def make_agent():
            settings.set("ready")
            yield lambda text: asyncio.sleep(0, settings.get() + text)

        self.assertIsolated(make_agent, scope="tenant")

    def test_agents_are_not_kept_alive_by_their_own_pools(self):
        agents = weakref.WeakSet()

        class Desk:
            def __init__(self):
                self.pool = ThreadPoolExecutor(2)
                agents.add(self)

            def run(self, text):
                return list(self.pool.map(str, [text] * 2))

        with Harness() as harness:
            harness.assert_isolated(Desk, scope="tenant")
        del harness
        gc.collect()
        self.assertEqual(len(agents), 0)


class TrialStateTests(IsolationCase):
    def test_a_trial_undoes_what_it_registered_and_watched_and_keeps_its_own_log(self):
        code = parts.lock_if.__code__

        def make_agent():
            self.catalog.register(tools.echo, name="extra")
            self.watch(parts.lock_if)
            return lambda text: call_tool("extra", text)

        self.assertIsolated(make_agent, families=["in_turn"])
        self.assertEqual((len(self.event_log), parts.lock_if.__code__), (1, code))
        self.assertNotIn("extra", [tool.name for tool in self.catalog.list()])

    def test_an_agent_that_holds_the_tests_own_bus_is_still_seen(self):
        bus = self.bus

        def build():
            seen = []
            return lambda text: seen.append(text) or bus.publish("notes.listed", {"notes": seen}).type

        self.assertIn("notes.listed", failure_of(self.assertIsolated, build))
