"""Virtual time: a short policy over the states of :mod:`.threads`.

The clock runs at the real rate. It jumps to the next deadline only when its members have stalled, no
socket or child process could answer, and outsiders have had their chance to.

It has no thread of its own. Each member reviews the states as it begins to wait, and one that has a
deadline does so again now and then. The director of a trial limits the jumps,
and is told of a stall, through its :class:`DirectorWait`.

A clock has members only while it is in use by a run or a trial. It *skips* if one of those has asked
for virtual time, and none for real time.

Invariant: ``offset`` never falls below a value that any code has read, and it changes only under the lock
of :mod:`.lock`. A director's ``allows`` and every wait's ``is_ready`` are called under that lock.
"""

import _thread
import math
import os
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from threading import get_ident

from .._context.setups import Job
from .._context.slow_call import SlowCall
from .._patches.real import real
from . import outsiders
from .lock import is_locked_by_me, locked
from .slow_calls import SlowCallTimers
from .threads import RUNNING, UNOBSERVED, State, Threads, Wait

# A waiter polls after a tenth of the time that it has waited, within these bounds. Only what no
# member announces, such as an outsider's answer, is noticed this way.
_SHORTEST_POLL = 0.001
_LONGEST_POLL = 0.02
_OUTSIDER_SECONDS = 1.0  # Real time for outsiders to answer, once for each place in a test.
_SLEEPS_BEFORE_POLLING = 10  # More than a retry policy takes, so the sleeper may be polling an outsider.
_QUIET_SOCKET_SECONDS = 0.05  # During a slow call, sockets get this long to answer, and then count as idle.

# When time is only to be got through, a 10 ms ticker would make an hour last seconds. So after the
# first jumps, each covers at least a share of the time so far. Timers fire late, as on a stalled machine.
_EXACT_JUMPS = 20
_SHARE_OF_A_LONG_JUMP = 0.3

clocks: dict[int, "Clock"] = {}
"""By thread, the clock whose time it reads. A thread keeps that after it has ceased to be a member."""

all_clocks: "weakref.WeakSet[Clock]" = weakref.WeakSet()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=clocks.clear)  # The other members don't exist in the child.


def date_shift() -> float:
    """Return how far the calling thread's date has been moved on."""
    clock = clocks.get(get_ident())
    if clock is None:
        return 0.0
    clock.offset_last_read = clock.offset
    return clock.offset - clock.offsets_when_date_was_set[-1]


def observing_clock() -> "Clock | None":
    """Return the clock of which the calling thread is a running member."""
    me = get_ident()
    clock = clocks.get(me)
    if clock is None or clock.threads.states.get(me) is not RUNNING or is_locked_by_me():
        return None
    return clock


class Signal(Wait):
    """A one-time wake-up between the kit's own threads."""

    needs_polling = False

    def __init__(self) -> None:
        super().__init__()
        self._is_set = False

    def is_set(self) -> bool:
        """Tell whether it has been set."""
        return self._is_set

    is_ready = is_set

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


class DirectorWait(Wait):
    """The wait of a thread that directs the others. It ends when they have stalled, or ``is_over()``.

    ``allows(wait, seconds, can_skip)`` tells whether to go on to the next deadline, which is ``seconds`` away.
    """

    is_stalled = False
    ignores_io = False
    """Whether a stall counts although a socket or a child process could still answer."""
    is_hurried = False
    """Whether time is to be got through, rather than kept exactly."""
    priority = 0
    """Of several directors, only the one with the highest has a say."""

    def __init__(
        self, allows: Callable[[Wait, float, bool], bool] = lambda *_: True, slice_seconds: float = 0.05
    ) -> None:
        super().__init__()
        self.allows = allows
        self.slice_seconds = slice_seconds
        self.is_over: Callable[[], bool] = lambda: False
        """Tells whether what the director waits for has happened."""

    def is_ready(self) -> bool:
        """Tell whether the director has something to do."""
        return self.is_stalled or self.is_over()


class Clock:
    """The time of one test, or of one standalone run."""

    def __init__(self, slow_calls: Callable[[], list[SlowCall]]) -> None:
        """``slow_calls()`` gives the calls that a fault is holding back now."""
        self.offset = 0.0
        """How far it is ahead of real time."""
        self.offset_last_read = 0.0
        """What that was when code that may keep a timestamp last asked for the time."""
        self.offsets_when_date_was_set = [0.0]
        """A date that the test sets, as with freezegun, is moved only by what is skipped afterwards."""
        self.waited_out = 0.0
        """The real time in which sleeps and timeouts ran out. A frozen date moves by it, or they would never end."""
        self.jumps = 0
        self.skips = False
        self.threads = Threads()
        self._slow_calls = slow_calls
        self._timers_to_outlast: dict[SlowCall, SlowCallTimers] = {}
        self._uses: list[bool | None] = []
        """What each run or trial under way has asked for: virtual time, real time, or neither."""
        self._last_review = 0.0
        self._waited_for_outsiders: defaultdict[object, float] = defaultdict(float)
        self._sleeps: Counter[object] = Counter()
        self._hurried_since: tuple[int, float] | None = None
        """The count of jumps and the offset since which time has only been got through."""
        all_clocks.add(self)

    def now(self) -> float:
        """Return this clock's monotonic time."""
        return real.monotonic() + self.offset

    @locked
    def skip(self, seconds: float) -> None:
        """Move the clock on."""
        self.offset += max(seconds, 0)

    @locked
    def take_back_unread_time(self, earlier_offset: float) -> None:
        """Undo what has been skipped since then, as far as nobody has read it. Each timer keeps the time it has left.

        A check lets a service's ticker run on for minutes after each scenario. If that time stayed, a throttle
        in a module would be stamped hours ahead in the end, and the next test would sleep for that long.
        """
        seconds = self.offset - max(earlier_offset, self.offset_last_read)
        others = [state for thread, state in self.threads.states.items() if thread != get_ident()]
        waits = [state for state in others if isinstance(state, Wait)]
        if seconds <= 0 or len(waits) < len(others):  # A thread that runs may be setting a timer.
            return
        self.offset -= seconds
        self._hurried_since = None
        for wait in waits:
            wait.move_back(seconds)

    def close(self) -> None:
        """Return every thread to real time."""
        for thread, clock in clocks.copy().items():
            if clock is self:
                clocks.pop(thread, None)

    # Who is a member.

    @contextmanager
    def in_use(self, skips: bool | None) -> Iterator[None]:
        """Span a run or a trial. When the last ends, the threads that it left behind cease to be members."""
        self._change_uses(self._uses.append, skips)
        try:
            yield
        finally:
            self._change_uses(self._uses.remove, skips)

    @locked
    def _change_uses(self, change: Callable[[bool | None], None], skips: bool | None) -> None:
        change(skips)
        self.skips = True in self._uses and False not in self._uses
        if not self._uses:
            self.threads.remove_all()
            self._sleeps.clear()
            self._timers_to_outlast.clear()
            self._hurried_since = None

    @locked
    def add_member(self, thread: int) -> None:
        """Make a member of a thread that is about to be handed work. It is busy until it next waits."""
        other = clocks.get(thread, self)
        if self._uses and (other is self or thread not in other.threads.states):
            clocks[thread] = self
            self.threads.states.setdefault(thread, RUNNING)

    @locked
    def add_child(self, is_running: Callable[[], bool]) -> None:
        """Keep time real for as long as a child process runs."""
        self.threads.children.append(is_running)

    @locked
    def prepare(self, job: Job | None) -> AbstractContextManager[None]:
        """Count a new thread or pool job as busy from now. It is a member inside the result."""
        return self._as_member(self.threads.expect(job), job and job.pool)

    @contextmanager
    def _as_member(self, key: object, pool: object) -> Iterator[None]:
        was_member = self._begin_work(key, pool)
        try:
            yield
        finally:
            self._end_work(pool, was_member)

    @locked
    def _begin_work(self, key: object, pool: object) -> bool:
        was_member = get_ident() in self.threads.states
        if self.threads.begin(key, pool):
            self.add_member(get_ident())
        return was_member

    @locked
    def _end_work(self, pool: object, was_member: bool) -> None:
        self.threads.end(pool)
        if not was_member and clocks.get(get_ident()) is self:
            del clocks[get_ident()]
            self.threads.states.pop(get_ident(), None)
        self._review(real.monotonic())

    @contextmanager
    def unobserved(self) -> Iterator[None]:
        """Count the calling thread as busy for a block, whatever it waits for. It need not be a member."""
        before = self._set_state(UNOBSERVED)
        try:
            yield
        finally:
            self._restore_state(before)

    @contextmanager
    def observed(self) -> Iterator[None]:
        """Make the calling thread, which directs the others, an ordinary member for a block."""
        try:
            clocks[get_ident()] = self
            self._set_state(RUNNING)
            yield
        finally:
            self._set_state(UNOBSERVED)
            clocks.pop(get_ident(), None)

    @locked
    def _set_state(self, state: State) -> State | None:
        before = self.threads.states.get(get_ident())
        self.threads.states[get_ident()] = state
        return before

    @locked
    def _restore_state(self, before: State | None) -> None:
        is_still_member = self.threads.states.pop(get_ident(), None) is not None
        if is_still_member and before is not None:
            self.threads.states[get_ident()] = before

    # Waiting.

    def wait(self, wait: Wait, seconds: float = math.inf, real_seconds: float = math.inf) -> float:
        """Wait until ``wait`` is ready, either time is up, or this thread is no member. Return the seconds left."""
        before = self._begin_wait(wait, seconds)
        if before is None:
            return wait.deadline - self.now()
        try:
            return self._block(wait, real_seconds)
        finally:
            self._end_wait(wait, before)

    @locked
    def _begin_wait(self, wait: Wait, seconds: float) -> State | None:
        """Return the state to go back to afterwards, or ``None`` if there is no need to block."""
        me = get_ident()
        states = self.threads.states
        wait.began = real.monotonic()
        wait.deadline = wait.began + self.offset + seconds
        before = states.get(me)
        if before is None:
            return None
        states[me] = wait
        if wait.is_sleep:
            self._sleeps[wait.site] += 1
        # With the same reading of real time, the jump is exactly as long as the wait.
        if self._review(wait.began) is wait:
            states[me] = before
            return None
        return before

    def _block(self, wait: Wait, real_seconds: float) -> float:
        # A jump is of use only to a wait with a deadline, and a stall only to a director. Others needn't look for them.
        must_review = wait.deadline < math.inf or isinstance(wait, DirectorWait)
        # Members wake a director whenever they begin to wait, so it polls seldom. Each poll takes the GIL from them.
        shortest_poll = _SHORTEST_POLL
        if isinstance(wait, DirectorWait) and self.skips:
            shortest_poll = _LONGEST_POLL / 2
        waited_out_before = self.waited_out
        while True:
            waited = wait.real_seconds_waited()
            left = wait.deadline - self.now()
            if left <= 0:
                self._waited_for_outsiders[wait.site] += waited
                if self.skips:
                    not_skipped = wait.deadline - wait.began - self.offset
                    self.waited_out = max(self.waited_out, waited_out_before + not_skipped)  # Waits may overlap.
                return left
            if waited >= real_seconds or self.threads.states.get(get_ident()) is not wait or wait.is_ready():
                return left
            longest = min(left, real_seconds - waited)
            if must_review or wait.needs_polling:
                longest = min(longest, _LONGEST_POLL, max(shortest_poll, waited / 10))
            wait.block(longest)
            if must_review and not wait.is_ready() and real.monotonic() - self._last_review > _SHORTEST_POLL:
                self._review_again()

    @locked
    def _end_wait(self, wait: Wait, before: State) -> None:
        if self.threads.states.get(get_ident()) is wait:
            self.threads.states[get_ident()] = before

    @locked
    def may_outsider_answer(self) -> bool:
        """Tell whether an outsider could still wake a member, or has done so since they stalled."""
        me = get_ident()
        if outsiders.may_any_answer({me, *self.threads.states}):
            return True
        for thread, state in self.threads.states.items():
            if state is RUNNING and thread != me:
                return True
            if isinstance(state, Wait) and not isinstance(state, DirectorWait) and state.is_ready():
                return True
        return False

    # Jumping.

    @locked
    def _review_again(self) -> None:
        self.threads.forget_ended()
        self._review(real.monotonic())

    def _review(self, real_now: float) -> Wait | None:
        """Wake who can go on. If nobody can, tell the director, or jump and return the wait that this ends."""
        self._last_review = real_now
        now = real_now + self.offset
        thread_count = _thread._count() + 1  # First, since an outsider may end just after it has answered.
        waits = self.threads.waits_if_stalled(now)
        if not waits:
            return None
        first, director = _first_due_and_director(waits)
        seconds = first.deadline - now
        if director is None and seconds == math.inf:
            return None

        slow_calls = self._slow_calls()
        has_io = self.threads.has_io(waits) and not _have_sockets_had_their_time(slow_calls, real_now)
        can_skip = self.skips and not has_io
        if director is not None and (seconds == math.inf or not director.allows(first, seconds, can_skip)):
            if director.ignores_io or not has_io:
                director.is_stalled = True
                director.wake()
            return None
        if not can_skip:
            return None
        if slow_calls:
            if self._end_a_slow_call(slow_calls, waits, director, now):
                return None
        elif thread_count != len(waits) and self._must_wait_for_outsiders(first, real_now):
            return None

        if slow_calls or (director is not None and director.is_hurried):
            seconds = max(seconds, self._shortest_hurried_jump())
        else:
            self._hurried_since = None
        self.offset += seconds
        self.jumps += 1
        if first is not self.threads.states.get(get_ident()):
            first.wake()
        return first

    def _end_a_slow_call(
        self, calls: list[SlowCall], waits: list[Wait], director: DirectorWait | None, now: float
    ) -> bool:
        """Release a slow call that has outlasted the timers, in place of a jump. Tell whether there was one."""
        for call in calls:
            if call.has_timeout:  # Its client gives up first, which is a timer like any other.
                continue
            if call not in self._timers_to_outlast:
                self._timers_to_outlast[call] = SlowCallTimers(call, self.offset, waits)
            timers = self._timers_to_outlast[call]
            # To a director the call takes its full time, so that it lets other callers run meanwhile.
            whole_call = Wait()
            whole_call.deadline = timers.latest_end
            is_allowed = director is None or director.allows(whole_call, timers.latest_end - now, True)
            if is_allowed and timers.are_over(waits):
                call.release()
                self.threads.waits_if_stalled(now)  # Wakes its thread.
                return True
        return False

    def _must_wait_for_outsiders(self, wait: Wait, real_now: float) -> bool:
        """Tell whether to put off a jump, because an outsider may be about to end this wait."""
        if wait.is_sleep and self._sleeps[wait.site] <= _SLEEPS_BEFORE_POLLING:
            return False
        waited = self._waited_for_outsiders[wait.site] + real_now - wait.began
        return waited < _OUTSIDER_SECONDS and self.may_outsider_answer()

    def _shortest_hurried_jump(self) -> float:
        if self._hurried_since is None:
            self._hurried_since = self.jumps, self.offset
        jumps, offset = self._hurried_since
        if self.jumps - jumps <= _EXACT_JUMPS:
            return 0
        return _SHARE_OF_A_LONG_JUMP * (self.offset - offset)


def _first_due_and_director(waits: list[Wait]) -> tuple[Wait, DirectorWait | None]:
    """Return the wait with the earliest deadline, and the director that has the say."""
    first = waits[0]
    director = None
    for wait in waits:
        if wait.deadline < first.deadline:
            first = wait
        if isinstance(wait, DirectorWait) and (director is None or wait.priority > director.priority):
            director = wait
    return first, director


def _have_sockets_had_their_time(slow_calls: list[SlowCall], real_now: float) -> bool:
    return any(real_now - call.began >= _QUIET_SOCKET_SECONDS for call in slow_calls)
