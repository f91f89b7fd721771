"""Cuts a failure in which ids were borrowed down to one swapped value in one request, and to one read."""

from collections.abc import Callable, Iterator

from ...._checks.attribution import served_run
from ...._context.run import RunState
from ...scenario.scenario import ALL_VALUES, A, B, Family, Scenario, Swap
from ...trial.findings import Finding, Outcome, Shrinking
from ..played import PlayedVisits
from ..shrinking import Shown, shrink
from .played import PlayedPair, swapped_runs

_ShowAgain = Callable[[Finding, Scenario], Shown | None]

_MOST_SWAPS_TO_TRY = 30  # If none of these shows it, the failure is only longer.


def shrink_pair(outcome: Outcome[PlayedVisits], finding: Finding, show_again: _ShowAgain, in_turn: Family) -> Shown:
    """Return the smallest failure found. One that needs no changed request is given the family ``in_turn``."""
    played = outcome.played
    assert isinstance(played, PlayedPair)
    if finding.shrinking is not Shrinking.FULLY:
        return outcome, finding
    scenario = played.scenario
    own_turns = tuple(taken.step for taken in played.taken)
    if shown := show_again(finding, Scenario(in_turn, scenario.cast, own_turns, lengths=scenario.lengths)):
        return shrink(*shown, show_again)

    smallest: Shown = outcome, finding
    for swap in _likeliest_swaps(played, finding)[:_MOST_SWAPS_TO_TRY]:
        if shown := show_again(finding, scenario._replace(swaps=(swap,))):
            smallest = shown
            break
    for candidates in (_with_one_read, _without_later_turns):
        tries = (show_again(finding, candidate) for candidate in candidates(*smallest))
        smallest = next(filter(None, tries), smallest)
    return smallest


def _likeliest_swaps(played: PlayedPair, finding: Finding) -> list[Swap]:
    """Return the swaps up to the run that shows the failure, the latest first, but single values before all at once."""
    earlier = _runs_until(played, finding)
    swaps = [swap for run, swap in swapped_runs(played).items() if run in earlier]
    return sorted(swaps, key=lambda swap: (-swap.turn, swap.name == ALL_VALUES))


def _with_one_read(outcome: Outcome[PlayedVisits], finding: Finding) -> Iterator[Scenario]:
    scenario = outcome.scenario
    if scenario.reads:
        yield scenario._replace(reads=())
    if len(scenario.reads) > 1:
        for turn in scenario.reads:
            yield scenario._replace(reads=(turn,))


def _without_later_turns(outcome: Outcome[PlayedVisits], finding: Finding) -> Iterator[Scenario]:
    needed = _runs_until(outcome.played, finding)
    turns = {visit: len(needed.intersection(outcome.played.visitors[visit].runs)) for visit in (A, B)}
    if all(turns.values()):
        yield outcome.scenario._replace(lengths=tuple(turns.items()))


def _runs_until(played: PlayedVisits, finding: Finding) -> set[RunState]:
    """Return the runs up to the one that shows a finding."""
    runs = played.trial.scope.runs
    if finding.event is not None and (last := served_run(finding.event)) in runs:
        return set(runs[: runs.index(last) + 1])
    return set(runs)
