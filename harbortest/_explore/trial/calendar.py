"""Keeps the time that earlier trials have skipped from being held against a later one.

A test's set-up makes a token that lasts 15 minutes. Ten trials each skip two minutes of backoff, and the next is
refused. So a trial that fails, when the date has run ahead, is played again with the date wound back to the check's
start. That isn't done before every trial, since a module may keep timestamps. Monotonic time never goes back.
"""

from collections.abc import Callable

from ..._waiting.clock import Clock
from .findings import Outcome, Played

_HARMLESS_SECONDS = 60.0


class Calendar:
    """The date that one check's trials read."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._offset_at_start = clock.offset
        self._wound_back = 0.0

    @property
    def _seconds_ahead(self) -> float:
        return self._clock.offset - self._offset_at_start - self._wound_back

    def play_fairly(self, play: Callable[[], Outcome[Played]]) -> Outcome[Played]:
        """Return what ``play`` gives, at the check's own date if that makes a difference."""
        was_ahead = self._seconds_ahead > _HARMLESS_SECONDS
        first = play()
        if not was_ahead or not _may_be_due_to_the_date(first):
            return first
        seconds = self._seconds_ahead
        self._wind_back(seconds)
        second = play()
        if _has_met_no_fault(second) or second.unexcused:
            self._wind_back(-seconds)
        if _has_met_no_fault(second):
            return first
        return second

    def _wind_back(self, seconds: float) -> None:
        self._wound_back += seconds
        self._clock.offsets_when_date_was_set[-1] += seconds


def _may_be_due_to_the_date(outcome: Outcome[Played]) -> bool:
    if outcome.unexcused:
        return all(finding.may_be_due_to_the_date for finding in outcome.unexcused)
    return _has_met_no_fault(outcome)


def _has_met_no_fault(outcome: Outcome[Played]) -> bool:
    """Tell whether a trial had faults, and got to none of them."""
    return bool(outcome.played.trial.scenario.faults) and not outcome.played.faults.failed_calls()
