"""The patches that show the clock each way in which a thread waits for another, or sleeps.

``Event``, ``Condition``, ``Semaphore``, ``Queue`` and ``Future`` all wait on a plain lock in the end,
so the lock stands for them. A method that was bound before the patch is not seen, and counts as busy.

A member waits on its clock. Any other thread really waits, and is listed in ``outsiders`` meanwhile.
So does a thread that ceases to be a member during its wait, for the time that is left.

Invariant: a lock or an item is taken only after the wait on the clock has ended. If another thread
has taken it first, the wait begins again.

Lock order: the clock's lock is taken under any of the user's. ``is_ready`` is called under the
clock's, so it only looks, and never blocks.
"""

import _thread
import math
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import Empty, Queue, SimpleQueue
from threading import Thread
from typing import Any

from .. import _patches
from .._context.current import current_origin, hooks_of
from .._context.hooks import SLEEP, TIMEOUT
from .._context.sites import calling_site, name_site
from .._patches.places import BuiltinMethod
from .._patches.real import real
from . import outsiders
from .clock import clocks, observing_clock
from .lock import locked
from .threads import Wait, WaitUntil, as_lock_timeout

_Lock: Any = _thread.LockType
_RLock: Any = _thread.RLock
_real_get = SimpleQueue.get

_waiting_threads: dict[object, int] = {}
"""By lock, the last thread to wait for it, as a member or not. A ``Condition`` has a lock for each waiter."""


def wait_until(
    is_ready: Callable[[], bool], attempt: Callable[[float], bool], seconds: float, moment: str = TIMEOUT
) -> bool:
    """Wait where the clock can see it. ``attempt(seconds)`` is the real wait, and tells whether it succeeded."""
    while clock := observing_clock():
        wait = WaitUntil(is_ready)
        wait.is_sleep = moment == SLEEP
        wait.origin = current_origin()
        hooks = hooks_of(wait.origin)
        site = None
        if seconds < math.inf:
            site = wait.site = calling_site(1)
        if hooks is not None and site is not None and wait.is_sleep:
            hooks.stop(SLEEP, name_site(site))
        seconds = clock.wait(wait, seconds)
        if hooks is not None:
            hooks.wait_while_paused()
        if not wait.is_sleep and attempt(0):
            return True
        if seconds <= 0:
            if hooks is not None and site is not None and not wait.is_sleep:
                hooks.stop(TIMEOUT, name_site(site))
            return False
    with outsiders.Blocked(is_ready, has_timeout=seconds < math.inf):
        return attempt(seconds)


def sleep(seconds: Any, /) -> None:
    """Do as ``time.sleep`` does, on the calling thread's clock."""
    # Popen.wait polls with sleeps. Its child keeps real time, even one from before the run, which the clock misses.
    is_polling_a_child = sys._getframe(2).f_globals.get("__name__") == "subprocess"
    if is_polling_a_child or not isinstance(seconds, int | float) or not 0 < seconds < math.inf:
        real.sleep(seconds)
    else:
        wait_until(lambda: False, _really_sleep, seconds, SLEEP)


def _really_sleep(seconds: float) -> bool:
    real.sleep(seconds)
    return False


def _observed_acquire(acquire: Callable[..., bool], is_free: Callable[[Any], bool]) -> Callable[..., bool]:
    def observed(lock: Any, blocking: bool = True, timeout: float = -1) -> bool:
        if not blocking or not (timeout == -1 or 0 < timeout <= threading.TIMEOUT_MAX):
            return acquire(lock, blocking, timeout)
        if acquire(lock, False):
            return True
        _waiting_threads[lock] = threading.get_ident()
        try:
            return wait_until(
                lambda: is_free(lock),
                lambda left: acquire(lock, True, as_lock_timeout(left)),
                math.inf if timeout == -1 else timeout,
            )
        finally:
            _waiting_threads.pop(lock, None)

    return observed


def _observed_get(jobs: Any, block: bool = True, timeout: float | None = None) -> Any:
    if not block or not (timeout is None or timeout > 0):
        return _real_get(jobs, block, timeout)
    taken = []

    def attempt(left: float) -> bool:
        with suppress(Empty):
            taken.append(_real_get(jobs, left > 0, None if left == math.inf else left))
        return bool(taken)

    if attempt(0) or wait_until(lambda: not jobs.empty(), attempt, timeout or math.inf):
        return taken.pop()
    raise Empty


def _join(join: Callable[..., None], thread: Any, args: Any, kwargs: Any) -> None:
    clock = observing_clock()
    timeout = _timeout(*args, **kwargs)
    if clock is None or thread.ident in (None, threading.get_ident()):
        return join(timeout)

    def is_ending_or_outside() -> bool:
        return thread.ident not in clock.threads.states or thread not in threading._active.values()  # type: ignore[attr-defined]

    wait = WaitUntil(is_ending_or_outside)
    wait.origin = current_origin()
    left = clock.wait(wait, math.inf if timeout is None else timeout)
    if hooks := hooks_of(wait.origin):
        hooks.wait_while_paused()
    with clock.unobserved():  # What is left of the wait is brief, or is for an outsider.
        return join(None if left == math.inf else left)


def _timeout(timeout: float | None = None) -> float | None:
    """Take the arguments of ``Thread.join``."""
    return timeout


def _put(put: Callable[..., None], jobs: Any, args: Any, kwargs: Any) -> None:
    """Make a member of the worker from before the run, such as anyio's, that this item is about to wake."""
    if (clock := observing_clock()) and (waiters := jobs.not_empty._waiters.copy()):
        thread = _waiting_threads.get(waiters[0]) or outsiders.thread_waiting_on(waiters[0])
        if thread and thread != threading.main_thread().ident:
            clock.add_member(thread)
    put(*args, **kwargs)


@locked
def is_waiting(thread: int) -> bool:
    """Tell whether a thread is known to be in a wait that has not ended."""
    clock = clocks.get(thread)
    if clock is not None and isinstance(state := clock.threads.states.get(thread), Wait):
        return not state.is_ready()
    return outsiders.is_idle(thread)


_acquire_lock = _observed_acquire(_Lock.acquire, lambda lock: not lock.locked())
# Before Python 3.14, only its repr tells whether an RLock is held.
_acquire_rlock = _observed_acquire(_RLock.acquire, lambda lock: repr(lock).startswith("<unlocked"))


def install() -> Iterator[_patches.Releasable]:
    """Patch the ways to wait."""
    for name in ("acquire", "__enter__"):
        yield _patches.put(BuiltinMethod(_Lock, name), _acquire_lock)
        yield _patches.put(BuiltinMethod(_RLock, name), _acquire_rlock)
    yield _patches.put(BuiltinMethod(SimpleQueue, "get"), _observed_get)
    yield _patches.wrap(Thread, "join", _join)
    yield _patches.wrap(Queue, "put", _put)
