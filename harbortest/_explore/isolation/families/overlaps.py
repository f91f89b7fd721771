"""Callers overlap: one is paused at a stop while others run.

To try every pair of stops would take a quadratic number of runs, so three kinds of scenario cover them
in a linear number. In a *lockstep*, callers take turns at every stop, with one a little ahead. In a
*crowd*, A is paused at each of its stops while a new caller runs from start to end. In a *single
pause*, that happens at one stop only, on a new agent.
"""

import itertools
from collections.abc import Sequence

from ...._context.hooks import AFTER, LINE, READING
from ...scenario.scenario import EVERY_STOP, A, B, Cast, Family, Scenario, Step, Stop, Visit
from ...scenario.wording import describe_stop
from ...schedule.baton import ReachedStop, is_next_stop
from ...schedule.played import PlayedVisits
from .plan import MANY, FamilyScenarios, Plan, lockstep

INTERLEAVED = Family("interleaved", is_about_overlap=True)
BETWEEN_LINES = Family("between_lines", is_about_overlap=True, stops_at_lines=True)

_LEADS = (1, -1, 2, -2)
_LONGEST_LOCKSTEP = 2000
_MANY_LINES = 200  # With more, as in a framework, the crowd pauses only at each line's first round.
_LATER_ROUNDS = "The later rounds of a loop are tried in lockstep, and get no scenario of their own."


def interleaved(plan: Plan) -> FamilyScenarios:
    """Callers overlap, and are paused at calls, awaits and sleeps."""
    stops = [each for each in plan.stops if is_next_stop(each, at_lines=False)]
    if plan.cannot_overlap(INTERLEAVED, bool(stops)):
        return
    if not stops:
        plan.account.does_not_apply(INTERLEAVED.name, "the agent made no recorded call, and never slept or awaited")
        return
    first_rounds = [each.stop for each in stops if each.round == 1]
    yield from _locksteps_and_crowd(plan, INTERLEAVED, plan.stops, [each.stop for each in stops])
    for cast in dict.fromkeys([*plan.nearest, plan.outer]):
        if cast != plan.inner:
            yield from _crowd(plan, INTERLEAVED, cast, first_rounds)
    # None of the agent's code runs between the stop before a call and those during and after it.
    yield from _single_pauses(plan, INTERLEAVED, [stop for stop in first_rounds if stop.moment not in (AFTER, READING)])
    if not plan.casts.are_given:
        yield Scenario(INTERLEAVED, plan.inner, plan.lockstep([Visit(caller) for caller in range(MANY)]))


def between_lines(plan: Plan) -> FamilyScenarios:
    """Callers overlap, and are paused at each line of the user's code that runs on a thread."""
    listing = yield Scenario(BETWEEN_LINES, plan.inner, (Step(A),))
    visitor = listing.played.visitors.get(A)
    if visitor is None:
        return  # The budget has run out, and the account says so.
    lines = [each for each in visitor.reached if each.stop.moment == LINE]
    if plan.cannot_overlap(BETWEEN_LINES, bool(lines)):
        return
    if not lines:
        reason = "none of the agent's code is yours: name its package in packages="
        if plan.agent.is_async:
            reason = "the agent is async, so it can be interrupted only at an await"
        plan.account.does_not_apply(BETWEEN_LINES.name, reason)
        return
    first_rounds = [each.stop for each in lines if each.round == 1]
    rounds = 1 if len(first_rounds) > _MANY_LINES else 2
    yield from _locksteps_and_crowd(plan, BETWEEN_LINES, lines, [each.stop for each in lines if each.round <= rounds])
    yield from _single_pauses(plan, BETWEEN_LINES, first_rounds[1:])  # Before its first line, A has done nothing.


def _locksteps_and_crowd(
    plan: Plan, family: Family, stops: list[ReachedStop], for_crowd: list[Stop]
) -> FamilyScenarios:
    """Callers come back afterwards, since data that was filed under the wrong caller shows only later."""
    count = sum(is_next_stop(each, family.stops_at_lines) for each in stops)
    finish = (Step(A), Step(B))
    second_visits = (Visit(0, 2), Visit(1, 2))
    come_back = (*finish, *map(Step, second_visits))
    yield Scenario(family, plan.inner, (*lockstep(count), *finish, *lockstep(count, visits=second_visits)))
    yield from _crowd(plan, family, plan.inner, for_crowd)
    for cast in plan.casts.boundaries if family.stops_at_lines else plan.at_each_boundary:
        if cast != plan.inner:
            yield Scenario(family, cast, (*lockstep(count), *come_back))
    for lead in _LEADS:
        has_enough_stops = count >= max(lead + 1, -lead)
        if has_enough_stops:
            yield Scenario(family, plan.inner, (*lockstep(count, lead), *come_back))
    if len(stops) > len(for_crowd):
        plan.account.note(_LATER_ROUNDS)
    if len(stops) > _LONGEST_LOCKSTEP:
        plan.account.note(f"A lockstep over a long loop ends after {_LONGEST_LOCKSTEP:,} stops.")
    if len(stops) > count:
        yield Scenario(family, plan.inner, lockstep(min(len(stops), _LONGEST_LOCKSTEP), until=EVERY_STOP))


def _crowd(plan: Plan, family: Family, cast: Cast, stops: list[Stop]) -> FamilyScenarios:
    """At each of A's stops a new caller runs from start to end. Then A, the first and the last come back."""

    def make(stops: Sequence[Stop]) -> Scenario:
        pairs = [(Step(A, stop), Step(Visit(caller))) for caller, stop in enumerate(stops, 1)]
        back = [Step(Visit(caller, 2)) for caller in sorted({0, 1, len(stops)})]
        return Scenario(family, cast, (*itertools.chain(*pairs), Step(A), *back))

    def is_done(played: PlayedVisits, index: int, stop: Stop) -> bool:
        return played.has_reached(A, stop)

    return plan.covering(stops, make, is_done, describe_pause)


def _single_pauses(plan: Plan, family: Family, stops: list[Stop]) -> FamilyScenarios:
    """In a crowd, one caller can hide what the next would show, by filling a pool or by overwriting a value."""
    for stop in stops:
        outcome = yield Scenario(family, plan.inner, (Step(A, stop), Step(B)))
        if not outcome.has_happened and not plan.account.has_run_out:
            plan.account.missed(family.name, f"{describe_pause(stop)} was never reached")


def describe_pause(stop: Stop) -> str:
    """Return a stop as the account names it."""
    return f"the pause {describe_stop(stop)}"
