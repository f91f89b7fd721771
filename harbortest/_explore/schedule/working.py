"""Whether a run worked. An agent that fails every request leaks nothing and repeats nothing, so each check asks."""

import inspect
import logging
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from ..._checks.attribution import served_run
from ..._context.run import RunState
from ..._events.event import Event
from ..._results.log import EventLog
from ..._results.result import RunResult
from ..._run.lifecycle import check_call
from ..._snapshot.http.responses import status_of
from ..._tools.failures import status_of_error
from ..trial.logged import is_logged_at


class Problem(NamedTuple):
    """How a run failed to work."""

    kind: str
    """Equal for two runs that failed in the same way."""
    words: str
    """It finishes the sentence "The agent ..."."""


class WorkingTest:
    """The default test of a run, or the user's ``ok`` in its place."""

    def __init__(self, ok: Callable[[RunResult], object] | None) -> None:
        if ok is not None:
            check_call(ok, "ok takes a RunResult", "lambda result: result.error is None", None)
        self._ok = ok
        self.is_users_own = ok is not None

    def problem_of(self, run: RunState, events: list[Event], *, has_faults: bool = False) -> Problem | None:
        """Return how a run failed, if it did. ``events`` are its own."""
        raised = "" if run.error is None else f"raised_{type(run.error).__name__}"
        if self._ok is not None and has_faults:  # It may not expect what a fault makes of a result.
            return Problem(raised, "raised") if raised else None
        if self._ok is not None:
            if ask(self._ok, "ok", RunResult(run, EventLog(events))):
                return None
            return Problem(raised or "not_ok", "gave a result that ok= rejects")
        if raised:
            return Problem(raised, "raised with no fault injected")
        if (status := status_of_run(run)) >= 400:
            return Problem(f"answered_{status}", f"answered {status} with no fault injected")
        if any(is_logged_at(logging.ERROR, event) for event in events):
            return Problem("logged_error", "logged an error with no fault injected")
        return None


def ask(predicate: Callable[[RunResult], object], name: str, result: RunResult) -> bool:
    """Call one of the test's predicates. A coroutine is always true, so an async one would accept everything."""
    answer = predicate(result)
    if inspect.isawaitable(answer):
        if inspect.iscoroutine(answer):
            answer.close()
        raise TypeError(f"{name}= can't be async. Read what it needs in the agent, and leave that on the output.")
    return bool(answer)


def events_by_run(events: list[Event]) -> defaultdict[RunState | None, list[Event]]:
    """Return each run's own events, with the shared work that was done for it."""
    by_run = defaultdict(list)
    for event in events:
        by_run[served_run(event)].append(event)
    return by_run


def has_failed(run: RunState) -> bool:
    """Tell whether a run raised, or answered with a status of 400 or more."""
    return run.error is not None or status_of_run(run) >= 400


def found_nothing(run: RunState) -> bool:
    """Tell whether a run failed as a look-up of a missing thing does. It may guide a message, but is no verdict."""
    return status_of_run(run) in (404, 410) or isinstance(run.error, LookupError | FileNotFoundError)


def status_of_run(run: RunState) -> int:
    """Return the HTTP status of a run's error or output, which may be of the user's own class, or 0."""
    if run.error is not None:
        return status_of_error(run.error)
    status = status_of(run.output) or getattr(run.output, "status_code", 0)
    return status if isinstance(status, int) else 0
