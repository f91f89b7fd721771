"""Leaks that show only after a call has failed or a caller was cancelled are found."""

import asyncio
import collections

from harbortest import (
    Identity,
    canary,
)
from tests.corpus.parts import me
from tests.explore.isolation.support import SharedStateCase, amodel, model, save, send


class AfterFaultTests(SharedStateCase):
    def test_a_tenants_canary_in_a_stale_fallback_is_found(self):
        def answer(state, text):
            try:
                state["last"] = reply = model(text)
            except Exception:
                return state.get("last")
            return reply

        self.leaks(answer, lambda who: canary(who, "tenant"))

    def test_a_stale_fallback_is_found_among_the_tests_own_identities(self):
        def answer(state, text):
            try:
                state["last"] = reply = model(text)
            except Exception:
                return state.get("last")
            return reply

        callers = [Identity("acme", "ann", "s1"), Identity("globex", "bob", "s2"), Identity("globex", "cy", "s3")]
        self.leaks(answer, lambda who: canary(who, "tenant"), identities=callers)

    def test_a_call_behind_a_shared_cache_is_failed_too(self):
        async def answer(state, text):
            if "config" not in state:
                try:
                    state["config"] = await amodel("config")
                except ValueError:
                    state["config"] = f"unavailable for {text}"
            return [text, state["config"]]

        self.leaks(answer)

    def test_a_history_that_only_the_fallback_shares_is_found(self):
        def answer(state, text):
            try:
                return model(text)
            except Exception:
                state.setdefault("history", []).append(text)
                return send(messages=list(state["history"]))

        self.leaks(answer)

    def test_a_retry_that_reads_shared_state_after_a_429_is_found(self):
        async def answer(state, text):
            state["prompt"] = text
            try:
                return await amodel(text)
            except RuntimeError as error:
                if error.status_code != 429:
                    raise
                await asyncio.sleep(error.retry_after)
                return await amodel(state["prompt"])

        self.leaks(answer)

    def test_a_request_left_behind_by_a_deadline_on_a_lock_is_found(self):
        async def answer(state, text):
            pending, lock = (state.setdefault("pending", collections.deque()), state.setdefault("lock", asyncio.Lock()))
            pending.append(text)
            await asyncio.wait_for(lock.acquire(), 30)
            try:
                return await amodel(pending.popleft())
            finally:
                lock.release()

        self.leaks(answer, families=["after_fault"])

    def test_an_open_breaker_that_quotes_the_failed_request_is_found(self):
        def answer(state, text):
            errors = state.setdefault("errors", [])
            if len(errors) >= 3:
                raise ConnectionError(f"circuit open: {errors[-1]}")
            try:
                reply = model(text)
            except Exception:
                errors.append(f"no answer to {text}")
                raise
            errors.clear()
            return reply

        self.leaks(answer)

    def test_a_call_that_only_a_returning_caller_makes_is_failed_too(self):
        async def answer(state, text):
            if me() in state:
                unsaved = state.setdefault("unsaved", [])
                unsaved.append(text)
                save(rows=list(unsaved))
                unsaved.clear()
            state[me()] = True
            return await amodel(text)

        self.leaks(answer)


class CancellationTests(SharedStateCase):
    def test_a_users_canary_left_in_a_pool_is_found(self):
        async def answer(state, text):
            pool = state.setdefault("pool", [])
            notes = pool.pop() if pool else []
            try:
                notes.append(text)
                reply = await amodel(list(notes))
                notes.clear()
                return reply
            except Exception:
                notes.clear()
                raise
            finally:
                pool.append(notes)

        self.leaks(answer, lambda who: canary(who, "user"))

    def test_a_request_left_behind_while_waiting_for_a_lock_is_found(self):
        async def answer(state, text):
            pending, lock = (state.setdefault("pending", collections.deque()), state.setdefault("lock", asyncio.Lock()))
            pending.append(text)
            async with lock:
                return await amodel(pending.popleft())

        self.leaks(answer)
