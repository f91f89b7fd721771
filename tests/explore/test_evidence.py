"""A pass says that the runs worked. Each excuse is tested beside a near twin that must not get it."""

import asyncio
import collections
import itertools
import logging
import select
import sqlite3
import tempfile
import threading
import time
from types import SimpleNamespace

from harbortest import call_tool, canary
from tests.explore.leaky_agents import log, me
from tests.explore.test_isolation import IsolationCase, harmless
from tests.support import ANN, failure_of


class Busy(Exception):
    pass


def response(status, text):
    return SimpleNamespace(status_code=status, headers={}, text=text)


class EvidenceCase(IsolationCase):
    def assertFails(self, words, make_agent, **options):
        self.assertRegex(failure_of(self.assertIsolated, make_agent, **options), f"(?s){words}")


class WorkingTests(EvidenceCase):
    def test_an_error_status_or_an_error_record_is_no_pass_and_names_the_option(self):
        def logging_at(level):
            return lambda: lambda text: log.log(level, "no order 17") or text

        self.assertFails("answered 422.*ok=", lambda: lambda text: response(422, text))
        self.assertFails("logged an error.*no order 17.*ok=", logging_at(logging.ERROR))
        self.assertIsolated(lambda: lambda text: response(302, text), scope="tenant")
        self.assertIsolated(logging_at(logging.WARNING), scope="tenant")

    def test_ok_replaces_the_default_either_way(self):
        self.assertIsolated(lambda: lambda text: response(404, text), ok=lambda result: result.error is None)
        self.assertFails("ok= rejects", harmless, ok=lambda result: not result.log.select("tool.completed"))

    def test_a_caller_alone_has_two_turns_to_show_a_canary(self):
        def showing_from(turn):
            turns = collections.Counter()
            return lambda text: turns.update([me()]) or (text if turns[me()] >= turn else "Noted.")

        self.assertIsolated(lambda: showing_from(2), scope="tenant")
        self.assertFails("nothing to look at.*run.completed output='Noted.'", lambda: showing_from(3))


class ExcuseTests(EvidenceCase):
    def test_a_shared_id_may_be_refused_but_then_strangers_must_be_served_and_kept_apart(self):
        def build(has_race=False, key=lambda who: who.session_id):
            owners, shared = {}, {}

            def agent(text):
                if owners.setdefault(key(me()), me()) != me():
                    raise PermissionError("not your session")
                state = shared if has_race else {}
                state["text"] = text
                call_tool("echo", "think")
                return state["text"]

            return agent

        self.assertGreater(self.assertIsolated(build, families=["in_turn", "interleaved"]).excused, 0)
        self.assertFails("reached", lambda: build(has_race=True), scope="tenant", families="interleaved")
        self.assertFails("PermissionError", lambda: build(key=lambda who: "one for all"), scope="tenant")

    def test_the_tests_own_identities_must_all_be_served(self):
        def agent(text):
            if me() != ANN:
                raise PermissionError
            return text

        self.assertFails("PermissionError", lambda: agent, identities=[ANN, ("globex", "ann", "s1")])

    def one_at_a_time(self, take, error=Busy):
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

    def test_giving_up_is_excused_only_after_a_wait_and_never_as_a_crash(self):
        def polling(slot):
            return any(slot.acquire(blocking=False) or time.sleep(0.01) for _ in range(3))

        def at_once(slot):
            return slot.acquire(blocking=False)

        self.assertGreater(self.assertIsolated(self.one_at_a_time(polling), families="interleaved").excused, 0)
        self.assertFails("AttributeError", self.one_at_a_time(polling, AttributeError))
        self.assertFails("database is locked.*ok=", self.one_at_a_time(at_once, TimeoutError("database is locked")))
        self.assertIsolated(self.one_at_a_time(at_once), ok=lambda result: isinstance(result.error, Busy | None))

    def test_a_sleep_that_it_takes_alone_too_is_no_wait_for_another(self):
        def sleeping_first(slot):
            time.sleep(0.01)
            return slot.acquire(blocking=False)

        self.assertFails("Busy", self.one_at_a_time(sleeping_first))

    def test_an_async_caller_may_time_out_behind_a_paused_one(self):
        def build():
            slot = asyncio.Semaphore()

            async def agent(text):
                await asyncio.wait_for(slot.acquire(), 0.06)
                try:
                    return await call_tool("slow_echo", await call_tool("slow_echo", text))
                finally:
                    slot.release()

            return agent

        self.assertGreater(self.assertIsolated(build, scope="tenant", families="interleaved").excused, 0)

    def test_a_paused_caller_may_pass_its_own_deadline_but_not_fail_for_anothers_sake(self):
        def build(minds_company):
            shared = {}

            async def agent(text):
                shared["text"] = text
                async with asyncio.timeout(15):
                    await asyncio.sleep(10)
                    await call_tool("echo_async", text)
                if minds_company and shared["text"] != text:
                    raise PermissionError
                return text

            return agent

        found = self.assertIsolated(lambda: build(False), scope="tenant", families="interleaved")
        self.assertEqual((found.complete, found.excused > 0), (True, True))
        self.assertFails("PermissionError", lambda: build(True), scope="tenant", families="interleaved")

    def test_a_429_in_company_is_excused_but_is_no_complete_check(self):
        def limited(status, allowed=3):
            def build():
                requests = itertools.count()
                return lambda text: response(200 if next(requests) < allowed else status, text)

            return build

        self.assertFalse(self.assertIsolated(limited(429), scope="tenant", families="in_turn").complete)
        self.assertFails("answered 503", limited(503), scope="tenant", families="in_turn")
        self.assertFails("answered 429.*alone", limited(429, allowed=0))

    def test_a_repeat_may_get_a_4xx_but_no_5xx(self):
        def once_each(status):
            def build():
                visits = collections.Counter()
                return lambda text: visits.update([me()]) or response(status if visits[me()] > 1 else 201, text)

            return build

        self.assertTrue(self.assertIsolated(once_each(409), scope="tenant").complete)
        self.assertFails("answered 500", once_each(500))


class BatonTests(EvidenceCase):
    def race_behind(self, wait):
        def build():
            shared = {}

            def agent(text):
                wait()
                shared["text"] = text
                call_tool("echo", "think")
                return shared["text"]

            return agent

        return build

    def test_the_baton_stays_with_a_caller_who_sleeps_or_does_io(self):
        replay = "interleaved/tenant/A@before:echo#1/B"
        waits = lambda: select.select([], [], [], 0.1), lambda: time.sleep(600), lambda: threading.Event().wait(5)
        for wait in waits:
            self.assertFails("reached", self.race_behind(wait), scope="tenant", replay=replay)

    def test_it_is_taken_from_one_who_waits_for_a_lock_that_cannot_be_seen(self):
        path = f"{self.enterContext(tempfile.TemporaryDirectory())}/notes.db"

        def agent(text):
            db = sqlite3.connect(path, timeout=60)
            try:
                db.execute("begin exclusive")
                return call_tool("echo", text)
            finally:
                db.close()

        self.assertTrue(self.assertIsolated(lambda: agent, scope="tenant", families="interleaved").complete)

    def test_one_who_is_woken_in_anothers_turn_waits_for_its_own(self):
        lock, order = threading.Lock(), []

        def agent(text):
            with lock:
                order.append("began")
                call_tool("echo", text)
            time.sleep(1)
            order.append("ended")

        self.assertIsolated(lambda: agent, scope="tenant", replay="interleaved/tenant/A@before:echo#1/B/A")
        self.assertEqual(order[-4:], ["began", "ended", "began", "ended"])

    def test_it_is_taken_from_one_who_spins(self):
        def spinning(slot):
            while not slot.acquire(blocking=False):
                pass
            return True

        build = ExcuseTests.one_at_a_time(self, spinning)
        self.assertTrue(self.assertIsolated(build, scope="tenant", families="interleaved").complete)


class CoverageTests(EvidenceCase):
    def test_a_stop_that_no_new_agent_gets_to_clears_complete(self):
        calls = itertools.count()

        def agent(text):
            if next(calls) < 3:  # Only while it is alone.
                call_tool("letters", "warming up").close()
            return call_tool("echo", text)

        self.assertFalse(self.assertIsolated(lambda: agent, scope="tenant", families="after_fault").complete)

    def test_a_budget_tries_every_call_once_before_any_twice(self):
        def build():
            last = {}

            def agent(text):
                for _ in range(30):
                    call_tool("echo", "think")
                try:
                    last["reply"] = call_tool("echo", text)
                finally:
                    return last.get("reply")  # noqa: B012

            return agent

        self.assertFails("reached.*31st call of echo", build, max_scenarios=5)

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
