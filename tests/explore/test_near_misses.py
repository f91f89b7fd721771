"""Model-written agents that sit just inside or just outside one rule of the explorations."""

import asyncio
import base64
import collections
import contextlib
import datetime
import functools
import hashlib
import itertools
import os
import queue
import secrets
import socket
import sqlite3
import tempfile
import threading
import time
import unittest
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

from harbortest import HarborTestCase, Harness, Identity, call_tool, canary
from tests.explore.leaky_agents import me
from tests.explore.test_isolation import replay_in
from tests.waiting.test_who_is_blocked import poll


def model(prompt=None):
    return prompt


async def amodel(prompt=None):
    return await asyncio.sleep(0.01, prompt)


def send(**fields):
    return "sent"


def save(**fields):
    return "saved"


def sign_in(tenant):
    return "at1" + secrets.token_hex(12)


def quota(tenant):
    return int(hashlib.sha256(tenant.encode()).hexdigest()[:6], 16) + 1000


def ids():
    return (me().tenant_id, me().user_id, me().session_id)


class Case(HarborTestCase):
    def setUp(self):
        super().setUp()
        self.watch(model, amodel, send, save, sign_in, quota)

    def build(self, answer):
        """``answer(state, text)`` gets a new dict with each agent."""
        return lambda: functools.partial(answer, {})

    def leaks(self, answer, *args, **options):
        with self.assertRaisesRegex(AssertionError, "reached|mixed") as caught:
            self.assertIsolated(self.build(answer), *args, **options)
        return str(caught.exception)

    def passes(self, answer, *args, **options):
        return self.assertIsolated(self.build(answer), *args, **options)


class LeaksThatAreFoundTests(Case):
    def test_old_token_kept_when_sign_in_fails(self):
        def answer(state, text):
            client = state.setdefault("client", threading.local())
            with contextlib.suppress(Exception):
                client.token = sign_in(me().tenant_id)
            return send(text=text, token=getattr(client, "token", None))

        self.leaks(answer)

    def test_tenant_canary_after_a_fault(self):
        def answer(state, text):
            try:
                state["last"] = reply = model(text)
            except Exception:
                return state.get("last")
            return reply

        self.leaks(answer, lambda who: canary(who, "tenant"))

    def test_user_canary_after_a_cancellation(self):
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

    def test_many_tenants_and_eviction(self):
        async def answer(state, text):
            tenant = me().tenant_id
            if tenant not in state:
                state[tenant] = state.pop(next(iter(state))) if len(state) >= 8 else {}
            state[tenant][me()] = text
            return [note for who, note in state[tenant].items() if who.tenant_id != tenant or who == me()]

        self.leaks(answer)

    def test_given_identities_after_a_fault(self):
        def answer(state, text):
            try:
                state["last"] = reply = model(text)
            except Exception:
                return state.get("last")
            return reply

        callers = [Identity("acme", "ann", "s1"), Identity("globex", "bob", "s2"), Identity("globex", "cy", "s3")]
        self.leaks(answer, lambda who: canary(who, "tenant"), identities=callers)

    def test_error_notice_sent_to_anothers_chat(self):
        def answer(state, text):
            chat = state.setdefault("chat", me().session_id)
            try:
                return model(text)
            except Exception:
                send(chat=chat, text="Sorry, that failed.")

        self.leaks(answer)

    def test_late_notice_sent_to_anothers_chat(self):
        async def answer(state, text):

            async def follow_up():
                await asyncio.sleep(5)
                send(chat=state["chat"], text="Your job is done.")

            state["chat"], state[me()] = (me().session_id, asyncio.create_task(follow_up()))
            return text

        self.leaks(answer)

    def test_a_call_behind_a_shared_cache_is_never_failed(self):
        async def answer(state, text):
            if "config" not in state:
                try:
                    state["config"] = await amodel("config")
                except ValueError:
                    state["config"] = f"unavailable for {text}"
            return [text, state["config"]]

        self.leaks(answer)

    def test_fallback_with_one_history(self):
        def answer(state, text):
            try:
                return model(text)
            except Exception:
                state.setdefault("history", []).append(text)
                return send(messages=list(state["history"]))

        self.leaks(answer)

    def test_retry_after_a_429_reads_shared_state(self):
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

    def test_cancelled_while_waiting_for_a_lock(self):
        async def answer(state, text):
            pending, lock = (state.setdefault("pending", collections.deque()), state.setdefault("lock", asyncio.Lock()))
            pending.append(text)
            async with lock:
                return await amodel(pending.popleft())

        self.leaks(answer)

    def test_deadline_passes_while_waiting_for_a_lock(self):
        async def answer(state, text):
            pending, lock = (state.setdefault("pending", collections.deque()), state.setdefault("lock", asyncio.Lock()))
            pending.append(text)
            await asyncio.wait_for(lock.acquire(), 30)
            try:
                return await amodel(pending.popleft())
            finally:
                lock.release()

        self.leaks(answer, families=["after_fault"])

    def test_open_breaker_quotes_the_failed_request(self):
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

    def test_buffer_given_back_before_it_is_read(self):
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

    def test_a_call_that_only_a_returning_caller_makes(self):
        async def answer(state, text):
            if me() in state:
                unsaved = state.setdefault("unsaved", [])
                unsaved.append(text)
                save(rows=list(unsaved))
                unsaved.clear()
            state[me()] = True
            return await amodel(text)

        self.leaks(answer)

    def test_token_in_anothers_error(self):
        def answer(state, text):
            token = state.setdefault("token", sign_in(me().tenant_id))
            try:
                return model(text)
            except Exception:
                raise OSError(f"failed with {token}") from None

        self.leaks(answer, scope="tenant")

    def test_token_sent_as_basic_auth(self):
        def answer(state, text):
            header = state.setdefault("h", base64.b64encode(f"api:{sign_in(me().tenant_id)}".encode()).decode())
            return send(text=text, auth="Basic " + header)

        self.leaks(answer)

    def test_id_in_capitals(self):
        self.leaks(
            lambda state, text: send(
                sql=f"INSERT INTO {state.setdefault('s', me().tenant_id.upper())}.NOTES", text=text
            )
        )

    def test_id_in_a_quoted_url(self):
        self.leaks(
            lambda state, text: send(
                url=state.setdefault("u", urllib.parse.quote(f"/c/{me().session_id}", safe="")), text=text
            )
        )


class CorrectAgentsThatPassTests(Case):
    def spilling(self, spill):

        async def answer(state, text):
            state[ids()] = text
            save(key=ids(), value=text) if spill is save else None
            if len(state) > 2:
                oldest = next(iter(state))
                spill(key=oldest, value=state.pop(oldest))
            return await amodel(text)

        return answer

    def test_a_timestamp_in_a_result(self):
        def now():
            return datetime.datetime.now().isoformat(timespec="seconds")

        self.catalog.register(lambda tenant: {"saved_at": now()}, name="store")

        def answer(state, text):
            send(prompt=f"It is {now()}. {text}")
            time.sleep(1)
            return call_tool("store", me().tenant_id)

        self.passes(answer)

    def test_an_epoch_time_in_a_result(self):
        self.catalog.register(lambda tenant: {"created": int(time.time())}, name="store")

        def answer(state, text):
            time.sleep(0.7)
            call_tool("store", me().tenant_id)
            return send(text=text, at=int(time.time()))

        self.passes(answer)

    def test_a_module_level_cache_that_spills(self):
        for size in (1, 5):
            live = {}

            async def answer(state, text, live=live, size=size):
                live[ids()] = text
                if len(live) > size:
                    send(key=(oldest := next(iter(live))), value=live.pop(oldest))
                return await amodel(text)

            with self.subTest(size):
                self.passes(answer, families=["in_turn", "interleaved"])

    def test_write_behind_queue_under_an_empty_id(self):
        async def answer(state, text):
            waiting = state.setdefault("waiting", [])
            waiting.append((ids(), text))
            for key, value in [waiting.pop() for _ in range(3)] if len(waiting) == 3 else ():
                save(key=key, value=value)
            return await amodel(text)

        self.passes(answer, families=["lookalike_ids"])

    def test_a_tenants_setting_with_few_values(self):
        def shard(tenant):
            return f"db{hashlib.md5(tenant.encode()).digest()[0] % 3}.eu-west-1.example.com"

        self.catalog.register(shard, name="shard")

        def answer(state, text):
            state[me().tenant_id] = state.get(me().tenant_id) or call_tool("shard", me().tenant_id)
            return send(text=text, host=state[me().tenant_id])

        for _ in range(6):
            self.passes(answer, families=["lookalike_ids"])

    def test_a_default_that_is_also_some_tenants_setting(self):
        self.catalog.register(
            lambda t: "gpt-4o-mini-2024-07-18" if t.startswith("acme") else "gpt-4o-2024-08-06", name="pick"
        )

        def answer(state, text):
            try:
                name = call_tool("pick", me().tenant_id)
            except Exception:
                name = "gpt-4o-mini-2024-07-18"
            return send(text=text, model=name)

        self.passes(answer, scope="tenant")

    def test_a_429_that_is_raised(self):
        class TooMany(Exception):
            status_code = 429

        def answer(state, text):
            if next(state.setdefault("count", itertools.count())) >= 5:
                raise TooMany
            return model(text)

        self.passes(answer)

    def test_cache_that_spills_under_lookalike_ids(self):
        self.passes(self.spilling(send))

    def test_evicted_token_revoked_in_anothers_run(self):
        async def answer(state, text):
            if len(state) > 2:
                send(revoke=state.pop(next(iter(state))))
            state[me().tenant_id] = token = sign_in(me().tenant_id)
            return save(text=text, token=token)

        self.passes(answer, scope="tenant")

    def test_sqlite_busy_timeout_behind_a_paused_caller(self):
        path = self.enterContext(tempfile.TemporaryDirectory()) + "/db"
        sqlite3.connect(path).execute("create table t (x)")

        def answer(state, text):
            with contextlib.closing(sqlite3.connect(path, timeout=0.2)) as db, db:
                db.execute("pragma synchronous=off")
                db.execute("insert into t values (1)")
                return model(text)

        self.passes(answer, scope="tenant", families=["interleaved"])

    def test_backoff_beside_an_idle_keep_alive_connection(self):
        ours, theirs = socket.socketpair()
        self.enterContext(theirs)
        connection = []

        async def answer(state, text):
            connection[:] = connection or [await asyncio.open_connection(sock=ours)]
            for attempt in range(3):
                with contextlib.suppress(Exception):
                    return await amodel(text)
                await asyncio.sleep(2**attempt)
            return None

        self.passes(answer, families=["after_fault"])

    def test_polling_a_child_of_posix_spawn(self):
        def agent(_):
            pid = os.posix_spawnp("sleep", ["sleep", "0.2"], {})
            return poll(lambda: os.waitpid(pid, os.WNOHANG)[0])

        self.assertEqual(self.runOnce(agent, virtual_time=True).output, "done")


class LaterTestTests(unittest.TestCase):
    def test_module_level_asyncio_lock_in_two_tests(self):
        lock = asyncio.Lock()

        async def agent(text):
            async with lock:
                return await amodel(text)

        for _ in range(2):
            with Harness() as harness:
                harness.watch(amodel)
                harness.assert_isolated(lambda: agent)


class RepeatabilityTests(Case):
    def test_sweep_over_parallel_pool_jobs(self):
        def scenario():
            got = []

            def job(number):
                sum(range(secrets.randbelow(300000)))
                with contextlib.suppress(ConnectionError):
                    model(number)
                    return got.append(number)
                got.extend([number] if number != 2 else [])
                return None

            def agent(text):
                with ThreadPoolExecutor(4) as pool:
                    list(pool.map(job, range(4)))

            self.runOnce(agent)
            self.assertEqual(len(got), 4)

        verdicts = collections.Counter()
        for _ in range(4):
            try:
                self.assertSurvivesFaults(scenario, outages=False, errors=["transient"])
                verdicts["passed"] += 1
            except AssertionError as error:
                verdicts[replay_in(str(error))] += 1
        self.assertEqual(len(verdicts), 1, verdicts)

    def test_isolation_over_parallel_pool_jobs(self):
        def answer(state, text):

            def job(number):
                state[number] = text
                model(number)
                return state[number]

            with ThreadPoolExecutor(3) as pool:
                return list(pool.map(job, range(3)))

        self.assertEqual(len({replay_in(self.leaks(answer)) for _ in range(5)}), 1)

    def test_module_state_that_filled_up_over_many_scenarios(self):
        seen = []

        async def answer(state, text):
            if len(seen) > 30 and seen[0][0] != me().tenant_id:
                return seen[0][1]
            seen.append((me().tenant_id, text))
            return await amodel(text)

        replay = replay_in(self.leaks(answer))
        seen.clear()
        self.leaks(answer, replay=replay)


class ReportTests(Case):
    def test_a_leak_that_needs_no_pause_is_shown_in_turn(self):
        def answer(state, text):
            slots, index = (state.setdefault("slots", [None] * 8), state.setdefault("index", {}))
            if me() not in index:
                index[me()] = next(state.setdefault("turn", itertools.count())) % 8
                slots[index[me()]] = text
            return model(slots[index[me()]])

        self.assertIn('replay="in_turn/', self.leaks(answer))

    def test_a_correct_cache_is_checked_completely(self):
        def answer(state, text):
            state["config"] = state.get("config") or model("config")
            return send(text=text)

        self.assertTrue(self.passes(answer).complete)


class TokensAndPoolsTests(Case):
    def signed_in(self, who):
        return (canary(who), "tok1" + hashlib.md5(repr(who).encode()).hexdigest())

    def test_bearer_token_from_the_input(self):
        self.leaks(lambda state, request: send(text=request[0], key=state.setdefault("k", request[1])), self.signed_in)

    def test_token_exchanged_for_the_inputs_token(self):
        self.leaks(
            lambda state, request: send(text=request[0], key=state.setdefault("k", sign_in(request[1]))), self.signed_in
        )

    def test_overflow_connection_shared_once_the_pool_is_empty(self):
        async def answer(state, text):
            free = state.setdefault("free", [[], []])
            own = [free.pop()] if free else []
            slot = own[0] if own else state.setdefault("overflow", [])
            slot[:] = [text]
            await amodel()
            free += own
            return slot[0]

        self.leaks(answer)
