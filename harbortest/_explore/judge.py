"""Plays an isolation scenario and gives the verdict on it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from .._checks.failure import Failure
from .._checks.leaks import Leak
from .._checks.unreadable import check_readable
from .._context.obstacles import Obstacle
from .._events.event import Event
from .._events.patterns import PatternLike
from .._results.result import RunResult
from .casts import Casts
from .explorer import Outcome
from .meeting import Meeting
from .messages import describe_broken_run, describe_hang, describe_leak
from .oracle import Oracle
from .scenario import Scenario
from .trial import Trial
from .visitor import Subject
from .watchers import Duration
from .working import BrokenRun, Excuse, Working


@dataclass
class Met(Outcome):
    """The outcome of one meeting."""

    meeting: Meeting
    leak: Leak | None
    """The leak that the failure is about."""
    broken_runs: list[BrokenRun]
    """Those that didn't work, with or without an excuse."""
    steps_to_failure: int

    @property
    def broken(self) -> BrokenRun | None:
        """The run that the failure is about, if it is not about a leak or a hang."""
        if self.leak is not None or self.meeting.hang is not None:
            return None
        return next((each for each in self.broken_runs if each.excuse is None), None)

    @property
    def excuses(self) -> set[Excuse]:
        """The excuses that were needed."""
        return {each.excuse for each in self.broken_runs if each.excuse}

    def excuse_first_broken(self, excuse: Excuse) -> None:
        """Excuse the run that the failure is about. The failure is then about the next, if there is one."""
        assert self.broken is not None
        self.broken_runs[self.broken_runs.index(self.broken)] = self.broken._replace(excuse=excuse)
        self.excused += 1
        self.failure = self.broken and describe_broken_run(self.broken, self.meeting, self.meeting.trial.events())


class Judge:
    """Knows, for one exploration, what counts as a leak and what as a run that works."""

    def __init__(
        self,
        subject: Subject,
        casts: Casts,
        scope: str,
        ignore: Iterable[PatternLike],
        ok: Callable[[RunResult], object] | None,
    ) -> None:
        self.oracle = Oracle(scope, ignore, casts)
        self.working = Working(ok, casts)
        self.alone = Duration()
        self.obstacles: dict[Obstacle, str] = {}
        """Those of every trial so far."""
        self._subject, self._casts = subject, casts

    def learn(self, alone: list[Meeting]) -> None:
        """Learn what is usual from the trials in which a caller was alone."""
        self.oracle.learn(alone)
        self.alone = alone[-1].longest_visit  # The first also paid for imports.
        for meeting in alone:
            self.working.waits_alone.update(*(visitor.waits for visitor in meeting.visitors.values()))

    def play(self, scenario: Scenario, trial: Trial) -> Met:
        """Hold one meeting, and judge it while its agent is still up."""
        meeting = Meeting(scenario, trial, self._subject, self._casts.callers(scenario.cast), self.alone)
        meeting.play()
        self.obstacles.update(trial.scope.obstacles)
        events = trial.events()
        broken = list(self.working.broken_runs(meeting, events))
        # A leak between this trial's own callers replays by itself, so it is the one to show.
        present = {visitor.who for visitor in meeting.visitors.values()}
        leaks = sorted(self.oracle.leaks_in(meeting, events), key=lambda leak: leak.owner not in present)
        unexcused = None if leaks else next((each for each in broken if each.excuse is None), None)
        played = scenario._replace(steps=tuple(meeting.played))
        failure: Failure | None
        if leaks:
            failure = describe_leak(leaks, meeting, events, self.oracle, self._casts)
        elif meeting.hang is not None:
            failure = describe_hang(meeting, events)
        elif unexcused is not None:
            failure = describe_broken_run(unexcused, meeting, events)
        else:
            self._raise_script_errors(meeting, broken)
            failure = check_readable(events, self.oracle.ignored)
        return Met(
            played,
            failure,
            has_happened=meeting.has_happened(),
            runs=len(trial.scope.runs),
            calls=len(meeting.aim.seen),
            excused=sum(each.excuse is not None for each in broken),
            meeting=meeting,
            leak=leaks[0] if leaks else None,
            broken_runs=broken,
            steps_to_failure=_steps_until(leaks[0].event if leaks else None, meeting),
        )

    @staticmethod
    def _raise_script_errors(meeting: Meeting, broken: list[BrokenRun]) -> None:
        """A conversation may raise at a reply that failed. At one that worked, it is the test's own error."""
        for visitor in meeting.visitors.values():
            is_excused = not meeting.scenario.is_faultless or any(each.visitor is visitor for each in broken)
            if visitor.script_error is not None and not is_excused:
                raise visitor.script_error


def _steps_until(event: Event | None, meeting: Meeting) -> int:
    row = len(meeting.trial.log) if event is None else meeting.trial.log.all().index(event)
    return next((steps for steps, count in enumerate(meeting.events_after, 1) if count > row), len(meeting.played))
