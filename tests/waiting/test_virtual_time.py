"""Each sleep here is far longer than the run's deadline, so a run that ends has skipped it."""

import asyncio
import contextvars
import queue
import selectors
import socket
import subprocess
import sys
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor
from time import monotonic, sleep
from unittest import mock

import anyio
import freezegun
import tenacity

from harbortest import HarborTestCase, RunTimeoutError, run_once
from tests.support import PATIENCE

HOUR = 3600


def work(seconds=0.03):
    """Keep a core busy, as real work does."""
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass
    return "done"


class VirtualTimeCase(HarborTestCase):
    def run_virtually(self, agent):
        return run_once(lambda _: agent(), virtual_time=True).output

    def assertTakesHours(self, hours, agent):
        async def timed_async(start, awaitable):
            await awaitable
            return time.monotonic() - start

        def timed():
            start, result = time.monotonic(), agent()
            return timed_async(start, result) if asyncio.iscoroutine(result) else time.monotonic() - start

        self.assertEqual(self.run_virtually(timed) // HOUR, hours)


class SleepTests(VirtualTimeCase):
    def test_every_way_to_sleep_is_skipped(self):
        sleeps = {
            "time.sleep": lambda: time.sleep(HOUR),
            "from-imported": lambda: sleep(HOUR),
            "asyncio": lambda: asyncio.sleep(HOUR),
            "anyio": lambda: anyio.sleep(HOUR),
            "a loop of its own": lambda: asyncio.run(asyncio.sleep(HOUR)),
            "an executor job": lambda: asyncio.to_thread(time.sleep, HOUR),
            "an anyio thread": lambda: anyio.to_thread.run_sync(time.sleep, HOUR),
            "Event.wait": lambda: threading.Event().wait(HOUR),
        }
        for name, agent in sleeps.items():
            with self.subTest(name):
                self.assertTakesHours(1, agent)

    def test_without_virtual_time_a_sleep_is_real(self):
        with self.assertRaises(RunTimeoutError):
            run_once(lambda _: asyncio.sleep(HOUR), timeout=0.05)

    def test_every_clock_moves_to_match(self):
        def agent():
            clocks = [time.time, time.perf_counter, monotonic, lambda: time.time_ns() / 1e9]
            before = [clock() for clock in clocks]
            time.sleep(HOUR + 1)
            return [(clock() - start) // HOUR for clock, start in zip(clocks, before, strict=True)]

        self.assertEqual(self.run_virtually(agent), [1, 1, 1, 1])

    def test_it_works_inline(self):
        self.assertIsNone(run_once(lambda _: time.sleep(HOUR), virtual_time=True, inline=True).output)

    def test_parallel_sleeps_overlap(self):
        def in_pool(workers):
            with ThreadPoolExecutor(workers) as pool:
                list(pool.map(time.sleep, [HOUR] * 4))

        async def in_tasks():
            await asyncio.gather(asyncio.sleep(HOUR), asyncio.sleep(2 * HOUR), asyncio.to_thread(time.sleep, HOUR))

        self.assertTakesHours(1, lambda: in_pool(4))
        self.assertTakesHours(2, lambda: in_pool(2))
        self.assertTakesHours(2, in_tasks)

    def test_sleepers_wake_in_order(self):
        def agent():
            woken = []
            threads = [threading.Timer(hours * HOUR, woken.append, [hours]) for hours in (3, 1, 2)]
            for step in ("start", "join"):
                for thread in threads:
                    getattr(thread, step)()
            return woken

        self.assertEqual(self.run_virtually(agent), [1, 2, 3])

    def test_a_sleep_under_a_lock_is_skipped_while_another_thread_waits_for_it(self):
        lock = threading.Lock()

        def nap(_):
            with lock:
                time.sleep(HOUR)

        def agent():
            with ThreadPoolExecutor(2) as pool:
                list(pool.map(nap, range(2)))

        self.assertTakesHours(2, agent)

    def test_tenacity_makes_the_attempts_that_real_time_would(self):
        policy = tenacity.retry(wait=tenacity.wait_fixed(70), stop=tenacity.stop_after_delay(300), reraise=True)

        def fetch():
            attempts.append(1)
            raise ConnectionError

        async def fetch_async():
            fetch()

        for function in (fetch, fetch_async):
            attempts = []
            with self.subTest(function.__name__), self.assertRaises(ConnectionError):
                self.run_virtually(policy(function))
            self.assertEqual(len(attempts), 6)

    def test_time_never_runs_backwards_within_a_test(self):
        ended = self.run_virtually(lambda: time.sleep(HOUR) or time.monotonic())
        self.assertGreaterEqual(self.run_virtually(lambda: time.monotonic()), ended)

    def test_a_heartbeat_cannot_outrun_the_deadline(self):
        async def agent(_):
            while True:
                await asyncio.sleep(1)

        with self.assertRaises(RunTimeoutError):
            run_once(agent, virtual_time=True, timeout=0.1)

    def test_a_bad_sleep_raises_as_it_really_would(self):
        with self.assertRaises(ValueError):
            self.run_virtually(lambda: time.sleep(-1))


class TimeoutTests(VirtualTimeCase):
    def under_timeout(self, make_awaitable):
        async def agent():
            async with asyncio.timeout(PATIENCE):
                return await make_awaitable()

        return self.run_virtually(agent)

    def test_a_timeout_that_real_time_would_fire_fires(self):
        async def in_anyio():
            with anyio.fail_after(HOUR):
                await anyio.sleep_forever()

        def on_a_job():
            pool = ThreadPoolExecutor(1)
            with pool:
                pool.submit(time.sleep, 2 * HOUR).result(HOUR)

        for agent in (lambda: asyncio.wait_for(asyncio.sleep(2 * HOUR), HOUR), in_anyio, on_a_job):
            with self.subTest(agent.__name__), self.assertRaises(TimeoutError):
                self.run_virtually(agent)

    def test_a_timed_join_gives_up_in_virtual_time(self):
        def agent():
            thread = threading.Thread(target=time.sleep, args=[2 * HOUR])
            thread.start()
            thread.join(HOUR)
            was_alive = thread.is_alive()
            thread.join()
            return was_alive

        self.assertTrue(self.run_virtually(agent))

    def test_none_fires_while_a_thread_is_busy(self):
        def agent():
            results = queue.Queue()
            threading.Thread(target=lambda: results.put(work())).start()
            return results.get(timeout=PATIENCE)

        self.assertEqual(self.run_virtually(agent), "done")

    def test_none_fires_while_an_executor_job_is_busy(self):
        self.assertEqual(self.under_timeout(lambda: asyncio.to_thread(work)), "done")
        self.assertEqual(self.under_timeout(lambda: anyio.to_thread.run_sync(work)), "done")

    def test_none_fires_between_many_short_jobs_of_a_warm_pool(self):
        pool = self.enterContext(ThreadPoolExecutor(2))
        pool.submit(int).result()

        async def jobs():
            return sum([await asyncio.wrap_future(pool.submit(int, 1)) for _ in range(300)])

        self.assertEqual(self.under_timeout(jobs), 300)

    def test_none_fires_while_a_socket_may_answer(self):
        server = self.enterContext(socket.create_server(("127.0.0.1", 0)))

        def serve():
            with server.accept()[0] as connection:
                connection.sendall(work().encode())

        async def fetch():
            reader, writer = await asyncio.open_connection(*server.getsockname())
            try:
                return await reader.read()
            finally:
                writer.close()

        self.enterContext(ThreadPoolExecutor(1)).submit(serve)
        self.assertEqual(self.under_timeout(fetch), b"done")

    def test_none_fires_while_a_worker_from_before_the_run_is_busy(self):
        requests, replies = queue.SimpleQueue(), queue.Queue()
        self.enterContext(ThreadPoolExecutor(1)).submit(lambda: replies.put(work(requests.get())))

        def agent():
            requests.put(0.01)
            return replies.get(timeout=PATIENCE)

        self.assertEqual(self.run_virtually(agent), "done")

    def test_a_worker_that_an_earlier_run_started_is_waited_for_and_shares_the_clock(self):
        jobs = queue.Queue()

        def serve():
            for context, function, done in iter(jobs.get, None):
                context.run(function)
                done.set()

        def on_the_worker(function):
            while not jobs.not_empty._waiters:  # Until it is idle.
                work(0.001)
            jobs.put((contextvars.copy_context(), function, done := threading.Event()))
            for _ in range(3):
                time.sleep(HOUR)
                if done.is_set():
                    return

        for is_virtual in (True, False):
            with self.subTest(first_run_is_virtual=is_virtual):
                worker = threading.Thread(target=serve, daemon=True)
                run_once(lambda thread: thread.start(), worker, virtual_time=is_virtual)
                self.assertTakesHours(1, lambda: on_the_worker(work))
                self.assertTakesHours(2, lambda: on_the_worker(lambda: time.sleep(1.5 * HOUR)))
                jobs.put(None)
                worker.join()

    def test_none_fires_while_a_loop_from_before_the_run_has_its_work(self):
        loop = asyncio.new_event_loop()
        self.addCleanup(loop.close)
        self.enterContext(ThreadPoolExecutor(1)).submit(loop.run_forever)
        self.addCleanup(loop.call_soon_threadsafe, loop.stop)
        asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result()

        def agent():
            return asyncio.run_coroutine_threadsafe(asyncio.sleep(1.2, "done"), loop).result(PATIENCE)

        self.assertEqual(self.run_virtually(agent), "done")

    def test_none_fires_while_a_child_process_runs(self):
        agent = lambda: subprocess.run([sys.executable, "-c", ""], timeout=PATIENCE).returncode  # noqa: E731
        self.assertEqual(self.run_virtually(agent), 0)

    def test_a_thread_that_is_stuck_elsewhere_does_not_keep_timeouts_real(self):
        near, far = map(self.enterContext, socket.socketpair())
        self.enterContext(ThreadPoolExecutor(1)).submit(near.recv, 1)
        self.addCleanup(far.send, b"x")
        self.assertTakesHours(3, lambda: [threading.Event().wait(HOUR) for _ in range(3)])


class ContainmentTests(VirtualTimeCase):
    @staticmethod
    def slots():
        classes = (threading.Condition.wait, threading.Thread.join, selectors.DefaultSelector.select)
        return [time.sleep, time.time, time.monotonic, sleep, monotonic, *map(type, classes)]

    def test_other_threads_keep_real_time(self):
        asked, answers = threading.Event(), queue.SimpleQueue()
        self.enterContext(ThreadPoolExecutor(1)).submit(lambda: asked.wait(PATIENCE) and answers.put(time.time()))

        def agent():
            time.sleep(HOUR + PATIENCE)
            asked.set()
            return time.time() - answers.get()

        self.assertEqual(self.run_virtually(agent) // HOUR, 1)

    def test_concurrent_runs_have_clocks_of_their_own(self):
        together = threading.Barrier(3)

        def agent(hours):
            start = time.monotonic()
            together.wait()
            time.sleep(hours * HOUR)
            return (time.monotonic() - start) // HOUR

        with ThreadPoolExecutor(3) as pool:
            results = pool.map(lambda hours: run_once(agent, hours, virtual_time=True).output, [1, 2, 3])
            self.assertEqual(list(results), [1, 2, 3])

    def test_everything_is_restored_even_after_a_crash(self):
        before = self.slots()
        self.assertNotEqual(self.run_virtually(self.slots), before)
        with self.assertRaises(ZeroDivisionError):
            self.run_virtually(lambda: 1 / 0)
        self.assertEqual(self.slots(), before)

    def test_a_module_imported_during_the_run_gets_the_real_function_back(self):
        late = types.ModuleType("imported_late")
        self.addCleanup(sys.modules.pop, late.__name__)

        def agent():
            sys.modules[late.__name__] = late
            exec("from time import sleep as nap", vars(late))
            late.nap(HOUR)

        self.run_virtually(agent)
        self.assertIs(late.nap, time.sleep)

    def test_it_works_under_freezegun(self):
        before = self.slots()
        with freezegun.freeze_time("2020-01-01"):
            start = time.time()
            self.assertAlmostEqual(self.run_virtually(lambda: time.sleep(HOUR) or time.time()), start + HOUR, places=3)
            self.assertEqual(self.run_virtually(lambda: asyncio.sleep(HOUR, "woke")), "woke")
            self.assertEqual(time.time(), start)
        self.assertEqual(self.slots(), before)

    def test_a_watched_sleep_is_recorded_and_skipped(self):
        self.watch("time.sleep")
        self.assertEventCount(self.runOnce(lambda _: time.sleep(HOUR), virtual_time=True), "tool.completed", 1)

    def test_a_mocked_sleep_is_left_to_its_owner(self):
        before = self.slots()
        with mock.patch("time.sleep") as mocked:
            self.run_virtually(lambda: time.sleep(HOUR))
            self.assertIs(time.sleep, mocked)
        mocked.assert_called_once_with(HOUR)
        self.assertEqual(self.slots(), before)

    def test_an_agent_may_mock_or_freeze_time_itself(self):
        def agent():
            with mock.patch("time.sleep"), freezegun.freeze_time("2020-01-01"):
                time.sleep(HOUR)
            time.sleep(HOUR)

        before = self.slots()
        self.assertTakesHours(1, agent)
        self.assertEqual(self.slots(), before)
