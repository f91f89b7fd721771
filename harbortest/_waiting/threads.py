"""Who is blocked: the state of each thread that works for a test.

A thread is a *member* of a clock from when a member starts it or hands it work, until it ends or its
run or trial does. Any other thread is an *outsider*. A member is in one of these states:

``RUNNING``
    It computes, does I/O, or waits in a way that the kit can't see. All three mean busy.
``UNOBSERVED``
    The same, and its waits are not to be looked at, since the kit itself is making them.
a :class:`Wait`
    It sleeps until a time, waits for another thread with or without a timeout, or is paused by the kit.

The members have *stalled* when every one is in a wait that is not ready.

Invariants:

- A thread leaves its ``Wait`` *before* it takes the lock or the item that it waited for. So from the
  moment that it can go on, it shows as ready or as running, however long it then waits for a core.
- Work is counted before its thread begins: a new thread or pool job is expected until it is a member.

All of this is read and changed under the lock of :mod:`.lock`.
"""

import math
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple, TypeAlias

from .._context.run import Origin
from .._context.setups import Job
from .._patches.real import acquire_for_real, new_lock, real

RUNNING = "running"
UNOBSERVED = "unobserved"


class Timer(NamedTuple):
    """The end of a sleep or of a timeout, on the clock's time, and the work that set it."""

    deadline: float
    origin: Origin | None


class Wait:
    """One thread's wait, which ends when it is ready or its deadline has come."""

    deadline = math.inf
    """On the clock's time."""
    began = 0.0
    """In real time."""
    is_sleep = False
    """Whether the deadline ends a sleep. Otherwise it is a timeout on something that may yet come."""
    site: object = None
    """Equal for the waits that the same code makes."""
    origin: Origin | None = None
    needs_polling = True
    """Whether it can become ready without :meth:`block` returning, as when another thread releases a lock."""

    def __init__(self) -> None:
        self._asleep = new_lock()
        acquire_for_real(self._asleep)

    def is_ready(self) -> bool:
        """Tell whether what it waits for has come. Any thread may ask."""
        return False

    def block(self, seconds: float) -> None:
        """Wait in real time, or until :meth:`wake`."""
        acquire_for_real(self._asleep, True, as_lock_timeout(seconds))

    def real_seconds_waited(self) -> float:
        """Return the real time since it began."""
        return real.monotonic() - self.began

    def wake(self) -> None:
        """Make :meth:`block` return."""
        with suppress(RuntimeError):  # It has been woken already.
            self._asleep.release()

    def move_back(self, seconds: float) -> None:
        """Follow the clock, which has been set back."""
        self.deadline -= seconds

    def has_io(self) -> bool:
        """Tell whether something other than a thread, such as a socket, could end this wait."""
        return False

    def timers(self) -> Iterator[Timer]:
        """Yield the timers that are pending on this thread."""
        if self.deadline < math.inf:
            yield Timer(self.deadline, self.origin)


class WaitUntil(Wait):
    """A wait until ``condition()``."""

    def __init__(self, condition: Callable[[], bool]) -> None:
        super().__init__()
        self._condition = condition

    def is_ready(self) -> bool:
        """Tell whether the condition holds."""
        return self._condition()


def as_lock_timeout(seconds: float) -> float:
    """Return a time as a lock's ``acquire`` takes it."""
    if seconds == math.inf:
        return -1
    return seconds


State: TypeAlias = Wait | str


class Threads:
    """The members of one clock, and the work that they have handed out."""

    def __init__(self) -> None:
        self.states: dict[int, State] = {}
        self.children: list[Callable[[], bool]] = []
        """For each process that a member has started, a function that tells whether it still runs."""
        self._expected: dict[object, Job | None] = {}
        self._running_jobs: Counter[object] = Counter()

    def expect(self, job: Job | None) -> object:
        """Count a new thread or pool job as busy, and return a key for :meth:`begin`."""
        key = object()
        self._expected[key] = job
        return key

    def begin(self, key: object, pool: object) -> bool:
        """Note that expected work has begun. Return false if its run or trial has ended meanwhile."""
        self._running_jobs[pool] += 1
        is_expected = key in self._expected
        self._expected.pop(key, None)
        return is_expected

    def end(self, pool: object) -> None:
        """Note that the work has ended."""
        self._running_jobs[pool] -= 1
        if not self._running_jobs[pool]:
            del self._running_jobs[pool]

    def remove_all(self) -> None:
        """Forget every member. A waiting one goes on with what is left of its wait, in real time."""
        states = list(self.states.values())
        self.states.clear()  # First, since a thread that is woken looks here with no lock, and may not look again.
        self._expected.clear()
        for state in states:
            if isinstance(state, Wait):
                state.wake()

    def forget_ended(self) -> None:
        """Drop the members that have ended without leaving, as one that was only handed work does."""
        for thread in self.states.keys() - live_threads():
            del self.states[thread]

    def waits_if_stalled(self, now: float) -> list[Wait]:
        """Wake the members that can go on. If they have stalled, return what they all wait for."""
        waits = []
        for state in self.states.values():
            if isinstance(state, Wait):
                if state.deadline <= now or state.is_ready():
                    state.wake()
                else:
                    waits.append(state)
        if len(waits) < len(self.states) or self.has_expected_work():
            return []
        return waits

    def has_expected_work(self) -> bool:
        """Tell whether a thread or a pool job is about to begin."""
        if self._expected and any(map(self._can_start, self._expected.values())):
            return True
        return is_any_thread_starting()

    def has_io(self, waits: list[Wait]) -> bool:
        """Tell whether a socket or a child process could still bring news."""
        if self.children:
            self.children = [is_running for is_running in self.children if is_running()]
            if self.children:
                return True
        for wait in waits:  # noqa: SIM110  # This runs for each token of a stream, and any() is slower.
            if wait.has_io():
                return True
        return False

    def _can_start(self, job: Job | None) -> bool:
        if job is None:
            return True
        is_pool_full = job.pool is not None and self._running_jobs[job.pool] >= job.pool._max_workers
        return not job.future.cancelled() and not is_pool_full


def is_any_thread_starting() -> bool:
    """Tell whether ``Thread.start`` waits for a thread that the system has yet to run, and that so has no frame.

    No job may be expected by then: a pool starts a worker for one, and an older worker can take it first.
    """
    starting = threading._limbo.copy()  # type: ignore[attr-defined]
    return any(not thread._started.is_set() for thread in starting)


def live_threads() -> set[int]:
    """Return every thread that the interpreter knows, whoever started it. Call it only under the lock."""
    return set(sys._current_exceptions())
