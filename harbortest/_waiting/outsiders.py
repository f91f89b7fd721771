"""What is known of the threads that no run has started or given work to.

Such a thread keeps real time and waits as it always would. It may be about to answer a run, as a
reader of a pipe is, or have nothing to do with it. Only one that waits with no timeout is ruled out.

An outsider is *idle* if it is in such a wait and has not been woken, or is a pool's worker with no
job. In any other state, known or not, it *may answer*.

Lock order: the lock of ``all_threads`` is the only one, and may be taken under a clock's.
"""

import threading
from collections.abc import Callable, Container
from concurrent.futures import thread as pools
from itertools import islice
from traceback import walk_stack
from types import FrameType
from typing import Any, NamedTuple

from .frames import all_threads

_CONDITION_WAIT = threading.Condition.wait.__code__
_POOL_WORKER = pools._worker.__code__
_FRAMES_OF_A_WAIT = 4  # A patched lock puts three of the kit's above that of its caller.


class Blocked(NamedTuple):
    """The wait that an outside thread is in. As a context manager, it lists the calling thread as in it."""

    is_ready: Callable[[], bool]
    has_timeout: bool

    def __enter__(self) -> None:
        _blocked[threading.get_ident()] = self

    def __exit__(self, *exc_info: object) -> None:
        _blocked.pop(threading.get_ident(), None)


_blocked: dict[int, Blocked] = {}
"""By thread. Each thread writes only its own entry."""


def may_any_answer(insiders: Container[int]) -> bool:
    """Tell whether a thread other than ``insiders`` is running, in I/O, or due to wake by itself."""
    with all_threads() as frames:
        return not all(thread in insiders or _is_idle(thread, frame) for thread, frame in frames.items())


def is_idle(thread: int) -> bool:
    """Tell whether a thread is known to wait until another wakes it."""
    with all_threads() as frames:
        return thread in frames and _is_idle(thread, frames[thread])


def thread_waiting_on(lock: object) -> int | None:
    """Return the thread that a ``Condition`` will wake by releasing ``lock``, if its wait is older than the patches."""
    with all_threads() as frames:
        return next((thread for thread, frame in frames.items() if _conditions_lock(frame) is lock), None)


def _is_idle(thread: int, frame: FrameType) -> bool:
    wait = _wait_of(thread, frame)
    return frame.f_code is _POOL_WORKER or (wait is not None and not wait.has_timeout and not wait.is_ready())


def _wait_of(thread: int, frame: FrameType) -> Blocked | None:
    """Ask a ``Condition`` itself. From Python 3.14, a lock may pass straight to its waiter and never look free."""
    listed = _blocked.get(thread)
    innermost = islice(walk_stack(frame), 1 if listed is None else _FRAMES_OF_A_WAIT)
    waiting = next((each.f_locals for each, _ in innermost if _conditions_lock(each)), None)
    if waiting is None:
        return listed
    lock, waiters = waiting["waiter"], waiting["self"]._waiters
    return Blocked(lambda: lock not in waiters, waiting["timeout"] is not None)


def _conditions_lock(frame: FrameType) -> Any:
    """A wait that began before the kit's patches shows only as a frame of ``Condition.wait``."""
    return frame.f_locals.get("waiter") if frame.f_code is _CONDITION_WAIT else None
