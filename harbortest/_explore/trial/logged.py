"""Adds to a failure what its trial logged, since that was kept off the terminal."""

import logging

from ..._checks.failure import Failure
from ..._checks.naming import CanaryNames
from ..._events.event import Event
from ..._events.timeline import summary
from .findings import AnyPlayed

_LEVELS = logging.getLevelNamesMapping()
# These only shorten a message. The rules have read every record, and the page shows them all.
_MOST_RECORDS = 8
_MOST_TRACEBACKS = 2
_LONGEST_RECORD = 1000
_LONGEST_UNRECORDED = 2000


def is_logged_at(level: int, event: Event) -> bool:
    """Tell whether an event is a log record of at least that level."""
    return event.type == "log.record" and _LEVELS.get(event._data.get("level", ""), 0) >= level


def logged_in(played: AnyPlayed, failure: Failure) -> str:
    """Return the trial's last warnings and errors, with tracebacks. Its milder records are in the timeline."""
    trial = played.trial
    records = [event for event in played.events if is_logged_at(logging.WARNING, event)]
    lines = [f"  #{event.sequence} {summary(event, _LONGEST_RECORD)}" for event in records[-_MOST_RECORDS:]]
    errors = filter(None, map(trial.scope.logged_errors.get, records))
    # An injected error's traceback only shows where the kit raised it.
    tracebacks = dict.fromkeys(trial.describe_error(error) for error in errors if not trial.is_injected(error))
    lines += [text for text in tracebacks if text not in failure.text][:_MOST_TRACEBACKS]
    if trial.unrecorded_logs:
        lines.append(trial.safe(trial.unrecorded_logs.rstrip())[-_LONGEST_UNRECORDED:])
    if not lines:
        return ""
    reword = failure.reword or CanaryNames(played.events, {})
    return reword("\n".join(["It logged:", *lines]))
