"""Callers follow each other, with no overlap inside a turn."""

import math

from ...._context.hooks import TURN, Obstacle
from ...scenario.scenario import A, B, Family, Scenario, Step, Stop, Visit, in_turn
from .plan import MANY, FamilyScenarios, Plan

ALONE = Family("alone", is_alone=True)
"""The runs alone come before any family, whatever ``families=`` says."""
IN_TURN = Family("in_turn")


def callers_in_turn(plan: Plan) -> FamilyScenarios:
    """Two callers come by turns, then hold long conversations, and then many callers come."""
    plan.is_hindered(IN_TURN, Obstacle.POOL_STATE)
    outline = plan.outline
    whole = {A: plan.turns, B: plan.turns}
    for cast in plan.at_each_boundary:
        twice = Scenario(IN_TURN, cast, in_turn(0, 1, 0, 1))
        yield outline.shortened(twice, whole if cast in plan.casts.boundaries else {})
    if plan.turns > 1:  # Two conversations, turn by turn.
        turns = min(plan.turns, max(MANY, outline.short))
        steps = tuple(Step(visit, Stop(TURN, "", nth)) for nth in range(1, turns) for visit in (A, B))
        yield outline.shortened(Scenario(IN_TURN, plan.inner, steps), to=turns)
    inner_and_outer = dict.fromkeys([plan.inner, plan.outer])
    for cast in inner_and_outer:  # Only a caller who comes back may fill a cache.
        yield outline.shortened(Scenario(IN_TURN, cast, in_turn(0, 0, 1)))
    visits = math.ceil(MANY / plan.turns)
    if visits > 1:  # Otherwise the first scenarios were long enough.
        long_chats = Scenario(IN_TURN, plan.inner, in_turn(*[0] * visits, *[1] * visits, 0))
        yield outline.shortened(long_chats, {Visit(0, visits + 1): outline.short}, to=plan.turns)
    if plan.casts.are_given:
        plan.account.note("With identities=, callers meet only in pairs.")
        return
    at_the_ends = dict.fromkeys([A, Visit(MANY - 1), Visit(0, 2)], outline.short)
    for cast in inner_and_outer:
        many_callers = Scenario(IN_TURN, cast, in_turn(*range(MANY), 0))
        yield outline.shortened(many_callers, at_the_ends, to=outline.shortest)
