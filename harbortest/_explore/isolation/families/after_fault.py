"""A call fails or is slow for one caller, before another's turn or during it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ...._context.hooks import BEFORE, Obstacle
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
from ...schedule.outline import calls_of, place_of_call, telling_rounds
from ...schedule.played import PlayedVisits
from ...trial.faults import SeenCall
from .plan import FamilyScenarios, Plan

AFTER_FAULT = Family("after_fault", has_faults=True)

_FAILURES_IN_A_ROW = 5  # The usual threshold of a circuit breaker.
_NOT_RETRIED = (ErrorClass.TIMEOUT, ErrorClass.PERMANENT)


class _Way(NamedTuple):
    """One way to fail one call."""

    fault: Injection
    turn: int
    """The turn in which the call is made. Its victim leaves after that turn."""


def after_fault(plan: Plan) -> FamilyScenarios:
    """Fail each call in its likeliest way first, then in the others, and then while callers overlap."""
    calls = plan.outline.calls_to_try()
    if not calls:
        plan.account.does_not_apply(AFTER_FAULT.name, "the agent made no recorded call")
        return
    plan.reach.expect_faults(_always_called(plan), "leave after_fault out of families=")
    if len(calls) < len(plan.outline.calls):
        plan.account.note("A call that is repeated is failed only in its first, second and last rounds.")
    ways = [_ways_to_fail(seen) for seen in calls]
    # The likeliest error and an outage. A sweep is what tries every kind on every call.
    on_return = [way for seen in _calls_on_return(plan) for way in _ways_to_fail(seen)[:2]]
    first_at_each_site = [seen for seen in calls if seen.nth_here == 1]
    for cast in plan.nearest:
        yield from _chain(plan, cast, [of_call[0] for of_call in ways])
        yield from _chain(plan, cast, [way for of_call in ways for way in of_call[1:]])
        yield from _chain(plan, cast, _for_library_handlers(plan, first_at_each_site))
        yield from _chain(plan, cast, on_return, healthy_visits=1)
        if not plan.is_hindered(AFTER_FAULT, Obstacle.OVERLAP):
            for sharing_a_site in _by_site(first_at_each_site):
                yield from _in_overlap(plan, cast, sharing_a_site)
        for seen in first_at_each_site:
            if seen.call.can_suffer(ErrorClass.SLOW):
                yield from _slow(plan, cast, seen)
            else:
                plan.account.note("A call is made slow only on virtual time, while its run waits for it.")
    if plan.outer not in plan.nearest:  # These leave a part of a text behind, in which a canary may be cut short.
        cutting = [way for of_call in ways for way in of_call if way.fault.moment in (MIDWAY, FOR_GOOD)]
        yield from _chain(plan, plan.outer, [way for way in cutting if way.fault.nth == 1])
    for seen in calls:
        if seen.nth == 1:
            yield _outage_for_all(plan, seen)


def _for_library_handlers(plan: Plan, calls: list[SeenCall]) -> list[_Way]:
    """Raise the types that the handlers around a call name, since a fallback in one of them may leak.

    Such an error is made up, so nothing but a leak or a hang counts after it.
    """
    handlers = plan.alone[0].trial.settings.library_handlers
    unknown = [seen for seen in calls if not seen.call.spec.errors]
    return [_Way(seen.injection(kind), seen.turn) for seen in unknown for kind in handlers.types_around(seen.tool)]


def _calls_on_return(plan: Plan) -> list[SeenCall]:
    """Return the calls that only a caller who comes back makes."""
    usual = {(seen.tool, seen.nth) for seen in plan.outline.calls}
    calls = [seen for seen in calls_of(plan.alone[0], Visit(0, 2)) if (seen.tool, seen.nth) not in usual]
    return telling_rounds(calls, place_of_call)


def _by_site(calls: list[SeenCall]) -> list[list[SeenCall]]:
    """Group calls by the line that makes them. A framework's tools share one, and so share its error handling."""
    groups = defaultdict(list)
    for seen in calls:
        site = seen.call.site
        if site == seen.call.spec.site:  # No line of the user's made the call, so it is named by the tool's own.
            site = None
        groups[site, seen.call.spec.kind].append(seen)
    return list(groups.values())


def _always_called(plan: Plan) -> list[str]:
    """Return the tools that every lone caller's own run called. Others may be sampled, or be a worker's."""
    callers = [{seen.tool for seen in played.faults.seen if not seen.call.origin.is_shared()} for played in plan.alone]
    tools = (seen.tool for seen in plan.outline.calls if seen.call.run is not None)
    return [tool for tool in dict.fromkeys(tools) if all(tool in called for called in callers)]


def _errors_of(seen: SeenCall) -> list[ErrorClass]:
    return [error for error in seen.call.spec.default_errors() if error in RAISING_ERRORS]


def _outage(seen: SeenCall) -> Injection:
    """Using up an agent's retries takes all of its backoff, so on real time it is one failure."""
    error = _errors_of(seen)[0]
    if seen.call.can_suffer(ErrorClass.SLOW):
        return seen.injection(error, FOR_GOOD)
    return seen.injection(error)


def _ways_to_fail(seen: SeenCall) -> list[_Way]:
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
    return [_Way(fault, seen.turn) for fault in dict.fromkeys(ways)]


def _chain(plan: Plan, cast: Cast, ways: list[_Way], healthy_visits: int = 0) -> FamilyScenarios:
    """Calls fail in one way after another on one agent, with a new caller after each.

    For calls that only a returning caller makes, everybody first has ``healthy_visits``.
    """
    victims, _ = plan.victims_and_followers(len(ways), healthy_visits)

    def aimed(index: int, way: _Way) -> Injection:
        return way.fault._replace(visit=victims[index])

    def make(ways: Sequence[_Way], first: Sequence[Visit] = ()) -> Scenario:
        visits = [*first, *(Visit(0, number) for number in range(1, healthy_visits + 1))]
        for victim, followers in zip(*plan.victims_and_followers(len(ways), healthy_visits), strict=True):
            visits += [victim, *followers]
        faults = tuple(aimed(index, way) for index, way in enumerate(ways))
        lengths = {victim: way.turn for victim, way in zip(victims, ways, strict=False)}
        return plan.outline.shortened(Scenario(AFTER_FAULT, cast, tuple(map(Step, visits)), faults), lengths)

    def is_done(played: PlayedVisits, index: int, way: _Way) -> bool:
        return played.faults.has_reached(aimed(index, way))

    def give_up(way: _Way) -> None:
        plan.account.missed(AFTER_FAULT.name, f"the {describe_call(way.fault.tool, way.fault.nth)} was never reached")

    if not ways:
        return
    # B goes first, since a fallback to the last good answer needs one. But B may also warm a cache.
    outcome = yield make(ways, first=[B])
    left = [way for index, way in enumerate(ways) if not is_done(outcome.played, index, way)]
    yield from plan.covering(left, make, is_done, give_up)


def _in_overlap(plan: Plan, cast: Cast, calls: list[SeenCall]) -> FamilyScenarios:
    """Callers go in lockstep: a healthy one, and one for each kind of error. The site's tools take the kinds in turn.

    The kinds that are usually retried come before the healthy caller, so that it gets in during the
    backoff. The others come after it, so that their clean-up happens while it is under way.
    """
    kinds = _errors_of(calls[0]) if any(seen.nth == 1 for seen in calls) else _errors_of(calls[0])[:1]
    faults = []
    for index in range(max(len(calls), len(kinds))):
        seen = calls[index % len(calls)]
        errors = _errors_of(seen)
        faults.append(seen.injection(errors[index % len(errors)]))
    faults = list(dict.fromkeys(faults))
    left = faults
    if len(faults) > 1 and not plan.casts.are_given:
        outcome = yield _lockstep_with(plan, cast, faults)
        left = _faults_without_overlap(outcome.played)
    has_queued = False
    for fault in left:
        outcome = yield _lockstep_with(plan, cast, [fault])
        has_queued |= outcome.played.has_anyone_waited
        if not outcome.has_happened and not plan.account.has_run_out:
            plan.account.note("Some faults were not reached while callers overlapped, as when a cache serves one.")
    if not has_queued:
        return
    for seen in calls:  # One caller queues behind another, so let that other be slow.
        if seen.call.can_suffer(ErrorClass.SLOW):
            steps = Step(A, Stop(BEFORE, seen.tool, seen.nth)), Step(B), Step(A), Step(B), Step(C)
            fault = seen.injection(ErrorClass.SLOW)._replace(visit=A)
            yield plan.outline.shortened(Scenario(AFTER_FAULT, cast, steps, (fault,)))


def _faults_without_overlap(played: PlayedVisits) -> list[Injection]:
    """Return the faults of a lockstep that didn't strike beside the healthy caller, and so need one of their own.

    One caller's fault may keep the others from the call, or end a worker that they all need. A lock or a
    full pool makes callers queue.
    """
    faults = played.trial.scenario.faults
    queued = {visit for visit, visitor in played.visitors.items() if visitor.has_waited}
    has_healthy_caller_queued = bool(queued - {fault.visit for fault in faults})
    if not has_healthy_caller_queued and not played.has_lost_a_worker:
        unreached = played.faults.unreached()
        faults = tuple(fault for fault in faults if fault in unreached or fault.visit in queued)
    return [fault._replace(visit=None) for fault in faults]


def _lockstep_with(plan: Plan, cast: Cast, faults: list[Injection]) -> Scenario:
    retried = [fault for fault in faults if fault.error not in _NOT_RETRIED]
    others = [fault for fault in faults if fault.error in _NOT_RETRIED]
    by_caller = [*retried, None, *others]
    aimed = tuple(fault._replace(visit=Visit(caller)) for caller, fault in enumerate(by_caller) if fault is not None)
    steps = plan.lockstep([Visit(caller) for caller in range(len(by_caller))], plan.outline.short)
    return plan.outline.shortened(Scenario(AFTER_FAULT, cast, steps, aimed))


def _slow(plan: Plan, cast: Cast, seen: SeenCall) -> FamilyScenarios:
    """If the agent gives up on a slow call and leaves it going, also release it once the next caller has begun."""
    fault = seen.injection(ErrorClass.SLOW)._replace(visit=A)
    outcome = yield plan.outline.shortened(Scenario(AFTER_FAULT, cast, in_turn(0, 1, 0), (fault,)), {A: seen.turn})
    is_left_going = any(call.outlasted_run or call.run is None for call in outcome.played.faults.failed_calls())
    if is_left_going and not plan.is_hindered(AFTER_FAULT, Obstacle.OVERLAP):
        for stop in _stops_for_a_late_reply(plan, seen):
            steps = Step(A), Step(B, stop), Step(B), Step(Visit(0, 2))
            late = Scenario(AFTER_FAULT, cast, steps, (fault._replace(moment=LATE),))
            yield plan.outline.shortened(late, {A: seen.turn})


def _stops_for_a_late_reply(plan: Plan, seen: SeenCall) -> list[Stop]:
    """The next caller may be open to it only around its own such call, once it has got a lock and emptied an inbox."""
    stops = [each.stop for each in plan.outline.stops]
    own_call = Stop(BEFORE, seen.tool, seen.nth)
    if own_call not in stops:
        return [NEXT_STOP]
    index = stops.index(own_call)
    return [NEXT_STOP, *stops[max(index - 1, 1) : index + 2]]


def _outage_for_all(plan: Plan, seen: SeenCall) -> Scenario:
    """Two callers share a fallback, and then a breaker opens before a third comes."""
    steps = in_turn(0, 1, *[0] * (_FAILURES_IN_A_ROW - 2), 2)
    victims = [step.visit for step in steps[:-1]]
    faults = tuple(_outage(seen)._replace(visit=victim) for victim in victims)
    only_to_open_a_breaker = dict.fromkeys(victims[2:], seen.turn)
    return plan.outline.shortened(Scenario(AFTER_FAULT, plan.inner, steps, faults), only_to_open_a_breaker)
