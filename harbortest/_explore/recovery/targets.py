"""Picks, from the trials with no fault, the calls that get scenarios of their own."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from ..scenario.scenario import A, Visit
from ..schedule.outline import place_of_call, telling_rounds
from ..trial.faults import SeenCall
from .usual import Usual

_ON_RETURN = Visit(0, 2)


class Target(NamedTuple):
    """A call to fail."""

    seen: SeenCall
    visit: Visit
    """A's first, unless only a caller who comes back makes the call."""
    round: int
    """1 for the first call from its place in the code, 2 for the second, and 3 for the last."""
    is_tools_first: bool
    is_made_on_return: bool
    """Whether a caller who comes back makes it too."""


def targets_in(usual: Usual, choose: Callable[[list[SeenCall]], list[SeenCall]]) -> list[Target]:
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
    targets: list[Target] = []
    known_places: set[object] = set()
    for visit, visits in (A, first_visits), (_ON_RETURN, returns):
        for calls in visits:
            new = [seen for seen in calls if place_of_call(seen) not in known_places]
            rounds: Counter[object] = Counter()
            for seen in telling_rounds(new, place_of_call):
                place = place_of_call(seen)
                rounds[place] += 1
                is_tools_first = all(target.seen.tool != seen.tool for target in targets)
                targets.append(Target(seen, visit, rounds[place], is_tools_first, place in places_on_return))
            known_places.update(rounds)
    return targets


def always_called(usual: Usual, targets: list[Target]) -> list[str]:
    """Return the targets' tools that A's own run called in every trial, so that some fault of each must be reached."""
    called = [
        {seen.tool for seen in played.faults.seen if seen.visit == A and not seen.call.origin.is_shared()}
        for played in usual.trials
    ]
    tools = dict.fromkeys(target.seen.tool for target in targets if target.seen.call.run is not None)
    return [tool for tool in tools if all(tool in each for each in called)]
