import asyncio
import contextlib
import queue
import re
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor

from harbortest import HarborTestCase, Identity, InvalidAgentError, call_tool, canary, emit, match
from tests.explore import leaky_agents
from tests.explore.leaky_agents import MECHANISMS, me
from tests.support import ANN, BOB, failure_of

FAMILIES = ["in_turn", "interleaved", "between_lines", "lookalike_ids", "after_fault"]


def replay_in(message):
    return re.search(r'replay="([^"]+)"', message)[1]


def harmless():
    return lambda text: call_tool("echo", text)


class IsolationCase(HarborTestCase):
    def setUp(self):
        super().setUp()
        for tool in leaky_agents.TOOLS:
            self.catalog.register(tool)

    def explore(self, build, *args, **options):
        """Call assertIsolated, closing each agent that has a close() when its trial ends."""

        def make_agent():
            yield (agent := build(*args))
            getattr(agent, "close", int)()

        return self.assertIsolated(make_agent, **options)


class MechanismTests(IsolationCase):
    def test_each_bug_is_found_by_its_family_and_its_replay_finds_it_again(self):
        for family, build in MECHANISMS:
            with self.subTest(build.__name__):
                message = failure_of(self.explore, build, False, families=[family])
                self.assertRegex(message, r"^(shared code mixed )?data of ")
                again = failure_of(self.explore, build, False, replay=replay_in(message))
                self.assertEqual(replay_in(again), replay_in(message))

    def test_each_bug_is_found_under_the_defaults(self):
        for _, build in MECHANISMS:
            with self.subTest(build.__name__):
                self.assertIn("<-- leak", failure_of(self.explore, build, False))

    def test_each_repair_passes(self):
        for _, build in MECHANISMS:
            with self.subTest(build.__name__):
                self.assertTrue(self.explore(build, True).complete)

    def test_callers_in_turn_miss_what_needs_another_family(self):
        for family, build in MECHANISMS:
            if family != "in_turn":
                with self.subTest(build.__name__):
                    self.assertEqual(list(self.explore(build, False, families="in_turn").by_family), ["in_turn"])

    def test_each_failure_is_shrunk_to_two_callers_and_at_most_two_pauses(self):
        for _, build in MECHANISMS:
            with self.subTest(build.__name__):
                steps = replay_in(failure_of(self.explore, build, False)).split("/")[2:]
                self.assertEqual({step[0] for step in steps}, {"A", "B"})
                self.assertLessEqual(sum("@" in step for step in steps), 2)


class CorrectAgentTests(IsolationCase):
    def assertPasses(self, build):
        self.assertTrue(self.explore(build, scope="tenant").complete)

    def test_one_that_holds_any_kind_of_lock_across_calls(self):
        def build(kind):
            guard, shared = kind(), {}

            def agent(text):
                with guard:
                    shared["text"] = text
                    time.sleep(5)
                    return call_tool("echo", call_tool("echo", "") + shared["text"])

            return agent

        for kind in (threading.Lock, threading.RLock, threading.Semaphore, threading.Condition):
            with self.subTest(kind.__name__):
                self.assertPasses(lambda kind=kind: build(kind))

    def test_one_that_sleeps_while_the_other_waits_for_it_with_a_timeout(self):
        def build():
            connections = queue.SimpleQueue()
            connections.put("only")

            def agent(text):
                connection = connections.get(timeout=3600)
                try:
                    time.sleep(60)
                    return call_tool("echo", text)
                finally:
                    connections.put(connection)

            return agent

        self.assertPasses(build)

    def test_one_whose_flusher_outlives_each_trial(self):
        stop = threading.Event()
        self.addCleanup(stop.set)

        def flush():
            while not stop.wait(0.01):
                pass

        def build():
            threading.Thread(target=flush).start()
            return lambda text: time.sleep(0.05) or call_tool("echo", text)

        self.assertTrue(self.explore(build, families=["in_turn", "lookalike_ids"]).complete)

    def test_one_that_holds_an_async_lock_in_real_or_virtual_time(self):
        def build():
            guard, shared = asyncio.Lock(), {}

            async def agent(text):
                async with guard:
                    shared["text"] = text
                    return await call_tool("echo_async", "") + shared["text"]

            return agent

        self.assertPasses(build)
        self.assertTrue(self.explore(build, scope="tenant", virtual_time=False).complete)

    def test_one_that_gives_up_waiting_for_the_paused_caller(self):
        def polling(lock):
            for _ in range(3):
                if lock.acquire(blocking=False):
                    return
                time.sleep(0.01)
            raise RuntimeError("no slot")

        def impatient(lock):
            if not lock.acquire(timeout=0.001):
                raise RuntimeError("no slot")

        def build(take):
            lock = threading.Lock()

            def agent(text):
                take(lock)
                try:
                    return call_tool("echo", text)
                finally:
                    lock.release()

            return agent

        for take in (polling, impatient):
            with self.subTest(take.__name__):
                self.assertPasses(lambda take=take: build(take))

    def test_one_that_shares_a_warm_pool(self):
        pool = self.enterContext(ThreadPoolExecutor(1))
        self.assertPasses(lambda: lambda text: pool.submit(call_tool, "echo", text).result(timeout=5))

    def test_one_whose_worker_is_started_once_for_all_trials(self):
        jobs, started = queue.Queue(), threading.Lock()

        def serve():
            for text, replies in iter(jobs.get, None):
                replies.put(call_tool("echo", text))

        def agent(text):
            if started.acquire(blocking=False):
                threading.Thread(target=serve, daemon=True).start()
            jobs.put((text, replies := queue.Queue()))
            return replies.get(timeout=5)

        self.addCleanup(jobs.put, None)
        self.assertIsolated(lambda: agent, families=["in_turn", "interleaved", "between_lines"], scope="tenant")

    def test_one_whose_worker_does_not_survive_a_fault(self):
        def build():
            jobs, started = queue.Queue(), threading.Lock()

            def serve():
                with contextlib.suppress(Exception):
                    for text, replies in iter(jobs.get, None):
                        replies.put(call_tool("echo", text))

            def agent(text):
                if started.acquire(blocking=False):
                    threading.Thread(target=serve, daemon=True).start()
                jobs.put((text, replies := queue.Queue()))
                opened.append(replies)
                return replies.get()

            opened = [jobs]
            agent.close = lambda: [each.put(None) for each in opened]
            return agent

        self.assertTrue(self.explore(build, scope="tenant", families=["after_fault"], timeout=5).complete)

    def test_one_with_a_lazily_started_worker_task_unless_a_cancelled_caller_kills_that(self):
        def build(is_careful=True):
            jobs, workers = asyncio.Queue(), []

            async def serve():
                while True:
                    text, reply = await jobs.get()
                    outcome = await asyncio.gather(call_tool("echo_async", text), return_exceptions=True)
                    if not (is_careful and reply.cancelled()):
                        reply.set_result(outcome)

            async def agent(text):
                workers[:] = workers or [asyncio.create_task(serve())]
                await call_tool("echo_async", "check")
                jobs.put_nowait((text, reply := asyncio.Future()))
                return await reply

            return agent

        self.assertPasses(build)
        message = failure_of(self.explore, build, False, families="cancelled")
        self.assertRegex(message, "(?s)the agent hung.*cancelled: A paused [^,]*, then A was cancelled, then B ran\n")

    def test_one_that_shares_within_the_scope(self):
        build = leaky_agents.memory_kept_by_user_but_not_by_session
        self.assertTrue(self.explore(build, False, scope="USER").complete)
        self.assertIn("they differ in session only", failure_of(self.explore, build, False))

    def test_one_that_rejects_odd_ids(self):
        def agent(text):
            if not "".join(vars(me())[name] for name in ("tenant_id", "user_id")).isalnum():
                raise ValueError("bad id")
            return text

        self.assertPasses(lambda: agent)

    def test_one_whose_shared_events_are_ignored(self):
        def build():
            seen = []
            return lambda text: seen.append(text) or emit("audit.batch", rows=seen) or text

        self.assertIn("audit.batch", failure_of(self.explore, build))
        self.assertTrue(self.explore(build, ignore=[match("audit.batch")], scope="tenant").complete)


class OtherFailureTests(IsolationCase):
    def test_a_check_that_saw_no_canary_fails(self):
        self.assertIn("no canary ever appeared", failure_of(self.assertIsolated, lambda: len))
        self.assertIn("no canary ever appeared", failure_of(self.assertIsolated, harmless, lambda who: "hello"))
        self.assertIn(
            "no canary ever appeared", failure_of(self.assertIsolated, lambda: len, replay="in_turn/user/A/B")
        )

    def test_an_agent_that_raises_with_no_fault_fails_and_shows_where(self):
        def agent(text):
            raise KeyError("password=hunter2")

        message = failure_of(self.assertIsolated, lambda: agent)
        self.assertIn("the agent raised with no fault injected, in A's run", message)
        self.assertRegex(message, r'test_isolation.py", line \d+, in agent')
        self.assertNotIn("hunter2", message)

    def test_a_crash_that_needs_a_race_fails(self):
        def build():
            shared = {}

            def agent(text):
                shared["busy"] = True
                call_tool("echo", text)
                del shared["busy"]

            return agent

        message = failure_of(self.assertIsolated, build, families=["interleaved"])
        self.assertIn("KeyError", message)
        self.assertIn("echo while B ran", message)

    def test_a_lock_that_a_fault_leaves_held_is_a_hang(self):
        def build():
            slot = threading.Semaphore()

            def agent(text):
                slot.acquire()
                call_tool("echo", text)
                slot.release()

            agent.close = slot.release
            return agent

        message = failure_of(self.explore, build, replay="after_fault/tenant/A/B/A!echo#1:timeout:before", timeout=0.5)
        self.assertIn("the agent hung", message)
        self.assertIn("slot.acquire()", message)

    def test_a_skip_in_the_agent_skips_the_test(self):
        with self.assertRaises(unittest.SkipTest):
            self.assertIsolated(lambda: lambda text: self.skipTest("no backend"))


class MessageTests(IsolationCase):
    def test_it_gives_whose_data_where_how_and_the_replay(self):
        build = leaky_agents.request_parked_on_a_shared_object
        message = failure_of(
            self.explore, build, False, identities=[ANN, BOB], replay="interleaved/0-1/A@before:echo#1/B"
        )
        message = re.sub(r"\S*leaky_agents.py:\d+", "FILE:LINE", message)
        self.assertEqual(
            message,
            """data of globex/bob/s2 reached acme/ann/s1

  found in   tool.invoked #11, args.text of echo
  text       '<B's canary>'
  called at  FILE:LINE in agent
  came from  run.started #3, the input
  held in    shared.text
  scenario   interleaved: A paused before echo while B ran

Also:
  tool.completed #12, result of echo: data of globex/bob/s2 reached acme/ann/s1

   #  A acme/ann/s1                     B globex/bob/s2
   2  run.started input='<A's canary>'
   3                                    run.started input='<B's canary>'
   4                                    tool.invoked echo(text='plan')
   5                                    tool.completed echo -> 'plan'
   6                                    tool.invoked echo(text='<B's canary>')
   7                                    tool.completed echo -> '<B's canary>'
   8                                    run.completed output=None
   9  tool.invoked echo(text='plan')
  10  tool.completed echo -> 'plan'
  11  tool.invoked echo(text='<B's canary>')   <-- leak
  12  tool.completed echo -> '<B's canary>'   <-- leak
  13  run.completed output=None

If echo is meant to get other callers' data, pass ignore=[called('echo'), match('tool.completed', tool='echo')].

To run only this scenario, pass replay="interleaved/0-1/A@before:echo#1/B\"""",
        )

    def test_it_says_where_an_object_or_its_class_holds_the_data(self):
        class Desk:
            notes = {}  # noqa: RUF012

            def run(self, text):
                return self.notes.setdefault(me().user_id, text)

        self.assertRegex(failure_of(self.assertIsolated, Desk), r"held in    Desk.notes\['ann\d+'\]")

    def test_a_lookalike_failure_tells_the_callers_apart_and_says_how_to_refuse_such_ids(self):
        message = failure_of(self.explore, leaky_agents.ids_joined_without_escaping, False)
        self.assertRegex(message, r"(?s)A is \('k\d+_k\d+', 'k\d+', .*B is \('k\d+', 'k\d+_.*raise .* in make_input")


class OptionTests(IsolationCase):
    def test_a_pass_reports_what_it_tried(self):
        result = self.assertIsolated(harmless)
        self.assertEqual(list(result.by_family), FAMILIES)
        self.assertEqual((result.scenarios, result.complete), (sum(result.by_family.values()), True))
        self.assertEqual(list(result.skipped), ["borrowed_ids", "cancelled"])
        self.assertEqual(result.calls, result.runs)
        self.assertTrue(0 < result.excused < result.runs)

    def test_a_small_budget_is_spread_over_the_families(self):
        result = self.assertIsolated(harmless, max_scenarios=13)
        self.assertEqual((result.scenarios, list(result.by_family), result.complete), (13, FAMILIES, False))

    def test_a_long_agent_has_its_two_switch_schedules_tried(self):
        def build(calls, fixed=True):
            inner = leaky_agents.request_ids_reused_on_one_connection(fixed)

            async def agent(text):
                for _ in range(calls):
                    await call_tool("slow_echo", text)
                return await inner(text)

            return agent

        options = {"scope": "tenant", "families": ["interleaved"]}
        self.assertTrue(self.explore(build, 6, **options).complete)
        self.assertIn("then B paused", failure_of(self.explore, build, 6, False, **options))

    def test_an_async_agent_or_factory_skips_lines(self):
        async def make_agent():
            return lambda text: call_tool("echo_async", text)

        self.assertIn("the agent is async", self.assertIsolated(make_agent, scope="tenant").skipped["between_lines"])

    def callers_by_trial(self, **options):
        trials = []

        def make_input(who):
            trials[-1].append(who)
            return canary(who)

        self.assertIsolated(lambda: trials.append([]) or harmless(), make_input, families=["in_turn"], **options)
        return trials

    def test_callers_are_alone_first_and_then_fresh_ones_differ_in_each_id_and_in_all(self):
        trials = self.callers_by_trial()
        self.assertEqual([len(set(callers)) for callers in trials[:5]], [1, 1, 1, 1, 2])
        pairs = [(str(a).split("/"), str(b).split("/")) for a, b, *_ in trials[4:8]]
        differing = [[int(x != y) for x, y in zip(a, b, strict=True)] for a, b in pairs]
        self.assertEqual(differing, [[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1]])
        self.assertEqual(len({who for callers in trials[4:8] for who in callers}), 8)

    def test_given_identities_are_used_in_each_order_that_crosses_the_scope(self):
        trials = self.callers_by_trial(identities=[(1, 1, 1), Identity(1, 2, 1), [2, 1, 1]], scope="tenant")
        tenants = [[who.tenant_id for who in callers] for callers in trials[2:6]]
        self.assertEqual(tenants, [[1, 2, 1, 2]] * 2 + [[2, 1, 2, 1]] * 2)
        self.assertIn("lookalike_ids", self.assertIsolated(harmless, identities=[ANN, BOB]).skipped)

    def test_a_trial_undoes_what_it_registered_and_watched_and_keeps_its_own_log(self):
        code = leaky_agents.lock_if.__code__

        def make_agent():
            self.catalog.register(leaky_agents.echo, name="extra")
            self.watch(leaky_agents.lock_if)
            return lambda text: call_tool("extra", text)

        self.assertIsolated(make_agent, families=["in_turn"])
        self.assertEqual((len(self.event_log), leaky_agents.lock_if.__code__), (1, code))
        self.assertNotIn("extra", [tool.name for tool in self.catalog.list()])

    def test_an_agent_that_holds_the_tests_own_bus_is_still_seen(self):
        bus = self.bus

        def build():
            seen = []
            return lambda text: seen.append(text) or bus.publish("notes.listed", {"notes": seen}).type

        self.assertIn("notes.listed", failure_of(self.assertIsolated, build))

    def test_a_replay_that_fits_the_repaired_code_passes(self):
        build = leaky_agents.request_parked_on_a_shared_object
        self.assertEqual(self.explore(build, True, replay="interleaved/user/A@before:echo#1/B").scenarios, 1)

    def test_a_replay_that_does_not_fit_is_an_error(self):
        for replay in (
            "interleaved/tenant/A@before:gone#1/B",
            "interleaved/tenant/A@before:echo#1/B@after:echo#2",
            "after_fault/tenant/A/B/B!echo#2:timeout:lost",
            "after_fault/tenant/A/B/A!echo#1:timeout:soon",
            "lookalike_ids/tenant:case/A/Z",
            "in_turn/planet/A/B",
            "in_turn/tenant/extra",
            "echo#1:timeout:lost",
            "in_turn/tenant",  # These three are of version 0.1.
            "interleaved/tenant/before:echo#1",
            "after_fault/tenant/A/echo#1:timeout:before",
            "",
        ):
            with self.subTest(replay), self.assertRaisesRegex(ValueError, "Remove replay="):
                self.assertIsolated(harmless, replay=replay)

    def test_bad_options_name_the_cause(self):
        def async_agent():
            return lambda text: call_tool("echo_async", text)

        for make_agent, options, error, words in [
            (harmless(), {}, InvalidAgentError, "make_agent builds a new agent"),
            (lambda: None, {}, InvalidAgentError, "make_agent returned None"),
            (harmless, {"make_input": "hello"}, InvalidAgentError, "make_input takes an identity"),
            (harmless, {"make_input": lambda who: 1 / 0}, ZeroDivisionError, "division"),
            (harmless, {"scope": "team"}, ValueError, "Unknown scope"),
            (harmless, {"families": ["in_trun"]}, ValueError, "Did you mean 'in_turn'"),
            (harmless, {"families": []}, ValueError, "nothing to try"),
            (async_agent, {"families": ["between_lines"]}, ValueError, "the agent is async"),
            (harmless, {"identities": [ANN, ANN]}, ValueError, "cross the scope"),
            (harmless, {"max_scenarios": 0}, ValueError, "at least 1"),
            (harmless, {"around": contextlib.nullcontext()}, TypeError, "pass the function"),
            (harmless, {"replay": 3}, TypeError, "replay is the string"),
        ]:
            with self.subTest(words), self.assertRaisesRegex(error, words):
                self.assertIsolated(make_agent, **options)


class AsyncTestTests(IsolationCase, unittest.IsolatedAsyncioTestCase):
    async def test_both_kinds_of_agent_are_explored_from_an_async_test(self):
        asyncio.get_running_loop().slow_callback_duration = float("inf")  # An exploration holds the loop.
        for build in (leaky_agents.request_parked_on_a_shared_object, leaky_agents.thread_local_under_asyncio):
            with self.subTest(build.__name__):
                self.assertIn("interleaved", failure_of(self.explore, build, False))
                self.assertTrue(self.explore(build, True, scope="tenant").complete)
