"""An async caller is cancelled at each stop, as when a client disconnects: alone, in overlap, and in a queue."""

from collections.abc import Sequence
from functools import partial

from ...._context.hooks import AFTER, READING, TURN, Obstacle
from ...scenario.scenario import A, B, C, Cast, Family, Scenario, Step, Stop
from ...schedule.baton import AT_CALLS, ReachedStop
from ...schedule.outline import first_rounds, place_of_stop
from ...schedule.played import PlayedVisits
from .plan import FamilyScenarios, Plan

CANCELLED = Family("cancelled", has_faults=True)


def cancelled(plan: Plan) -> FamilyScenarios:
    """Cancel a caller at each stop, and let another caller follow."""
    if not plan.agent.is_async:
        plan.account.does_not_apply(CANCELLED.name, "the agent is sync, so it can't be cancelled")
        return
    stops = [each for each in plan.outline.stops_to_try(within=plan.outline.short) if each.stop.moment != TURN]
    if not stops:
        plan.account.does_not_apply(CANCELLED.name, "the agent never suspends, so it can't be cancelled")
        return
    if len(stops) < sum(each.stop.moment != TURN for each in plan.outline.stops):
        plan.account.note("At a place that is repeated, a caller is cancelled in its first, second and last rounds.")
    if plan.is_hindered(CANCELLED, Obstacle.CANCEL):
        stops = [each for each in stops if each.stop.moment in AT_CALLS]
    in_flight = [each for each in first_rounds(stops, place_of_stop) if each.stop.moment not in (AFTER, READING)]
    for cast in plan.nearest:
        yield from _cancel_at_each(plan, cast, stops, overlaps=False)
        if not plan.is_hindered(CANCELLED, Obstacle.OVERLAP):
            yield from _cancel_at_each(plan, cast, in_flight, overlaps=True)
    if plan.outer not in plan.nearest:  # A stream's first items may hold only the start of a canary.
        in_streams = [each for each in stops if each.stop.moment == READING]
        yield from _cancel_at_each(plan, plan.outer, in_streams, overlaps=False)


def _cancel_at_each(plan: Plan, cast: Cast, stops: list[ReachedStop], overlaps: bool) -> FamilyScenarios:
    """There is a visit for each stop. With ``overlaps``, the other caller has got to the same stop by then."""
    victims, followers = plan.victims_and_followers(len(stops))
    with_a_queue: list[Stop] = []

    def make(stops: Sequence[ReachedStop]) -> Scenario:
        steps = []
        for reached, victim, (other, *later) in zip(stops, *plan.victims_and_followers(len(stops)), strict=True):
            steps.append(Step(victim, reached.stop))
            if overlaps:
                steps.append(Step(other, reached.stop))
            steps += [Step(victim, cancels=True), Step(other), *map(Step, later)]
        return plan.outline.shortened(Scenario(CANCELLED, cast, tuple(steps)))

    def is_done(played: PlayedVisits, index: int, reached: ReachedStop) -> bool:
        other = played.visitors.get(followers[index][0])
        if other is not None and other.has_waited:
            with_a_queue.append(reached.stop)
        return played.has_reached(victims[index], reached.stop)

    yield from plan.covering(stops, make, is_done, partial(plan.give_up_stop, CANCELLED))
    for stop in dict.fromkeys(with_a_queue):  # Now the one who is queueing disconnects.
        steps = Step(A, stop), Step(B), Step(B, cancels=True), Step(A), Step(C)
        yield plan.outline.shortened(Scenario(CANCELLED, cast, steps))
