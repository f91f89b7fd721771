"""Tells a service's own rate limit from a failure, whatever it raises or answers.

A refusal is a limit's if the same number of visits brings it about with no overlap, and if it goes away when time
passes between them. Where two callers met, one caller's visits alone must bring it about. The run is never just tried
again, since an error that needs a race would then pass.

Passes: ``raise SlowDown`` at the eleventh request in a minute.
Fails: B is refused for a minute because of what A has left in a cache.
"""

import traceback

from ...._context.run import RunState
from ...schedule.played import PlayedVisits
from ...schedule.working import Problem
from ...trial.findings import Outcome
from .base import Play
from .comparisons import LIMIT_WINDOWS, as_mere_load, spaced_out


class RateLimits:
    """The limits that one check has come upon."""

    def __init__(self) -> None:
        self._raised_at: set[object] = set()

    def is_known(self, run: RunState) -> bool:
        """Tell whether a run's error comes from the very line that a limit has refused from before."""
        return run.error is not None and _line_of(run.error) in self._raised_at

    def is_the_cause(self, played: PlayedVisits, run: RunState, problem: Problem, play: Play) -> bool:
        """Play other scenarios to find out."""
        load = played.scenario
        if not played.trial.is_virtual or load.family.is_alone:
            return False
        if not load.is_paired:
            load = as_mere_load(load)
        if not _has(play(load), problem):
            return False
        if all(_has(play(spaced_out(load, seconds)), problem) for seconds in LIMIT_WINDOWS):
            return False
        if run.error is not None:
            self._raised_at.add(_line_of(run.error))
        return True


def _has(outcome: Outcome[PlayedVisits], problem: Problem) -> bool:
    return any(finding.kind == problem.kind for finding in outcome.findings)


def _line_of(error: BaseException) -> object:
    """Return where an error was raised. Its message is a part of that, since one line may raise every bad status."""
    frames = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return type(error), *frames[-1:], "".join(letter for letter in str(error) if not letter.isdigit())
