"""How often each tool handles a caller's data: in a trial, and when the caller is alone.

A batcher may send A's item during B's run. A shared history also sends A's text during B's run. What
tells them apart is the count: the batcher sends the item once, as it does when A is alone, while the
history sends it again.
"""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterable
from functools import cache, cached_property, partial

from ....._checks.attribution import is_shared_work
from ....._events.event import Event
from ....._identity import SCOPES, Identity, are_apart
from ....schedule.ids import has_word
from ....schedule.played import PlayedVisits
from ..event_contents import EventContents, is_call, is_sent, source_of

_TICKS = 10  # Calls by a worker for one visit: more than follow-ups make, and fewer than a ticker is let make.
_TRIALS_KEPT = 8  # A worker in a module may still be at a caller's work a few trials later.


class TrialRecord:
    """The events of one trial, kept so that its callers' data can be accounted for in later trials too."""

    def __init__(self, played: PlayedVisits) -> None:
        self.family = played.scenario.family
        self.is_faultless = played.scenario.is_faultless
        self.events = [event for event in played.events if not event._origin.is_tests_own()]
        self.visits = [visitor.who for visitor in played.visitors.values()]
        lengths = dict(played.scenario.lengths)
        self.lengths = [lengths.get(visit) for visit in played.visitors]
        """For each visit, how many turns it was to play, or ``None`` for all."""
        self.runs = Counter(run.identity for run in played.trial.scope.runs)
        self.first_visit = self.events
        if len(self.visits) > 1:
            later = set(played.trial.log[played.taken[0].events_after :])
            self.first_visit = [event for event in self.events if event not in later]
        # An extra request may cause as much work as a visit does.
        self.visits += [visitor.who for visitor in played.visitors.values() for _ in visitor.extras]
        self.lengths += [None] * (len(self.visits) - len(self.lengths))
        self.contents: Callable[[Event], EventContents] = cache(EventContents)
        self.work_of: Callable[[object], list[Event]] = cache(partial(_work_of, self.events))
        """Gives the first event of each piece of work by one tool or logger that succeeded."""

    @cached_property
    def _rows(self) -> dict[Event, int]:
        return {event: row for row, event in enumerate(self.events)}

    def row_of(self, event: Event) -> int:
        """Return an event's place among the trial's."""
        return self._rows[event]

    def result_of(self, sent: Event) -> Event | None:
        """Return the last event of a call, if it succeeded."""
        call_id = sent._data.get("call_id")
        ends = (event for event in self.events[self.row_of(sent) :] if event._type.endswith(".completed"))
        return next((event for event in ends if event._data.get("call_id") == call_id), None)


def _work_of(all_events: list[Event], source: object) -> list[Event]:
    events = [event for event in all_events if source_of(event) == source]
    completed = {event._data.get("call_id") for event in events if event._type.endswith(".completed")}
    return [
        event for event in events if not is_call(event) or (is_sent(event) and event._data.get("call_id") in completed)
    ]


class CallCounts:
    """The records of one check."""

    def __init__(self) -> None:
        self.records: dict[Identity, TrialRecord] = {}
        """By caller, the last trial that they were in, if that is a recent one."""
        self.callers: set[Identity] = set()
        """Those of every trial so far."""
        self._recent: deque[TrialRecord] = deque()
        self.alone: list[TrialRecord] = []
        """The trials in which a caller was alone. In the first they visit twice."""
        self._for_another: set[Event] = set()
        self._housekeepers: set[object] = set()

    def add(self, record: TrialRecord) -> None:
        """Keep a trial's record, and let an old one go, so that a long check doesn't grow."""
        self.records.update(dict.fromkeys(record.visits, record))
        self.callers.update(record.visits)
        self._recent.append(record)
        if len(self._recent) > _TRIALS_KEPT:
            old = self._recent.popleft()
            if not old.family.is_alone:
                self.records = {who: each for who, each in self.records.items() if each is not old}
                self._for_another.difference_update(old.events)

    def note_work_for_another(self, events: list[Event], record: TrialRecord) -> None:
        """Note events that serve another caller than the one whose run they are in."""
        self._for_another.update(events)
        if record.is_faultless:
            self._housekeepers.update(map(source_of, events))

    def is_housekeeping(self, event: Event, record: TrialRecord) -> bool:
        """Tell whether a call is no part of serving a request, as when a cache saves the session that it evicts."""
        source = source_of(event)
        if any(each not in self._for_another for alone in self.alone for each in alone.work_of(source)):
            return False  # A lone caller's request uses that tool.
        if source in self._housekeepers:
            return True
        # A tool that is unused alone may also be how a run reports its own failure.
        earlier = record.events[: record.row_of(event)]
        return not any(each._run_id == event._run_id and each._data.get("simulated") for each in earlier)

    def is_used_alone(self, source: object) -> bool:
        """Tell whether a tool is ever called for a caller alone."""
        return any(alone.work_of(source) for alone in self.alone)

    def is_periodic(self, source: object) -> bool:
        """Tell whether a worker calls a tool over and over, so that how often depends only on time."""
        return any(sum(map(is_shared_work, alone.work_of(source))) >= _TICKS for alone in self.alone[1:])

    def is_no_more_than_alone(self, event: Event, record: TrialRecord, owner: Identity, unlike: Identity) -> bool:
        """Tell whether an event's tool has succeeded with a caller's data no more often than it does alone."""
        if not self.alone:
            return False  # Nothing has been learned yet.
        counter = _Counter(event, record, owner, unlike)
        owners_record = self.records.get(owner, record)

        # Alone, a first visit makes `first` such calls and each return visit `later`.
        first = max(counter.count_alone(alone, alone.first_visit) for alone in self.alone)
        later = max(counter.count_alone(self.alone[0], self.alone[0].events) - first, 0)
        sharers: set[Identity] = set()
        allowed = 0
        for who, length in zip(owners_record.visits, owners_record.lengths, strict=True):
            if not are_apart(who, owner, counter.depth):
                allowed += self._share_of(later if who in sharers else first, length, counter)
                sharers.add(who)
        if is_shared_work(event) and not self._is_used_in_each_visit(counter.source):
            # A worker that takes a sample may get any request, but only once.
            allowed = max(allowed, sum(owners_record.runs[who] for who in sharers))
        if allowed == 0:
            return False  # Alone, this tool never sees the caller's data.

        used = counter.count(owners_record.work_of(counter.source), owners_record, owner)
        if owners_record is not record:  # A worker in a module is still at the owner's work, in a later trial.
            late = {event, *(each for each in self._for_another if source_of(each) == counter.source)}
            used += counter.count(late.difference(owners_record.events), record, owner)
        return used <= allowed

    def _share_of(self, whole: int, length: int | None, counter: "_Counter") -> int:
        """Return how many of a whole visit's calls go to one that leaves early. The rest would hide a leak."""
        alone = self.alone[-1]
        starts = [row for row, event in enumerate(alone.first_visit) if event._type == "run.started"]
        if length is None or length >= len(starts):
            return whole
        made_by_then = counter.count_alone(alone, alone.first_visit[: starts[length]])
        in_proportion = math.ceil(whole * length / len(starts))  # Work that is written behind comes later.
        return min(max(made_by_then, in_proportion), whole)

    def _is_used_in_each_visit(self, source: object) -> bool:
        return all(len(alone.work_of(source)) >= len(alone.visits) for alone in self.alone)


class _Counter:
    """Counts the work of one tool that holds the same kind of data as a given event: a canary, or else an id."""

    def __init__(self, event: Event, record: TrialRecord, owner: Identity, unlike: Identity) -> None:
        self.source = source_of(event)
        self._canary_depth = record.contents(event).canary_depth(owner)
        self._id_places = [place for place in range(len(SCOPES)) if owner._texts[place] != unlike._texts[place]]
        self.depth = self._canary_depth or self._id_places[0] + 1
        """How many ids two callers must share to have the same such data."""

    def count(self, events: Iterable[Event], record: TrialRecord, who: Identity) -> int:
        return sum(self._holds_data(record.contents(event), who) for event in events)

    def count_alone(self, alone: TrialRecord, events: list[Event]) -> int:
        return self.count(set(alone.work_of(self.source)).intersection(events), alone, alone.visits[0])

    def _holds_data(self, contents: EventContents, who: Identity) -> bool:
        if self._canary_depth:
            return contents.canary_depth(who) >= self._canary_depth
        return any(has_word(contents.text, who._texts[place]) for place in self._id_places)
