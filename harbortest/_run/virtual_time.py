"""The patches that put a thread's sleeps, timeouts and clock readings on its virtual clock."""

import asyncio
import math
import queue
import selectors
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import get_ident
from types import ModuleType
from typing import Any

from .. import _patches
from .._context.current import in_context
from .._context.real import real
from .._context.run import TestScope
from .._tools.interceptor import interceptors
from .clock import Clock, Signal, Wait, clocks, guests
from .stillness import all_threads

_UNITS_PER_SECOND = {
    name + suffix: scale
    for name in ("time", "monotonic", "perf_counter")
    for suffix, scale in (("", 1), ("_ns", 10**9))
}
_ORIGINALS = {name: real.functions[name] for name in (*_UNITS_PER_SECOND, "sleep")}
_LEFT_ALONE = ("harbortest.", "freezegun", "time_machine")


def _clock_here() -> Clock | None:
    """Return the calling thread's clock. A guest has one only for a job that brought the run's context."""
    me = get_ident()
    return clocks.get(me) or (guests.get(me) if guests and in_context.get().run else None)


class _Reading:
    """Stands in for a clock function. Like a built-in, it doesn't bind as a method."""

    def __init__(self, original: Any, scale: int) -> None:
        self.original, self._scale = original, scale

    def __call__(self) -> Any:
        clock = _clock_here()
        if clock is None:
            return self.original()
        return self.original() + (clock.offset if self._scale == 1 else round(clock.offset * self._scale))


class _Sleep:
    def __init__(self, original: Any) -> None:
        self.original = original

    def __call__(self, seconds: Any, /) -> None:
        clock = _clock_here()
        is_polling_a_child = sys._getframe(1).f_globals.get("__name__") == "subprocess"  # It keeps real time.
        if clock is None or is_polling_a_child or not isinstance(seconds, int | float) or not seconds > 0:
            self.original(seconds)
        else:
            _put_back_after_freezegun()
            wait = Signal()
            wait.is_sleep = True
            clock.wait(wait, seconds)


_stand_ins: list[tuple[str, _Reading | _Sleep]] = []
_holders: dict[str, tuple[int, int, list[str]]] = {}


def _slots_holding(functions: dict[int, Any]) -> Iterator[tuple[ModuleType, str, Any]]:
    """Find the module attributes, ``from time import sleep`` among them, that hold one of ``functions``."""
    relevant = {*functions, *map(id, _ORIGINALS.values())}
    for name, module in sys.modules.copy().items():
        if issubclass(type(module), ModuleType):
            namespace = object.__getattribute__(module, "__dict__")  # Doesn't wake a lazy module.
            known = _holders.get(name)
            if known is None or known[0] != id(module) or known[1] != len(namespace):
                found = {} if name.startswith(_LEFT_ALONE) else namespace.copy()
                attributes = [key for key, value in found.items() if id(value) in relevant or key in _ORIGINALS]
                known = _holders[name] = id(module), len(namespace), attributes
            for attribute in known[2]:
                if id(namespace.get(attribute)) in functions:
                    yield module, attribute, functions[id(namespace[attribute])]


def _install() -> Iterator[_patches.Patch]:
    _stand_ins.append(("sleep", _Sleep(_ORIGINALS["sleep"])))  # A mocked sleep is left to its owner.
    for name, scale in _UNITS_PER_SECOND.items():
        readings = {_ORIGINALS[name], getattr(time, name)}  # The second may be freezegun's.
        _stand_ins.extend((name, _Reading(each, scale)) for each in readings if not isinstance(each, _Reading))
    by_original = {id(each.original): each for _, each in _stand_ins}
    watched = [
        (each, "original", by_original[id(each.original)])
        for each in interceptors.copy().values()
        if id(each.original) in by_original
    ]
    for owner, attribute, stand_in in [*_slots_holding(by_original), *watched]:
        yield _patches.replace(owner, attribute, lambda _, stand_in=stand_in: stand_in)  # type: ignore[misc]
    yield _patches.wrap(threading.Condition, "wait", _wait_on_condition)
    yield _patches.wrap(queue.Queue, "put", _put)
    yield _patches.wrap(asyncio.BaseEventLoop, "call_soon_threadsafe", _call_on_loop)
    yield _patches.wrap(threading.Thread, "join", _join)
    yield _patches.wrap(selectors.DefaultSelector, "select", _select)


def _put_back_after_freezegun() -> None:
    """When freezegun stops, it restores the real functions rather than those that it replaced."""
    for name, stand_in in _stand_ins:
        if getattr(time, name) is stand_in.original:
            setattr(time, name, stand_in)


def _restore_late_imports() -> None:
    for module, attribute, original in _slots_holding({id(each): each.original for _, each in _stand_ins}):
        setattr(module, attribute, original)
    _stand_ins.clear()


patches = _patches.PatchGroup(_install, _restore_late_imports)


@contextmanager
def new_clock(scope: TestScope | None) -> Iterator[Clock]:
    """Open a clock. It starts where the scope's last one ended, so that time never runs backwards."""
    clock = Clock(scope.skipped_seconds if scope else 0.0)
    with patches:
        _put_back_after_freezegun()
        try:
            yield clock
        finally:
            clock.close()
            for each in (scope, scope.test) if scope else ():
                each.skipped_seconds = max(each.skipped_seconds, clock.offset)


def _timeout(timeout: float | None = None) -> float | None:
    return timeout


def _wait_on_condition(wait: Callable[..., bool], condition: Any, args: Any, kwargs: Any) -> bool:
    clock, timeout = _clock_here(), _timeout(*args, **kwargs)
    if clock is None:
        guests.pop(get_ident(), None)
    if clock is None or (timeout is not None and timeout <= 0) or not condition._is_owned():
        return wait(timeout)
    signal = Signal()  # notify() releases it, so the waiter is busy before the notifier can rest.
    condition._waiters.append(signal)
    state = condition._release_save()
    try:
        clock.wait(signal, timeout)
    finally:
        condition._acquire_restore(state)
        if not signal.is_over():
            condition._waiters.remove(signal)
    return signal.is_over()


def _put(put: Callable[..., None], jobs: Any, args: Any, kwargs: Any) -> None:
    """Count as busy a worker from before the run, such as anyio's, that this item is about to wake."""
    clock = _clock_here()
    for waiter in list(jobs.not_empty._waiters.copy())[:1] if clock else ():
        thread = waiter.thread if isinstance(waiter, Signal) else _thread_waiting_on(waiter)
        if clock and thread and thread not in clocks:
            guests[thread] = clock
    put(*args, **kwargs)


def _call_on_loop(call: Callable[..., Any], loop: Any, args: Any, kwargs: Any) -> Any:
    """Work handed to a running loop on real time may be answered at any time, so timeouts stay real."""
    clock = _clock_here()
    if clock is not None and loop._thread_id is not None and loop._thread_id not in clocks:
        clock.patience = math.inf
    return call(*args, **kwargs)


def _thread_waiting_on(lock: object) -> int | None:
    with all_threads() as frames:
        waits = (each for each in frames.items() if each[1].f_code.co_qualname == "Condition.wait")
        return next((thread for thread, frame in waits if frame.f_locals.get("waiter") is lock), None)


class _Join(Wait):
    def __init__(self, thread: threading.Thread, join: Callable[..., None], clock: Clock) -> None:
        self._thread, self._join, self._clock = thread, join, clock

    def block(self, seconds: float | None) -> bool:
        self._join(seconds)
        return not self._thread.is_alive()

    def is_over(self) -> bool:
        return clocks.get(self._thread.ident or 0) is not self._clock  # Ending, or on real time.


def _join(join: Callable[..., None], thread: Any, args: Any, kwargs: Any) -> None:
    clock, timeout = _clock_here(), _timeout(*args, **kwargs)
    if clock is None:
        join(timeout)
    else:
        clock.wait(_Join(thread, join, clock), timeout)


class _Select(Wait):
    """An event loop's wait for its next timer, or for a call from another thread."""

    def __init__(self, select: Callable[..., list[Any]], loop: Any) -> None:
        self._select, self._loop = select, loop
        self.ready: list[Any] = []
        self.is_sleep = any(timer._callback is _END_OF_SLEEP for timer in loop._scheduled[:1])

    def block(self, seconds: float | None) -> bool:
        self.ready = self._select(seconds)
        return bool(self.ready)

    def is_over(self) -> bool:
        return bool(self._select(0))  # Only the loop's own thread takes what is ready.

    def poke(self) -> None:
        with suppress(RuntimeError):
            self._loop._write_to_self()


_END_OF_SLEEP = asyncio.futures._set_result_unless_cancelled  # type: ignore[attr-defined]


def _select(select: Callable[..., list[Any]], selector: Any, args: Any, kwargs: Any) -> list[Any]:
    clock, timeout, loop = _clock_here(), _timeout(*args, **kwargs), asyncio._get_running_loop()
    if clock is None or timeout == 0 or id(selector) != id(getattr(loop, "_selector", None)):
        return select(timeout)
    if len(selector.get_map()) > 1:  # A socket besides the loop's own may bring news at any time.
        return select(timeout)
    _put_back_after_freezegun()
    wait = _Select(select, loop)
    # A loop runs a timer only once it is past, and a frozen clock adds nothing of its own.
    clock.wait(wait, timeout and timeout + 1e-6)
    return wait.ready
