"""The one lock of this package, under which no garbage is collected.

A collection runs the user's finalizers on whichever thread happens to allocate. Under this lock that
could freeze or crash the process:

- A finalizer may need a lock whose holder is waiting for this one.
- ``sys._current_frames()`` and ``sys._current_exceptions()`` hold the interpreter's list of threads. If a
  finalizer lets go of the GIL in there, and another thread starts a thread, each waits for the other.
- A finalizer lets other threads run, and one of them may leave the frame that is being read.

Lock order: it may be taken under any of the user's locks. Code that holds it only looks, and never waits.
"""

import functools
import gc
import os
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from .._patches.real import RealLock

P = ParamSpec("P")
T = TypeVar("T")

# It is held for microseconds. Each try needs the GIL again, so a long call that keeps the GIL uses up only one.
_TRIES = 5
_TRY_SECONDS = 1.0


class _Current:
    lock = RealLock()
    has_stopped_collector = False


def is_locked_by_me() -> bool:
    """Tell whether the calling thread holds the lock."""
    is_mine: bool = _Current.lock._is_owned()
    return is_mine


def locked(function: Callable[P, T]) -> Callable[P, T]:
    """Make a function run under the lock.

    It is no context manager, since Ctrl-C can fall at the start of an ``__exit__`` and leave the lock held.
    """

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        lock = _Current.lock
        if lock._is_owned():
            return function(*args, **kwargs)
        was_collecting = False
        try:
            tries = 1
            while not lock.acquire(True, _TRY_SECONDS):
                if tries >= _TRIES and lock is _Current.lock:
                    _replace_lock()
                lock = _Current.lock
                tries += 1
            was_collecting = _Current.has_stopped_collector = gc.isenabled()
            gc.disable()
            return function(*args, **kwargs)
        finally:
            try:
                if was_collecting:
                    _Current.has_stopped_collector = False
                    gc.enable()
            finally:
                try:  # noqa: SIM105  # Ctrl-C could fall inside suppress().
                    lock.release()
                except RuntimeError:  # Ctrl-C came before it was taken.
                    pass

    return call


def _replace_lock() -> None:
    """Go on without a holder that has stopped answering, so that the thread which keeps a deadline still can."""
    _Current.lock = RealLock()
    if _Current.has_stopped_collector:
        gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_replace_lock)  # Its holder may not exist in the child.
