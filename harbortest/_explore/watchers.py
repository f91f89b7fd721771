"""When the director stops waiting: two short policies over the model of who is blocked."""

import math
from collections.abc import Callable
from typing import NamedTuple

from .._context.real import real
from .._waiting.clock import Clock, Watcher
from .._waiting.threads import Wait

_BRIEF_SECONDS = 0.02
_LEFTOVER_SECONDS = 3.0  # Real time for work that a run left behind to finish its I/O.
_TURN_SECONDS = 1.0  # With _SLOWDOWN, far more than load, tracing or a collection adds to a run.
_SLOWDOWN = 4
_HELD_UP_SECONDS = 0.09  # Just under the shortest timeout that is commonly put on a lock.
_SPARE_SLEEP_SECONDS = 1.0  # A turn may sleep this much more than a run alone, as a jittered sleep does.
_JUMPS_FOR_SERVICES = 20  # Enough for a queued job, and little for a server that only ticks.
_JUMPS_FOR_HELPERS = 100
_TICKING_SECONDS = 600.0  # What has outlasted the first jumps may never end, so it gets only this long.


class Duration(NamedTuple):
    """How long something took, on the clock and in real time."""

    seconds: float = 0.0
    real_seconds: float = 0.0


class Patience:
    """Real time for a wait that the model can't see to the end of. Once it has run out, later waits are brief."""

    has_run_out = False


class Settling:
    """Waits until the work that is left has stalled, or has had its time."""

    def __init__(self, clock: Clock, seconds: float, has_helpers: bool, patience: Patience, timeout: float) -> None:
        self._clock, self._seconds, self._has_helpers, self._patience = clock, seconds, has_helpers, patience
        self._began, self._jumps = clock.now(), clock.jumps
        if not patience.has_run_out:
            real_seconds = min(_LEFTOVER_SECONDS, timeout / 3)
        else:
            real_seconds = _BRIEF_SECONDS if has_helpers else _BRIEF_SECONDS / 10
        self._real_end = real.monotonic() + real_seconds
        self.has_run_out = False

    def watcher(self) -> Watcher:
        """Return the director's next wait."""
        watcher = Watcher(self._allows, slice_seconds=max(0, min(self._real_end - real.monotonic(), _BRIEF_SECONDS)))
        watcher.ignores_io, watcher.is_hurried, watcher.priority = not self._has_helpers, self._has_helpers, 1
        return watcher

    def should_leave(self, is_stalled: bool) -> bool:
        """Tell whether to stop waiting."""
        self.has_run_out = not is_stalled and real.monotonic() >= self._real_end
        self._patience.has_run_out |= self.has_run_out
        return is_stalled or self.has_run_out

    def _allows(self, wait: Wait, seconds: float, can_skip: bool) -> bool:
        jumps, until = self._clock.jumps - self._jumps, wait.deadline - self._began
        if not can_skip and (not self._has_helpers or real.monotonic() + seconds > self._real_end):
            return False
        if jumps < _JUMPS_FOR_SERVICES:
            return until <= self._seconds
        return self._has_helpers and jumps < _JUMPS_FOR_HELPERS and until <= min(self._seconds, _TICKING_SECONDS)


class Turn:
    """Waits for the holder of the baton, until it is seen to wait for a paused caller.

    It has when all threads have stalled, and no timer is due within the time that a run takes alone.
    A wait that the model can't see, such as one for a database's lock, shows only by lasting far longer
    than a whole run does alone.
    """

    def __init__(self, clock: Clock, patience: Patience, alone: Duration, is_other_paused: Callable[[], bool]) -> None:
        self._clock, self._patience, self._is_other_paused = clock, patience, is_other_paused
        self._end = clock.now() + 2 * alone.seconds
        spare = _BRIEF_SECONDS if patience.has_run_out else _TURN_SECONDS
        self._real_seconds = spare + _SLOWDOWN * alone.real_seconds
        self._real_end = math.inf
        self._held_up_after = real.monotonic() + _HELD_UP_SECONDS + _SLOWDOWN * alone.real_seconds

    def watcher(self) -> Watcher:
        """Return the director's next wait."""
        return Watcher(self._allows, slice_seconds=_BRIEF_SECONDS / 2)

    def should_leave(self, is_stalled: bool) -> bool:
        """Tell whether the holder waits for a paused caller."""
        if not self._is_other_paused():
            return False
        if is_stalled and not self._clock.may_outsider_answer():
            return True
        self._real_end = min(self._real_end, real.monotonic() + self._real_seconds)
        is_overdue = real.monotonic() >= self._real_end
        self._patience.has_run_out |= is_overdue
        return is_overdue

    def was_held_up(self) -> bool:
        """Tell whether a turn that has ended by itself took long enough to have timed out on a database's lock."""
        return self._is_other_paused() and real.monotonic() > self._held_up_after

    def _allows(self, wait: Wait, seconds: float, can_skip: bool) -> bool:
        spare = _SPARE_SLEEP_SECONDS if wait.is_sleep else 0
        return wait.deadline <= self._end + spare or not self._is_other_paused()
