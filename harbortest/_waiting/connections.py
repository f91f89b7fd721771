"""Connections to a server that runs on a thread of this process.

A wait on a socket is I/O, and so keeps time real. But where the other end is a loop that the model can
see into, nothing is outside it: the wait is one for another thread.

Invariant: a known server's thread is admitted before a member's bytes are sent to it, so it is busy
from then on. A server is not known before its first request, and until then its client is in I/O.

There is no lock but the clock's. Only a connection's sender writes its entry in ``_senders``.
"""

import asyncio
import math
import select
import socket
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from .. import _patches
from .._context.current import current_origin
from .._context.real import real
from .._context.run import Origin
from .blocking import wait_until
from .clock import Clock, observing_clock
from .loops import admit_loop, can_observe, local_servers, loopback_ports

_FIRST_REQUEST_SECONDS = 1.0  # A server that has not read a request by then is taken to be outside the process.
_LOOK_SECONDS = 0.002  # Little beside a request, and long enough to leave the server a core.

_senders: dict[int, tuple[weakref.ref[Origin], Clock | None]] = {}
"""By a connection's port on the client's side, who last sent on it."""


def accept_request(client_port: int, server_port: int) -> Origin | None:
    """Note that the calling thread serves a port, and return who sent the request that it has read."""
    loop = asyncio.get_running_loop()
    sender, clock = _senders.get(client_port, (None, None))
    if can_observe(loop):
        if clock is not None:
            admit_loop(loop, clock)
        local_servers[server_port] = loop
    return None if sender is None else sender()


def _send(send: Callable[..., Any], connection: Any, args: Any, kwargs: Any) -> Any:
    if ports := loopback_ports(connection):
        clock = observing_clock()
        _senders[ports[0]] = weakref.ref(current_origin()), clock
        if clock is not None and (loop := local_servers.get(ports[1])) is not None:
            admit_loop(loop, clock)
    return send(*args, **kwargs)


def _receive(receive: Callable[..., Any], connection: Any, args: Any, kwargs: Any) -> Any:
    timeout = connection.gettimeout()
    if timeout != 0 and observing_clock() and (ports := loopback_ports(connection)):

        def is_readable(seconds: float = 0) -> bool:
            try:
                return bool(select.select([connection], [], [], None if seconds == math.inf else seconds)[0])
            except (OSError, ValueError):  # It is closed, or its number is too high: the real call will tell.
                return True

        # A server becomes known only once it has read its first request.
        end = real.monotonic() + min(_FIRST_REQUEST_SECONDS, (timeout or math.inf) / 10)
        while ports[1] not in local_servers and real.monotonic() < end and not is_readable(_LOOK_SECONDS):
            pass
        if ports[1] in local_servers and not wait_until(is_readable, is_readable, timeout or math.inf):
            raise TimeoutError("timed out")
    return receive(*args, **kwargs)


def install() -> Iterator[_patches.Patch]:
    """Patch the ways to send and to receive."""
    for name in ("send", "sendall", "sendmsg"):
        if hasattr(socket.socket, name):
            yield _patches.wrap(socket.socket, name, _send)
    for name in ("recv", "recv_into"):
        yield _patches.wrap(socket.socket, name, _receive)
