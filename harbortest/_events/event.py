"""One recorded fact."""

from datetime import UTC, datetime
from typing import Any, final

from .._context.current import NOBODY
from .._context.run import Origin, RunState
from .._context.sites import Site
from .._identity import Identity
from .._redaction.redaction import Redactor, redact
from .text import brief

AUDIT = "audit.admin_scope_used"

CALL_KINDS = ("tool", "model", "memory")
"""The kinds of recorded call. Each has the events ``<kind>.invoked``, ``.completed`` and ``.failed``."""
CALL_PREFIXES = tuple(f"{kind}." for kind in CALL_KINDS)
"""How the type of any call's event starts."""
CALL_STARTS = tuple(f"{kind}.invoked" for kind in CALL_KINDS)
"""The types of the events with which calls begin."""

_OUTCOMES = {
    "invoked": ("args",),
    "completed": ("result",),
    "failed": ("error", "error_class", "simulated", "result"),
}
KIT_EVENTS: dict[str, tuple[str, ...]] = {
    AUDIT: ("identity", "run_id", "types"),
    "log.record": ("logger", "level", "message", "extra"),
    "run.started": ("input",),
    "run.completed": ("output", "unfinished", "changed_input"),
    "run.failed": ("error", "unfinished", "output", "changed_input"),
    **{
        f"{kind}.{outcome}": ("tool", "call_id", *fields)
        for kind in CALL_KINDS
        for outcome, fields in _OUTCOMES.items()
    },
}
"""The kit's own event types, each with the fields that its payload can have."""


@final
class Event:
    """Something that happened, as a bus recorded it. Events are read-only and made only by a bus."""

    __slots__ = (
        "_active_runs",
        "_data",
        "_identity",
        "_origin",
        "_redactor",
        "_run_id",
        "_sequence",
        "_site",
        "_time",
        "_type",
    )

    _type: str
    _identity: Identity | None
    _run_id: str | None
    _sequence: int
    _time: float
    _data: dict[str, Any]  # The unredacted snapshot: for checks, never for showing.
    _redactor: Redactor
    _origin: Origin  # Whose code really published it, whatever its tag says.
    _site: Site | None
    _active_runs: tuple[RunState, ...]  # The runs that were under way in its test or trial.

    @property
    def type(self) -> str:
        """What happened, such as ``"tool.invoked"``."""
        return self._type

    @property
    def identity(self) -> Identity | None:
        """The caller that the event is tagged with, or ``None`` outside any run."""
        return self._identity

    @property
    def run_id(self) -> str | None:
        """The run that the event is tagged with, or ``None`` outside any run."""
        return self._run_id

    @property
    def sequence(self) -> int:
        """Its place on its bus, counted from 1 without gaps."""
        return self._sequence

    @property
    def occurred_at(self) -> datetime:
        """When it was published, in real time and UTC."""
        return datetime.fromtimestamp(self._time, UTC)

    @property
    def payload(self) -> dict[str, Any]:
        """A redacted copy of what was published, as it was at that moment."""
        return redact(self._data, self._redactor)

    def __repr__(self) -> str:
        return f"<Event #{self._sequence} {self._type!r} as {str(self._identity)!r} {brief(self.payload)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._type, self._identity, self._run_id, self._sequence, self._time, self.payload)


def _restore(*fields: Any) -> Event:
    event = Event()
    event._type, event._identity, event._run_id, event._sequence, event._time, event._data = fields
    event._redactor = dict
    event._origin = NOBODY
    event._site = None
    event._active_runs = ()
    return event
