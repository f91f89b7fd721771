"""Callers follow each other, with no overlap inside a turn."""

import math

from ...._context.hooks import TURN
from ...._context.obstacles import Obstacle
from ...scenario.scenario import A, B, Family, Scenario, Step, Stop, in_turn
from .plan import MANY, FamilyScenarios, Plan

ALONE = Family("alone", is_alone=True)
"""The runs alone come before any family, whatever ``families=`` says."""
IN_TURN = Family("in_turn")


def callers_in_turn(plan: Plan) -> FamilyScenarios:
    """Two callers come by turns, then hold long conversations, and then many callers come."""
    plan.is_hindered(IN_TURN, Obstacle.POOL_STATE)
    for cast in plan.at_each_boundary:
        yield Scenario(IN_TURN, cast, in_turn(0, 1, 0, 1))
    if plan.turns > 1:  # Two conversations, turn by turn.
        stops = [Stop(TURN, "", nth) for nth in range(1, plan.turns)]
        yield Scenario(IN_TURN, plan.inner, tuple(Step(visit, stop) for stop in stops for visit in (A, B)))
    inner_and_outer = dict.fromkeys([plan.inner, plan.outer])
    for cast in inner_and_outer:  # Only a caller who comes back may fill a cache.
        yield Scenario(IN_TURN, cast, in_turn(0, 0, 1))
    visits = math.ceil(MANY / plan.turns)
    yield Scenario(IN_TURN, plan.inner, in_turn(*[0] * visits, *[1] * visits, 0))
    if plan.casts.are_given:
        plan.account.note("With identities=, callers meet only in pairs.")
        return
    for cast in inner_and_outer:
        yield Scenario(IN_TURN, cast, in_turn(*range(MANY), 0))
