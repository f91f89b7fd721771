"""Says in words what happens in a scenario."""

from collections.abc import Iterator

from .._context.hooks import AWAIT, LINE, READING, SLEEP, TIMEOUT, TURN, YIELD
from .._events.text import printable
from .._tools.failures import ErrorClass
from .scenario import (
    BEFORE_EFFECT,
    BORROWED_IDS,
    FOR_GOOD,
    LATE,
    LOST,
    MIDWAY,
    Injection,
    Scenario,
    Stop,
    Visit,
    letter_of,
)

_MOST_PHRASES = 12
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
    """Return a meeting as ``interleaved: A paused before get_order while B ran``."""
    phrases = list(_phrases(scenario))
    if len(phrases) > _MOST_PHRASES:
        phrases[_MOST_PHRASES // 2 : -_MOST_PHRASES // 2] = ["others followed"]
    faults = (f"{letter_of(fault.visit.caller)}'s {describe_fault(fault)}" for fault in scenario.faults if fault.visit)
    return f"{scenario.family}: " + "; ".join([", then ".join(phrases), *faults])


def describe_fault(fault: Injection) -> str:
    """Return a fault as ``2nd call of refund timed out after taking effect``."""
    verb = _VERBS[fault.error] if isinstance(fault.error, ErrorClass) else f"raised {fault.error.__name__}"
    is_plain = fault.error in (ErrorClass.SLOW, ErrorClass.CUT_SHORT) and fault.moment == BEFORE_EFFECT
    return f"{describe_call(fault.tool, fault.nth)} {verb}{'' if is_plain else _MOMENTS[fault.moment]}"


def describe_call(tool: str, nth: int) -> str:
    """Return a call as ``2nd call of refund``."""
    return f"{_ordinal(nth)} call of {printable(tool)}"


def _phrases(scenario: Scenario) -> Iterator[str]:
    begun: set[Visit] = set()
    pause = ""
    for visit, until, cancels, _ in scenario.steps:
        who, is_new = letter_of(visit.caller), visit not in begun
        if cancels:
            phrase = f"{who} was cancelled"
        elif until is not None:
            phrase = f"{who} {'paused' if is_new else 'went on and paused'} {_describe_stop(until)}"
        elif not is_new:
            phrase = f"{who} finished"
        elif scenario.family == BORROWED_IDS and begun and visit.caller:
            phrase = f"{who} ran with the replies that A had got"
        else:
            phrase = f"{who} ran again" if visit.number > 1 else f"{who} ran"
        begun.add(visit)
        if pause and is_new and until is None:
            phrase = f"{pause} while {phrase}"
        elif pause:
            yield pause
        pause = phrase if until is not None else ""
        if not pause:
            yield phrase
    if pause:
        yield pause


def _describe_stop(stop: Stop) -> str:
    place = _PLACES.get(stop.moment, f"{stop.moment} {{}}").format(printable(getattr(stop.name, "where", stop.name)))
    return place if stop.nth == 1 else f"{place} (the {_ordinal(stop.nth)} time)"


def _ordinal(number: int) -> str:
    ending = {1: "st", 2: "nd", 3: "rd"}.get(0 if number % 100 in (11, 12, 13) else number % 10, "th")
    return f"{number}{ending}"
