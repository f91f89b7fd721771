"""Makes a failing scenario smaller, so that it shows the fewest callers, turns and switches that still fail."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from .judge import Met
from .scenario import BETWEEN_LINES, IN_TURN, INTERLEAVED, Scenario, Step, Visit

_MOST_TRIES = 60  # Halving gets through thousands of steps in fewer.


class Shrinker:
    """``attempt`` plays a scenario, and returns the outcome if it fails as the first did.

    ``are_alike`` says that callers differ only in their numbers, so that any two can stand for the others.
    """

    def __init__(self, failed: Met, attempt: Callable[[Scenario], Met | None], are_alike: bool) -> None:
        self._best, self._attempt, self._are_alike = failed, attempt, are_alike
        self._tried = {failed.scenario.without_closing_steps()}

    def shrink(self) -> Met:
        """Return the smallest failure found."""
        while any(map(self._is_better, self._candidates())):
            pass
        return self._best

    def _candidates(self) -> Iterator[Scenario]:
        """Yield the boldest cuts first."""
        best = self._best
        scenario, steps = best.scenario, best.scenario.steps[: best.steps_to_failure]
        visitors = [best.meeting.visitors[visit] for visit in scenario._replace(steps=steps).visits]
        if best.leak is None and best.broken is None:  # A hang takes seconds to confirm, so it gets one cut.
            victims = {fault.visit for fault in scenario.faults} | {step.visit for step in steps if step.cancels}
            last = [visitor.visit for visitor in visitors if visitor.visit in victims and visitor is not visitors[-1]]
            yield self._with(step for step in steps if step.visit in (*last[-1:], visitors[-1].visit))
            return
        parties = {best.leak.owner, best.leak.receiver} if best.leak else {best.broken and best.broken.visitor.who}
        involved = [visitor.visit for visitor in visitors if visitor.who in parties]
        if len({visit.caller for visit in involved}) < 2:  # Whoever was there last may be the cause.
            involved += [visitor.visit for visitor in visitors if visitor.who not in parties][-1:]
        latest = {visit.caller: visit for visit in involved}.values()
        if any(step.until for step in steps) and not any(step.cancels for step in steps):
            for kept in (latest, [visitor.visit for visitor in visitors]):
                yield self._with(Step(visitor.visit) for visitor in visitors if visitor.visit in kept)
        for kept in (latest, involved):
            yield self._with(step for step in steps if step.visit in kept)
        yield self._with(steps)
        steps = scenario.without_closing_steps().steps
        size = len(steps) // 2
        while size:
            for start in range(0, len(steps), size):
                yield self._with(steps[:start] + steps[start + size :])
            size //= 2
        for index, step in enumerate(steps):
            if step.until is not None and sum(other.visit == step.visit for other in steps) == 1 and index:
                yield self._with((*steps[:index], Step(step.visit), *steps[index + 1 :]))
        for fault in scenario.faults:
            yield self._with(steps, without=fault)

    def _with(self, chosen: Iterable[Step], without: object = None) -> Scenario:
        """Return the best scenario with other steps, and with its callers and visits numbered afresh."""
        scenario = self._best.scenario._replace(steps=tuple(chosen))
        callers = list(dict.fromkeys(visit.caller for visit in scenario.visits))
        names: dict[Visit | None, Visit] = {}
        visits: Counter[int] = Counter()
        for visit in scenario.visits:
            visits[visit.caller] += 1
            names[visit] = Visit(callers.index(visit.caller) if self._are_alike else visit.caller, visits[visit.caller])
        steps = tuple(step._replace(visit=names[step.visit]) for step in scenario.steps)
        faults = (each for each in scenario.faults if each.visit in names and each != without)
        renamed = tuple(fault._replace(visit=names[fault.visit]) for fault in faults)
        if scenario.family in (INTERLEAVED, BETWEEN_LINES) and not any(step.until for step in steps):
            scenario = scenario._replace(family=IN_TURN)
        return scenario._replace(steps=steps, faults=renamed).without_closing_steps()

    def _is_better(self, candidate: Scenario) -> bool:
        is_too_small = self._best.leak is not None and len({visit.caller for visit in candidate.visits}) < 2
        if candidate in self._tried or len(self._tried) > _MOST_TRIES or is_too_small or not candidate.steps:
            return False
        self._tried.add(candidate)
        outcome = self._attempt(candidate)
        if outcome is None or _size(outcome.scenario) > _size(self._best.scenario):
            return False
        self._best = outcome
        return True


def _size(scenario: Scenario) -> tuple[int, ...]:
    visits, steps = scenario.visits, scenario.without_closing_steps().steps
    pauses = sum(step.until is not None for step in steps)
    return len({visit.caller for visit in visits}), len(visits), len(scenario.faults), pauses, len(steps)
