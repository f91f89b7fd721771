"""Every form of make_agent, around and packages, and the checks that are awaited."""

import asyncio
import contextlib
import contextvars
import gc
import importlib
import pathlib
import sys
import tempfile
import threading
import unittest
import weakref
from concurrent.futures import ThreadPoolExecutor

import anyio

from harbortest import HarborTestCase, Harness, InvalidAgentError, call_tool
from tests.explore import leaky_agents
from tests.explore.test_isolation import IsolationCase, harmless, replay_in
from tests.integrations.processes import python
from tests.support import failure_of, run_case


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

    def test_mistakes_name_the_cause(self):
        def twice():
            yield harmless()
            yield harmless()

        def failing_tear_down():
            yield harmless()
            raise KeyError("tear-down")

        async def async_input(who):
            return ""

        def endless(who):
            while True:
                yield ""

        def careless(who):
            reply = yield leaky_agents.canary(who)
            yield reply["thread"]

        for make_agent, options, error, words in [
            (twice, {}, InvalidAgentError, "twice must yield once"),
            (failing_tear_down, {}, KeyError, "tear-down"),
            (harmless, {"around": lambda: None}, TypeError, "around must give a context manager"),
            (harmless, {"make_input": async_input}, InvalidAgentError, "can't be async"),
            (harmless, {"make_input": endless}, InvalidAgentError, "has not ended"),
            (harmless, {"make_input": careless}, TypeError, "string indices"),
            (harmless, {"ok": True}, InvalidAgentError, "ok takes a RunResult"),
            (harmless, {"packages": "no_such_package"}, ValueError, "can't be imported"),
            (harmless, {"packages": [17]}, TypeError, "modules or their names"),
            (harmless, {"max_scenario": 3}, TypeError, "assert_isolated"),
        ]:
            with self.subTest(words), self.assertRaisesRegex(error, words):
                self.assertIsolated(make_agent, **options)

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


class InstalledCodeTests(HarborTestCase):
    def setUp(self):
        super().setUp()
        folder = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()), "site-packages", "vendor_desk")
        folder.mkdir(parents=True)
        (folder / "__init__.py").write_text(
            "class Desk:\n def run(self, text):\n  self.text = text\n  return self.text"
        )
        sys.path.append(str(folder.parent))
        self.addCleanup(sys.path.remove, str(folder.parent))
        self.addCleanup(sys.modules.pop, "vendor_desk")
        self.library = importlib.import_module("vendor_desk")

    def test_the_agents_own_package_has_stops_wherever_it_is(self):
        self.assertIn("between_lines", failure_of(self.assertIsolated, self.library.Desk))

    def test_another_has_them_only_if_it_is_named(self):
        def make_agent():
            desk = self.library.Desk()
            return lambda text: desk.run(text)

        self.assertIsolated(make_agent, scope="tenant")
        for packages in [self.library], "vendor_desk":
            self.assertIn("before __init__.py:4", failure_of(self.assertIsolated, make_agent, packages=packages))


class NewProcessTests(unittest.TestCase):
    PROGRAM = """if True:
        import sys, harbortest
        unsent = []
        def send(text): return text
        def agent(text):
            try:
                return send(text), harbortest.current_run().identity.tenant_id == "default" and unsent
            except TimeoutError:
                unsent[:] = [text]
        with harbortest.Harness() as harness:
            harness.watch(send)
            try: harness.assert_isolated(lambda: agent, max_scenarios=200, scope="tenant", replay=sys.argv[1] or None)
            except AssertionError as error: print(error)"""

    def test_a_replay_brings_the_earlier_scenario_that_the_data_came_from(self):
        first = python("-c", self.PROGRAM, "")
        self.assertRegex(replay_in(first), r"^first/\d+$")
        self.assertRegex(python("-c", self.PROGRAM, replay_in(first)), "(?s)reached.*something outlives the agent")


class AwaitedTests(IsolationCase, unittest.IsolatedAsyncioTestCase):
    async def test_an_async_agent_runs_on_the_tests_loop_and_a_sync_one_can_be_paused(self):
        loops = set()

        async def agent(text):
            loops.add(asyncio.get_running_loop())
            return await call_tool("slow_echo", text)

        self.assertTrue((await self.assertIsolatedAsync(lambda: agent, scope="tenant")).complete)
        self.assertEqual(loops, {asyncio.get_running_loop()})
        for build in leaky_agents.thread_local_under_asyncio, leaky_agents.ids_from_a_read_then_write_counter:
            with self.subTest(build.__name__), self.assertRaisesRegex(AssertionError, "reached"):
                await self.assertIsolatedAsync(lambda build=build: build(False))

    async def test_a_sweep_runs_there_on_virtual_time(self):
        async def agent(_):
            with contextlib.suppress(Exception):
                return await call_tool("echo_async", 1)
            await asyncio.sleep(3600)
            return await call_tool("echo_async", 1)

        async def scenario(most):
            result = await self.runOnceAsync(agent, check=False)
            self.assertLessEqual(len(result.log.select("tool.invoked")), most)

        self.assertTrue((await self.assertSurvivesFaultsAsync(lambda: scenario(2))).complete)
        with self.assertRaisesRegex(AssertionError, "replay="):
            await self.assertSurvivesFaultsAsync(lambda: scenario(1))

    async def test_cancelling_the_check_tears_its_trial_down(self):
        started, gate, log = asyncio.Event(), threading.Event(), []
        self.addCleanup(gate.set)

        async def make_agent():
            yield lambda _: started.set() or asyncio.to_thread(gate.wait)
            log.append("down")

        check = asyncio.create_task(self.assertIsolatedAsync(make_agent))
        await started.wait()
        check.cancel()
        await asyncio.wait([check])
        gate.set()
        self.assertEqual((check.cancelled(), log), (True, ["down"]))

    async def test_one_that_is_never_awaited_fails_the_test(self):
        class Case(HarborTestCase):
            def test(self):
                self.assertSurvivesFaultsAsync(int)

        [(_, text)] = (await asyncio.to_thread(run_case, Case)).failures
        self.assertIn("assertSurvivesFaultsAsync never ran: put `await` before it", text)
