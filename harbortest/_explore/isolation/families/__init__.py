"""The families of ``assertIsolated``: each is a record of traits, and a generator of its scenarios.

The generator is given the :class:`.Plan`, and is sent each scenario's outcome. To add a family, write
its module and list it here.
"""

from collections.abc import Callable

from ...scenario.scenario import Family
from . import after_fault, cancelled, ids, in_turn, overlaps, pairs
from .plan import FamilyScenarios, Plan

FAMILIES: dict[Family, Callable[[Plan], FamilyScenarios]] = {
    in_turn.IN_TURN: in_turn.callers_in_turn,
    pairs.LOST_DATA: pairs.lost_data,
    overlaps.INTERLEAVED: overlaps.interleaved,
    overlaps.BETWEEN_LINES: overlaps.between_lines,
    ids.LOOKALIKE_IDS: ids.lookalike_ids,
    pairs.BORROWED_IDS: pairs.borrowed_ids,
    after_fault.AFTER_FAULT: after_fault.after_fault,
    cancelled.CANCELLED: cancelled.cancelled,
    pairs.SAME_QUESTION: pairs.same_question,
}
