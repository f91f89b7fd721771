"""When the director stops waiting: short policies over the model of who is blocked."""

import math
from collections.abc import Callable
from typing import NamedTuple

from ..._patches.real import real
from ..._waiting.clock import Clock, DirectorWait
from ..._waiting.threads import Wait
from .leftovers import Leftovers

_BRIEF_SECONDS = 0.02
_SHARE_FOR_SERVICES = 0.1  # Of timeout=. Work that may never end, such as a socket's reader, gets only this.
_LONGEST_FOR_SERVICES = 60.0  # Seconds. With timeout=None there must still be an end.
_STEP_SECONDS = 1.0  # With _SLOWDOWN, far more than load, tracing or a collection adds to a run.
_SLOWDOWN = 4
_HELD_UP_SECONDS = 0.09  # Just under the shortest timeout that is commonly put on a lock.
_SPARE_SLEEP_SECONDS = 1.0  # A step may sleep this much more than a run alone, as a jittered sleep does.
_JUMPS_FOR_SERVICES = 20  # Enough for a queued job, and little for a server that only ticks.
_JUMPS_FOR_HELPERS = 100
_TICKING_SECONDS = 600.0  # What has outlasted the first jumps may never end, so it gets only this long.


class Duration(NamedTuple):
    """How long something took, on the clock and in real time."""

    seconds: float = 0.0
    real_seconds: float = 0.0


class Patience:
    """Which of a check's waits in real time have been in vain. Later ones of that kind would be too, so are brief."""

    has_waited_out_a_job = False
    has_waited_out_a_service = False
    has_waited_out_a_step = False


class WaitPolicy:
    """How the director waits. This one lets time jump freely, and never leaves early."""

    def next_wait(self) -> DirectorWait:
        """Return the director's next wait."""
        return DirectorWait()

    def should_leave(self, is_stalled: bool) -> bool:
        """Tell whether to stop waiting. ``is_stalled`` says that every thread waits, and time may not jump."""
        return False


class UntilTime(WaitPolicy):
    """Lets the timers fire that are due by ``end``, and no later ones."""

    def __init__(self, clock: Clock, end: float, patience: Patience) -> None:
        self._clock = clock
        self._end = end
        self._real_seconds_for_a_jump = _BRIEF_SECONDS if patience.has_waited_out_a_service else _STEP_SECONDS
        self._jumps = clock.jumps
        self._last_jump_at = real.monotonic()

    def next_wait(self) -> DirectorWait:
        """Return the director's next wait."""
        director_wait = DirectorWait(self._allows)
        director_wait.ignores_io = True  # A server's idle connections never close.
        director_wait.is_hurried = True
        return director_wait

    def _allows(self, wait: Wait, seconds: float, can_skip: bool) -> bool:
        return wait.deadline <= self._end and (can_skip or not self._clock.skips)

    def should_leave(self, is_stalled: bool) -> bool:
        """A thread that the clock can't see into never stalls, so it gets only a while. Real time is waited out."""
        if self._jumps != self._clock.jumps:
            self._jumps = self._clock.jumps
            self._last_jump_at = real.monotonic()
        is_held_up = real.monotonic() - self._last_jump_at > self._real_seconds_for_a_jump
        return self._clock.skips and (is_stalled or is_held_up)


class UntilSettled(WaitPolicy):
    """Waits until the work that is left has stalled, skipping up to ``seconds`` of its sleeps.

    Work that stays busy is waited for in real time: a job, or a thread or task of the user's own, for the
    whole ``timeout``, and anything else, which may be a service that never ends, for a part of it.
    """

    def __init__(self, clock: Clock, seconds: float, leftovers: Leftovers, patience: Patience, timeout: float) -> None:
        self.has_run_out = False
        """Whether the wait ended with work still busy."""
        self.next_timer = math.inf
        """The seconds until the first timer that was not let fire."""
        self._clock = clock
        self._seconds = seconds
        self._leftovers = leftovers
        self._patience = patience
        self._began = clock.now()
        self._jumps_before = clock.jumps
        self._for_services = self._real_seconds_for_services(timeout)
        self._end_for_services = real.monotonic() + self._for_services
        self._end_for_jobs = real.monotonic()
        if not patience.has_waited_out_a_job:
            self._end_for_jobs += timeout
        self._has_job = False

    def _real_seconds_for_services(self, timeout: float) -> float:
        if not self._patience.has_waited_out_a_service:
            share = 1 if self._leftovers.is_users_own else _SHARE_FOR_SERVICES
            return min(timeout * share, _LONGEST_FOR_SERVICES)
        if self._leftovers.exist:
            return _BRIEF_SECONDS
        return _BRIEF_SECONDS / 10

    @property
    def _real_end(self) -> float:
        if self._has_job:
            return max(self._end_for_jobs, self._end_for_services)
        return self._end_for_services

    def next_wait(self) -> DirectorWait:
        """Return the director's next wait."""
        self._look_for_jobs()
        real_seconds_left = max(0, self._real_end - real.monotonic())
        director_wait = DirectorWait(self._allows, slice_seconds=min(real_seconds_left, _BRIEF_SECONDS))
        director_wait.ignores_io = not self._leftovers.exist  # A server's idle connections never close.
        director_wait.is_hurried = self._leftovers.exist
        director_wait.priority = 1  # A sweep's script settles its runs while the director is waiting for the script.
        return director_wait

    def should_leave(self, is_stalled: bool) -> bool:
        """Tell whether the work has stalled, or has had its time."""
        if is_stalled and not self._leftovers.is_hidden():
            return True
        self._look_for_jobs()
        if real.monotonic() < self._real_end:
            return False
        self.has_run_out = True
        self._patience.has_waited_out_a_service = True
        self._patience.has_waited_out_a_job |= self._has_job
        return True

    def _look_for_jobs(self) -> None:
        had_job = self._has_job
        self._has_job = self._leftovers.has_job()
        if had_job and not self._has_job:  # What the job has handed on gets its own time.
            self._end_for_services = real.monotonic() + self._for_services

    def _allows(self, wait: Wait, seconds: float, can_skip: bool) -> bool:
        is_allowed = self._is_worth_waiting_for(wait, seconds, can_skip)
        self.next_timer = math.inf if is_allowed else seconds
        return is_allowed

    def _is_worth_waiting_for(self, wait: Wait, seconds: float, can_skip: bool) -> bool:
        if not can_skip and (not self._leftovers.exist or real.monotonic() + seconds > self._real_end):
            return False
        jumps = self._clock.jumps - self._jumps_before
        due_after = wait.deadline - self._began
        if jumps < _JUMPS_FOR_SERVICES:
            return due_after <= self._seconds
        if self._leftovers.exist and jumps < _JUMPS_FOR_HELPERS:
            return due_after <= min(self._seconds, _TICKING_SECONDS)
        return False


class UntilBlocked(WaitPolicy):
    """Decides when the running caller is blocked by a paused one, so that the director can switch.

    We conclude that when every thread is waiting and no timer is due soon. "Soon" is twice the time of a
    visit alone. A wait that the model can't see, such as one for a database's lock, shows only by
    lasting far longer than a whole visit does alone.
    """

    def __init__(self, clock: Clock, patience: Patience, alone: Duration, is_other_paused: Callable[[], bool]) -> None:
        self._clock = clock
        self._patience = patience
        self._is_other_paused = is_other_paused
        self._soon = clock.now() + 2 * alone.seconds
        self._slowed_visit = _SLOWDOWN * alone.real_seconds
        self._real_began = real.monotonic()
        self._real_end = math.inf

    def next_wait(self) -> DirectorWait:
        """Return the director's next wait."""
        return DirectorWait(self._allows, slice_seconds=_BRIEF_SECONDS / 2)

    def should_leave(self, is_stalled: bool) -> bool:
        """Tell whether the running caller waits for a paused one."""
        if not self._is_other_paused():
            return False
        if is_stalled and not self._clock.may_outsider_answer():
            return True
        if self._real_end == math.inf:
            spare = _BRIEF_SECONDS if self._patience.has_waited_out_a_step else _STEP_SECONDS
            self._real_end = real.monotonic() + spare + self._slowed_visit
        if real.monotonic() < self._real_end:
            return False
        self._patience.has_waited_out_a_step = True
        return True

    def was_held_up(self) -> bool:
        """Tell whether a step that has ended by itself took long enough to have timed out on a database's lock."""
        took = real.monotonic() - self._real_began
        return self._is_other_paused() and took > _HELD_UP_SECONDS + self._slowed_visit

    def _allows(self, wait: Wait, seconds: float, can_skip: bool) -> bool:
        if not self._is_other_paused():
            return True
        if wait.is_sleep:
            return wait.deadline <= self._soon + _SPARE_SLEEP_SECONDS
        return wait.deadline <= self._soon
