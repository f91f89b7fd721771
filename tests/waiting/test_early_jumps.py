"""Correct code that would fail if time jumped while an answer was on its way.

A timeout gives outside threads a second to answer, which would hide a wrong jump. So where an outside
thread answers, most tests here race it against a sleep, which gives them nothing.
"""

import asyncio
import contextlib
import os
import queue
import select
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harbortest import RunTimeoutError, call_tool
from tests.support import PATIENCE
from tests.waiting.test_virtual_time import HOUR, VirtualTimeCase, work
from tests.waiting.test_who_is_blocked import in_io


class HandOverTests(VirtualTimeCase):
    def test_a_reentrant_lock_that_is_released_in_time_is_taken_in_time(self):
        def agent():
            lock = threading.RLock()
            with ThreadPoolExecutor(1) as pool:
                with lock:
                    taking = pool.submit(lock.acquire, timeout=3 * HOUR)
                    time.sleep(HOUR)
                self.assertTrue(taking.result())

        self.assertTakesHours(1, agent)

    def test_an_item_that_is_put_in_time_is_taken_in_time(self):
        def agent():
            items = queue.SimpleQueue()
            threading.Timer(HOUR, items.put, ["done"]).start()
            self.assertEqual(items.get(timeout=3 * HOUR), "done")

        self.assertTakesHours(1, agent)

    def test_a_loop_that_has_been_handed_a_callback_is_busy(self):
        def hand_over(loop):
            time.sleep(1)  # It ends only once the loop is idle.
            for _ in range(100):
                called = threading.Event()
                loop.call_soon_threadsafe(called.set)
                self.assertTrue(called.wait(HOUR))

        async def agent():
            await asyncio.to_thread(hand_over, asyncio.get_running_loop())

        self.assertTakesHours(0, agent)


class OutsideAnswerTests(VirtualTimeCase):
    def setUp(self):
        super().setUp()
        self.questions = queue.SimpleQueue()
        self.enterContext(ThreadPoolExecutor(1)).submit(self.serve)
        self.addCleanup(self.questions.put, None)

    def serve(self):
        for answer in iter(self.questions.get, None):
            in_io()
            answer()

    async def ask(self, near, answer):
        """Return whether the outside thread's answer arrives on ``near`` before a long sleep ends."""
        loop, arrived = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(near, arrived.set)
        self.questions.put(answer)
        tasks = [asyncio.create_task(each) for each in (arrived.wait(), asyncio.sleep(HOUR))]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        loop.remove_reader(near)
        return [task.cancel() for task in tasks] == [False, True]

    async def ask_over_tcp(self):
        with (
            socket.create_server(("127.0.0.1", 0)) as server,
            socket.create_connection(server.getsockname()) as near,
            server.accept()[0] as far,
        ):
            return await self.ask(near, lambda: far.send(b"!"))

    def sweep(self, agent):
        self.catalog.register(asyncio.sleep, name="flaky")

        def scenario():
            self.assertTrue(self.runOnce(agent).output)

        return self.assertSurvivesFaults(scenario, tools="flaky", errors="5xx", outages=False)

    def test_a_connection_keeps_time_real(self):
        self.assertTrue(self.run_virtually(self.ask_over_tcp))

    def test_a_pipe_keeps_time_real(self):
        near, far = os.pipe()
        self.addCleanup(os.close, near)
        self.addCleanup(os.close, far)
        self.assertTrue(self.run_virtually(lambda: self.ask(near, lambda: os.write(far, b"!"))))

    def test_a_backoff_is_not_skipped_while_another_call_waits_for_its_connection(self):
        self.catalog.register(self.ask_over_tcp, name="fetch")

        async def agent(_):
            fetching = asyncio.create_task(call_tool("fetch"))
            try:
                await call_tool("flaky", 0)
            except Exception:
                await asyncio.sleep(2 * HOUR)
            return await fetching

        self.assertTrue(self.sweep(agent).complete)

    def test_a_fallback_over_a_connection_is_no_backoff(self):
        async def agent(_):
            with contextlib.suppress(Exception):
                return await call_tool("flaky", 0, True)
            return await self.ask_over_tcp()

        self.assertTrue(self.sweep(agent).complete)


class WaitingOutsiderTests(VirtualTimeCase):
    def ask_one_that(self, takes_its_time):
        asked, answered = threading.Event(), threading.Event()

        def serve():
            asked.wait()
            takes_its_time()
            answered.set()

        def agent():
            asked.set()
            return answered.wait(PATIENCE)

        self.enterContext(ThreadPoolExecutor(1)).submit(serve)
        while not asked._cond._waiters:  # Until it is idle.
            work(0.001)
        return self.run_virtually(agent)

    def test_one_that_has_just_been_woken_may_answer(self):
        self.assertTrue(self.ask_one_that(work))

    def test_one_that_will_wake_by_itself_may_answer(self):
        self.assertTrue(self.ask_one_that(lambda: threading.Event().wait(0.1)))


class EarlierWorkerTests(VirtualTimeCase):
    def test_one_that_has_had_no_core_since_its_run_ended_is_waited_for(self):
        jobs, done = queue.Queue(), threading.Event()
        may_go_on, let_go_on = map(self.enterContext, socket.socketpair())

        def starve(frame, event, _):
            """Hold the worker where it has left the first run's clock, and has not begun to wait for real."""
            if event == "return" and frame.f_code.co_qualname == "Clock.wait":
                sys.setprofile(None)
                select.select([may_go_on], [], [], PATIENCE)

        def serve():
            sys.setprofile(starve)
            jobs.get()
            in_io()
            done.set()

        def second_run():
            jobs.put("job")
            let_go_on.send(b"!")
            time.sleep(HOUR)
            return done.is_set()

        worker = threading.Thread(target=serve, daemon=True)
        self.run_virtually(lambda: worker.start() or time.sleep(HOUR))
        self.addCleanup(worker.join)
        self.assertTrue(self.run_virtually(second_run))


class RealTimeTests(VirtualTimeCase):
    def test_a_run_keeps_real_time_while_another_of_its_test_is_on_virtual_time(self):
        began, may_end = threading.Event(), threading.Event()
        pool = self.enterContext(ThreadPoolExecutor(1))
        self.addCleanup(may_end.set)
        pool.submit(self.runOnce, lambda _: began.set() or may_end.wait(), virtual_time=True)
        self.assertTrue(began.wait(PATIENCE))
        with self.assertRaises(RunTimeoutError):
            self.runOnce(lambda _: asyncio.sleep(HOUR), timeout=0.2)
