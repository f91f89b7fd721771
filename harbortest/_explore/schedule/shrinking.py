"""Makes a failing scenario smaller, so that it shows the fewest callers, visits and switches that still fail."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from ..scenario.scenario import Family, Injection, Scenario, Step, Visit
from ..trial.findings import Finding, Outcome, Shrinking
from .played import PlayedVisits

Shown: TypeAlias = tuple[Outcome[PlayedVisits], Finding]
"""A finding, with the trial that shows it."""

_MOST_TRIES = 60  # Halving gets through thousands of steps in fewer. If not, the failure is only longer.


def shrink(
    outcome: Outcome[PlayedVisits],
    finding: Finding,
    show_again: Callable[[Finding, Scenario], Shown | None],
    without_overlap: Family | None = None,
) -> Shown:
    """Return the smallest failure found.

    ``show_again`` plays a scenario and looks for the same finding in it. A scenario about overlap that
    turns out to need no pause is given the family ``without_overlap``.
    """
    if finding.shrinking is Shrinking.NEVER:
        return outcome, finding
    return _Shrinker(outcome, finding, show_again, without_overlap).shrink()


class _Shrinker:
    def __init__(
        self,
        outcome: Outcome[PlayedVisits],
        finding: Finding,
        show_again: Callable[[Finding, Scenario], Shown | None],
        without_overlap: Family | None,
    ) -> None:
        self._outcome = outcome
        self._finding = finding
        self._show_again = show_again
        self._without_overlap = without_overlap
        self._tried = {outcome.scenario.without_closing_steps()}

    def shrink(self) -> Shown:
        while any(map(self._is_better, self._candidates())):
            pass  # Begin again with the boldest cuts, on the smaller scenario.
        return self._outcome, self._finding

    def _candidates(self) -> Iterator[Scenario]:
        """Yield the boldest cuts first."""
        scenario = self._outcome.scenario
        needed = scenario._replace(steps=scenario.steps[: self._outcome.played.steps_until(self._finding.event)])
        if self._finding.shrinking is Shrinking.ONCE:
            yield self._last_victim_and_last_visit(needed)
            return
        yield from self._with_fewer_visits(needed)
        yield self._with(needed.steps)
        steps = scenario.without_closing_steps().steps
        yield from self._with_fewer_steps(steps)
        for fault in scenario.faults:
            yield self._with(steps, without=fault)

    def _last_victim_and_last_visit(self, scenario: Scenario) -> Scenario:
        *earlier, last = scenario.visits
        victims = {fault.visit for fault in scenario.faults} | {step.visit for step in scenario.steps if step.cancels}
        earlier_victims = [visit for visit in earlier if visit in victims]
        kept = [*earlier_victims[-1:], last]
        return self._with(step for step in scenario.steps if step.visit in kept)

    def _with_fewer_visits(self, scenario: Scenario) -> Iterator[Scenario]:
        visitors = self._outcome.played.visitors
        visits = scenario.visits
        involved = [visit for visit in visits if visitors[visit].who in self._finding.parties]
        if len({visit.caller for visit in involved}) < 2:  # Whoever else was there last may be the cause.
            involved += [visit for visit in visits if visit not in involved][-1:]
        latest = list({visit.caller: visit for visit in involved}.values())
        steps = scenario.steps
        if any(step.until for step in steps) and not any(step.cancels for step in steps):
            for kept in (latest, visits):  # Perhaps it needs no overlap at all.
                yield self._with(Step(visit) for visit in visits if visit in kept)
        for kept in (latest, involved):
            yield self._with(step for step in steps if step.visit in kept)

    def _with_fewer_steps(self, steps: tuple[Step, ...]) -> Iterator[Scenario]:
        size = len(steps) // 2
        while size:
            for start in range(0, len(steps), size):
                yield self._with(steps[:start] + steps[start + size :])
            size //= 2
        steps_of = Counter(step.visit for step in steps)
        for index, step in enumerate(steps):
            if index and step.until is not None and steps_of[step.visit] == 1:  # Let that visit run through.
                yield self._with((*steps[:index], step._replace(until=None), *steps[index + 1 :]))

    def _with(self, chosen: Iterable[Step], without: Injection | None = None) -> Scenario:
        """Return the best scenario with other steps, and with its callers and visits numbered afresh."""
        scenario = self._outcome.scenario._replace(steps=tuple(chosen))
        renamed = _numbered_afresh(scenario)
        steps = tuple(step._replace(visit=renamed[step.visit]) for step in scenario.steps)
        faults = tuple(
            fault._replace(visit=renamed[fault.visit])
            for fault in scenario.faults
            if fault.visit in renamed and fault != without
        )
        family = scenario.family
        if self._without_overlap is not None and family.is_about_overlap and not any(step.until for step in steps):
            family = self._without_overlap
        lengths = tuple((renamed[visit], turns) for visit, turns in scenario.lengths if visit in renamed)
        return scenario._replace(family=family, steps=steps, faults=faults, lengths=lengths).without_closing_steps()

    def _is_better(self, candidate: Scenario) -> bool:
        if candidate in self._tried or len(self._tried) > _MOST_TRIES:
            return False
        if candidate.caller_count < max(len(self._finding.parties), 1):
            return False
        self._tried.add(candidate)
        shown = self._show_again(self._finding, candidate)
        if shown is None or _size(shown[0].scenario) > _size(self._outcome.scenario):
            return False
        self._outcome, self._finding = shown
        return True


def _numbered_afresh(scenario: Scenario) -> dict[Visit | None, Visit]:
    callers = list(dict.fromkeys(visit.caller for visit in scenario.visits))
    counts: Counter[int] = Counter()
    renamed: dict[Visit | None, Visit] = {}
    for visit in scenario.visits:
        counts[visit.caller] += 1
        caller = callers.index(visit.caller) if scenario.cast.are_interchangeable else visit.caller
        renamed[visit] = Visit(caller, counts[visit.caller])
    return renamed


def _size(scenario: Scenario) -> tuple[int, ...]:
    steps = scenario.without_closing_steps().steps
    pauses = sum(step.until is not None for step in steps)
    return scenario.caller_count, len(scenario.visits), len(scenario.faults), pauses, len(steps)
