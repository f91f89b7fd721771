"""Virtual time: a short policy over the model of who is blocked.

The clock runs at the real rate, and jumps to the next deadline only when every member waits, no
socket or child process could answer, and outside threads have had their chance to.

There is no thread of its own. Each member reviews the state as it begins to wait, and now and then
while it waits. A :class:`Watcher` is a member that limits the jumps, and is told when all have stalled.

A *period* is one run or trial. A clock with none has no members. With some, it *skips* if one has
asked for virtual time and none for real time.

Invariant: ``offset`` never falls, and it changes only under ``threads.lock``.

Lock order: ``threads.lock`` is the only lock, and :mod:`.threads` says what may be taken under it.
A watcher's ``allows`` is called under it.
"""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from threading import get_ident

from .._context.real import real
from .._context.setups import Job
from . import outsiders
from .threads import RUNNING, UNOBSERVED, Threads, Wait

# A waiter looks again after a tenth of the time that it has waited, within these bounds. Only what
# the model can't see, such as an outside thread's answer, is noticed this way.
_SHORTEST_LOOK, _LONGEST_LOOK = 0.0005, 0.02
_PATIENCE_SECONDS = 1.0  # Real time for outside threads to answer, once for each place in a test.
_SLEEPS_BEFORE_POLLING = 10  # More than a retry policy takes, so the sleeper may be polling an outside thread.
_QUIET_SOCKET_SECONDS = 0.05  # While a call is held, sockets get this long to answer, and then count as idle.
_EXACT_JUMPS = 20  # In a hurry, later jumps take strides, or a 10 ms ticker would make an hour last seconds.
_STRIDE = 0.3  # Of the time that the hurry has skipped so far.

clocks: dict[int, "Clock"] = {}
"""By thread, the clock whose time it reads. A thread keeps that after it has ceased to be a member."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=clocks.clear)  # A clock's lock may be held by a thread that is gone.


def skipped_seconds() -> float:
    """Return how far the calling thread's time is ahead of real time."""
    clock = clocks.get(get_ident())
    return 0.0 if clock is None else clock.offset


def observing_clock() -> "Clock | None":
    """Return the clock of which the calling thread is a running member."""
    clock = clocks.get(get_ident())
    if clock is None or clock.threads.states.get(get_ident()) is not RUNNING or clock.threads.lock.is_mine():
        return None
    return clock


class Signal(Wait):
    """A one-time wake-up between the kit's own threads."""

    def __init__(self) -> None:
        super().__init__(self.is_set)
        self._is_set = False

    def is_set(self) -> bool:
        """Tell whether it has been set."""
        return self._is_set

    def set(self) -> None:
        """Wake the waiter."""
        self._is_set = True
        self.wake()

    def wait(self, real_seconds: float = math.inf) -> bool:
        """Wait in real time, without holding back any clock, and tell whether it was set."""
        end = real.monotonic() + real_seconds
        while not self._is_set and (left := end - real.monotonic()) > 0:
            if clock := observing_clock():
                clock.wait(self, real_seconds=left)
            else:
                with outsiders.Blocked(self.is_set, has_timeout=False):
                    self.block(left)
        return self._is_set


class Watcher(Wait):
    """The wait of a thread that directs the others. It ends when they have all stalled.

    ``allows(wait, seconds, can_skip)`` tells whether to go on to the next deadline, which is ``seconds`` away.
    """

    is_stalled = False
    ignores_io = False
    """Whether a stall counts although a socket or a child process could still answer."""
    is_hurried = False
    """Whether time is to be got through, rather than kept exactly."""
    priority = 0
    """Of several watchers, only the one with the highest has a say."""

    def __init__(
        self, allows: Callable[[Wait, float, bool], bool] = lambda *_: True, slice_seconds: float = 0.05
    ) -> None:
        super().__init__(lambda: self.is_stalled)
        self.allows, self.slice_seconds = allows, slice_seconds


class Clock:
    """The time of one test, or of one standalone run."""

    def __init__(self, held_since: Callable[[], float]) -> None:
        """``held_since()`` gives the real time since which a slow call has been held, or infinity."""
        self.offset = 0.0
        self.jumps = 0
        self.threads = Threads()
        self._held_since = held_since
        self._periods: list[bool | None] = []
        self._last_review = 0.0
        self._patience_used: defaultdict[object, float] = defaultdict(float)
        self._sleeps: Counter[object] = Counter()
        self._hurry: tuple[int, float] | None = None
        """The count of jumps and the offset at which the present hurry began."""

    def now(self) -> float:
        """Return this clock's monotonic time."""
        return real.monotonic() + self.offset

    @property
    def skips(self) -> bool:
        """Whether a run or trial under way has asked for virtual time, and no run for real time."""
        return True in self._periods and False not in self._periods

    @contextmanager
    def period(self, skips: bool | None) -> Iterator[None]:
        """Span a run or a trial. When the last ends, the threads that it left behind cease to be members."""
        with self.threads.lock:
            self._periods.append(skips)
        try:
            yield
        finally:
            with self.threads.lock:
                self._periods.remove(skips)
                if not self._periods:
                    self.threads.dismiss_all()
                    self._sleeps.clear()
                    self._hurry = None

    def close(self) -> None:
        """Return every thread to real time."""
        for thread, clock in clocks.copy().items():
            if clock is self:
                clocks.pop(thread, None)

    def admit(self, thread: int) -> None:
        """Make a member of a thread that is about to be handed work. It is busy until it next waits."""
        with self.threads.lock:
            other = clocks.get(thread, self)
            if self._periods and (other is self or thread not in other.threads.states):
                clocks[thread] = self
                self.threads.states.setdefault(thread, RUNNING)

    def prepare(self, job: Job | None) -> AbstractContextManager[None]:
        """Count a new thread or pool job as busy from now. It is a member inside the result."""
        with self.threads.lock:
            return self._membership(self.threads.expect(job), job and job.pool)

    @contextmanager
    def _membership(self, ticket: object, pool: object) -> Iterator[None]:
        me = get_ident()
        with self.threads.lock:
            was_member = me in self.threads.states
            if self.threads.begin(ticket, pool):
                self.admit(me)
        try:
            yield
        finally:
            with self.threads.lock:
                self.threads.end(pool)
                if not was_member and clocks.get(me) is self:
                    del clocks[me]
                    self.threads.states.pop(me, None)
                self._review()

    @contextmanager
    def unobserved(self) -> Iterator[None]:
        """Count the calling thread as busy for a block, whatever it waits for. It need not be a member."""
        with self.threads.lock:
            before = self.threads.states.get(get_ident())
            self.threads.states[get_ident()] = UNOBSERVED
        try:
            yield
        finally:
            with self.threads.lock:
                if self.threads.states.pop(get_ident(), None) and before:
                    self.threads.states[get_ident()] = before

    @contextmanager
    def observed(self) -> Iterator[None]:
        """Make the calling thread, which directs the others, an ordinary member for a block."""
        me = get_ident()
        with self.threads.lock:
            clocks[me], self.threads.states[me] = self, RUNNING
        try:
            yield
        finally:
            with self.threads.lock:
                del clocks[me]
                self.threads.states[me] = UNOBSERVED

    def wait(self, wait: Wait, seconds: float = math.inf, real_seconds: float = math.inf) -> float:
        """Wait until ``wait`` is ready, either time is up, or this thread is dismissed. Return the seconds left."""
        me, states = get_ident(), self.threads.states
        with self.threads.lock:
            before = states.get(me)
            if before is None:
                return seconds
            wait.began = real.monotonic()
            wait.deadline = wait.began + self.offset + seconds
            states[me] = wait
            if wait.is_sleep:
                self._sleeps[wait.site] += 1
            self._review(wait.began)  # One reading for both makes a lone wait's jump exact.
        try:
            while True:
                waited, left = wait.real_seconds_waited(), wait.deadline - self.now()
                if left <= 0:
                    self._patience_used[wait.site] += waited
                if left <= 0 or waited >= real_seconds or states.get(me) is not wait or wait.is_ready():
                    return left
                wait.block(min(left, real_seconds - waited, max(_SHORTEST_LOOK, min(waited / 10, _LONGEST_LOOK))))
                if not wait.is_ready() and real.monotonic() - self._last_review > _SHORTEST_LOOK:
                    with self.threads.lock:
                        self.threads.forget_ended()
                        self._review()
        finally:
            with self.threads.lock:
                if states.get(me) is wait:
                    states[me] = before

    def skip(self, seconds: float) -> None:
        """Move the clock on."""
        with self.threads.lock:
            self.offset += max(seconds, 0)

    def may_outsider_answer(self) -> bool:
        """Tell whether a thread that is no member could still wake one, or has done so since they all stalled."""
        with self.threads.lock:  # No member can stop waiting, and hand an outsider new work, between the two looks.
            states = self.threads.states
            return outsiders.may_any_answer({get_ident(), *states}) or any(
                state.is_ready() if isinstance(state, Wait) else state is RUNNING and thread != get_ident()
                for thread, state in states.items()
                if not isinstance(state, Watcher)
            )

    def _review(self, real_now: float | None = None) -> None:
        """Wake who can go on. If nobody can, jump to the next deadline or tell the watcher."""
        self._last_review = real_now = real_now or real.monotonic()
        waits = self.threads.waits_if_still(real_now + self.offset)
        if not waits:
            return
        watcher = max(
            (each for each in waits if isinstance(each, Watcher)), key=lambda each: each.priority, default=None
        )
        first = min(waits, key=lambda wait: wait.deadline)
        if watcher is None and first.deadline == math.inf:
            return
        seconds, held_since = first.deadline - self.offset - real_now, self._held_since()
        is_held = held_since < math.inf
        has_io = real_now - held_since < _QUIET_SOCKET_SECONDS and self.threads.has_io(waits)
        can_skip = self.skips and not has_io
        if watcher is not None and (seconds == math.inf or not watcher.allows(first, seconds, can_skip)):
            if watcher.ignores_io or not has_io:
                watcher.is_stalled = True
                watcher.wake()
        elif can_skip and (is_held or not self._is_owed_patience(first, real_now)):
            self.offset += max(seconds, self._stride(is_held or (watcher is not None and watcher.is_hurried)))
            self.jumps += 1
            first.wake()

    def _is_owed_patience(self, wait: Wait, real_now: float) -> bool:
        """Tell whether to put off a jump, because an outside thread may be about to end this wait."""
        if wait.is_sleep and self._sleeps[wait.site] <= _SLEEPS_BEFORE_POLLING:
            return False
        waited = self._patience_used[wait.site] + real_now - wait.began
        return waited < _PATIENCE_SECONDS and self.may_outsider_answer()

    def _stride(self, is_hurried: bool) -> float:
        """Return the least to jump. Timers then fire late, as they would on a stalled machine."""
        if not is_hurried:
            self._hurry = None
            return 0
        if self._hurry is None:
            self._hurry = self.jumps, self.offset
        jumps, offset = self._hurry
        return _STRIDE * (self.offset - offset) if self.jumps - jumps > _EXACT_JUMPS else 0
