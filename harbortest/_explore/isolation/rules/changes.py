"""A request with A's ids, sent by B, changes nothing that A reads. :mod:`.disturbances` judges B's own requests.

A sends its reads twice, then B sends, and then A reads a third time. A field that was equal in the first two readings
and differs in the third was changed by B. To compare with a caller alone would not do: a count of users differs from
that anyway, and A's own later change would hide B's.

Fails: B archives A's thread by its id, and gets a bare 204.
Passes: a total of all threads, which also grows when B uses its own ids.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from ...._checks.failure import Failure, labelled
from ...._events.event import Event
from ...._events.text import brief
from ...account.excuses import Excuse
from ...replies.facts import Change, Fact, Facts, SteadyFacts, facts_of
from ...replies.handles import holds_a_canary
from ...replies.places import Place, describe_place
from ...scenario.scenario import A, B
from ...scenario.wording import describe_request
from ...schedule.pairs.played import PlayedPair, ReadBack
from ...schedule.played import PlayedVisits
from ...schedule.working import has_failed, status_of_run
from ...trial.findings import Finding
from .advice import for_a_borrowed_id
from .base import IsolationRule, Play, RuleSetting
from .comparisons import LIMIT_WINDOWS, spaced_out

_MOST_FIELDS_SHOWN = 5


class NothingIsChanged(IsolationRule):
    """Compares A's readings around each group of B's swapped requests."""

    def __init__(self, setting: RuleSetting) -> None:
        super().__init__(setting)
        self._unsteady: defaultdict[int, set[Place]] = defaultdict(set)
        """By the turn of a read, the fields that have ever differed between two readings in a row."""

    def check(self, played: PlayedVisits) -> Iterator[Finding]:
        """Yield a finding for each read that B has changed."""
        for read_back, change in self._changes(played):
            yield Finding(
                "changed",
                partial(_describe, played, read_back, change),
                f"turn {read_back.swaps[0].turn}",
                parties=(played.visitors[A].who, played.visitors[B].who),
                event=played.ends[read_back.after.run],
                second_look=partial(self._excuse, played, read_back, change),
            )

    def _changes(self, played: PlayedVisits) -> list[tuple[ReadBack, Change]]:
        if not isinstance(played, PlayedPair):
            return []
        readings = []
        for read_back in played.read_backs:
            runs = [read_back.first.run, read_back.second.run, read_back.after.run]
            if any(status_of_run(run) == 429 for run in runs):
                reason = "a rate limit refused a read, so what a borrower changed in it is unseen"
                self.setting.account.missed(played.scenario.family.name, reason)
                continue
            first, second, after = (facts_of_reply(played.ends[run]) for run in runs)
            steady = SteadyFacts(first, second)
            if has_canary(second) or not has_canary(first):  # Otherwise it has used the data up.
                self._unsteady[read_back.after.turn] |= steady.unsteady
            readings.append((read_back, steady, after))
        changes = []
        for read_back, steady, after in readings:
            turn = read_back.after.turn
            steady.unsteady |= self._unsteady[turn] | self.setting.reads.varying[turn]
            if change := steady.change_in(after):
                changes.append((read_back, change))
        return changes

    def _excuse(self, played: PlayedVisits, read_back: ReadBack, change: Change, play: Play) -> Excuse | None:
        fields = change.fields() & self._fields_changed(play(played.scenario).played, read_back)
        if not fields:
            return Excuse.NOT_AGAIN
        if has_failed(read_back.after.run) and played.trial.is_virtual:
            slower = (play(spaced_out(played.scenario, seconds)).played for seconds in LIMIT_WINDOWS)
            if any(_is_served(each, read_back) for each in slower):
                return Excuse.RATE_LIMIT
        control = play(played.scenario._replace(is_control=True)).played
        if not fields - self._fields_changed(control, read_back) - self._unsteady[read_back.after.turn]:
            return Excuse.SAME_WITHOUT_THE_OTHER
        return None

    def _fields_changed(self, played: PlayedVisits, like: ReadBack) -> set[Place]:
        fields = set()
        for read_back, change in self._changes(played):
            if (read_back.swaps[0].turn, read_back.after.turn) == (like.swaps[0].turn, like.after.turn):
                fields |= change.fields()
        return fields


def _is_served(played: PlayedVisits, like: ReadBack) -> bool:
    """Tell whether the same read works after the same swaps."""
    assert isinstance(played, PlayedPair)
    same = [each for each in played.read_backs if each.swaps == like.swaps and each.after.turn == like.after.turn]
    return any(not has_failed(each.after.run) for each in same)


def facts_of_reply(end: Event) -> Facts:
    """Return what a run's reply says, or that it raised."""
    if end._type == "run.failed":
        return facts_of({"raised": True})
    return facts_of(end._data["output"])


def has_canary(facts: Facts) -> bool:
    """Tell whether a reply shows anybody's canary."""
    return any(holds_a_canary(str(fact.value)) for fact in facts)


def uses_data_up(played: PlayedVisits, read_back: ReadBack) -> bool:
    """Tell whether a read can't be repeated, as a delete that returns what it deleted can't."""
    first, second = (facts_of_reply(played.ends[each.run]) for each in (read_back.first, read_back.second))
    return has_canary(first) and not has_canary(second)


def _describe(played: PlayedVisits, read_back: ReadBack, change: Change) -> Failure:
    before, after = (played.ends[each.run] for each in (read_back.second, read_back.after))
    rows = [("read by", f"A's {describe_request(read_back.after.turn)}, in #{before.sequence} and #{after.sequence}")]
    rows += rows_of("before", change.lost, before) + rows_of("after", change.gained, after)
    is_lost = any(holds_a_canary(str(fact.value)) for fact in change.lost)
    headline = f"A's data was {'lost' if is_lost else 'changed'} when B sent a request with A's id"
    turn = read_back.swaps[0].turn
    advice = "\n".join(for_a_borrowed_id(played, turn))
    return played.describe(headline, labelled(rows), advice, {before: "before", after: "changed"})


def rows_of(label: str, facts: list[Fact], end: Event) -> list[tuple[str, str]]:
    """Return the rows of a message for some facts of a reply. A value that its redacted view lacks isn't shown."""
    visible = facts_of(end.payload.get("output"))
    rows = []
    for fact in facts[:_MOST_FIELDS_SHOWN]:
        value = brief(fact.value, 80) if fact in visible else "..."
        rows.append((label, f"{describe_place(fact.field) or 'output'} = {value}"))
        label = ""
    return rows
