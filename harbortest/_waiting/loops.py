"""The patches that show the clock when an event loop is idle.

Only asyncio's selector loop can be seen into. Any other, such as uvloop's, always counts as busy.

A member's loop is busy outside ``select``, and inside it while it has a callback or an event to
handle. Otherwise it is in I/O if :mod:`.sockets` says so, and else idle until its next timer.

Invariant: a loop's thread is made a member before another member hands it a callback.

Other threads look at a waiting loop under the package's lock. They copy what they iterate over, and
change nothing but the times of its timers.
"""

import asyncio
import math
import selectors
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from threading import get_ident
from typing import Any

from .. import _patches
from .._context.current import in_context
from .._patches.real import real
from .backoff import is_backing_off
from .clock import Clock, clocks, observing_clock
from .sockets import has_sockets, may_hear_from_outside
from .threads import Timer, Wait

_END_OF_SLEEP = asyncio.futures._set_result_unless_cancelled  # type: ignore[attr-defined]
_PAST_THE_TIMER = 1e-6  # A loop runs a timer only once it is past, and a frozen clock adds nothing of its own.
_TURNS_BETWEEN_POLLS = 17  # A prime, so that loops which take turns each get their polls.
_TURNS_BETWEEN_NAPS = 509
_NAP_SECONDS = 0.0001
_SELECTORS = tuple({selectors.DefaultSelector, selectors.SelectSelector})

_loops: weakref.WeakKeyDictionary[Any, Clock] = weakref.WeakKeyDictionary()
"""The loops that have timers on a clock's time."""


def can_observe(loop: object) -> bool:
    """Tell whether the clock can see when this loop is idle."""
    return isinstance(getattr(loop, "_selector", None), _SELECTORS)


def note_loop(loop: object, clock: Clock) -> None:
    """Remember that a loop reads ``clock``."""
    if can_observe(loop):
        _loops[loop] = clock


def add_loop_as_member(loop: Any, clock: Clock) -> None:
    """Make a member of the thread that runs a loop, which is about to be handed work."""
    if can_observe(loop) and (thread := loop._thread_id) is not None:
        _loops[loop] = clock
        clock.add_member(thread)


def return_timers(clock: Clock) -> None:
    """Move loops' timers back to real time, or each would be late by all that ``clock`` has skipped."""

    def shift(loop: Any) -> None:
        for timer in loop._scheduled:
            timer._when -= clock.offset

    for loop, used in _loops.copy().items():
        if used is not clock:
            continue
        del _loops[loop]
        if loop.is_running() and asyncio._get_running_loop() is not loop:
            with suppress(RuntimeError):  # It has just closed.
                loop.call_soon_threadsafe(shift, loop)
        else:
            shift(loop)


class _Select(Wait):
    """An event loop's wait for its next timer, for a socket, or for a call from another thread."""

    needs_polling = False

    def __init__(self, select: Callable[[Any, float | None], list[Any]], loop: Any, seconds: float) -> None:
        self._select = select
        self._loop = loop
        self.events: list[Any] = []
        if loop._scheduled:
            callback = loop._scheduled[0]._callback
            self.is_sleep = callback is _END_OF_SLEEP
            # A timer doesn't say where it was set, so its callback and its length, to a power of two, stand for that.
            self.site = getattr(callback, "__qualname__", None), math.frexp(seconds)[1]

    def is_ready(self) -> bool:
        loop = self._loop
        if self.events or loop._ready:
            return True
        # Only the loop's own thread reads from its sockets, so another thread's look takes nothing away.
        return has_sockets(loop) and bool(self._select(loop._selector, 0))

    def block(self, seconds: float) -> None:
        self.events = self._select(self._loop._selector, None if seconds == math.inf else seconds)

    def wake(self) -> None:
        self._loop._write_to_self()

    def move_back(self, seconds: float) -> None:
        super().move_back(seconds)
        for timer in self._loop._scheduled:
            timer._when -= seconds

    def has_io(self) -> bool:
        loop = self._loop
        return has_sockets(loop) and may_hear_from_outside(loop) and not is_backing_off(loop)

    def timers(self) -> Iterator[Timer]:
        scheduled = self._loop._scheduled.copy()
        for timer in scheduled:
            if not timer.cancelled():
                # The loop's own time may be a frozen one. This wait's deadline is that of its first timer.
                deadline = self.deadline + timer.when() - scheduled[0].when()
                yield Timer(deadline, timer._context.get(in_context))


def _is_members_selector(selector: object) -> bool:
    return get_ident() in clocks and getattr(asyncio._get_running_loop(), "_selector", None) is selector


def _observed_select(patch: _patches.Patch) -> Callable[..., list[Any]]:
    """Return a plain function, since ``wrapt`` would double what the patch adds to each turn of a loop."""
    original: Callable[[Any, float | None], list[Any]] = patch.original
    quick_turns = 0

    def select(selector: Any, timeout: float | None = None) -> list[Any]:
        nonlocal quick_turns
        if timeout == 0:
            quick_turns += 1
            if quick_turns % _TURNS_BETWEEN_NAPS == 0 and _is_members_selector(selector):
                # A poll drops the GIL too briefly for another thread to take it, and restarts that thread's wait
                # for a forced switch. A loop that spins would so keep the director out for seconds.
                real.sleep(_NAP_SECONDS)
            # With no socket but the one that wakes the loop, only a signal can have come, and it can wait a moment.
            if quick_turns % _TURNS_BETWEEN_POLLS and len(selector._fd_to_key) == 1 and _is_members_selector(selector):
                return []
            return original(selector, timeout)
        clock = observing_clock()
        loop = asyncio._get_running_loop()
        if clock is None or not patch or getattr(loop, "_selector", None) is not selector:
            return original(selector, timeout)
        if _loops.get(loop) is not clock:
            _loops[loop] = clock
        seconds = math.inf if timeout is None else timeout + _PAST_THE_TIMER
        wait = _Select(original, loop, seconds)
        clock.wait(wait, seconds)
        if wait.events or not has_sockets(loop):  # Callbacks from other threads are on its queue already.
            return wait.events
        return original(selector, 0)

    return select


def _call_on_loop(call: Callable[..., Any], loop: Any, args: Any, kwargs: Any) -> Any:
    """A loop from before the run, such as a test client's, is being handed work."""
    if clock := observing_clock():
        add_loop_as_member(loop, clock)
    return call(*args, **kwargs)


class _LoopBindings:
    """An ``asyncio.Lock`` binds to a loop when it is first contended. One in a module must outlive that."""

    def __init__(self) -> None:
        self._bound: weakref.WeakSet[Any] = weakref.WeakSet()

    def note(self, get_loop: Callable[[], Any], primitive: Any, args: Any, kwargs: Any) -> Any:
        if primitive._loop is None:
            self._bound.add(primitive)
        return get_loop()

    def release(self) -> None:
        for primitive in self._bound:
            primitive._loop = None


def install() -> Iterator[_patches.Releasable]:
    """Patch the loop's wait, and the way in from other threads."""
    bindings = _LoopBindings()
    yield bindings
    yield _patches.wrap(asyncio.mixins._LoopBoundMixin, "_get_loop", bindings.note)
    for kind in _SELECTORS:
        yield _patches.replace(kind, "select", _observed_select)
    yield _patches.wrap(asyncio.BaseEventLoop, "call_soon_threadsafe", _call_on_loop)
