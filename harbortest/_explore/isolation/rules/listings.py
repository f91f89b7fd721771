"""No listing shows the id of something that is another user's. :mod:`.reads` says what a listing is.

The service gave such an id to its owner alone, and it is often all that one needs to read the thing. A short id counts
only in a list that is longer than usual and has one of the caller's own, since a small number may mean anything.

Fails: ``GET /threads`` lists the ids of everybody's threads, with no titles.
Passes: it lists the threads of all of one user's sessions.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from ...._checks.failure import Failure
from ...._context.run import RunState
from ...._events.event import Event
from ...._identity import USER_DEPTH, Identity, are_apart
from ...replies.places import describe_place
from ...scenario.wording import describe_request
from ...schedule.ids import has_word
from ...schedule.played import PlayedVisits
from ...schedule.requests import text_in
from ...schedule.visitor import Visitor
from ...trial.findings import Finding
from .base import IsolationRule
from .issued import is_token
from .reads import Field, values_in


class ListingsAreOwn(IsolationRule):
    """Compares each listing with what the trial's callers were given at the origins."""

    def check(self, played: PlayedVisits) -> Iterator[Finding]:
        """Yield a finding for each listing that holds another's id."""
        listings = self.setting.reads.listings
        if not listings:
            return
        given = given_at_origins(played, self.setting.reads.origins)
        for visitor in played.visitors.values():
            for turn, run in _turns_of(visitor):
                end = played.ends.get(run)
                fields = [field for field in listings if field.turn == turn]
                if end is None or not fields or any(pattern.matches(end) for pattern in self.setting.ignored):
                    continue
                values = values_in(end)
                for field in fields:
                    if owner := self._other_owner(played, visitor, field, values.get(field.place, set()), given):
                        describe = partial(_describe, played, owner, visitor.who, field, end)
                        yield Finding("listed", describe, f"turn {turn}", parties=(owner, visitor.who), event=end)

    def _other_owner(
        self, played: PlayedVisits, visitor: Visitor, field: Field, listed: set[str], given: dict[Identity, set[str]]
    ) -> Identity | None:
        depth = min(self.setting.scope_depth, USER_DEPTH)
        sharers = {who for who in given if not are_apart(who, visitor.who, depth)}
        own = {value for who in sharers for value in given[who]}
        unexplained = listed - own
        visits = sum(each.who in sharers for each in played.visitors.values())
        is_too_long = len(listed) > self.setting.reads.listings[field] * visits
        if not is_too_long or listed.isdisjoint(own):
            unexplained = set(filter(is_token, unexplained))
        for owner, values in given.items():
            for value in unexplained & values:
                if not _has_sent(played, visitor.who, value):
                    return owner
        return None


def given_at_origins(played: PlayedVisits, origins: set[Field]) -> dict[Identity, set[str]]:
    """Return the new values, such as ids, that each caller's requests were answered with."""
    turns = {origin.turn for origin in origins}
    given: dict[Identity, set[str]] = defaultdict(set)
    for visitor in played.visitors.values():
        for turn, run in _turns_of(visitor):
            if turn in turns and run in played.ends:
                for place, values in values_in(played.ends[run]).items():
                    if Field(turn, place) in origins:
                        given[visitor.who] |= values
    return given


def _turns_of(visitor: Visitor) -> list[tuple[int, RunState]]:
    return [*enumerate(visitor.runs, 1), *((extra.turn, extra.run) for extra in visitor.extras)]


def _has_sent(played: PlayedVisits, who: Identity, value: str) -> bool:
    inputs = (
        event._data["input"] for event in played.events if event._type == "run.started" and event._identity == who
    )
    return any(has_word(text_in(input), value) for input in inputs)


def _describe(played: PlayedVisits, owner: Identity, receiver: Identity, field: Field, end: Event) -> Failure:
    letters = played.letters
    place = describe_place(field.place).replace(".[]", "[]")
    headline = f"an id that was given to {letters[owner]} reached {letters[receiver]}, in a listing"
    evidence = (
        f"The reply to {letters[receiver]}'s {describe_request(field.turn)} has it at {played.trial.safe(place)}. "
        "For a caller alone, that holds only their own ids."
    )
    advice = f"If the listing is public by design, pass known=['listed/*/turn {field.turn}']."
    return played.describe(headline, evidence, advice, {end: "leak"})
