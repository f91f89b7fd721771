"""Finds the leaks in a meeting, judging each piece of work by whom it serves.

Beside what ``assertNoLeaks`` finds, it knows the ids that the kit made up, the values that calls have
issued, and how often a caller alone makes each tool handle their data.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from .._checks.attribution import is_shared_work, served_run
from .._checks.leak_search import LeakSearch
from .._checks.leaks import CONTENT, PAYLOAD, Leak
from .._checks.scanning import Hit
from .._events.event import CALL_PREFIXES, Event
from .._events.patterns import PatternLike, as_pattern
from .._identity import Identity, are_apart, ids_guarded_by
from .casts import KIT_ID, Casts
from .holdings import Holdings, has_word, source_of
from .issued import Ledger, is_sent
from .meeting import Meeting
from .scenario import LOOKALIKE_IDS

ID, ISSUED = "id", "issued"
"""The forms of the leaks that hold no canary."""


def receiver_of(event: Event) -> Identity | None:
    """Return whom an event is for. Shared work with no one caller active is its starter's, if it has one."""
    run = served_run(event) if is_shared_work(event) else None
    return event._identity if run is None else run.identity


class _Record:
    """The events of one trial, kept so that its callers' data can be accounted for later too."""

    def __init__(self, meeting: Meeting, events: list[Event]) -> None:
        self.scenario = meeting.scenario._replace(steps=tuple(meeting.played))
        self.events = events
        self.visits = [visitor.who for visitor in meeting.visitors.values()]
        later = meeting.trial.log[meeting.events_after[0] :] if len(self.visits) > 1 else []
        self.first_visit = events[: len(events) - len(set(later).intersection(events))]
        self.holdings: Callable[[Event], Holdings] = cache(Holdings)

    def handled(self, source: object) -> list[Event]:
        """Return the first event of each piece of work by one tool or logger that succeeded."""
        events = [event for event in self.events if source_of(event) == source]
        completed = {event._data.get("call_id") for event in events if event._type.endswith(".completed")}
        return [
            event
            for event in events
            if not event._type.startswith(CALL_PREFIXES) or (is_sent(event) and event._data.get("call_id") in completed)
        ]


class Oracle:
    """The judge of leaks for one exploration."""

    def __init__(self, scope: str, ignore: Iterable[PatternLike], casts: Casts) -> None:
        self.guarded = ids_guarded_by(scope)
        self.ledger = Ledger(self.guarded)
        self.ignored = [as_pattern(pattern) for pattern in ignore]
        self.has_seen_canary = False
        self.records: dict[Identity, _Record] = {}
        """By caller, the last trial that they were in."""
        self._scope, self._casts = scope, casts
        self._alone: list[_Record] = []
        self._served_late: list[Event] = []

    def leaks_in(self, meeting: Meeting, events: list[Event]) -> list[Leak]:
        """Return a meeting's leaks, in the order of their events."""
        events = [event for event in events if not event._origin.is_tests_own()]
        record = _Record(meeting, events)
        self.records.update(dict.fromkeys(record.visits, record))
        search = LeakSearch(events, scope=self._scope, ignore=self.ignored, receiver_of=receiver_of)
        leaks = search.leaks()
        self.has_seen_canary |= search.has_seen_canary
        self.ledger.note(events, receiver_of)
        unmarked = [*search.leaks_of(self.ledger.distinctive_in, ISSUED), *self._short_values(events)]
        if not self._casts.are_given and meeting.scenario.family != LOOKALIKE_IDS:
            unmarked += search.leaks_of(self._ids_in, ID)
        leaks += [leak for leak in unmarked if is_sent(leak.event)]
        if not leaks:
            return []
        calls: defaultdict[object, list[Leak]] = defaultdict(list)
        for leak in leaks:
            if not self._was_asked_for(leak, meeting, record):
                calls[leak.event._data.get("call_id", leak.event)].append(leak)
        kept = [leak for group in calls.values() if not self._is_owners_work(group, record) for leak in group]
        rows = {event: row for row, event in enumerate(events)}
        return sorted(kept, key=lambda leak: rows[leak.event])

    def learn(self, alone: list[Meeting]) -> None:
        """Learn what is usual from the trials in which a caller was alone. The first has the most visits."""
        callers = [next(iter(meeting.visitors.values())).who for meeting in alone]
        self._alone = [self.records[who] for who in callers]
        first_visits = [record.first_visit for record in self._alone]
        self.ledger.learn(callers[0], first_visits[0], list(zip(callers[1:], first_visits[1:], strict=True)))
        for record in self._alone:
            self.ledger.note(record.events, receiver_of)

    def _ids_in(self, text: str, receiver: Identity) -> Iterator[tuple[str, Identity]]:
        for word in dict.fromkeys(KIT_ID.findall(text)):
            owners = self._casts.owners.get(word)
            if owners and all(are_apart(owner, receiver, self.guarded) for owner in owners):
                yield word, owners[0]

    def _short_values(self, events: list[Event]) -> Iterator[Leak]:
        for event in filter(is_sent, events):
            receiver = receiver_of(event)
            if receiver is not None and not any(pattern.matches(event) for pattern in self.ignored):
                for value, issue, place in self.ledger.short_in(event, receiver):
                    path = ".".join(map(str, place[2:]))
                    yield Leak(CONTENT, event, path, issue.owner, receiver, list(place[2:]), Hit(0, value, ISSUED))

    def _was_asked_for(self, leak: Leak, meeting: Meeting, record: _Record) -> bool:
        """Tell whether the receiver had the value by right, or only caused it to be looked up."""
        if leak._hit is None or leak.receiver is None:
            return False
        earlier = record.events[: record.events.index(leak.event)]
        kinds = ("run.started", ".completed") if leak._hit.form == ISSUED else ("run.started",)
        for event in earlier:
            is_given = event._type.endswith(kinds) and event._type != "run.completed"
            if is_given and receiver_of(event) == leak.receiver:
                holdings = record.holdings(event)
                if leak._hit.found in holdings.canaries or has_word(holdings.text, leak._hit.found):
                    return True
        # A service must load a thread before it can see whose it is.
        is_borrower = any(each.lender and each.who == leak.receiver for each in meeting.visitors.values())
        return is_borrower and leak.event._type.startswith(CALL_PREFIXES) and not is_sent(leak.event)

    def _is_owners_work(self, leaks: list[Leak], record: _Record) -> bool:
        """Tell whether a call or a log record serves only the caller whose data it holds, whoever made it."""
        first = min(leaks, key=lambda leak: record.events.index(leak.event))
        event, owner, receiver = first.event, first.owner, first.receiver
        is_content = all(leak.kind in (CONTENT, PAYLOAD) and not leak._is_mix for leak in leaks)
        if owner is None or receiver is None or not is_content or event._type.startswith("run."):
            return False
        if any(leak.owner is None or are_apart(leak.owner, owner, self.guarded) for leak in leaks):
            return False
        holdings, is_shared = record.holdings(event), is_shared_work(event)
        if holdings.has_id_of(receiver, owner) or holdings.has_canary_of(receiver, owner):
            return False
        if event._type.startswith(CALL_PREFIXES) and not is_sent(event):
            return is_shared  # A worker may fetch anybody's job. What it then does with it is judged.
        has_canary, has_id = holdings.has_canary_of(owner, receiver), holdings.has_id_of(owner, receiver)
        if not has_canary and not has_id:
            return is_shared
        source = source_of(event)
        is_used_alone = any(source_of(each) == source for alone in self._alone for each in alone.events)
        if has_id and (is_shared or not is_used_alone):
            return True  # Housekeeping, as when a cache spills the session that it evicts.
        if is_shared and not self.records.get(owner, record).scenario.is_faultless:
            return True  # A fault makes a worker repeat its work.
        return self._is_within_share(event, owner, receiver, record, by_canary=has_canary)

    def _is_within_share(
        self, event: Event, owner: Identity, unlike: Identity, record: _Record, by_canary: bool
    ) -> bool:
        """Tell whether a tool has succeeded with a caller's data no more often than their visits make it alone."""
        source, own_record = source_of(event), self.records.get(owner, record)
        places = [place for place in range(3) if owner._texts[place] != unlike._texts[place]]
        depth = record.holdings(event).canary_depth(owner) if by_canary else min(places) + 1

        def count(events: Iterable[Event], where: _Record, who: Identity) -> int:
            if by_canary:
                return sum(where.holdings(each).canary_depth(who) >= depth for each in events)
            return sum(any(has_word(where.holdings(each).text, who._texts[i]) for i in places) for each in events)

        def count_alone(alone: _Record, events: list[Event]) -> int:
            return count(set(alone.handled(source)) & set(events), alone, alone.visits[0])

        if not self._alone:
            return False
        first = max(count_alone(alone, alone.first_visit) for alone in self._alone)
        later = count_alone(self._alone[0], self._alone[0].events) - count_alone(
            self._alone[0], self._alone[0].first_visit
        )
        sharers = [who for who in own_record.visits if not are_apart(who, owner, depth)]
        allowed = len(set(sharers)) * first + (len(sharers) - len(set(sharers))) * later
        used = count(own_record.handled(source), own_record, owner)
        if own_record is not record:
            self._served_late.append(event)
            used += count((each for each in self._served_late if source_of(each) == source), record, owner)
        return 0 < allowed >= used
