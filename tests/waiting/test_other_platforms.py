"""What macOS and Windows do differently, imitated on this platform."""

import _socket
import asyncio
import errno
import multiprocessing
import selectors
import socket
import subprocess
import sys
import time
import types
from unittest import mock

from harbortest._run import worker
from harbortest._waiting import observing, sockets
from tests.support import PATIENCE
from tests.waiting.test_virtual_time import HOUR, VirtualTimeCase
from tests.waiting.test_who_is_blocked import poll


class MacTests(VirtualTimeCase):
    def test_time_jumps_over_a_server_that_only_listens(self):
        class Socket(_socket.socket):
            def getsockopt(self, level, option, *args):
                if option == socket.SO_ACCEPTCONN:
                    raise OSError(errno.ENOPROTOOPT, "Protocol not available")
                return super().getsockopt(level, option, *args)

        async def agent():
            async with await asyncio.start_server(print, "127.0.0.1"):
                await asyncio.sleep(HOUR)

        with mock.patch.object(sockets, "_socket", types.SimpleNamespace(socket=Socket)):
            self.assertTakesHours(1, agent)


class WindowsTests(VirtualTimeCase):
    """Its default loop has no selector, its selector watches only sockets, and it can't ask for a process by id."""

    def setUp(self):
        super().setUp()
        for module in worker, observing:
            self.enterContext(mock.patch.object(module, "sys", types.SimpleNamespace(platform="win32")))
        self.enterContext(mock.patch("asyncio.new_event_loop", asyncio.BaseEventLoop))
        self.enterContext(mock.patch("selectors.DefaultSelector", selectors.SelectSelector))
        self.enterContext(mock.patch.object(asyncio.SelectorEventLoop, "_make_subprocess_transport", None))
        self.enterContext(mock.patch.object(observing, "_is_running", None))

    def test_an_async_agent_can_talk_to_a_subprocess_and_sleeps_are_skipped_afterwards(self):
        program = "import sys; print(len(sys.stdin.read())); sys.exit('failed')"

        async def agent():
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            child = await asyncio.create_subprocess_exec(sys.executable, "-c", program, **pipes)
            output, errors = await asyncio.wait_for(child.communicate(b"x" * 500_000), PATIENCE)
            self.assertEqual((output.strip(), errors.strip(), child.returncode), (b"500000", b"failed", 1))
            await asyncio.sleep(HOUR)

        self.assertTakesHours(1, agent)

    def test_a_program_that_is_missing_raises_as_usual(self):
        with self.assertRaises(FileNotFoundError):
            self.run_virtually(lambda: asyncio.create_subprocess_exec("no-such-program"))

    def test_a_child_keeps_time_real_only_until_it_ends(self):
        def with_popen():
            with subprocess.Popen([sys.executable, "-c", "import time; time.sleep(0.3)"]) as child:
                self.assertEqual(poll(lambda: child.poll() is not None), "done")
            time.sleep(HOUR)

        def with_multiprocessing():
            child = multiprocessing.get_context("spawn").Process(target=int)
            child.start()
            self.assertEqual(poll(lambda: not child.is_alive()), "done")
            time.sleep(HOUR)

        self.assertTakesHours(1, with_popen)
        self.assertTakesHours(1, with_multiprocessing)
