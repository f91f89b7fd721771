"""The scenarios with which a rule takes a second look: the same as one that failed, but for one thing."""

from collections.abc import Collection

from ...scenario.scenario import Scenario, Step, Visit, in_turn
from ...schedule.played import PlayedVisits

DELAY_MARGIN = 2  # The comparison must be no less delayed, though the machine may be less busy.
LIMIT_WINDOWS = (61.0, 3601.0)
"""Seconds after which the usual rate limits allow more."""


def with_nobody_else(played: PlayedVisits, visits: Collection[Visit]) -> Scenario:
    """Return only some visits of a scenario, with as long a wait in place of what the others did."""
    steps = []
    last_end = None
    for taken in played.taken:
        if taken.step.visit in visits:
            waited = 0.0 if last_end is None else taken.began - last_end
            steps.append(taken.step._replace(delay=waited * DELAY_MARGIN))
            last_end = taken.began + taken.took.seconds
    scenario = played.scenario
    return Scenario(scenario.family, scenario.cast, tuple(steps), lengths=scenario.lengths)


def as_mere_load(scenario: Scenario) -> Scenario:
    """Return as many visits in turn. Where there were two callers, the first makes them all."""
    visits = scenario.visits
    if scenario.caller_count > 2:
        return scenario._replace(steps=tuple(map(Step, visits)))
    steps = in_turn(*[0] * len(visits))
    lengths = dict(scenario.lengths)
    kept = [(step.visit, lengths[visit]) for step, visit in zip(steps, visits, strict=True) if visit in lengths]
    return scenario._replace(steps=steps, lengths=tuple(kept))


def spaced_out(scenario: Scenario, seconds: float) -> Scenario:
    """Return a scenario in which time passes before each visit that begins while no other is paused."""
    steps = []
    begun = set()
    paused: set[Visit] = set()
    for step in scenario.steps:
        if step.visit not in begun and not paused:
            step = step._replace(delay=max(step.delay, seconds))
        begun.add(step.visit)
        paused.discard(step.visit)
        if step.until is not None:
            paused.add(step.visit)
        steps.append(step)
    return scenario._replace(steps=tuple(steps))
