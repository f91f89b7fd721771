"""Says in words what happens in a scenario."""

from collections.abc import Iterator

from ..._context.hooks import AWAIT, LINE, READING, SLEEP, TIMEOUT, TURN, YIELD
from ..._context.sites import LineName
from ..._events.text import printable
from ..._tools.failures import ErrorClass
from .scenario import (
    ALL_VALUES,
    BEFORE_EFFECT,
    FOR_GOOD,
    LATE,
    LOST,
    MIDWAY,
    Injection,
    Scenario,
    Step,
    Stop,
    Swap,
    Visit,
    letter_of,
)

_MOST_PHRASES = 12  # A longer scenario shows its start and its end. Its replay string has all of it.
_PLACES = {
    READING: "while reading {}",
    AWAIT: "at the await on {}",
    SLEEP: "at the sleep on {}",
    TIMEOUT: "after the timeout on {}",
    LINE: "before {}",
    YIELD: "after a yield",
    TURN: "after a turn",
}
_VERBS = {
    ErrorClass.TRANSIENT: "lost its connection",
    ErrorClass.TIMEOUT: "timed out",
    ErrorClass.SERVER: "got a 5xx reply",
    ErrorClass.PERMANENT: "was rejected",
    ErrorClass.RATE_LIMITED: "was rate-limited",
    ErrorClass.UNAUTHORIZED: "was refused as unauthorized",
    ErrorClass.SLOW: "was slow",
    ErrorClass.CANCELLED: "had its run cancelled",
    ErrorClass.CUT_SHORT: "was cut short",
}
_MOMENTS = {
    BEFORE_EFFECT: " before taking effect",
    LOST: " after taking effect",
    MIDWAY: " part-way through its stream",
    FOR_GOOD: ", and so did each later call",
    LATE: ", and went on once the next caller had begun",
}


def describe_scenario(scenario: Scenario) -> str:
    """Return a scenario as ``interleaved: A paused before get_order while B ran``."""
    if scenario.is_paired:
        return f"{scenario.family.name}: {_describe_pair(scenario)}"
    phrases = list(_phrases(scenario))
    if len(phrases) > _MOST_PHRASES:
        phrases[_MOST_PHRASES // 2 : -_MOST_PHRASES // 2] = ["others followed"]
    faults = [f"{letter_of(fault.visit.caller)}'s {describe_fault(fault)}" for fault in scenario.faults if fault.visit]
    return f"{scenario.family.name}: " + "; ".join([", then ".join(phrases), *faults])


def _describe_pair(scenario: Scenario) -> str:
    if scenario.alike_from:
        return f"A and B went turn by turn, and from their {describe_request(scenario.alike_from)} asked the very same"
    if scenario.reads_early:
        requests = " and ".join(map(describe_request, scenario.reads))
        return f"A stopped part-way, and sent its {requests} before and after B ran"
    if scenario.swaps[0].name:
        return ", and ".join(map(describe_swap, scenario.swaps))
    return "A and B went turn by turn, and B also sent its requests with A's ids"


def describe_swap(swap: Swap) -> str:
    """Return a swap as ``B sent its 2nd request with A's json.thread``."""
    value = "ids" if swap.name == ALL_VALUES else printable(swap.name)
    return f"B sent its {describe_request(swap.turn)} with A's {value}"


def describe_request(turn: int) -> str:
    """Return a turn as ``2nd request``."""
    return f"{_ordinal(turn)} request"


def describe_fault(fault: Injection) -> str:
    """Return a fault as ``2nd call of refund timed out after taking effect``."""
    call = describe_call(fault.tool, fault.nth)
    if not isinstance(fault.error, ErrorClass):
        return f"{call} raised {fault.error.__name__}{_MOMENTS[fault.moment]}"
    if fault.error in (ErrorClass.SLOW, ErrorClass.CUT_SHORT) and fault.moment == BEFORE_EFFECT:
        return f"{call} {_VERBS[fault.error]}"  # These calls do take effect in the end.
    return f"{call} {_VERBS[fault.error]}{_MOMENTS[fault.moment]}"


def describe_call(tool: str, nth: int) -> str:
    """Return a call as ``2nd call of refund``."""
    return f"{_ordinal(nth)} call of {printable(tool)}"


def describe_stop(stop: Stop) -> str:
    """Return a stop as ``before get_order (the 2nd time)``."""
    name = stop.name.where if isinstance(stop.name, LineName) else stop.name
    place = _PLACES.get(stop.moment, f"{stop.moment} {{}}").format(printable(name))
    if stop.nth == 1:
        return place
    return f"{place} (the {_ordinal(stop.nth)} time)"


def _phrases(scenario: Scenario) -> Iterator[str]:
    """Yield a phrase for each step, but one for a pause together with a whole visit that happens during it."""
    begun: set[Visit] = set()
    pause = ""
    for step in scenario.steps:
        is_new = step.visit not in begun
        phrase = _phrase(step, is_new)
        if step.delay:
            phrase = f"{step.delay:,.0f} s later {phrase}"
        begun.add(step.visit)
        if pause and is_new and step.until is None:
            phrase = f"{pause} while {phrase}"
        elif pause:
            yield pause
        pause = ""
        if step.until is None:
            yield phrase
        else:
            pause = phrase
    if pause:
        yield pause


def _phrase(step: Step, is_new: bool) -> str:
    who = letter_of(step.visit.caller)
    if step.cancels:
        return f"{who} was cancelled"
    if step.until is not None and is_new:
        return f"{who} paused {describe_stop(step.until)}"
    if step.until is not None:
        return f"{who} went on and paused {describe_stop(step.until)}"
    if not is_new:
        return f"{who} finished"
    if step.visit.number > 1:
        return f"{who} ran again"
    return f"{who} ran"


def _ordinal(number: int) -> str:
    if number % 100 in (11, 12, 13):
        return f"{number}th"
    ending = {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{ending}"
