import asyncio
import contextlib
import pathlib
import sys
import tempfile
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from harbortest import RunTimeoutError, emit, run_once, run_once_async

from ..support import PATIENCE


def hang_message(run):
    """Return the timeout's message, with a longer deadline if a loaded machine hadn't got the agent to hang."""
    for timeout in 0.1, 1, 10:
        try:
            run(timeout)
        except RunTimeoutError as error:
            if "# hangs" in str(error):
                return str(error)
    raise AssertionError("no timeout showed the line that hangs")


class DeadlineTests(unittest.TestCase):
    def setUp(self):
        self.gate = threading.Event()
        self.addCleanup(self.release, set(threading.enumerate()))

    def release(self, before):
        self.gate.set()
        for thread in set(threading.enumerate()) - before:
            thread.join(PATIENCE)
            self.assertFalse(thread.is_alive())

    def block(self, _=None):
        emit("waiting")
        self.gate.wait()  # hangs

    def test_a_hung_agent_is_shown_with_its_stack_and_events(self):
        async def waits(_):
            emit("waiting")
            await asyncio.Future()  # hangs

        async def streams(_):
            emit("waiting")
            yield await asyncio.Future()  # hangs

        async def blocks_its_loop(_):
            self.block()

        async def gathers(_):
            await asyncio.gather(waits(_))

        async def swallows_cancellation(_):
            emit("waiting")
            while not self.gate.is_set():
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.to_thread(self.gate.wait)  # hangs

        def waits_for_a_job(_):
            with ThreadPoolExecutor() as pool:
                pool.submit(self.block)

        def recurses(depth):
            return self.block() if depth == 30 else recurses(depth + 1)

        agents = self.block, waits, streams, blocks_its_loop, gathers, swallows_cancellation, waits_for_a_job, recurses
        for agent in agents:
            with self.subTest(agent.__name__):
                message = hang_message(lambda timeout, agent=agent: run_once(agent, 0, timeout=timeout, check=False))
                self.assertRegex(message, rf"(?s)raise timeout=.*in {agent.__name__}\n.*Its events:.*waiting")
                self.assertNotIn("lifecycle.py", message)
                self.assertLess(message.count("File "), 20)

    def test_the_time_that_a_thread_takes_to_start_is_not_the_agents(self):
        def start_slowly(*_):
            sys.setprofile(None)
            self.gate.wait(1.5)

        self.addCleanup(threading.setprofile, threading.getprofile())
        threading.setprofile(start_slowly)
        self.assertEqual(run_once(str, 17, timeout=1).output, "17")

    def test_imports_that_make_progress_are_no_hang(self):
        def agent(_):
            for number in range(15):
                self.gate.wait(0.1)
                sys.modules[f"slow_to_import_{number}"] = unittest
            return "imported"

        with mock.patch.dict(sys.modules):
            self.assertEqual(run_once(agent, timeout=1).output, "imported")

    def test_one_module_that_is_slow_to_import_is_no_hang(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        pathlib.Path(folder, "slow_to_load.py").write_text("import time; time.sleep(1.5)")
        with mock.patch.dict(sys.modules), mock.patch.object(sys, "path", [folder, *sys.path]):
            self.assertEqual(run_once(__import__, "slow_to_load", timeout=0.5).output.__name__, "slow_to_load")

    def test_a_timeout_is_no_timeout_error(self):
        self.assertFalse(issubclass(RunTimeoutError, TimeoutError))

    def test_an_abandoned_agent_is_stopped_at_its_next_kit_call(self):
        steps = []

        def agent(_):
            steps.append(threading.current_thread())
            self.gate.wait()  # hangs
            with contextlib.suppress(Exception):
                emit("late")
            steps.append("went on")

        hang_message(lambda timeout: run_once(agent, timeout=timeout))
        self.gate.set()
        steps[0].join(PATIENCE)
        self.assertNotIn("went on", steps)

    def test_on_the_callers_loop_an_agent_that_swallows_cancellation_is_ended(self):
        async def stubborn(_):
            while True:
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.Future()  # hangs

        async def gathers(_):
            await asyncio.gather(stubborn(_))

        async def main(agent, timeout):
            try:
                await run_once_async(agent, timeout=timeout)
            finally:
                self.assertEqual(asyncio.all_tasks(), {asyncio.current_task()})

        for agent in stubborn, gathers:
            with self.subTest(agent.__name__):
                message = hang_message(lambda timeout, agent=agent: asyncio.run(main(agent, timeout)))
                self.assertIn("in stubborn", message)
