"""Picks, from the trials with no fault, the calls that get scenarios of their own."""

from collections import Counter
from collections.abc import Callable, Container
from typing import NamedTuple

from ..._tools.call import Call
from ..replies.handles import holds_a_canary
from ..replies.wording import opened_leaves, text_of
from ..scenario.scenario import A, Visit
from ..schedule.outline import first_rounds, place_of_call, telling_rounds
from ..trial.faults import SeenCall
from .turns import MadeCall
from .usual import Usual

_ON_RETURN = Visit(0, 2)
_LAST_ROUND = 3


class Target(NamedTuple):
    """A call to fail."""

    seen: SeenCall
    visit: Visit
    """A's first, unless only a caller who comes back makes the call."""
    round: int
    """1 for the first call from its place in the code, 2 for the second, and more for a later one."""
    is_tools_first: bool
    is_made_on_return: bool
    """Whether a caller who comes back makes it too."""
    follows_an_effect: bool = False
    """Whether it is the first from its place to follow an effect in its turn. To start over would then repeat that."""


def targets_in(
    usual: Usual, choose: Callable[[list[SeenCall]], list[SeenCall]], effects: Container[str]
) -> list[Target]:
    """Return the targets among the calls that ``choose`` keeps. Each usual visit may show some that others don't."""
    first_visits: list[list[SeenCall]] = []
    returns: list[list[SeenCall]] = []
    for played in usual.trials:
        for visit in played.visitors:
            calls = choose([seen for seen in played.faults.seen if seen.visit == visit and seen.turn])
            if visit.number == 1:
                first_visits.append(calls)
            else:
                returns.append(calls)
    places_on_return = {place_of_call(seen) for calls in returns for seen in calls}
    after_an_effect = _calls_after_an_effect(usual, effects)
    targets: list[Target] = []
    known_places: set[object] = set()
    for visit, visits in (A, first_visits), (_ON_RETURN, returns):
        for calls in visits:
            new = [seen for seen in calls if place_of_call(seen) not in known_places]
            rounds: Counter[object] = Counter()
            following = first_rounds((seen for seen in new if seen.call in after_an_effect), place_of_call)
            chosen = [*telling_rounds(new, place_of_call), *following]
            for seen in (seen for seen in new if seen in chosen):
                place = place_of_call(seen)
                rounds[place] += 1
                is_tools_first = all(target.seen.tool != seen.tool for target in targets)
                is_made_on_return = place in places_on_return
                targets.append(Target(seen, visit, rounds[place], is_tools_first, is_made_on_return, seen in following))
            known_places.update(rounds)
    return targets


def _calls_after_an_effect(usual: Usual, effects: Container[str]) -> set[Call]:
    calls = set()
    for turn in usual.turns:
        has_acted = False
        for made in turn.calls:
            if has_acted:
                calls.add(made.call)
            has_acted |= any(name in effects for name in made.call.spec.names)
    return calls


def first_from_each_line(targets: list[Target]) -> list[Target]:
    """Return the first call that each line makes of each tool. One line may hold a slot where another doesn't."""
    return first_rounds(targets, lambda target: (target.seen.tool, target.seen.call.site))


def reads_of_earlier_visits(usual: Usual, targets: list[Target]) -> list[Target]:
    """Return, as calls of A's next visit, those that return what A stored. On the first there was nothing to lose."""
    turns = usual.trials[0].turns
    on_first_visit = (made for turn in turns if turn.visit == A for made in turn.calls)
    have_read = {place_of_call(made.seen) for made in on_first_visit if _returns_stored_data(made)}
    failed = {place_of_call(target.seen) for target in targets if target.visit == A} - have_read
    on_return = (made for turn in turns if turn.visit == _ON_RETURN for made in turn.calls)
    reads = [made.seen for made in on_return if place_of_call(made.seen) in failed and _returns_stored_data(made)]
    return [
        Target(seen, _ON_RETURN, _LAST_ROUND, is_tools_first=False, is_made_on_return=True)
        for seen in first_rounds(reads, place_of_call)
    ]


def _returns_stored_data(made: MadeCall) -> bool:
    return any(holds_a_canary(text_of(value)) for _, value in opened_leaves(made.result))


def always_called(usual: Usual, targets: list[Target]) -> list[str]:
    """Return the targets' tools that A's own run called in every trial, so that some fault of each must be reached."""
    called = [
        {seen.tool for seen in played.faults.seen if seen.visit == A and not seen.call.origin.is_shared()}
        for played in usual.trials
    ]
    tools = dict.fromkeys(target.seen.tool for target in targets if target.seen.call.run is not None)
    return [tool for tool in tools if all(tool in each for each in called)]
