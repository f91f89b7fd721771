"""No caller's canary, id or issued value is in another caller's run.

Beside what ``assertNoLeaks`` finds, this knows the callers' ids and the values that calls have issued.
:mod:`.allowed` says what is let off.

Fails: a cache whose key lacks the tenant gives B the answer that A got.
Passes: a cache that saves A's session, for A, as B's arrival evicts it.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from ....._checks.failure import Failure
from ....._checks.leak_search import LeakSearch
from ....._checks.leaks import CONTENT, Leak
from ....._checks.scanning import Hit
from ....._events.event import Event
from ....._identity import SCOPES, Identity, are_apart
from ....replies.handles import holds_a_canary
from ....replies.places import leaves
from ....schedule.pairs.played import swapped_runs
from ....schedule.played import PlayedVisits
from ....trial.findings import Finding
from ..base import IsolationRule, RuleSetting
from ..event_contents import is_sent, receiver_of, source_of
from .allowed import ID, ISSUED, AllowedLeaks
from .boilerplate import Boilerplate
from .call_counts import CallCounts, TrialRecord
from .report import describe_leak, describe_nothing_seen, swapped_turn_of

_NEVER_GOT_THERE = (
    "No watched function was called, and no answer holds a canary. The agent may be giving up early, as it would with "
    "no API key. If it is meant to call none of them, don't watch them."
)


class NoLeaks(IsolationRule):
    """It remembers earlier trials, since data that a module keeps can reach a caller of a later one."""

    def __init__(self, setting: RuleSetting) -> None:
        super().__init__(setting)
        self._counts = CallCounts()
        self._allowed = AllowedLeaks(setting, self._counts)
        self._boilerplate = Boilerplate(setting.casts.ids_in)
        self._has_seen_canary = False

    def learn(self, usual: list[PlayedVisits]) -> Failure | None:
        """Learn what each tool does with a lone caller's data, and what it issues."""
        if not self._has_seen_canary:
            return describe_nothing_seen(usual[0])
        if _has_only_logged(usual):
            return usual[0].describe("the agent only logged its input, and called nothing", advice=_NEVER_GOT_THERE)
        records = [TrialRecord(played) for played in usual]
        self._counts.alone = records
        self._boilerplate.learn([record.events for record in records])
        first, *others = [(record.visits[0], record.first_visit) for record in records]
        second_visit = records[0].events[len(records[0].first_visit) :]
        self.setting.issued.learn(*first, second_visit, others)
        for record in records:
            self.setting.issued.note(record.events)
        if plain_ids := self.setting.casts.untraceable_ids:
            self.setting.account.narrowed(
                "the rule on ids",
                f"{', '.join(map(repr, plain_ids))} could turn up in any text, so they aren't looked for. "
                "Give identities= ids of six characters or more, with a digit",
            )
        return None

    def check(self, played: PlayedVisits) -> Iterator[Finding]:
        """Yield a finding for each tool, logger or output in which there is a leak."""
        record = TrialRecord(played)
        self._counts.add(record)
        leaks = self._allowed.without_those_allowed(self._find(played, record), played, record)
        # A leak between this trial's own callers replays by itself, so it is the one to show.
        # A canary is the plainest evidence.
        present = set(record.visits)
        leaks.sort(key=lambda leak: (leak.owner not in present, _is_indirect(leak)))
        by_subject: defaultdict[str, list[Leak]] = defaultdict(list)
        for leak in leaks:
            by_subject[_subject_of(leak, played)].append(leak)
        for subject, (first, *_) in by_subject.items():
            is_from_earlier_trial = first.owner not in present
            shown = [first, *(leak for leak in leaks if leak is not first)]
            owner_came_earlier = is_from_earlier_trial and first.owner in self._counts.callers
            yield Finding(
                "leak",
                partial(describe_leak, shown, played, self.setting.issued, owner_came_earlier),
                subject,
                parties=(first.owner, first.receiver),
                event=first.event,
                needs_earlier_trials=is_from_earlier_trial,
            )

    def _find(self, played: PlayedVisits, record: TrialRecord) -> list[Leak]:
        setting = self.setting
        search = LeakSearch(
            record.events,
            scope=setting.scope,
            ignore=setting.ignored,
            receiver_of=receiver_of,
            payload_of=self._boilerplate.rest_of,
        )
        leaks = search.leaks()
        self._has_seen_canary |= search.has_seen_canary
        # What B borrows, or is given for that, doesn't become B's.
        borrowing = swapped_runs(played)
        setting.issued.note([event for event in record.events if event._origin.run not in borrowing])
        without_canary = [*search.leaks_of(setting.issued.tokens_in, ISSUED), *self._short_values(record.events)]
        if not record.family.has_odd_ids:  # Odd ids are made of each other's parts.
            without_canary += filter(_is_guarded_id, search.leaks_of(self._others_ids_in, ID))
        return leaks + list(filter(_is_where_it_matters, without_canary))

    def _others_ids_in(self, text: str, receiver: Identity) -> Iterator[tuple[str, Identity]]:
        casts = self.setting.casts
        for word in casts.ids_in(text):
            owners = casts.owners_of(word)
            if all(are_apart(owner, receiver, self.setting.scope_depth) for owner in owners):
                yield word, owners[0]

    def _short_values(self, events: list[Event]) -> Iterator[Leak]:
        for event in filter(is_sent, events):
            receiver = receiver_of(event)
            if receiver is None or any(pattern.matches(event) for pattern in self.setting.ignored):
                continue
            for value, issue, place in self.setting.issued.short_values_in(event, receiver):
                keys = list(place[2:])
                path = ".".join(map(str, keys))
                yield Leak(CONTENT, event, path, issue.owner, receiver, keys, Hit(0, value, ISSUED))


def _has_only_logged(usual: list[PlayedVisits]) -> bool:
    """Tell whether functions are watched, none was called, and a canary showed in log records only."""
    if not usual[0].trial.settings.test.watches.specs() or any(played.faults.seen for played in usual):
        return False
    events = (event for played in usual for event in played.events if event._type not in ("run.started", "log.record"))
    return not any(holds_a_canary(str(value)) for event in events for _, value in leaves(event._data))


def _is_indirect(leak: Leak) -> bool:
    return leak._hit is not None and leak._hit.form in (ID, ISSUED)


def _is_guarded_id(leak: Leak) -> bool:
    """An output may name a user's other sessions, as a sidebar does, or a tenant's other users.

    A call's arguments may not, or a message that is sent to another session's chat would pass.
    """
    if leak.event._type != "run.completed" or leak._hit is None or leak.owner is None or leak.receiver is None:
        return True
    place = [each.lower() for each in leak.owner._texts].index(leak._hit.found.lower())
    return are_apart(leak.owner, leak.receiver, max(place, 1))


def _is_where_it_matters(leak: Leak) -> bool:
    """An id may rightly be in a log or in a refusal, and any value in a result. A token may not be in an error."""
    if is_sent(leak.event):
        return True
    return leak.event._type == "run.failed" and leak._hit is not None and leak._hit.form == ISSUED


def _subject_of(leak: Leak, played: PlayedVisits) -> str:
    """Return the widest boundary that a leak crosses, and where it shows, as ``tenant/output``."""
    kind, name = source_of(leak.event)
    place = "output" if kind == "run" else str(name)
    if turn := swapped_turn_of(leak, played):
        place += f"/turn {turn}"
    if leak.owner is None or leak.receiver is None:
        return place
    crossed = (scope for depth, scope in enumerate(SCOPES, 1) if are_apart(leak.owner, leak.receiver, depth))
    return f"{next(crossed, 'none')}/{place}"
