"""The one model of who is blocked: the state of each thread that works for a test.

A thread is a *member* from when a member starts it or hands it work, until it ends or its run or
trial does. A member is in one of these states:

``RUNNING``
    It computes, does I/O, or waits in a way that the kit can't see. All three mean busy.
``UNOBSERVED``
    The same, and its waits are not to be looked at, since the kit itself is making them.
a :class:`Wait`
    It sleeps until a time, waits for another thread with or without a timeout, or is paused by the kit.

Invariants:

- A thread leaves its ``Wait`` *before* it takes the lock or the item that it waited for. So from the
  moment that it can go on, it shows as ready or as running, however long it then waits for a core.
- Work is counted before its thread begins: a new thread or pool job has a ticket until it joins.

Lock order: ``lock`` guards all of this and the clock's offset. Under it, only the lock of
``all_threads`` is taken, and none of the user's code runs but a finalizer.
"""

import math
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

from .._context.real import RealLock, acquire_for_real, real
from .._context.setups import Job

RUNNING, UNOBSERVED = "running", "unobserved"


class Wait:
    """One thread's wait until ``is_ready()``, which any thread may ask."""

    deadline = math.inf
    """On the clock's time."""
    began = 0.0
    """In real time."""
    is_sleep = False
    """Whether the deadline ends a sleep. Otherwise it is a timeout on something that may yet come."""
    site: object = None
    """Equal for the waits that the same code makes."""

    def __init__(self, is_ready: Callable[[], bool]) -> None:
        self.is_ready = is_ready
        self._bell = threading.Lock()
        self._bell.acquire()

    def block(self, seconds: float) -> None:
        """Wait in real time, or until :meth:`wake`."""
        acquire_for_real(self._bell, True, -1 if seconds == math.inf else seconds)

    def real_seconds_waited(self) -> float:
        """Return the real time since it began."""
        return real.monotonic() - self.began

    def wake(self) -> None:
        """Make :meth:`block` return."""
        with suppress(RuntimeError):  # It is ringing already.
            self._bell.release()

    def has_io(self) -> bool:
        """Tell whether something outside the model, such as a socket, could end this wait."""
        return False


State: TypeAlias = Wait | str


class Threads:
    """The members of one clock, and the work that they have handed out."""

    def __init__(self) -> None:
        self.lock = RealLock()
        self.states: dict[int, State] = {}
        self.children: set[int] = set()
        """The ids of the processes that members have started."""
        self._tickets: dict[object, Job | None] = {}
        self._running_jobs: Counter[object] = Counter()

    def expect(self, job: Job | None) -> object:
        """Count a new thread or pool job as busy, and return the ticket with which it joins."""
        ticket = object()
        self._tickets[ticket] = job
        return ticket

    def begin(self, ticket: object, pool: object) -> bool:
        """Note that expected work has begun. Return false if its run or trial has ended meanwhile."""
        self._running_jobs[pool] += 1
        return self._tickets.pop(ticket, ticket) is not ticket

    def end(self, pool: object) -> None:
        """Note that the work has ended."""
        self._running_jobs[pool] -= 1
        if not self._running_jobs[pool]:
            del self._running_jobs[pool]

    def dismiss_all(self) -> None:
        """Forget every member. A waiting one goes on with what is left of its wait, in real time."""
        for state in self.states.values():
            if isinstance(state, Wait):
                state.wake()
        self.states.clear()
        self._tickets.clear()

    def forget_ended(self) -> None:
        """Drop the members that have ended without leaving, as one that was only handed work does."""
        for thread in self.states.keys() - sys._current_exceptions().keys():
            del self.states[thread]

    def waits_if_still(self, now: float) -> list[Wait] | None:
        """Wake the members that can go on. If none can and none is busy, return what they all wait for."""
        waits = [state for state in self.states.values() if isinstance(state, Wait)]
        ready = [wait for wait in waits if wait.deadline <= now or wait.is_ready()]
        for wait in ready:
            wait.wake()
        is_busy = len(waits) < len(self.states) or self.has_expected_work()
        return None if ready or is_busy else waits

    def has_expected_work(self) -> bool:
        """Tell whether a thread or a pool job is about to begin."""
        return any(map(self._can_start, self._tickets.values()))

    def has_io(self, waits: list[Wait]) -> bool:
        """Tell whether a socket or a child process could still bring news."""
        self.children = set(filter(_is_running, self.children))
        return bool(self.children) or any(wait.has_io() for wait in waits)

    def _can_start(self, job: Job | None) -> bool:
        if job is None:
            return True
        is_pool_full = job.pool is not None and self._running_jobs[job.pool] >= job.pool._max_workers
        return not job.future.cancelled() and not is_pool_full


def _is_running(process: int) -> bool:
    """Look at a process without reaping it. Where the system can't do that, it counts until it is reaped."""
    if sys.platform == "win32":  # There, signal 0 would be sent.
        return True
    with suppress(AttributeError, ChildProcessError):  # macOS has waitid from 3.13. A forkserver's is not our child.
        return os.waitid(os.P_PID, process, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None
    with suppress(OSError):
        os.kill(process, 0)
        return True
    return False
