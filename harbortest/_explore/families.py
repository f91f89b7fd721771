"""The families of ``assertIsolated`` that inject no fault. Each yields scenarios, and is sent their outcomes."""

import itertools
from collections.abc import Sequence

from .._context.hooks import AFTER, LINE, READING, TURN
from .._context.obstacles import Obstacle
from .baton import Passed, is_next_stop
from .explorer import Family
from .judge import Met
from .plan import MANY, A, B, Plan, lockstep
from .scenario import (
    BETWEEN_LINES,
    BORROWED_IDS,
    EVERY_STOP,
    IN_TURN,
    INTERLEAVED,
    LOOKALIKE_IDS,
    Scenario,
    Step,
    Stop,
    Visit,
    in_turn,
)

_LEADS = (1, -1, 2, -2)
_MOST_LOCKSTEPS = 2000
_MANY_LINES = 200  # With more, as in a framework, the crowd pauses only at each line's first round.
_MOST_SINGLE_PAUSES = 60  # Each needs an agent of its own.


def callers_in_turn(plan: Plan) -> Family[Met]:
    """Callers follow each other: two by turns, for long conversations, and in numbers."""
    plan.is_hindered(IN_TURN, Obstacle.POOL_STATE)
    for cast in filter(None, [*plan.casts.boundaries, plan.casts.strangers_for(plan.outer)]):
        yield Scenario(IN_TURN, cast, in_turn(0, 1, 0, 1))
    if plan.turns > 1:
        stops = (Stop(TURN, "", nth) for nth in range(1, plan.turns))
        yield Scenario(IN_TURN, plan.inner, tuple(Step(visit, stop) for stop in stops for visit in (A, B)))
    inner_and_outer = dict.fromkeys([plan.inner, plan.outer])
    for cast in inner_and_outer:
        yield Scenario(IN_TURN, cast, in_turn(0, 0, 1))
    visits = -(-MANY // plan.turns)
    yield Scenario(IN_TURN, plan.inner, in_turn(*[0] * visits, *[1] * visits, 0))
    for cast in () if plan.casts.are_given else inner_and_outer:
        yield Scenario(IN_TURN, cast, in_turn(*range(MANY), 0))


def interleaved(plan: Plan) -> Family[Met]:
    """Callers overlap, and are paused at calls, awaits and sleeps."""
    stops = [each for each in plan.stops if is_next_stop(each, at_lines=False)]
    if plan.cannot_overlap(INTERLEAVED, bool(stops)):
        return
    if not stops:
        plan.skip(INTERLEAVED, "the agent made no recorded call, and never slept or awaited")
        return
    first_rounds = [each.stop for each in stops if each.round == 1]
    yield from _schedules(plan, INTERLEAVED, plan.stops, [each.stop for each in stops])
    for cast in list(dict.fromkeys([*plan.nearest, plan.outer]))[1:]:
        yield from _crowd(plan, INTERLEAVED, cast, first_rounds)
    yield from _single_pauses(plan, INTERLEAVED, [stop for stop in first_rounds if stop.moment not in (AFTER, READING)])
    if not plan.casts.are_given:
        yield Scenario(INTERLEAVED, plan.inner, plan.lockstep(visits=list(map(Visit, range(MANY)))))


def between_lines(plan: Plan) -> Family[Met]:
    """Callers overlap, and are paused at each line of the user's code that runs on a thread."""
    probe = yield Scenario(BETWEEN_LINES, plan.inner, (Step(A),))
    lines = [each for each in probe.meeting.visitors[A].passed if each.stop.moment == LINE]
    if plan.cannot_overlap(BETWEEN_LINES, bool(lines)):
        return
    if not lines and plan.subject.is_async:
        plan.skip(BETWEEN_LINES, "the agent is async, so it can be interrupted only at an await")
        return
    if not lines:
        plan.skip(BETWEEN_LINES, "none of the agent's code is yours: name its package in packages=")
        return
    first_rounds = [each.stop for each in lines if each.round == 1]
    rounds = 1 if len(first_rounds) > _MANY_LINES else 2
    yield from _schedules(plan, BETWEEN_LINES, lines, [each.stop for each in lines if each.round <= rounds])
    yield from _single_pauses(plan, BETWEEN_LINES, first_rounds[1:])


def lookalike_ids(plan: Plan) -> Family[Met]:
    """Callers whose ids a careless key or query would confuse follow each other."""
    if not plan.casts.lookalikes:
        plan.skip(LOOKALIKE_IDS, "the ids were given by identities=")
    for cast, lookalikes in plan.casts.lookalikes.items():
        yield Scenario(LOOKALIKE_IDS, cast, in_turn(*lookalikes.order))


def borrowed_ids(plan: Plan) -> Family[Met]:
    """B's conversation is sent A's replies, so it asks for what is A's. Then A goes back to the same."""
    if not plan.subject.is_conversation or plan.turns < 2:
        plan.skip(BORROWED_IDS, "make_input is no conversation of two turns or more")
        return
    for cast in filter(None, [*plan.casts.boundaries, plan.casts.strangers_for(plan.outer)]):
        yield Scenario(BORROWED_IDS, cast, in_turn(0, 1, 0))


def _schedules(plan: Plan, family: str, stops: list[Passed], for_crowd: list[Stop]) -> Family[Met]:
    """Yield the lockstep schedules and the crowd. Callers then come back, since misfiled data shows only later."""
    count = sum(is_next_stop(each, at_lines=family == BETWEEN_LINES) for each in stops)
    finish, second_visits = (Step(A), Step(B)), (Visit(0, 2), Visit(1, 2))
    come_back = (*finish, *map(Step, second_visits))
    yield Scenario(family, plan.inner, (*lockstep(count), *finish, *lockstep(count, visits=second_visits)))
    yield from _crowd(plan, family, plan.inner, for_crowd)
    strangers = plan.casts.strangers_for(plan.outer) if family == INTERLEAVED else None
    for cast in [*plan.casts.boundaries, strangers]:
        if cast not in (None, plan.inner):
            yield Scenario(family, str(cast), (*lockstep(count), *come_back))
    for lead in _LEADS:
        if max(lead + 1, -lead) <= count:
            yield Scenario(family, plan.inner, (*lockstep(count, lead), *come_back))
    if len(stops) > count:
        yield Scenario(family, plan.inner, lockstep(min(len(stops), _MOST_LOCKSTEPS), until=EVERY_STOP))


def _crowd(plan: Plan, family: str, cast: str, stops: list[Stop]) -> Family[Met]:
    """At each of A's stops a new caller runs from start to end. Then A, the first and the last come back."""

    def make(stops: Sequence[Stop]) -> Scenario:
        pairs = [(Step(A, stop), Step(Visit(caller))) for caller, stop in enumerate(stops, 1)]
        back = [Step(Visit(caller, 2)) for caller in sorted({0, 1, len(stops)})]
        return Scenario(family, cast, (*itertools.chain(*pairs), Step(A), *back))

    return plan.covering(stops, make, lambda met, _, stop: met.meeting.visitors[A].has_passed(stop))


def _single_pauses(plan: Plan, family: str, stops: list[Stop]) -> Family[Met]:
    """In a crowd, one caller can hide what the next would show, by filling a pool or by overwriting a value."""
    for stop in stops if len(stops) <= _MOST_SINGLE_PAUSES else ():
        yield Scenario(family, plan.inner, (Step(A, stop), Step(B)))
