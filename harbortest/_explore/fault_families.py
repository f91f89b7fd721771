"""The families of ``assertIsolated`` in which something goes wrong for one caller."""

import itertools
from collections.abc import Sequence

from .._context.hooks import AFTER, BEFORE, READING, TURN
from .._context.obstacles import Obstacle
from .._tools.failures import BEFORE_EFFECT_ONLY, RAISING_ERRORS, ErrorClass
from .aim import SeenCall
from .baton import AT_CALLS
from .explorer import Family
from .judge import Met
from .plan import A, B, Plan
from .scenario import (
    AFTER_FAULT,
    BEFORE_EFFECT,
    CANCELLED,
    FOR_GOOD,
    LATE,
    LOST,
    MIDWAY,
    NEXT_STOP,
    Injection,
    Scenario,
    Step,
    Stop,
    Visit,
    in_turn,
)

C = Visit(2)
_FAILURES_IN_A_ROW = 5  # The usual threshold of a circuit breaker.
_NOT_RETRIED = (ErrorClass.TIMEOUT, ErrorClass.PERMANENT)
"""In an overlap B suffers these, and A the kinds that are usually retried, each of which may have its own handler."""


def after_fault(plan: Plan) -> Family[Met]:
    """A call fails or is slow for one caller, before another's turn or during it."""
    if not plan.calls:
        plan.skip(AFTER_FAULT, "the agent made no recorded call")
        return
    ways = [_ways_to_fail(seen) for seen in plan.calls]
    firsts = [seen for seen in plan.calls if seen.nth_here == 1]
    for cast in plan.nearest:
        yield from _chain(plan, cast, [faults[0] for faults in ways])
        yield from _chain(plan, cast, [fault for faults in ways for fault in faults[1:]])
        yield from _chain(plan, cast, [fault for seen in plan.calls_on_return for fault in _ways_to_fail(seen)[:2]], 1)
        for seen in firsts:
            if not plan.is_hindered(AFTER_FAULT, Obstacle.OVERLAP):
                yield from _in_overlap(plan, cast, seen)
            if seen.call.can_suffer(ErrorClass.SLOW):
                yield from _slow(plan, cast, seen)
    if plan.outer not in plan.nearest:
        outer = [fault for faults in ways for fault in faults if fault.nth == 1 and fault.moment in (MIDWAY, FOR_GOOD)]
        yield from _chain(plan, plan.outer, outer)
    for seen in firsts:
        if seen.nth == 1:
            yield _outage_for_all(plan.inner, seen)


def _errors_of(seen: SeenCall) -> list[ErrorClass]:
    return [error for error in seen.call.spec.default_errors() if error in RAISING_ERRORS]


def _outage(seen: SeenCall) -> Injection:
    """Using up an agent's retries takes all of its backoff, so on real time it is one failure."""
    is_virtual = seen.call.can_suffer(ErrorClass.SLOW)
    return seen.injection(_errors_of(seen)[0], FOR_GOOD if is_virtual else BEFORE_EFFECT)


def _ways_to_fail(seen: SeenCall) -> list[Injection]:
    """Return every kind for a tool's first call, and fewer for its later ones."""
    errors = _errors_of(seen)
    likeliest = ErrorClass.TIMEOUT if ErrorClass.TIMEOUT in errors else errors[0]
    ways = [seen.injection(likeliest)]
    if seen.nth_here == 1:
        ways.append(_outage(seen))
        if likeliest not in BEFORE_EFFECT_ONLY and seen.call.items:
            ways.append(seen.injection(likeliest, MIDWAY))
    if seen.nth == 1:
        if likeliest not in BEFORE_EFFECT_ONLY:
            ways.append(seen.injection(likeliest, LOST))
        ways += map(seen.injection, errors)
    return list(dict.fromkeys(ways))


def _chain(plan: Plan, cast: str, faults: list[Injection], healthy_visits: int = 0) -> Family[Met]:
    """A fails in one way after another, with a new caller after each, and at last comes back in health."""

    def aimed(index: int, fault: Injection) -> Injection:
        return fault._replace(visit=Visit(0, healthy_visits + index + 1))

    def make(faults: Sequence[Injection], before: Sequence[int] = ()) -> Scenario:
        callers = [
            caller for observer in range(2, len(faults) + 2) for caller in (0, *[observer] * (healthy_visits + 1))
        ]
        steps = in_turn(*before, *[0] * healthy_visits, *callers, 0)
        return Scenario(AFTER_FAULT, cast, steps, tuple(itertools.starmap(aimed, enumerate(faults))))

    def is_done(met: Met, index: int, fault: Injection) -> bool:
        return aimed(index, fault) not in met.meeting.aim.unreached()

    if faults:
        # B goes first, since a fallback to the last good answer needs one. But B may also warm a cache.
        met = yield make(faults, before=[1])
        yield from plan.covering([f for index, f in enumerate(faults) if not is_done(met, index, f)], make, is_done)


def _in_overlap(plan: Plan, cast: str, seen: SeenCall) -> Family[Met]:
    """One of two callers in lockstep fails. If one queues behind the other, the other is also slow."""
    has_queued = False
    for error in _errors_of(seen) if seen.nth == 1 else _errors_of(seen)[:1]:
        victim = B if error in _NOT_RETRIED else A
        met = yield Scenario(AFTER_FAULT, cast, plan.lockstep(), (seen.injection(error)._replace(visit=victim),))
        has_queued |= met.meeting.has_anyone_waited()
    if has_queued and seen.call.can_suffer(ErrorClass.SLOW):
        steps = Step(A, Stop(BEFORE, seen.call.spec.name, seen.nth)), Step(B), Step(A), Step(B), Step(C)
        yield Scenario(AFTER_FAULT, cast, steps, (seen.injection(ErrorClass.SLOW)._replace(visit=A),))


def _slow(plan: Plan, cast: str, seen: SeenCall) -> Family[Met]:
    """If the agent gives up on a slow call and leaves it going, also release it once the next caller has begun."""
    fault = seen.injection(ErrorClass.SLOW)._replace(visit=A)
    met = yield Scenario(AFTER_FAULT, cast, in_turn(0, 1, 0), (fault,))
    held = (each.call for each in met.meeting.aim.seen if each.call.fault is not None)
    is_left_going = any(call.outlasted_run or call.run is None for call in held)
    if is_left_going and not plan.is_hindered(AFTER_FAULT, Obstacle.OVERLAP):
        steps = Step(A), Step(B, NEXT_STOP), Step(B), Step(Visit(0, 2))
        yield Scenario(AFTER_FAULT, cast, steps, (fault._replace(moment=LATE),))


def _outage_for_all(cast: str, seen: SeenCall) -> Scenario:
    """Two callers share a fallback, and then a breaker opens before a third comes."""
    steps = in_turn(0, 1, *[0] * (_FAILURES_IN_A_ROW - 2), 2)
    return Scenario(AFTER_FAULT, cast, steps, tuple(_outage(seen)._replace(visit=step.visit) for step in steps[:-1]))


def cancelled(plan: Plan) -> Family[Met]:
    """An async caller is cancelled at each stop, as when a client disconnects: alone, in overlap, and in a queue."""
    stops = [each for each in plan.stops if each.round <= 2 and each.stop.moment != TURN]
    if not plan.subject.is_async or not stops:
        why = "the agent never suspends" if plan.subject.is_async else "the agent is sync"
        plan.skip(CANCELLED, f"{why}, so it can't be cancelled")
        return
    if plan.is_hindered(CANCELLED, Obstacle.CANCEL):
        stops = [each for each in stops if each.stop.moment in AT_CALLS]
    in_flight = [each.stop for each in stops if each.round == 1 and each.stop.moment not in (AFTER, READING)]
    for cast in plan.nearest:
        yield from _cancel_at_each(plan, cast, [each.stop for each in stops], overlaps=False)
        if not plan.is_hindered(CANCELLED, Obstacle.OVERLAP):
            yield from _cancel_at_each(plan, cast, in_flight, overlaps=True)
    if plan.outer not in plan.nearest:
        yield from _cancel_at_each(plan, plan.outer, [stop for stop, _ in stops if stop.moment == READING], False)


def _cancel_at_each(plan: Plan, cast: str, stops: list[Stop], overlaps: bool) -> Family[Met]:
    queues: list[Stop] = []

    def make(stops: Sequence[Stop]) -> Scenario:
        steps: list[Step] = []
        for number, stop in enumerate(stops, 1):
            victim, other = Visit(0, number), Visit(number)
            steps += [Step(victim, stop), Step(other, stop)] if overlaps else [Step(victim, stop)]
            steps += [Step(victim, cancels=True), Step(other)]
        return Scenario(CANCELLED, cast, (*steps, Step(Visit(0, len(stops) + 1))))

    def is_done(met: Met, index: int, stop: Stop) -> bool:
        victim, other = (met.meeting.visitors.get(visit) for visit in (Visit(0, index + 1), Visit(index + 1)))
        if other is not None and other.has_waited:
            queues.append(stop)
        return victim is not None and victim.has_passed(stop)

    yield from plan.covering(stops, make, is_done)
    for stop in dict.fromkeys(queues):
        yield Scenario(CANCELLED, cast, (Step(A, stop), Step(B), Step(B, cancels=True), Step(A), Step(C)))
