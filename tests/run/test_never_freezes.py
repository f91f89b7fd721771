"""Whatever the code under test does, and whenever Ctrl-C comes, the process goes on."""

import os
import textwrap
import unittest

from ..integrations.processes import python

PRELUDE = """
import asyncio, datetime, faulthandler, gc, os, random, select, signal, sys, threading, time
from harbortest import *
faulthandler.dump_traceback_later(120, exit=True)
def never_answer(*_): select.select([], [], [])
def show(check, *args, **options):
    try: check(*args, **options)
    except (AssertionError, RunTimeoutError) as error: print("timed out" if "didn't finish" in str(error) else error)
"""


@unittest.skipUnless(os.name == "posix", "needs signals")
class FreezeTests(unittest.TestCase):
    def output_of(self, script):
        return python("-c", PRELUDE + textwrap.dedent(script)).splitlines()

    def test_a_check_whose_threads_all_stop_answering_ends_at_its_timeout(self):
        output = self.output_of("""
            def agent(_):
                threading.Thread(target=never_answer).start()
                never_answer()
            async def async_agent(_): agent(_)
            for make_agent in lambda: agent, lambda: async_agent, never_answer:
                with Harness() as harness: show(harness.assert_isolated, make_agent, timeout=0.3)
        """)
        self.assertEqual(output, ["timed out"] * 3)

    def test_an_awaited_check_ends_though_the_agent_blocks_the_tests_own_loop(self):
        output = self.output_of("""
            async def agent(_): never_answer()
            async def test():
                with Harness() as harness: await harness.assert_isolated_async(lambda: agent, timeout=0.3)
            show(asyncio.run, test())
            print(signal.getsignal(signal.SIGURG) == signal.SIG_DFL)
        """)
        self.assertEqual(output, ["timed out", "True"])

    def test_no_finalizer_runs_while_the_kit_reads_threads(self):
        output = self.output_of("""
            import sys
            from harbortest._waiting import lock
            collections = []
            def is_reading(*_):
                # A tracer such as coverage's allocates between the taking of the lock and the collector's stop.
                collections.append(lock.is_locked_by_me() and sys._getframe(1).f_code.co_filename != lock.__file__)
            gc.callbacks.append(is_reading)
            gc.set_threshold(1, 1000, 1000)
            def agent(_):
                replied = threading.Event()
                threading.Thread(target=lambda: (select.select([], [], [], 0.2), replied.set())).start()
                return replied.wait(600)
            print(run_once(agent, virtual_time=True).output, set(collections), gc.isenabled())
        """)
        self.assertEqual(output, ["True {False} True"])

    def test_a_thread_that_hangs_with_the_clocks_lock_does_not_stop_the_deadline(self):
        output = self.output_of("""
            from harbortest._waiting import lock
            lock._TRY_SECONDS = 0.1
            with Harness() as harness: show(harness.assert_isolated, lambda: lock.locked(never_answer), timeout=0.3)
            print(gc.isenabled())
        """)
        self.assertEqual(output, ["timed out", "True"])

    def test_a_finalizer_may_start_a_task_while_a_context_variable_is_being_set(self):
        output = self.output_of("""
            import contextvars
            variables = [contextvars.ContextVar(str(number)) for number in range(40)]
            class Client:
                def __init__(self): self.cycle = self
                def __del__(self): asyncio.get_running_loop().create_task(asyncio.sleep(0))
            async def agent(_):
                for round in range(3000):
                    gc.set_threshold(1 + round % 7)
                    Client()
                    variables[round % 40].set([round])
                gc.collect()
                await asyncio.sleep(0.01)
                return [each.get()[0] for each in variables] == list(range(2960, 3000))
            print(run_once(agent).output)
        """)
        self.assertEqual(output, ["True"])

    def test_a_wrong_argument_to_a_stored_now_is_a_type_error(self):
        output = self.output_of("""
            now = datetime.datetime.now
            for agent in lambda _: now(tz="UTC"), lambda _: now(1, 2), lambda _: datetime.datetime.now(zone=None):
                print(type(run_once(agent, virtual_time=True, check=False).error).__name__)
        """)
        self.assertEqual(output, ["TypeError"] * 3)

    def test_fifty_ctrl_cs_at_random_moments_crash_nothing(self):
        output = self.output_of("""
            now = datetime.datetime.now
            def tool(text): return text
            def agent(text):
                for _ in range(20): now(), time.sleep(1)
                return tool(text)
            def test():
                with Harness() as harness:
                    harness.watch(tool)
                    harness.run_once(agent, virtual_time=True, inline=True)
                    harness.assert_isolated(lambda: agent, max_scenarios=3)
            test()
            sys.unraisablehook = lambda _: None  # Ctrl-C can fall in a weak reference's callback, and is then lost.
            signal.signal(signal.SIGALRM, signal.default_int_handler)
            random.seed(0)
            for _ in range(50):
                try:
                    signal.setitimer(signal.ITIMER_REAL, random.uniform(0.0001, 0.06))
                    while signal.getitimer(signal.ITIMER_REAL)[0]: test()
                except BaseException:
                    pass
            print(run_once(lambda _: time.sleep(3600) or "survived", virtual_time=True).output)
        """)
        self.assertEqual(output[-1:], ["survived"], output)
