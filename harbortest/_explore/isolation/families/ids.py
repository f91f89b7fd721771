"""Callers whose ids are nearly alike."""

from ...scenario.scenario import Family, Scenario, in_turn
from .pairs import steps_around_reads
from .plan import FamilyScenarios, Plan

LOOKALIKE_IDS = Family("lookalike_ids", has_odd_ids=True, priority=1)


def lookalike_ids(plan: Plan) -> FamilyScenarios:
    """Callers whose ids a careless key or query would confuse follow each other."""
    if not plan.casts.lookalikes:
        plan.account.does_not_apply(LOOKALIKE_IDS.name, "the ids were given by identities=")
        return
    refused = []
    around_reads = steps_around_reads(plan)
    for cast in plan.casts.lookalikes:
        outcome = yield plan.outline.shortened(Scenario(LOOKALIKE_IDS, cast, in_turn(*cast.order)))
        if len({visitor.who for visitor in outcome.played.visitors.values() if visitor.runs}) < 2:
            refused.append(cast.name)
        elif cast.is_pattern and around_reads:  # A delete by prefix shows only if it falls between a write and a read.
            yield plan.outline.shortened(Scenario(LOOKALIKE_IDS, cast, around_reads))
    # To raise in make_input is how a test says that its system can't have such ids.
    if len(refused) == len(plan.casts.lookalikes):
        plan.account.does_not_apply(LOOKALIKE_IDS.name, "make_input raised for every odd id")
    elif refused and not plan.account.has_run_out:
        plan.account.narrowed(LOOKALIKE_IDS.name, f"make_input raised for the ids of {', '.join(refused)}")
