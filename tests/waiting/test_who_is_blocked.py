"""Each rule of the model from both sides: what must let time jump, and its near twin that must not."""

import _thread
import asyncio
import datetime
import functools
import os
import pickle
import queue
import sched
import select
import subprocess
import sys
import threading
import time
import unittest
import warnings
from concurrent.futures import Future, ThreadPoolExecutor
from concurrent.futures.thread import _WorkItem

from harbortest import HarborTestCase, Harness
from tests.integrations.processes import python
from tests.support import PATIENCE
from tests.waiting.test_virtual_time import HOUR, VirtualTimeCase, work


def in_io(seconds=0.1):
    select.select([], [], [], seconds)
    return "done"


def poll(is_done):
    end = time.monotonic() + PATIENCE
    while not is_done():
        if time.monotonic() > end:
            return "timed out"
        time.sleep(0.1)
    return "done"


class WaitTests(VirtualTimeCase):
    def test_a_timeout_on_any_lock_or_queue_is_skipped(self):
        def held(lock):
            lock.acquire()
            return lambda: self.assertFalse(lock.acquire(timeout=HOUR))

        def empty(jobs):
            return lambda: self.assertRaises(queue.Empty, jobs.get, timeout=HOUR)

        for wait in held(threading.Lock()), held(threading.RLock()), empty(queue.SimpleQueue()), empty(queue.Queue()):
            self.assertTakesHours(1, wait)

    def test_a_lock_that_is_released_in_time_is_taken_in_time(self):
        def agent():
            lock = threading.Lock()
            lock.acquire()
            threading.Timer(HOUR, lock.release).start()
            self.assertTrue(lock.acquire(timeout=3 * HOUR))

        self.assertTakesHours(1, agent)

    def test_bad_arguments_raise_as_they_really_would(self):
        for mistake in (
            lambda: threading.Lock().acquire(False, 1),
            lambda: threading.Lock().acquire(timeout=-2),
            lambda: queue.SimpleQueue().get(timeout=-1),
        ):
            self.assertRaises(ValueError, self.run_virtually, mistake)

    def test_a_thread_in_io_is_busy_whatever_its_source_says(self):
        def agent():
            replies = queue.Queue()
            threading.Thread(target=lambda: replies.put(in_io())).start()  # with lock: queue.get()
            return replies.get(timeout=PATIENCE)

        self.assertEqual(self.run_virtually(agent), "done")

    def test_a_thread_that_is_about_to_begin_or_to_end_is_busy(self):
        def agent():
            for _ in range(200):
                done = threading.Event()
                thread = threading.Thread(target=done.set)
                thread.start()
                self.assertTrue(done.wait(HOUR))
                thread.join(HOUR)
                self.assertFalse(thread.is_alive())

        self.assertTakesHours(0, agent)

    def test_a_pool_may_queue_its_own_items(self):
        class Pool(ThreadPoolExecutor):
            def run(self, function):
                self._work_queue.put(_WorkItem(future := Future(), function, (), {}))
                self._adjust_thread_count()
                return future

        def agent():
            with Pool(1) as pool:
                return pool.run(work).result(PATIENCE)

        if sys.version_info < (3, 14):  # Later work items are made in another way.
            self.assertEqual(self.run_virtually(agent), "done")

    def test_the_locks_are_their_own_again_afterwards(self):
        def methods():
            return [dict(vars(kind)) for kind in (type(threading.Lock()), queue.SimpleQueue, datetime.datetime)]

        before = methods()
        self.assertNotEqual(self.run_virtually(methods), before)
        self.assertEqual(methods(), before)


class StartedWorkTests(VirtualTimeCase):
    def test_polling_a_child_process_keeps_real_time_until_it_ends(self):
        def agent():
            with subprocess.Popen([sys.executable, "-c", "import time; time.sleep(0.3)"]) as child:
                self.assertEqual(poll(lambda: child.poll() is not None), "done")
            time.sleep(HOUR)

        self.assertTakesHours(1, agent)

    def test_polling_a_child_of_posix_spawn_keeps_real_time(self):
        def agent(_):
            pid = os.posix_spawnp("sleep", ["sleep", "0.2"], {})
            return poll(lambda: os.waitpid(pid, os.WNOHANG)[0])

        self.assertEqual(self.runOnce(agent, virtual_time=True).output, "done")

    def test_polling_a_low_level_thread_keeps_real_time(self):
        def agent():
            results = []
            _thread.start_new_thread(lambda: results.append(in_io(1.5)), ())
            return poll(lambda: results)

        self.assertEqual(self.run_virtually(agent), "done")

    @unittest.skipUnless(hasattr(os, "fork"), "needs fork")
    def test_a_forked_child_is_on_no_clock_and_is_waited_for(self):
        program = """if True:
            import multiprocessing, time, warnings, harbortest
            warnings.simplefilter("ignore")
            def child(start):
                time.sleep(0.2)
                print(time.monotonic() < start)
            def agent(_):
                time.sleep(3600)
                process = multiprocessing.get_context("fork").Process(target=child, args=[time.monotonic()])
                process.start()
                for _ in range(300):
                    if process.is_alive(): time.sleep(0.1)
                print(process.exitcode)
            harbortest.run_once(agent, virtual_time=True)"""
        self.assertEqual(python("-c", program).split(), ["True", "0"])


class OutsideThreadTests(unittest.TestCase):
    def setUp(self):
        self.questions, self.ask = os.pipe()
        self.replies = queue.Queue()
        self.enterContext(ThreadPoolExecutor(1)).submit(self.answer_slowly)
        self.addCleanup(os.close, self.ask)

    def answer_slowly(self):
        while os.read(self.questions, 1):
            self.replies.put(in_io())
        os.close(self.questions)

    def test_a_timeout_that_it_never_answers_does_not_use_up_its_time_for_another(self):
        def ask(_):
            os.write(self.ask, b"?")
            return self.replies.get(timeout=PATIENCE)

        with Harness() as harness:
            for _ in range(2):
                self.assertEqual(harness.run_once(ask, virtual_time=True).output, "done")
                self.assertFalse(harness.run_once(lambda _: threading.Event().wait(HOUR), virtual_time=True).output)

    def test_polling_for_its_answer_does_not_time_out(self):
        with Harness() as harness:
            os.write(self.ask, b"?")
            self.assertEqual(harness.run_once(lambda _: poll(self.replies.qsize), virtual_time=True).output, "done")


class OneTimeTests(HarborTestCase):
    def test_a_method_of_datetime_that_was_stored_earlier_follows_too(self):
        now = datetime.datetime.now
        factories = [now, functools.partial(now, datetime.UTC), functools.partial(now, tz=datetime.UTC)]
        utcnow = datetime.datetime.utcnow

        def hours_ahead():
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                stamps = [*(make() for make in factories), utcnow().replace(tzinfo=datetime.UTC)]
            return {round((stamp.timestamp() - start) / HOUR) for stamp in stamps}

        start = time.time()
        with Harness() as harness:
            result = harness.run_once(lambda _: time.sleep(HOUR) or hours_ahead(), virtual_time=True)
        self.assertEqual((result.output, hours_ahead()), ({1}, {0}))

    def test_every_reading_agrees_and_none_goes_back_within_a_test(self):
        def now(_=None):
            naive, aware = datetime.datetime.now(), datetime.datetime.now(datetime.UTC)
            self.assertEqual({type(naive), type(aware)}, {datetime.datetime})
            return [time.time(), naive.timestamp(), aware.timestamp(), time.mktime(time.localtime())]

        def hours_ahead(readings):
            return {round((each - start) / HOUR) for each in readings}

        start = time.time()
        self.assertEqual(
            hours_ahead(self.runOnce(lambda _: time.sleep(48 * HOUR) or now(), virtual_time=True).output), {48}
        )
        self.assertEqual(hours_ahead(self.runOnce(now).output), {48})
        self.assertEqual(hours_ahead(self.runOnce(now, inline=True).output), {48})
        with self.actingAs(("t", "u", "s")):
            self.assertEqual(hours_ahead(now()), {48})
        self.assertEqual(hours_ahead(now()), {0})

    def test_a_reading_that_was_stored_earlier_follows_too_and_is_put_back(self):
        class Cache:
            def __init__(self):
                self.timer = time.monotonic

        def by_keyword(*, timer=time.monotonic):
            return timer()

        def in_closure(timer):
            return lambda: timer()

        cache = Cache()
        readings = [lambda: cache.timer(), by_keyword, in_closure(time.monotonic)]

        def agent(_):
            before, scheduler = [read() for read in readings], sched.scheduler()
            scheduler.enter(HOUR + 1, 0, int)
            scheduler.run()
            return [(read() - start) // HOUR for read, start in zip(readings, before, strict=True)]

        with Harness() as harness:
            self.assertEqual(harness.run_once(agent, virtual_time=True).output, [1, 1, 1])
        self.assertIs(cache.timer, time.monotonic)

    def test_a_time_function_keeps_its_name_and_pickles(self):
        result = self.runOnce(lambda _: (time.time.__name__, pickle.dumps(time.sleep)), virtual_time=True)
        self.assertEqual((result.output[0], pickle.loads(result.output[1])), ("time", time.sleep))

    def test_a_loop_that_was_on_the_clock_keeps_its_timers_on_time_afterwards(self):
        loop, rang = asyncio.new_event_loop(), threading.Event()
        self.addCleanup(loop.close)
        self.enterContext(ThreadPoolExecutor(1)).submit(loop.run_forever)
        self.addCleanup(loop.call_soon_threadsafe, loop.stop)
        asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result()

        async def set_alarm():
            await asyncio.sleep(HOUR)
            loop.call_later(0.2, rang.set)

        with Harness() as harness:
            harness.run_once(lambda _: asyncio.run_coroutine_threadsafe(set_alarm(), loop).result(), virtual_time=True)
        self.assertTrue(rang.wait(PATIENCE))
