"""The patches that show the model when an event loop is idle.

Only asyncio's selector loop can be seen into. Any other, such as uvloop's, always counts as busy.

A member's loop is *busy* outside ``select``, and inside it while it has a callback or an event to
handle. Otherwise it is *in I/O* if it watches a socket or pipe that something outside the model could
write to, and else *idle* until its next timer.

Invariant: a loop's thread is admitted before a member hands it a callback.

There is no lock but the clock's, under which other threads look at a waiting loop. They change
nothing, and copy what they iterate over.
"""

import _socket
import asyncio
import math
import selectors
import socket
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from .. import _patches
from .backoff import is_backing_off
from .clock import Clock, observing_clock
from .threads import Wait
from .time_functions import put_back_after_freezegun

_END_OF_SLEEP = asyncio.futures._set_result_unless_cancelled  # type: ignore[attr-defined]
_PAST_THE_TIMER = 1e-6  # A loop runs a timer only once it is past, and a frozen clock adds nothing of its own.

_loops: weakref.WeakKeyDictionary[Any, Clock] = weakref.WeakKeyDictionary()
"""The loops that have timers on a clock's time."""

local_servers: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
"""By port, the loops of this process that serve it and that the model can see into."""

idle_tests: list[Callable[[object], bool]] = []
"""Each tells whether a protocol is one that it knows, and expects nothing from its socket."""


def can_observe(loop: object) -> bool:
    """Tell whether the model can see when this loop is idle."""
    return isinstance(loop, asyncio.SelectorEventLoop)


def note_loop(loop: object, clock: Clock) -> None:
    """Remember that a loop reads ``clock``."""
    if can_observe(loop):
        _loops[loop] = clock


def admit_loop(loop: Any, clock: Clock) -> None:
    """Make a member of the thread that runs a loop, which is about to be handed work."""
    if can_observe(loop) and (thread := loop._thread_id) is not None:
        note_loop(loop, clock)
        clock.admit(thread)


def return_timers(clock: Clock) -> None:
    """Move loops' timers back to real time, or each would be late by all that ``clock`` has skipped."""

    def shift(loop: Any) -> None:
        for timer in loop._scheduled:
            timer._when -= clock.offset

    for loop in [loop for loop, used in _loops.copy().items() if used is clock]:
        del _loops[loop]
        if loop.is_running() and asyncio._get_running_loop() is not loop:
            with suppress(RuntimeError):  # It has just closed.
                loop.call_soon_threadsafe(shift, loop)
        else:
            shift(loop)


class _Select(Wait):
    """An event loop's wait for its next timer, for a socket, or for a call from another thread."""

    def __init__(self, select: Callable[[float], list[Any]], loop: Any, seconds: float) -> None:
        self._select, self._loop = select, loop
        self.events: list[Any] = []
        self.is_ready = self._has_work
        if loop._scheduled:
            timer = loop._scheduled[0]
            self.is_sleep = timer._callback is _END_OF_SLEEP
            # A timer doesn't say who set it, so its callback and its length, to a power of two, stand for that.
            self.site = getattr(timer._callback, "__code__", None), math.frexp(seconds)[1]

    def _has_work(self) -> bool:
        # Only the loop's own thread reads from its sockets, so another thread's look takes nothing away.
        return bool(self.events or self._loop._ready or (self._sockets() and self._select(0)))

    def _sockets(self) -> list[int]:
        registered = self._loop._selector._fd_to_key.copy()
        return [descriptor for descriptor in registered if descriptor != self._loop._ssock.fileno()]

    def block(self, seconds: float) -> None:
        self.events = self._select(seconds)

    def wake(self) -> None:
        self._loop._write_to_self()

    def has_io(self) -> bool:
        is_open = not all(self._is_idle(descriptor) or _is_quiet(descriptor) for descriptor in self._sockets())
        return is_open and not is_backing_off(self._loop)

    def _is_idle(self, descriptor: int) -> bool:
        transport = self._loop._transports.get(descriptor)
        return transport is not None and any(is_idle(transport.get_protocol()) for is_idle in idle_tests.copy())


def loopback_ports(connection: _socket.socket) -> tuple[int, int] | None:
    """Return the near and the far port of a connection over loopback."""
    with suppress(OSError):
        if connection.family in (socket.AF_INET, socket.AF_INET6):
            host, port = connection.getpeername()[:2]
            return (connection.getsockname()[1], port) if host in ("127.0.0.1", "::1") else None
    return None


def _is_quiet(descriptor: int) -> bool:
    """Tell a socket that only listens, or that leads to or from a local server. Threads are at its other end."""
    try:
        view = _socket.socket(fileno=descriptor)
    except OSError:  # A pipe.
        return False
    try:
        if view.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            return True
        return any(port in local_servers for port in loopback_ports(view) or ())
    except OSError:
        return False
    finally:
        view.detach()


def _select(select: Callable[..., list[Any]], selector: Any, args: Any, kwargs: Any) -> list[Any]:
    clock, loop = observing_clock(), asyncio._get_running_loop()
    if clock is None or kwargs or args == (0,) or getattr(loop, "_selector", None) is not selector:
        return select(*args, **kwargs)
    note_loop(loop, clock)
    put_back_after_freezegun()
    seconds = math.inf if args[0] is None else args[0] + _PAST_THE_TIMER
    wait = _Select(select, loop, seconds)
    clock.wait(wait, seconds)
    return wait.events or select(0)


def _call_on_loop(call: Callable[..., Any], loop: Any, args: Any, kwargs: Any) -> Any:
    """Admit the thread of a loop from before the run, such as a test client's, that is being handed work."""
    if clock := observing_clock():
        admit_loop(loop, clock)
    return call(*args, **kwargs)


class _LoopBindings:
    """An ``asyncio.Lock`` binds to a loop when it is first contended. One in a module must outlive that."""

    def __init__(self) -> None:
        self._bound: weakref.WeakSet[Any] = weakref.WeakSet()
        self._patch = _patches.wrap(asyncio.mixins._LoopBoundMixin, "_get_loop", self._note)

    def _note(self, get_loop: Callable[[], Any], primitive: Any, args: Any, kwargs: Any) -> Any:
        if primitive._loop is None:
            self._bound.add(primitive)
        return get_loop()

    def release(self) -> None:
        self._patch.release()
        for primitive in self._bound:
            primitive._loop = None


def install() -> Iterator[_patches.Releasable]:
    """Patch the loop's wait, and the way in from other threads."""
    yield _LoopBindings()
    yield _patches.wrap(selectors.DefaultSelector, "select", _select)
    yield _patches.wrap(asyncio.BaseEventLoop, "call_soon_threadsafe", _call_on_loop)
