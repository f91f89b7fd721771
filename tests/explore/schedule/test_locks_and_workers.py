"""Correct agents with locks, pools and workers pass, wherever their callers are paused."""

import asyncio
import contextlib
import queue
import socket
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor

from harbortest import (
    Harness,
    call_tool,
)
from tests.explore.isolation.support import SharedStateCase, amodel
from tests.explore.support import (
    IsolationCase,
)
from tests.support import failure_of


class LockAndWorkerTests(IsolationCase):
    def assertPasses(self, build):
        self.assertTrue(self.explore(build, scope="tenant").complete)

    def test_any_kind_of_lock_may_be_held_across_calls(self):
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

    def test_a_caller_may_sleep_while_another_waits_for_it_with_a_timeout(self):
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

    def test_an_async_lock_may_be_held_in_real_or_virtual_time(self):
        def build():
            guard, shared = asyncio.Lock(), {}

            async def agent(text):
                async with guard:
                    shared["text"] = text
                    return await call_tool("echo_async", "") + shared["text"]

            return agent

        self.assertPasses(build)
        self.assertTrue(self.explore(build, scope="tenant", virtual_time=False).complete)

    def test_a_caller_may_give_up_waiting_for_the_paused_one(self):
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

    def test_a_flusher_may_outlive_each_trial(self):
        stop = threading.Event()
        self.addCleanup(stop.set)

        def flush():
            while not stop.wait(0.01):
                pass

        def build():
            threading.Thread(target=flush).start()
            return lambda text: time.sleep(0.05) or call_tool("echo", text)

        self.assertTrue(self.explore(build, families=["in_turn", "lookalike_ids"]).complete)

    def test_callers_may_share_a_warm_pool(self):
        pool = self.enterContext(ThreadPoolExecutor(1))
        self.assertPasses(lambda: lambda text: pool.submit(call_tool, "echo", text).result(timeout=5))

    def test_a_worker_may_be_started_once_for_all_trials(self):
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

    def test_a_worker_may_die_of_an_injected_fault_but_the_pass_is_not_complete(self):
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

        result = self.explore(build, scope="tenant", families=["after_fault"], timeout=5)
        self.assertFalse(result.complete)
        self.assertIn("ended a shared worker", result.skipped["after_fault"])

    def test_a_lazily_started_worker_task_passes_unless_a_cancelled_caller_kills_it(self):
        def build(is_careful=True):
            jobs, workers = asyncio.Queue(), []

            async def serve():
                while True:
                    text, reply = await jobs.get()
                    outcome = await asyncio.gather(call_tool("echo_async", text), return_exceptions=True)
                    if not (is_careful and reply.cancelled()):
                        reply.set_result(outcome)

            async def agent(text):
                if not workers:
                    workers.append(asyncio.create_task(serve()))
                    # asyncio would print the careless worker's error, if nobody took it.
                    workers[0].add_done_callback(lambda worker: worker.cancelled() or worker.exception())
                await call_tool("echo_async", "check")
                jobs.put_nowait((text, reply := asyncio.Future()))
                return await reply

            return agent

        self.assertPasses(build)
        message = failure_of(self.explore, build, False, families="cancelled")
        self.assertRegex(message, "(?s)the agent hung.*cancelled: A paused [^,]*, then A was cancelled, then B ran\n")


class IdleConnectionTests(SharedStateCase):
    def test_a_backoff_is_skipped_beside_an_idle_connection(self):
        async def make_agent():
            ours, theirs = socket.socketpair()
            _, writer = await asyncio.open_connection(sock=ours)
            yield agent
            writer.close()
            theirs.close()

        async def agent(text):
            for attempt in range(3):
                with contextlib.suppress(Exception):
                    return await amodel(text)
                await asyncio.sleep(2**attempt)
            return None

        self.assertIsolated(make_agent, families=["after_fault"])


class LaterTestTests(unittest.TestCase):
    def test_a_module_level_asyncio_lock_works_in_a_second_test(self):
        lock = asyncio.Lock()

        async def agent(text):
            async with lock:
                return await amodel(text)

        for _ in range(2):
            with Harness() as harness:
                harness.watch(amodel)
                harness.assert_isolated(lambda: agent)
