"""What only a process of its own can show: signals, exit, the debugger and caps on resources."""

import os
import signal
import subprocess
import sys
import textwrap
import unittest
from pathlib import Path

import harbortest

from ..support import PATIENCE

PRELUDE = """
import asyncio, resource, signal, threading
from concurrent.futures import ThreadPoolExecutor
from harbortest import *
signal.signal(signal.SIGINT, signal.default_int_handler)
def tool(): pass
async def async_tool(): pass
def hang(_=None):
    print("hanging", flush=True)
    threading.Event().wait()
def show(call):
    try: call()
    except HarborError as error: print(type(error).__name__)
"""


@unittest.skipUnless(os.name == "posix", "needs signals and resource limits")
class ProcessTests(unittest.TestCase):
    def start(self, script):
        process = subprocess.Popen(
            [sys.executable, "-c", PRELUDE + textwrap.dedent(script)],
            cwd=Path(harbortest.__file__).parents[1],
            env={**os.environ, "PYTHONBREAKPOINT": "pdb.set_trace"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def words_of(self, process, input=None):
        output, errors = process.communicate(input, timeout=PATIENCE * 2)
        self.assertEqual(process.returncode, 0, errors)
        return output.split()

    def test_ctrl_c_stops_a_run_and_an_exploration(self):
        for call in [
            "run_once(hang, timeout=None)",
            "run_once(lambda _: asyncio.to_thread(hang), timeout=None)",
            "h.assert_isolated(lambda: hang, timeout=None)",
            "h.assert_survives_faults(lambda: h.run_once(hang, timeout=None), timeout=None)",
        ]:
            with self.subTest(call):
                process = self.start(f"with Harness() as h: {call}")
                self.assertEqual(process.stdout.readline(), "hanging\n")
                process.send_signal(signal.SIGINT)
                self.assertIn("KeyboardInterrupt", process.communicate(timeout=PATIENCE)[1])

    def test_a_hung_agent_does_not_block_exit(self):
        process = self.start("""
            show(lambda: run_once(hang, timeout=0.2))
            show(lambda: run_once(lambda _: ThreadPoolExecutor().submit(hang).result(), timeout=0.5))
        """)
        self.assertEqual("".join(self.words_of(process)).count("RunTimeoutError"), 2)

    def test_a_garbage_collection_cannot_deadlock_a_look_at_the_threads(self):
        process = self.start("""
            import gc, pdb, sys
            # This takes the interpreter's lock on its list of threads, as starting a thread does.
            gc.callbacks.append(lambda *_: sys._current_exceptions())
            gc.set_threshold(1)
            for virtual_time in False, True:
                show(lambda: run_once(lambda _: threading.Event().wait(), timeout=0.3, virtual_time=virtual_time))
            print(gc.isenabled())
        """)
        self.assertEqual(self.words_of(process), ["RunTimeoutError", "RunTimeoutError", "True"])

    def test_a_garbage_collection_cannot_crash_a_look_at_a_running_thread(self):
        process = self.start("""
            import gc, pdb, time
            def dive(depth):  # Deep enough that Python frees the memory of its frames on the way up.
                return dive(depth - 1) if depth else time.sleep(0)
            def agent(_):
                while True: dive(800), emit("surfaced")
            def let_others_run(*_):
                if threading.current_thread() is threading.main_thread(): time.sleep(0)
            gc.callbacks.append(let_others_run)
            gc.set_threshold(50)
            for _ in range(5): show(lambda: run_once(agent, timeout=0.1))
        """)
        self.assertEqual(self.words_of(process), ["RunTimeoutError"] * 5)

    @unittest.skipIf(getattr(sys, "_is_gil_enabled", lambda: True)(), "only with no GIL")
    def test_a_look_for_a_debugger_cannot_crash_threads_that_run_meanwhile(self):
        process = self.start("""
            from harbortest._run.deadline import _has_prompt  # A deadline looks too seldom to meet the race.
            done = threading.Event()
            def look():
                while not done.is_set(): _has_prompt()
            threading.Timer(5, done.set).start()
            (looker := threading.Thread(target=look)).start()
            with Harness() as harness:
                harness.catalog.register(lambda text: text, name="echo")
                while not done.is_set(): harness.assert_isolated(lambda: lambda text: call_tool("echo", text))
            looker.join(), print("finished")
        """)
        self.assertEqual(self.words_of(process), ["finished"])

    def test_a_breakpoint_pauses_the_deadline(self):
        process = self.start("""
            import pdb
            def agent(_):
                breakpoint()
                return "finished"
            print(run_once(agent, timeout=2).output)
        """)
        self.assertIn("finished", self.words_of(process, "!threading.Event().wait(2.5)\ncontinue\n"))

    def test_limits_stop_an_agent_that_swallows_everything_within_caps_on_memory_and_time(self):
        process = self.start("""
            resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
            resource.setrlimit(resource.RLIMIT_CPU, (40, 40))
            def swallow(kind):
                while True:
                    try: tool()
                    except kind: pass
            async def swallow_async(kind):
                while True:
                    try: await async_tool()
                    except kind: pass
            for kind in Exception, BaseException:
                with Harness(limits=None if kind is Exception else Limits(calls=100)) as h:
                    h.watch(tool, async_tool)
                    few = {"limits": Limits(calls=100), "timeout": None, "check": False}
                    show(lambda: h.run_once(swallow, kind, timeout=None, check=False))
                    show(lambda: h.run_once(lambda _: ThreadPoolExecutor().submit(swallow, kind).result(), **few))
                    show(lambda: h.run_once(swallow_async, kind, **few))
                    show(lambda: asyncio.run(h.run_once_async(swallow_async, kind, **few)))
        """)
        self.assertEqual(self.words_of(process), ["LimitExceededError"] * 8)
