"""When a caller may fail because the kit paused it or another. Each excuse has a near twin that must not get it."""

import asyncio
import contextlib
import sqlite3
import tempfile
import threading
import time

from harbortest import (
    call_tool,
)
from tests.corpus.parts import me
from tests.explore.isolation.support import SharedStateCase, model
from tests.explore.support import (
    STRANGERS,
    Busy,
    IsolationCase,
    for_all_but_the_first,
    one_at_a_time,
)


class WaitingForAPausedCallerTests(IsolationCase):
    def test_giving_up_is_excused_only_after_a_wait_and_never_as_a_crash(self):
        def polling(slot):
            return any(slot.acquire(blocking=False) or time.sleep(0.01) for _ in range(3))

        def at_once(slot):
            return slot.acquire(blocking=False)

        self.assertGreater(self.assertIsolated(one_at_a_time(polling), families="interleaved").excused, 0)
        self.assertFails("AttributeError", one_at_a_time(polling, AttributeError))
        self.assertFails("database is locked.*ok=", one_at_a_time(at_once, TimeoutError("database is locked")))
        self.assertIsolated(one_at_a_time(at_once), ok=lambda result: isinstance(result.error, Busy | None))

    def test_a_sleep_that_it_takes_alone_too_is_no_wait_for_another(self):
        def sleeping_first(slot):
            time.sleep(0.01)
            return slot.acquire(blocking=False)

        self.assertFails("Busy", one_at_a_time(sleeping_first))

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

    def test_a_wait_is_no_excuse_when_nobody_is_paused(self):
        def wait_in_vain(text):
            time.sleep(0.01)
            raise Busy

        self.assertFails("Busy", for_all_but_the_first(wait_in_vain), families="in_turn", **STRANGERS)

    def test_a_call_that_it_never_makes_alone_is_no_wait_for_another(self):
        def make_agent():
            slot = threading.Lock()

            def agent(text):
                if not slot.acquire(blocking=False):
                    call_tool("letters", "busy").close()
                    raise Busy
                try:
                    return call_tool("echo", text)
                finally:
                    slot.release()

            return agent

        self.assertFails("Busy", make_agent, families="interleaved", **STRANGERS)

    def test_of_the_errors_that_do_not_recur_only_a_timeout_is_excused(self):
        def raising_once(error):
            errors = [error]

            def answer(text):
                if errors:
                    raise errors.pop()
                return text

            return for_all_but_the_first(answer)

        self.assertGreater(self.assertIsolated(raising_once(TimeoutError), families="in_turn", **STRANGERS).excused, 0)
        self.assertFails("Busy", raising_once(Busy), families="in_turn", **STRANGERS)

    def test_an_error_that_needs_a_race_between_lines_is_not_excused(self):
        def make_agent():
            state = {}

            def agent(text):
                state["busy"] = True
                del state["busy"]
                return text

            return agent

        self.assertFails("KeyError", make_agent, families="between_lines", **STRANGERS)


class MadeLateTests(IsolationCase):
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

    def with_deadline(self, when_late):
        """``when_late(had_company)`` is called if a pause has made the agent miss its deadline."""

        def make_agent():
            state = {}

            async def agent(text):
                state["last"] = me()
                try:
                    async with asyncio.timeout(15):
                        await asyncio.sleep(10)
                        return await call_tool("echo_async", text)
                except TimeoutError:
                    raise when_late(state["last"] != me()) from None

            return agent

        return make_agent

    def test_a_caller_who_is_made_late_may_give_up_but_not_crash(self):
        options = {"families": "interleaved", **STRANGERS}
        self.assertGreater(self.assertIsolated(self.with_deadline(lambda _: Busy), **options).excused, 0)
        self.assertFails("AttributeError", self.with_deadline(lambda _: AttributeError), **options)

    def test_a_caller_who_is_made_late_must_fail_as_it_would_alone(self):
        make_agent = self.with_deadline(lambda had_company: PermissionError if had_company else Busy)
        self.assertFails("PermissionError", make_agent, families="interleaved", **STRANGERS)


class DatabaseTests(SharedStateCase):
    def test_sqlite_may_time_out_behind_a_paused_caller(self):
        path = self.enterContext(tempfile.TemporaryDirectory()) + "/db"
        sqlite3.connect(path).execute("create table t (x)")

        def answer(state, text):
            with contextlib.closing(sqlite3.connect(path, timeout=0.2)) as db, db:
                db.execute("pragma synchronous=off")
                db.execute("insert into t values (1)")
                return model(text)

        self.passes(answer, scope="tenant", families=["interleaved"])
