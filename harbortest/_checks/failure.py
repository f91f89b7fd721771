"""What every check takes, and what it gives when it fails."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeAlias, runtime_checkable

from .._events.event import Event
from .._identity import Identity
from .attribution import is_of_run


@runtime_checkable
class RunRecord(Protocol):
    """What a check reads of a :class:`RunResult`."""

    @property
    def log(self) -> Sequence[Event]:
        """All that the bus carried during the run."""

    @property
    def run_id(self) -> str:
        """The run's id."""


Log: TypeAlias = Iterable[Event] | RunRecord


class Table(NamedTuple):
    """Rows of plain text for a page. They must already be redacted."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]


class Failure(NamedTuple):
    """A failed check: its message, the events it read, and notes on those at fault."""

    text: str
    events: Sequence[Event]
    marks: Mapping[Event, str] = {}
    reword: Callable[[str], str] | None = None
    """Applied to all text that the failure's page shows, as it was to ``text``. The default names canaries."""
    tables: Sequence[Table] = ()
    """What the page shows between the message and the events."""
    letters: Mapping[Identity, str] = {}
    """What ``text`` calls each caller, such as ``A``."""


def all_events(log: object) -> list[Event]:
    """Return the events of a log, of any iterable, or of a run's whole log."""
    if isinstance(log, RunRecord):
        return list(log.log)
    if inspect.iscoroutine(log):
        log.close()
        raise TypeError("The log is a coroutine: an await is missing, as in `await self.runOnceAsync(...)`.")
    found = type(log).__name__
    if isinstance(log, Iterable) and not isinstance(log, str | bytes | Mapping):
        events = list(log)
        strays = set(map(type, events)) - {Event}
        if not strays:
            return events
        found += f" holding {min(kind.__name__ for kind in strays)}"
    raise TypeError(f"The log must be a RunResult, an EventLog or a list of events, not a {found}. It comes first.")


def own_events(log: object) -> list[Event]:
    """Do as :func:`all_events` does, but keep only a run's own events, and the shared work on its behalf."""
    if isinstance(log, RunRecord):
        return [event for event in log.log if is_of_run(event, log.run_id)]
    return all_events(log)


def tools_in(events: list[Event]) -> set[str]:
    """Return the names of the tools and models that were called."""
    return {str(event._data.get("tool")) for event in events if event.type.endswith(".invoked")}


def plural(count: int, noun: str) -> str:
    """Return ``1 event`` or ``2 events``."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"


def labelled(rows: Iterable[tuple[str, str | None]]) -> str:
    """Return the rows that have a value, indented and aligned."""
    return "\n".join(f"  {label:<10} {value}" for label, value in rows if value)
