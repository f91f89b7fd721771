"""The list of events that a test reads."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, overload

from .._arguments import seconds
from .._events.bus import Subscription
from .._events.event import Event
from .._events.patterns import PatternLike, as_pattern
from .._events.timeline import redactor_of, timeline
from .._patches.real import real
from .page import fragment, page

_POLL_SECONDS = 0.001


class EventLog(Sequence[Event]):
    """A thread-safe sequence of events, in the order of their bus. ``str(log)`` is a timeline.

    A test's log is live, and grows as events are published. A run's log is finished.
    """

    def __init__(self, events: Iterable[Event] | Subscription = ()) -> None:
        self._lock = threading.RLock()
        self._source: Subscription | None = None
        self._events: list[Event] = []
        if isinstance(events, Subscription):
            self._source = events
        else:
            self._events.extend(events)

    def _current(self) -> list[Event]:
        with self._lock:
            if self._source is not None:
                was_closed = self._source._is_closed  # Asked first, so that no event can come after the last drain.
                self._events += self._source.drain()
                if was_closed:
                    self._source = None
            return self._events

    def __len__(self) -> int:
        return len(self._current())

    @overload
    def __getitem__(self, index: int) -> Event: ...
    @overload
    def __getitem__(self, index: slice) -> list[Event]: ...
    def __getitem__(self, index: int | slice) -> Event | list[Event]:
        return self._current()[index]

    def __iter__(self) -> Iterator[Event]:
        return iter(self.all())

    def all(self) -> list[Event]:
        """Return a copy of the events so far."""
        return self._current().copy()

    def recorded_events(self, run_id: str) -> list[Event]:
        """Return the events that are tagged with ``run_id``."""
        wanted = str(run_id)
        return [event for event in self if event._run_id == wanted]

    def select(self, pattern: PatternLike) -> list[Event]:
        """Return the events that match an event type, :func:`match` or :func:`called`."""
        return list(filter(as_pattern(pattern).matches, self))

    def wait_for(self, pattern: PatternLike, timeout: float | None = 5) -> Event:
        """Return the first matching event, waiting up to ``timeout`` real seconds for background work.

        Raises ``AssertionError`` if none comes, and at once if the log is finished. It blocks,
        so an async test calls it through ``asyncio.to_thread``.
        """
        wanted = as_pattern(pattern)
        deadline = real.monotonic() + seconds("timeout", timeout)
        looked_at = 0
        while True:
            # Both are asked before the events are read, so that the last look sees all that came in time.
            is_finished = self._source is None
            is_late = real.monotonic() >= deadline
            fresh = self[looked_at:]
            for event in filter(wanted.matches, fresh):
                return event
            if is_finished or is_late:
                why = f" within {timeout} s"
                if is_finished:
                    why = ": the log is finished. Wait on the test's event_log"
                raise AssertionError(f"no event matched {wanted.describe(redactor_of(self))}{why}.\n\n{self}")
            looked_at += len(fresh)
            threading.Event().wait(_POLL_SECONDS)  # Unlike a real sleep, this lets virtual time move.

    def to_html(self) -> str:
        """Return the log as one self-contained page, with a lane for each caller."""
        return page(self.all())

    def _repr_html_(self) -> str:
        return fragment(self.all())

    def __str__(self) -> str:
        return timeline(self.all())

    def __repr__(self) -> str:
        return f"<EventLog of {len(self)} events>"

    def __reduce__(self) -> tuple[Any, ...]:
        return EventLog, (self.all(),)
