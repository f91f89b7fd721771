"""Which sockets of an event loop could bring news from outside the process, and so keep time real."""

import _socket
import select
import selectors
import socket
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

local_servers: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
"""By port, the loops of this process that serve it and that the clock can see into."""

idle_tests: list[Callable[[object], bool]] = []
"""Each tells whether a protocol is one that it knows, and expects nothing from its socket."""


def loopback_ports(connection: _socket.socket) -> tuple[int, int] | None:
    """Return the near and the far port of a connection over loopback."""
    with suppress(OSError):
        if connection.family in (socket.AF_INET, socket.AF_INET6):
            far_host, far_port = connection.getpeername()[:2]
            if far_host in ("127.0.0.1", "::1"):
                return connection.getsockname()[1], far_port
    return None


def is_readable(connection: socket.socket, seconds: float | None = 0) -> bool:
    """Tell whether a read would return at once, after waiting up to ``seconds`` of real time for that."""
    try:
        return bool(select.select([connection], [], [], seconds)[0])
    except (OSError, ValueError):  # It is closed, or its number is too high: the real call will tell.
        return True


def has_sockets(loop: Any) -> bool:
    """Tell whether a loop watches anything but the socket with which other threads wake it."""
    return len(loop._selector._fd_to_key) > 1


def may_hear_from_outside(loop: Any) -> bool:
    """Tell whether a loop watches a socket or a pipe whose other end is not a thread of this process."""
    for key in loop._selector._fd_to_key.copy().values():
        if key.fd != loop._ssock.fileno() and not _is_known_to_be_idle(loop, key) and not _is_local(key):
            return True
    return False


def _is_known_to_be_idle(loop: Any, key: selectors.SelectorKey) -> bool:
    transport = loop._transports.get(key.fd)
    return transport is not None and any(is_idle(transport.get_protocol()) for is_idle in idle_tests.copy())


def _is_local(key: selectors.SelectorKey) -> bool:
    """Tell a socket that only listens, or that leads to or from a local server."""
    try:
        view = _socket.socket(fileno=key.fd)
    except OSError:  # A pipe.
        return False
    try:
        return _is_listening(view, key) or any(port in local_servers for port in loopback_ports(view) or ())
    finally:
        view.detach()


def _is_listening(view: _socket.socket, key: selectors.SelectorKey) -> bool:
    """macOS won't say, with ``SO_ACCEPTCONN``. But no other stream without a peer is watched only for reading."""
    if view.type != socket.SOCK_STREAM or key.events != selectors.EVENT_READ:
        return False
    try:
        view.getpeername()
    except OSError:
        return True
    return False
