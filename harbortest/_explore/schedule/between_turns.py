"""Makes a conversation's next turn wait for the work that the last one left.

A webhook answers at once and works afterwards, and its user waits for the result before writing again.
But a heartbeat never ends, and to skip its sleeps after every turn would put the clock far ahead. So
the visits alone show how long each turn's work goes on, and later visits wait only that long.
"""

import math
from collections.abc import Callable

from ..._context.run import RunState
from ..trial.trial import Trial

_SHORT_SECONDS = 2.0
_LONGEST_SECONDS = 30.0  # Longer sleeps are not work, but timers such as the one that ends an idle session.


class BetweenTurns:
    """What one check has learned about the work that each turn leaves. Turns are counted from 1."""

    def __init__(self) -> None:
        self._seconds: dict[int, float] = {}
        self._lasting_helpers: dict[int, int] = {}

    def wait(self, trial: Trial, runs: list[RunState], is_paused: Callable[[], bool]) -> None:
        """Wait for what a visit's ``runs`` so far have left, or until that work is paused."""
        if trial.scenario.family.is_alone:
            self._learn(trial, runs)
            return
        trial.settle(runs, self._seconds.get(len(runs), 0), is_paused)
        if self.has_unfinished_work(runs) and not trial.has_paused_caller:
            # It takes longer than alone: it may be queued behind other callers' work, or be retrying.
            trial.settle(runs, _LONGEST_SECONDS, lambda: is_paused() or not self.has_unfinished_work(runs))

    def seconds_after(self, turn: int) -> float:
        """Return how long the work of a turn goes on. No visit waits after its last turn, so for that it is a guess."""
        return self._seconds.get(turn, max(self._seconds.values(), default=_SHORT_SECONDS))

    def has_unfinished_work(self, runs: list[RunState]) -> bool:
        """Tell whether more of the last turn's threads, tasks and jobs are alive than when its caller is alone."""
        return len(runs[-1].live_background_work()) > self._lasting_helpers.get(len(runs), math.inf)

    def _learn(self, trial: Trial, runs: list[RunState]) -> None:
        turn = len(runs)
        longest = min(trial.settings.timeout, _LONGEST_SECONDS)
        with_sleeps = 0.0
        with_results = 0.0
        for seconds in (min(_SHORT_SECONDS, longest), longest):
            jumps = trial.clock.jumps
            events = len(trial.log)
            helpers = _count_helpers(runs)
            next_timer = trial.settle(runs, seconds).next_timer
            if trial.clock.jumps != jumps:
                with_sleeps = seconds
            # Events that go on for long may be a heartbeat's, but work that has ended is none.
            if _count_helpers(runs) < helpers or (len(trial.log) != events and seconds <= _SHORT_SECONDS):
                with_results = seconds
        is_ticking = next_timer <= longest
        needed = with_results if is_ticking else with_sleeps
        self._seconds[turn] = max(self._seconds.get(turn, 0), needed)
        self._lasting_helpers[turn] = max(self._lasting_helpers.get(turn, 0), len(runs[-1].live_background_work()))


def _count_helpers(runs: list[RunState]) -> int:
    return sum(len(run.live_background_work()) for run in runs)
