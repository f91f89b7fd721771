"""A call fails or is slow for one caller, before another's turn or during it."""

from collections.abc import Sequence

from ...._context.hooks import BEFORE
from ...._context.obstacles import Obstacle
from ...._tools.failures import BEFORE_EFFECT_ONLY, RAISING_ERRORS, ErrorClass
from ...scenario.scenario import (
    FOR_GOOD,
    LATE,
    LOST,
    MIDWAY,
    NEXT_STOP,
    A,
    B,
    C,
    Cast,
    Family,
    Injection,
    Scenario,
    Step,
    Stop,
    Visit,
    in_turn,
)
from ...scenario.wording import describe_call
from ...schedule.played import PlayedVisits
from ...trial.faults import SeenCall
from .plan import FamilyScenarios, Plan

AFTER_FAULT = Family("after_fault", has_faults=True)

_FAILURES_IN_A_ROW = 5  # The usual threshold of a circuit breaker.
_NOT_RETRIED = (ErrorClass.TIMEOUT, ErrorClass.PERMANENT)
"""In an overlap B suffers these, and A the kinds that are usually retried, each of which may have its own handler."""


def after_fault(plan: Plan) -> FamilyScenarios:
    """Fail each call in its likeliest way first, then in the others, and then while callers overlap."""
    if not plan.calls:
        plan.account.does_not_apply(AFTER_FAULT.name, "the agent made no recorded call")
        return
    plan.reach.expect_faults(_always_called(plan), "leave after_fault out of families=")
    ways = [_ways_to_fail(seen) for seen in plan.calls]
    on_return = [fault for seen in plan.calls_on_return for fault in _ways_to_fail(seen)[:2]]
    first_at_each_site = [seen for seen in plan.calls if seen.nth_here == 1]
    if len(first_at_each_site) < len(plan.calls):
        plan.account.note("A call that a loop repeats is failed in every way in its first round only.")
    for cast in plan.nearest:
        yield from _chain(plan, cast, [faults[0] for faults in ways])
        yield from _chain(plan, cast, [fault for faults in ways for fault in faults[1:]])
        yield from _chain(plan, cast, on_return, healthy_visits=1)
        for seen in first_at_each_site:
            if not plan.is_hindered(AFTER_FAULT, Obstacle.OVERLAP):
                yield from _in_overlap(plan, cast, seen)
            if seen.call.can_suffer(ErrorClass.SLOW):
                yield from _slow(plan, cast, seen)
            else:
                plan.account.note("A call is made slow only on virtual time, while its run waits for it.")
    if plan.outer not in plan.nearest:  # These leave a part of a text behind, in which a canary may be cut short.
        cutting = [fault for faults in ways for fault in faults if fault.moment in (MIDWAY, FOR_GOOD)]
        yield from _chain(plan, plan.outer, [fault for fault in cutting if fault.nth == 1])
    for seen in plan.calls:
        if seen.nth == 1:
            yield _outage_for_all(plan.inner, seen)


def _always_called(plan: Plan) -> list[str]:
    """Return the tools that every lone caller's own run called. Others may be sampled, or be a worker's."""
    callers = [{seen.tool for seen in played.faults.seen if not seen.call.origin.is_shared()} for played in plan.alone]
    tools = (seen.tool for seen in plan.calls if seen.call.run is not None)
    return [tool for tool in dict.fromkeys(tools) if all(tool in called for called in callers)]


def _errors_of(seen: SeenCall) -> list[ErrorClass]:
    return [error for error in seen.call.spec.default_errors() if error in RAISING_ERRORS]


def _outage(seen: SeenCall) -> Injection:
    """Using up an agent's retries takes all of its backoff, so on real time it is one failure."""
    error = _errors_of(seen)[0]
    if seen.call.can_suffer(ErrorClass.SLOW):
        return seen.injection(error, FOR_GOOD)
    return seen.injection(error)


def _ways_to_fail(seen: SeenCall) -> list[Injection]:
    """Return every kind for a tool's first call, and fewer for its later ones. The likeliest comes first."""
    errors = _errors_of(seen)
    likeliest = ErrorClass.TIMEOUT if ErrorClass.TIMEOUT in errors else errors[0]
    can_follow_effect = likeliest not in BEFORE_EFFECT_ONLY
    ways = [seen.injection(likeliest)]
    if seen.nth_here == 1:
        ways.append(_outage(seen))
        if can_follow_effect and seen.call.items:
            ways.append(seen.injection(likeliest, MIDWAY))
    if seen.nth == 1:
        if can_follow_effect:
            ways.append(seen.injection(likeliest, LOST))
        ways += map(seen.injection, errors)
    return list(dict.fromkeys(ways))


def _chain(plan: Plan, cast: Cast, faults: list[Injection], healthy_visits: int = 0) -> FamilyScenarios:
    """A fails in one way after another, with a new caller after each, and at last comes back in health.

    For calls that only a returning caller makes, everybody first has ``healthy_visits``.
    """

    def aimed(index: int, fault: Injection) -> Injection:
        return fault._replace(visit=Visit(0, healthy_visits + index + 1))

    def make(faults: Sequence[Injection], first: Sequence[int] = ()) -> Scenario:
        callers = [*first] + [0] * healthy_visits
        for follower in range(2, len(faults) + 2):
            callers += [0] + [follower] * (healthy_visits + 1)
        aimed_faults = tuple(aimed(index, fault) for index, fault in enumerate(faults))
        return Scenario(AFTER_FAULT, cast, in_turn(*callers, 0), aimed_faults)

    def is_done(played: PlayedVisits, index: int, fault: Injection) -> bool:
        return played.faults.has_reached(aimed(index, fault))

    if not faults:
        return
    # B goes first, since a fallback to the last good answer needs one. But B may also warm a cache.
    outcome = yield make(faults, first=[1])
    left = [fault for index, fault in enumerate(faults) if not is_done(outcome.played, index, fault)]
    yield from plan.covering(left, make, is_done, lambda fault: f"the {describe_call(fault.tool, fault.nth)}")


def _in_overlap(plan: Plan, cast: Cast, seen: SeenCall) -> FamilyScenarios:
    """One of two callers in lockstep fails. If one queues behind the other, the other is also slow."""
    errors = _errors_of(seen)
    if seen.nth > 1:
        errors = errors[:1]
    has_queued = False
    for error in errors:
        victim = B if error in _NOT_RETRIED else A
        outcome = yield Scenario(AFTER_FAULT, cast, plan.lockstep(), (seen.injection(error)._replace(visit=victim),))
        has_queued |= outcome.played.has_anyone_waited
    if has_queued and seen.call.can_suffer(ErrorClass.SLOW):
        steps = Step(A, Stop(BEFORE, seen.tool, seen.nth)), Step(B), Step(A), Step(B), Step(C)
        yield Scenario(AFTER_FAULT, cast, steps, (seen.injection(ErrorClass.SLOW)._replace(visit=A),))


def _slow(plan: Plan, cast: Cast, seen: SeenCall) -> FamilyScenarios:
    """If the agent gives up on a slow call and leaves it going, also release it once the next caller has begun."""
    fault = seen.injection(ErrorClass.SLOW)._replace(visit=A)
    outcome = yield Scenario(AFTER_FAULT, cast, in_turn(0, 1, 0), (fault,))
    is_left_going = any(call.outlasted_run or call.run is None for call in outcome.played.faults.failed_calls())
    if is_left_going and not plan.is_hindered(AFTER_FAULT, Obstacle.OVERLAP):
        steps = Step(A), Step(B, NEXT_STOP), Step(B), Step(Visit(0, 2))
        yield Scenario(AFTER_FAULT, cast, steps, (fault._replace(moment=LATE),))


def _outage_for_all(cast: Cast, seen: SeenCall) -> Scenario:
    """Two callers share a fallback, and then a breaker opens before a third comes."""
    steps = in_turn(0, 1, *[0] * (_FAILURES_IN_A_ROW - 2), 2)
    return Scenario(AFTER_FAULT, cast, steps, tuple(_outage(seen)._replace(visit=step.visit) for step in steps[:-1]))
