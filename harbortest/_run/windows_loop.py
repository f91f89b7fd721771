"""A selector loop that can start subprocesses on Windows.

The clock can see only into a selector loop, and on Windows that can watch sockets but no pipes. So
threads copy each of a child's pipes to or from a socket, and the loop is given the socket.
"""

import asyncio
import socket
import subprocess
import threading
from asyncio.base_subprocess import BaseSubprocessTransport
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

from .._context.spawning import KitThread

_CHUNK_BYTES = 65536


class LoopWithSubprocesses(asyncio.SelectorEventLoop):
    """It fills in the three methods that asyncio leaves to a platform's own loop."""

    async def _make_subprocess_transport(self, protocol: Any, *args: Any, **options: Any) -> BaseSubprocessTransport:
        is_connected = self.create_future()
        options["waiter"] = is_connected
        transport = _Transport(self, protocol, *args, **options)
        try:
            await is_connected
        except BaseException:
            transport.close()
            raise
        return transport

    def _make_read_pipe_transport(self, pipe: Any, protocol: Any, waiter: Any = None, extra: Any = None) -> Any:
        return self._make_socket_transport(pipe, protocol, waiter, extra=extra)  # type: ignore[attr-defined]

    def _make_write_pipe_transport(self, pipe: Any, protocol: Any, waiter: Any = None, extra: Any = None) -> Any:
        protocol.eof_received = lambda: False  # A socket's transport asks this when the child closes its input.
        return self._make_read_pipe_transport(pipe, protocol, waiter, extra)


class _Transport(BaseSubprocessTransport):
    def _start(
        self, args: Any, shell: bool, stdin: Any, stdout: Any, stderr: Any, bufsize: Any, **options: Any
    ) -> None:
        child: Any = subprocess.Popen(
            args, shell=shell, stdin=stdin, stdout=stdout, stderr=stderr, bufsize=0, **options
        )
        self._proc = child
        child.stdin = _as_socket(child.stdin, _copy_to_child)
        child.stdout = _as_socket(child.stdout, _copy_from_child)
        child.stderr = _as_socket(child.stderr, _copy_from_child)
        # No KitThread: as a member of the clock, it keeps time real until the loop has been told of the exit.
        threading.Thread(target=self._report_exit, args=[child], daemon=True).start()

    def _report_exit(self, child: "subprocess.Popen[bytes]") -> None:
        status = child.wait()
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._process_exited, status)


def _as_socket(pipe: IO[bytes] | None, copy: Callable[[IO[bytes], socket.socket], None]) -> socket.socket | None:
    if pipe is None:
        return None
    for_loop, for_thread = socket.socketpair()
    for_loop.setblocking(False)
    for_thread.setblocking(True)

    def copy_until_closed() -> None:
        with suppress(OSError), pipe, for_thread:
            copy(pipe, for_thread)

    KitThread(target=copy_until_closed, name="harbortest pipe", daemon=True).start()
    return for_loop


def _copy_to_child(pipe: IO[bytes], source: socket.socket) -> None:
    while data := source.recv(_CHUNK_BYTES):
        while data:
            data = data[pipe.write(data) :]


def _copy_from_child(pipe: IO[bytes], target: socket.socket) -> None:
    while data := pipe.read(_CHUNK_BYTES):
        target.sendall(data)
