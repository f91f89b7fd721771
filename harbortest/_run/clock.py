"""A clock that skips ahead whenever all the threads that use it are only waiting for time to pass.

Between jumps it runs at the real rate. A thread counts as busy unless it is known to be waiting.
"""

import heapq
import itertools
import math
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from .._context.real import real
from .._context.sites import is_user_file
from .._context.spawning import Job
from . import stillness

_POLL_SECONDS = 0.001
_SLICE_SECONDS = 0.01
_PATIENCE_SECONDS = 1.0
_SLACK_SECONDS = 1.0
_LEAST_SLACK_USED = 0.02

clocks: dict[int, "Clock"] = {}
"""By thread, the clock that it is on."""
guests: dict[int, "Clock"] = {}
"""By thread, the clock whose work a thread from outside has taken off a queue. It is busy until it next waits."""
_dormant: dict[int, stillness.Position] = {}


class Wait:
    """One thread's wait for something. This base class waits for nothing but its deadline."""

    deadline = math.inf
    began = 0.0
    is_sleep = False
    """Whether the deadline ends a sleep. Otherwise it is a timeout on something that may yet come."""
    has_ended = False

    def block(self, seconds: float | None) -> bool:
        """Wait in real time, and tell whether the wait is over."""
        raise NotImplementedError

    def is_over(self) -> bool:
        """Tell another thread whether this one has work to do, though it may not have woken yet."""
        raise NotImplementedError

    def poke(self) -> None:
        """Make :meth:`block` return early, if that can be done."""


class Signal(Wait):
    """A one-time wake-up. It has a lock's ``release``, so a ``Condition`` can notify it."""

    def __init__(self) -> None:
        self._bell = threading.Lock()  # Not a SimpleQueue, whose timeout can fail before Python 3.13.
        self._bell.acquire()
        self._is_released = False
        self.thread = threading.get_ident()

    def release(self) -> None:
        """Wake the waiter."""
        self._is_released = True
        self.poke()

    def block(self, seconds: float | None) -> bool:
        """Wait in real time."""
        if not self._is_released:
            self._bell.acquire(timeout=-1 if seconds is None else seconds)
        return self._is_released

    def is_over(self) -> bool:
        """Tell whether it has been released."""
        return self._is_released

    def poke(self) -> None:
        """Wake the waiter without releasing it."""
        with suppress(RuntimeError):  # It is ringing already.
            self._bell.release()

    def wait(self, real_seconds: float | None = None) -> bool:
        """Wait in real time, without holding back the clock that this thread is on."""
        clock = clocks.get(threading.get_ident())
        if clock is None:
            return self.block(real_seconds)
        with clock.waiting(self, math.inf):
            return self.block(real_seconds)


class Clock:
    """Virtual time for a thread and everything that it starts."""

    def __init__(self, offset: float) -> None:
        self.offset = offset
        self.is_held = False
        """Set while a caller is paused. Only brief sleeps are skipped then, as a slow machine would."""
        self.is_shared = False
        """Set when callers overlap. One's sleep is then skipped while the other waits for its lock with a timeout."""
        self.patience = _PATIENCE_SECONDS
        """How long a timeout gives threads outside the run to answer."""
        self._slack = _SLACK_SECONDS
        self._is_closed = False
        self._lock = threading.RLock()
        self._changes = 0
        self._threads: set[int] = set()
        self._waits: dict[int, Wait] = {}
        self._timers: list[tuple[float, int, Wait]] = []
        self._order = itertools.count()
        self._expected: dict[object, Job | None] = {}
        self._running_jobs: defaultdict[object, int] = defaultdict(int)
        self._stalled: dict[int, stillness.Position] = {}

    def note_stalled(self, thread: int) -> None:
        """Let sleeps be skipped while a thread stays in the wait that it is in, though no patch can see that wait."""
        if frame := stillness.other_threads().get(thread):
            self._stalled[thread] = stillness.position(frame)

    def _still_stalled(self) -> set[int]:
        if not self._stalled or not stillness.can_see_threads() or stillness.any_runnable():
            return set()
        frames = stillness.other_threads()
        return {each for each in frames if self._stalled.get(each) == stillness.position(frames[each])}

    def escort(self, job: Job | None) -> AbstractContextManager[None]:
        """Count a new thread or job as busy from now, before it has begun."""
        ticket = object()
        with self._lock:
            self._expected[ticket] = job
        return self._membership(ticket, job and job.pool)

    @contextmanager
    def _membership(self, ticket: object, pool: object) -> Iterator[None]:
        me = threading.get_ident()
        with self._lock:
            del self._expected[ticket]
            is_new = not self._is_closed and clocks.setdefault(me, self) is self and me not in self._threads
            self._threads.add(me)
            self._running_jobs[pool] += 1
            self._changes += 1
        try:
            yield
        finally:
            with self._lock:
                self._running_jobs[pool] -= 1
                if is_new and not self._is_closed:
                    del clocks[me]
                    self._threads.remove(me)
                    self._on_change()

    def close(self) -> None:
        """Return every thread to real time. A sleeper goes on for what is left of its sleep."""
        with self._lock:
            self._is_closed = True
            for table in (clocks, guests):
                for thread in self._threads_in(table):
                    table.pop(thread, None)

    def _threads_in(self, table: dict[int, "Clock"]) -> set[int]:
        return {thread for thread, clock in table.copy().items() if clock is self}

    @contextmanager
    def waiting(self, wait: Wait, seconds: float) -> Iterator[None]:
        """Count the calling thread as idle, for a block."""
        me = threading.get_ident()
        with self._lock:
            wait.began = real.monotonic()
            wait.deadline = wait.began + self.offset + seconds
            self._waits[me] = wait
            if seconds < math.inf:
                heapq.heappush(self._timers, (wait.deadline, next(self._order), wait))
            self._on_change(wait)
        try:
            yield
        finally:
            with self._lock:
                self._waits.pop(me, None)
                wait.has_ended = seconds < math.inf
                self._changes += 1

    def wait(self, wait: Wait, seconds: float | None) -> bool:
        """Wait up to ``seconds`` of this clock's time, and tell whether the wait ended sooner."""
        with self.waiting(wait, math.inf if seconds is None else seconds):
            if wait.deadline == math.inf:
                return wait.block(None)
            now = wait.began  # One reading for both makes a lone wait's jump exact.
            while True:
                is_next = self._try_to_jump(wait, now)
                remaining = wait.deadline - self.offset - real.monotonic()
                if wait.block(max(0, min(remaining, _POLL_SECONDS if is_next else _SLICE_SECONDS))):
                    return True
                if remaining <= 0:
                    return False
                now = real.monotonic()

    def resting_threads(self) -> set[int] | None:
        """Return the waiting threads, or ``None`` if one of them is about to wake."""
        with self._lock:
            first, now = self._first_timer(), real.monotonic()
            if first and (self._may_skip(first, now) or first.deadline <= now + self.offset):
                return None
            return None if any(wait.is_over() for wait in self._waits.values()) else set(self._waits)

    def is_deadlocked(self) -> bool:
        """Tell whether every thread in the process waits for another, with no timer left to wake one."""
        with self._lock:
            resting, changes = None if self._first_timer() else self.resting_threads(), self._changes
        if resting is None or not stillness.can_see_threads():
            return False
        others = stillness.other_threads().keys() - resting
        return stillness.are_blocked(others, stillness.ENDLESS_WAIT) and changes == self._changes

    def _first_timer(self) -> Wait | None:
        while self._timers and self._timers[0][2].has_ended:
            heapq.heappop(self._timers)
        return self._timers[0][2] if self._timers else None

    def _on_change(self, own: Wait | None = None) -> None:
        self._changes += 1
        first = self._first_timer()
        if first is not None and first is not own and len(self._waits) >= len(self._threads):
            first.poke()

    def _may_skip(self, wait: Wait, now: float) -> bool:
        return not self.is_held or (wait.is_sleep and wait.deadline - self.offset - now <= self._slack)

    def _try_to_jump(self, wait: Wait, now: float) -> bool:
        """Jump to the deadline of ``wait`` if nothing can happen first. Tell whether it is the next."""
        with self._lock:
            if self._is_closed or self._first_timer() is not wait:
                return False
            if not self._may_skip(wait, now) or any(map(self._can_start, self._expected.values())):
                return True
            visitors = self._threads_in(guests) & stillness.other_threads().keys() if guests else ()
            changes, busy = self._changes, self._threads.union(visitors).difference(self._waits)
        blocking = stillness.ANY_WAIT if wait.is_sleep and self.is_shared else stillness.ENDLESS_WAIT
        if busy and wait.is_sleep:
            busy -= self._still_stalled()
        if busy and not (stillness.can_see_threads() and stillness.are_blocked(busy, blocking)):
            return True
        if not wait.is_sleep and _may_outsider_answer(now - wait.began, self.patience):
            return True
        with self._lock:
            is_idle = changes == self._changes and not any(other.is_over() for other in self._waits.values())
            if is_idle and not self._is_closed and self._may_skip(wait, now):
                skipped = max(0, wait.deadline - self.offset - now)
                self.offset += skipped
                self._slack -= self.is_held * max(skipped, _LEAST_SLACK_USED)
        return True

    def _can_start(self, job: Job | None) -> bool:
        return job is None or (not job.future.cancelled() and self._running_jobs[job.pool] < job.pool._max_workers)


def _code_of(thread: threading.Thread) -> object:
    """Return the user's function that a thread was started on."""
    code = getattr(getattr(thread, "_target", None) or type(thread).run, "__code__", None)
    return code if code and is_user_file[code.co_filename] else None


def _may_outsider_answer(waited: float, patience: float) -> bool:
    """Tell whether a thread on no clock might be working on what a timeout waits for."""
    # An earlier trial's copy of a helper that this trial has started too serves an agent that is gone.
    helpers = {thread.ident: _code_of(thread) for thread in threading.enumerate()}
    restarted = {helpers.get(thread) for thread in clocks.copy()} - {None}
    outsiders = {
        thread: stillness.position(frame)
        for thread, frame in stillness.other_threads().items()
        if thread not in clocks and thread not in guests and helpers.get(thread) not in restarted
    }
    suspects = [thread for thread, place in outsiders.items() if patience == math.inf or _dormant.get(thread) != place]
    if not outsiders:
        return False
    if waited >= patience:  # Probably nothing to do with the run: don't wait for them again.
        _dormant.clear()
        _dormant.update(outsiders)
        return False
    is_too_soon = waited < _SLICE_SECONDS and not stillness.can_see_threads()
    return is_too_soon or not stillness.are_blocked(suspects, stillness.ENDLESS_WAIT)
