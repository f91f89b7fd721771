"""Whether a meeting's runs worked, and which failures are allowed."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from enum import Enum
from typing import NamedTuple

from .._checks.attribution import served_run
from .._context.run import RunState
from .._events.event import Event
from .._events.http_messages import status_of
from .._events.timeline import summary
from .._identity import Identity
from .._results.log import EventLog
from .._results.result import RunResult
from .._tools.failures import status_of_error
from .casts import Casts
from .meeting import Meeting
from .scenario import ALONE, LOOKALIKE_IDS, Stop
from .trial import is_crash, raise_if_it_ends_the_test
from .visitor import Visitor

_LEVELS = logging.getLevelNamesMapping()


class Excuse(Enum):
    """Why a run that didn't work is no failure."""

    FAULT = "the scenario made something fail"
    ODD_ID = "its caller has an odd id"
    BORROWED_ID = "its caller asked with another's ids"
    SHARED_ID = "its caller has another's user or session id under a different owner"
    WAITED = "it waited for a paused caller"
    RATE_LIMIT = "it got a 429, and was not alone"
    REPEATED = "it got a 4xx when its conversation was repeated"
    DELAYED = "it only passed its own deadline"


class BrokenRun(NamedTuple):
    """A run that didn't work."""

    visitor: Visitor
    run: RunState
    problem: str
    evidence: str
    excuse: Excuse | None

    def is_like(self, other: "BrokenRun") -> bool:
        """Tell whether two runs failed in the same way."""
        return self.problem == other.problem and type(self.run.error) is type(other.run.error)


class Working:
    """The rule for one exploration. ``ok`` replaces the default test of a run."""

    def __init__(self, ok: Callable[[RunResult], object] | None, casts: Casts) -> None:
        self._ok, self._casts = ok, casts
        self.waits_alone: set[Stop] = set()

    def broken_runs(self, meeting: Meeting, events: list[Event]) -> Iterator[BrokenRun]:
        """Yield the runs that didn't work, each with its excuse if it has one."""
        own_events: defaultdict[RunState | None, list[Event]] = defaultdict(list)
        for event in events:
            own_events[served_run(event)].append(event)
        for visitor in meeting.visitors.values():
            for run in visitor.runs:
                raise_if_it_ends_the_test(run.error)
                if run.fatal is not None:
                    if run.fatal is not meeting.trial.scope.fatal:
                        yield BrokenRun(visitor, run, "was stopped", meeting.trial.describe_error(run.fatal), None)
                elif found := self._problem(meeting, run, own_events[run]):
                    yield BrokenRun(visitor, run, *found, self._excuse(meeting, visitor, run))

    def _problem(self, meeting: Meeting, run: RunState, events: list[Event]) -> tuple[str, str] | None:
        raised = "" if run.error is None else meeting.trial.describe_error(run.error)
        if self._ok is not None:
            if not meeting.scenario.is_faultless:  # It may not expect what a fault makes of a result.
                return ("raised", raised) if raised else None
            return None if self._ok(RunResult(run, EventLog(events))) else ("gave a result that ok= rejects", raised)
        if raised:
            return "raised with no fault injected", raised
        logged = "\n".join(summary(event, 1000) for event in events if _is_error_record(event))
        if (status := _status(run)) >= 400:
            return f"answered {status} with no fault injected", logged
        return ("logged an error with no fault injected", logged) if logged else None

    def _excuse(self, meeting: Meeting, visitor: Visitor, run: RunState) -> Excuse | None:
        scenario, status = meeting.scenario, _status(run)
        visitors = list(meeting.visitors.values())
        is_repeat = any(each.who == visitor.who for each in visitors[: visitors.index(visitor)])
        has_waited = visitor.has_waited or (_has_overlap(meeting) and not visitor.waits <= self.waits_alone)
        rules = {
            Excuse.FAULT: not scenario.is_faultless,
            Excuse.ODD_ID: scenario.family == LOOKALIKE_IDS,
            Excuse.BORROWED_ID: visitor.lender is not None,
            Excuse.SHARED_ID: self._has_anothers_id(visitor.who),
            Excuse.WAITED: has_waited and not is_crash(run.error),
            Excuse.RATE_LIMIT: status == 429 and scenario.family != ALONE,
            Excuse.REPEATED: 400 <= status < 500 and is_repeat,
        }
        return next((excuse for excuse, applies in rules.items() if applies), None)

    def _has_anothers_id(self, who: Identity) -> bool:
        return any(
            other._texts[:place] != who._texts[:place]
            for place in (1, 2)
            for other in self._casts.owners.get(who._texts[place], ())
        )


def _status(run: RunState) -> int:
    """Return the HTTP status of a run's error or output, which may be of the user's own class, or 0."""
    if run.error is not None:
        return status_of_error(run.error)
    status = status_of(run.output) or getattr(run.output, "status_code", 0)
    return status if isinstance(status, int) else 0


def _has_overlap(meeting: Meeting) -> bool:
    return len(meeting.visitors) > 1 and any(step.until for step in meeting.played)


def _is_error_record(event: Event) -> bool:
    return event.type == "log.record" and _LEVELS.get(event._data.get("level", ""), 0) >= logging.ERROR
