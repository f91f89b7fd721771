"""How often each tool handles a caller's data: in a trial, and when the caller is alone."""

from collections.abc import Callable, Iterable
from functools import cache

from .._checks.attribution import is_shared_work
from .._events.event import CALL_PREFIXES, Event
from .._identity import Identity, are_apart
from .holdings import Holdings, has_word, source_of
from .issued import is_sent
from .meeting import Meeting

_TICKS = 10  # Calls by a worker for one visit: more than follow-ups make, and fewer than settling lets a ticker.


class Record:
    """The events of one trial, kept so that its callers' data can be accounted for in later trials too."""

    def __init__(self, meeting: Meeting, events: list[Event]) -> None:
        self.scenario = meeting.scenario._replace(steps=tuple(meeting.played))
        self.events = events
        self.visits = [visitor.who for visitor in meeting.visitors.values()]
        later = meeting.trial.log[meeting.events_after[0] :] if len(self.visits) > 1 else []
        self.first_visit = events[: len(events) - len(set(later).intersection(events))]
        self.holdings: Callable[[Event], Holdings] = cache(Holdings)
        self.handled: Callable[[object], list[Event]] = cache(self._handled)
        """Gives the first event of each piece of work by one tool or logger that succeeded."""

    def _handled(self, source: object) -> list[Event]:
        events = [event for event in self.events if source_of(event) == source]
        completed = {event._data.get("call_id") for event in events if event._type.endswith(".completed")}
        return [
            event
            for event in events
            if not event._type.startswith(CALL_PREFIXES) or (is_sent(event) and event._data.get("call_id") in completed)
        ]


class Shares:
    """The accounts of one exploration."""

    def __init__(self) -> None:
        self.records: dict[Identity, Record] = {}
        """By caller, the last trial that they were in."""
        self.alone: list[Record] = []
        """The trials in which a caller was alone. In the first they visit twice."""
        self._for_others: set[Event] = set()
        self._housekeepers: set[object] = set()

    def note_for_others(self, events: list[Event], record: Record) -> None:
        """Note events that serve another caller than the one whose run they are in."""
        self._for_others.update(events)
        if record.scenario.is_faultless:
            self._housekeepers.update(map(source_of, events))

    def is_housekeeping(self, event: Event, record: Record) -> bool:
        """Tell whether a call is no part of serving a request, as when a cache spills the session that it evicts.

        A tool that is unused alone may also be how a run reports its own failure.
        """
        source = source_of(event)
        if any(each not in self._for_others for alone in self.alone for each in alone.handled(source)):
            return False
        earlier = record.events[: record.events.index(event)]
        follows_fault = any(each._run_id == event._run_id and each._data.get("simulated") for each in earlier)
        return source in self._housekeepers or not follows_fault

    def is_periodic(self, source: object) -> bool:
        """Tell whether a worker calls a tool over and over, so that how often depends only on time."""
        return any(sum(map(is_shared_work, alone.handled(source))) >= _TICKS for alone in self.alone[1:])

    def is_within_share(self, event: Event, record: Record, owner: Identity, unlike: Identity) -> bool:
        """Tell whether an event's tool has succeeded with a caller's data no more often than it does alone."""
        source, owners_record = source_of(event), self.records.get(owner, record)
        places = [place for place in range(3) if owner._texts[place] != unlike._texts[place]]
        canary_depth = record.holdings(event).canary_depth(owner)

        def count(events: Iterable[Event], where: Record, who: Identity) -> int:
            if canary_depth:
                return sum(where.holdings(each).canary_depth(who) >= canary_depth for each in events)
            return sum(any(has_word(where.holdings(each).text, who._texts[i]) for i in places) for each in events)

        def count_alone(alone: Record, events: list[Event]) -> int:
            return count(set(alone.handled(source)).intersection(events), alone, alone.visits[0])

        if not self.alone:
            return False
        first = max(count_alone(alone, alone.first_visit) for alone in self.alone)
        twice = self.alone[0]
        later = max(count_alone(twice, twice.events) - first, 0)
        sharers = [who for who in owners_record.visits if not are_apart(who, owner, canary_depth or places[0] + 1)]
        allowed = len(set(sharers)) * first + (len(sharers) - len(set(sharers))) * later
        used = count(owners_record.handled(source), owners_record, owner)
        if owners_record is not record:
            late = {event, *(each for each in self._for_others if source_of(each) == source)}
            used += count(late.difference(owners_record.events), record, owner)
        return 0 < allowed >= used
