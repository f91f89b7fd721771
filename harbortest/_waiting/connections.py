"""Connections to a server that runs on a thread of this process.

A wait on a socket is I/O, and so keeps time real. But where the other end is a loop that the clock can
see into, nothing is outside it: the wait is one for another thread.

Invariant: a known server's thread is made a member before a member's bytes are sent to it, so it is busy
from then on. A server is not known before its first request, and until then its client is in I/O.

There is no lock but the clock's. Only a connection's sender writes its entry in ``_senders``.
"""

import asyncio
import math
import socket
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from .. import _patches
from .._context.current import current_origin
from .._context.run import Origin
from .._patches.real import real
from .blocking import wait_until
from .clock import Clock, observing_clock
from .loops import add_loop_as_member, can_observe
from .sockets import is_readable, local_servers, loopback_ports

_SOCKET = socket.socket  # A test may put a mock or a guard in its place.
_FIRST_REQUEST_SECONDS = 1.0  # A server that has not read a request by then is taken to be outside the process.
_POLL_SECONDS = 0.002  # Little beside a request, and long enough to leave the server a core.

_senders: dict[int, tuple[weakref.ref[Origin], Clock | None]] = {}
"""By a connection's port on the client's side, who last sent on it."""


def accept_request(client_port: int, server_port: int) -> Origin | None:
    """Note that the calling thread serves a port, and return who sent the request that it has read."""
    loop = asyncio.get_running_loop()
    sender, clock = _senders.get(client_port, (None, None))
    if can_observe(loop):
        if clock is not None:
            add_loop_as_member(loop, clock)
        local_servers[server_port] = loop
    if sender is None:
        return None
    return sender()


def _send(send: Callable[..., Any], connection: Any, args: Any, kwargs: Any) -> Any:
    if ports := loopback_ports(connection):
        clock = observing_clock()
        _senders[ports[0]] = weakref.ref(current_origin()), clock
        if clock is not None and (loop := local_servers.get(ports[1])) is not None:
            add_loop_as_member(loop, clock)
    return send(*args, **kwargs)


def _receive(receive: Callable[..., Any], connection: Any, args: Any, kwargs: Any) -> Any:
    timeout = connection.gettimeout()
    if timeout != 0 and observing_clock() and (ports := loopback_ports(connection)):
        _wait_for_reply(connection, ports[1], timeout or math.inf)
    return receive(*args, **kwargs)


def _wait_for_reply(connection: socket.socket, server_port: int, timeout: float) -> None:
    """If the server is a local one, wait on the clock. Otherwise leave the wait to the real call."""
    # A server becomes known only once it has read its first request.
    end = real.monotonic() + min(_FIRST_REQUEST_SECONDS, timeout / 10)
    while server_port not in local_servers:
        if real.monotonic() >= end or is_readable(connection, _POLL_SECONDS):
            return

    def wait_for_real(seconds: float) -> bool:
        return is_readable(connection, None if seconds == math.inf else seconds)

    if not wait_until(lambda: is_readable(connection), wait_for_real, timeout):
        raise TimeoutError("timed out")


def install() -> Iterator[_patches.Patch]:
    """Patch the ways to send and to receive."""
    for name in ("send", "sendall", "sendmsg"):
        if hasattr(_SOCKET, name):
            yield _patches.wrap(_SOCKET, name, _send)
    for name in ("recv", "recv_into"):
        yield _patches.wrap(_SOCKET, name, _receive)
