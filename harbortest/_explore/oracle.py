"""Finds the leaks in a meeting, judging each piece of work by whom it serves.

Beside what ``assertNoLeaks`` finds, it knows the ids that the kit made up, the values that calls have
issued, and how often a caller alone makes each tool handle their data.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from .._checks.attribution import is_shared_work, served_run
from .._checks.canaries import ids_in
from .._checks.leak_search import LeakSearch
from .._checks.leaks import CONTENT, PAYLOAD, Leak
from .._checks.scanning import Hit
from .._events.event import CALL_PREFIXES, Event
from .._events.patterns import PatternLike, as_pattern
from .._identity import SCOPES, Identity, are_apart, ids_guarded_by
from .casts import KIT_ID, Casts
from .holdings import has_word, source_of
from .issued import Ledger, is_sent
from .meeting import Meeting
from .scenario import LOOKALIKE_IDS
from .shares import Record, Shares

ID, ISSUED = "id", "issued"
"""The forms of the leaks that hold no canary."""


def receiver_of(event: Event) -> Identity | None:
    """Return whom an event is for. Shared work with no one caller active is its starter's, if it has one."""
    run = served_run(event) if is_shared_work(event) else None
    return event._identity if run is None else run.identity


class Oracle:
    """The judge of leaks for one exploration."""

    def __init__(self, scope: str, ignore: Iterable[PatternLike], casts: Casts) -> None:
        self.guarded = ids_guarded_by(scope)
        self.ledger = Ledger(self.guarded)
        self.ignored = [as_pattern(pattern) for pattern in ignore]
        self.has_seen_canary = False
        self.shares = Shares()
        self._scope, self._casts = scope, casts

    def leaks_in(self, meeting: Meeting, events: list[Event]) -> list[Leak]:
        """Return a meeting's leaks, in the order of their events."""
        events = [event for event in events if not event._origin.is_tests_own()]
        record = Record(meeting, events)
        self.shares.records.update(dict.fromkeys(record.visits, record))
        search = LeakSearch(events, scope=self._scope, ignore=self.ignored, receiver_of=receiver_of)
        leaks = search.leaks()
        self.has_seen_canary |= search.has_seen_canary
        self.ledger.note(events, receiver_of)
        unmarked = [*search.leaks_of(self.ledger.distinctive_in, ISSUED), *self._short_values(events)]
        if not self._casts.are_given and meeting.scenario.family != LOOKALIKE_IDS:
            unmarked += search.leaks_of(self._ids_in, ID)
        leaks += [leak for leak in unmarked if _counts_in(leak)]
        if not leaks:
            return []
        calls: defaultdict[object, list[Leak]] = defaultdict(list)
        for leak in leaks:
            if not self._was_asked_for(leak, meeting, record):
                calls[leak.event._data.get("call_id", leak.event)].append(leak)
        kept = []
        for group in calls.values():
            if self._is_owners_work(group, record):
                self.shares.note_for_others([leak.event for leak in group], record)
            else:
                kept += group
        rows = {event: row for row, event in enumerate(events)}
        return sorted(kept, key=lambda leak: rows[leak.event])

    def learn(self, alone: list[Meeting]) -> None:
        """Learn what is usual from the trials in which a caller was alone. The first has the most visits."""
        callers = [next(iter(meeting.visitors.values())).who for meeting in alone]
        records = self.shares.alone = [self.shares.records[who] for who in callers]
        first, *others = ((record.visits[0], record.first_visit) for record in records)
        self.ledger.learn(*first, others)
        for record in records:
            self.ledger.note(record.events, receiver_of)

    def depths_of_data(self) -> set[int]:
        """Return, for each kind of private data that a caller alone has, how many of their ids it takes in."""
        record = self.shares.alone[-1]
        canaries = {each for event in record.events for each in record.holdings(event).canaries}
        return {*map(ids_in, canaries), *self.ledger.depths()}

    def _ids_in(self, text: str, receiver: Identity) -> Iterator[tuple[str, Identity]]:
        for word in dict.fromkeys(KIT_ID.findall(text)):
            owners = self._casts.owners.get(word.lower())
            if owners and all(are_apart(owner, receiver, self.guarded) for owner in owners):
                yield word, owners[0]

    def _short_values(self, events: list[Event]) -> Iterator[Leak]:
        for event in filter(is_sent, events):
            receiver = receiver_of(event)
            if receiver is not None and not any(pattern.matches(event) for pattern in self.ignored):
                for value, issue, place in self.ledger.short_in(event, receiver):
                    path = ".".join(map(str, place[2:]))
                    yield Leak(CONTENT, event, path, issue.owner, receiver, list(place[2:]), Hit(0, value, ISSUED))

    def _was_asked_for(self, leak: Leak, meeting: Meeting, record: Record) -> bool:
        """Tell whether the receiver had the value by right, or only caused it to be looked up."""
        if leak._hit is None or leak.receiver is None:
            return False
        earlier = record.events[: record.events.index(leak.event)]
        kinds = ("run.started", ".completed") if leak._hit.form == ISSUED else ("run.started",)
        issue = self.ledger.issue_of(leak._hit.found) if leak._hit.form == ISSUED else None
        sharing = len(SCOPES) if issue is None else min(issue.depth, self.guarded)
        for event in earlier:
            is_given = event._type.endswith(kinds) and event._type != "run.completed"
            if is_given and (who := receiver_of(event)) and not are_apart(who, leak.receiver, sharing):
                holdings = record.holdings(event)
                if leak._hit.found in holdings.canaries or has_word(holdings.text, leak._hit.found):
                    return True
        # A service must load a thread before it can see whose it is.
        is_borrower = any(each.lender and each.who == leak.receiver for each in meeting.visitors.values())
        return is_borrower and leak.event._type.startswith(CALL_PREFIXES) and not is_sent(leak.event)

    def _is_owners_work(self, leaks: list[Leak], record: Record) -> bool:
        """Tell whether a call or a log record serves only the caller whose data it holds, whoever made it."""
        first = min(leaks, key=lambda leak: record.events.index(leak.event))
        event, owner, receiver = first.event, self._one_owner(leaks), first.receiver
        is_content = all(leak.kind in (CONTENT, PAYLOAD) and not leak._is_mix for leak in leaks)
        if owner is None or receiver is None or not is_content or event._type.startswith("run."):
            return False
        holdings, is_shared = record.holdings(event), is_shared_work(event)
        # Odd ids may be empty, or made of each other's parts, so only all of them together say whose a call is.
        is_odd = LOOKALIKE_IDS in (record.scenario.family, self.shares.records.get(owner, record).scenario.family)
        has_id = holdings.has_all_ids_of(owner) if is_odd else holdings.has_id_of(owner, receiver)
        if holdings.has_canary_of(receiver, owner) or (holdings.has_id_of(receiver, owner) and not is_odd):
            return False
        if event._type.startswith(CALL_PREFIXES) and not is_sent(event):
            return is_shared  # A worker may fetch anybody's job. What it then does with it is judged.
        has_only_token = not has_id and not holdings.has_canary_of(owner, receiver)
        if (has_id or has_only_token or holdings.id_depth(owner)) and self.shares.is_housekeeping(event, record):
            return True
        if is_shared and (has_only_token or (has_id and self.shares.is_periodic(source_of(event)))):
            return True
        if is_shared and not self.shares.records.get(owner, record).scenario.is_faultless:
            return True  # A fault makes a worker repeat its work.
        return not has_only_token and self.shares.is_within_share(event, record, owner, receiver)

    def _one_owner(self, leaks: list[Leak]) -> Identity | None:
        """Return the caller whom all of some leaks fit. An id may be that of several."""

        def owners_of(leak: Leak) -> list[Identity]:
            if leak._hit is not None and leak._hit.form == ID:
                return self._casts.owners[leak._hit.found.lower()]
            return [] if leak.owner is None else [leak.owner]

        candidates = sorted(map(owners_of, leaks), key=len)
        for who in candidates[0]:
            if all(any(not are_apart(who, each, self.guarded) for each in owners) for owners in candidates):
                return who
        return None


def _counts_in(leak: Leak) -> bool:
    """An id may rightly be in a log or in a refusal, and any value in a result. A token may not be in an error."""
    return is_sent(leak.event) or (
        leak.event._type == "run.failed" and leak._hit is not None and leak._hit.form == ISSUED
    )
