"""Which callers, calls and schedules a check tries."""

import asyncio
import queue

from harbortest import (
    Identity,
    call_tool,
    canary,
)
from tests.corpus.agents import races
from tests.corpus.parts import me
from tests.explore.isolation.support import SharedStateCase, amodel
from tests.explore.support import (
    IsolationCase,
    harmless,
)
from tests.support import ANN, BOB, failure_of


class CallerTests(IsolationCase):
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


class CrowdTests(SharedStateCase):
    def test_enough_tenants_come_to_fill_a_cache(self):
        async def answer(state, text):
            tenant = me().tenant_id
            if tenant not in state:
                state[tenant] = state.pop(next(iter(state))) if len(state) >= 8 else {}
            state[tenant][me()] = text
            return [note for who, note in state[tenant].items() if who.tenant_id != tenant or who == me()]

        self.leaks(answer)

    def test_enough_callers_overlap_to_empty_a_pool(self):
        async def answer(state, text):
            free = state.setdefault("free", [[], []])
            own = [free.pop()] if free else []
            slot = own[0] if own else state.setdefault("overflow", [])
            slot[:] = [text]
            await amodel()
            free += own
            return slot[0]

        self.leaks(answer)

    def test_a_buffer_that_is_given_back_before_it_is_read_is_found(self):
        def answer(state, text):
            free = state.setdefault("free", queue.SimpleQueue())
            try:
                buffer = free.get_nowait()
            except queue.Empty:
                buffer = []
            buffer[:] = [text]
            reply = buffer
            free.put(buffer)
            return "".join(reply)

        self.leaks(answer)


class ScheduleTests(IsolationCase):
    def test_a_long_agent_has_its_two_switch_schedules_tried(self):
        def build(calls, fixed=True):
            inner = races.request_ids_reused_on_one_connection(fixed)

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

    def test_ten_times_the_calls_take_at_most_five_times_the_runs(self):
        def runs_for(calls):
            return self.assertIsolated(lambda: lambda text: [call_tool("echo", text) for _ in range(calls)]).runs

        self.assertLessEqual(runs_for(50), 5 * runs_for(5))

    def test_work_that_is_left_behind_is_judged_also_beside_a_heartbeat(self):
        def build(fixed):
            shared, tasks = {}, []

            async def beat():
                while True:
                    await asyncio.sleep(0.01)

            async def follow_up(state):
                await asyncio.sleep(90)
                await call_tool("echo_async", state["text"])

            async def agent(text):
                state = {} if fixed else shared
                state["text"] = text
                tasks.append(asyncio.create_task(follow_up(state)))
                if len(tasks) == 1:
                    tasks.append(asyncio.create_task(beat()))

            return agent

        self.assertFails("reached", lambda: build(False), families="in_turn")
        self.assertTrue(self.assertIsolated(lambda: build(True), families="in_turn", scope="tenant").complete)

    def test_the_tests_own_calls_are_neither_paused_nor_failed_nor_judged(self):
        notes = {}

        def save(notes):
            return len(notes)

        def make_input(who):
            notes[who] = canary(who)
            save(list(notes.values()))
            return who

        self.watch(save)
        found = self.assertIsolated(lambda: save([]) * 0 or (lambda who: call_tool("echo", notes[who])), make_input)
        self.assertEqual((found.complete, found.calls), (True, found.runs))
