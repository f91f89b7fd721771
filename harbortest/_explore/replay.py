"""Writes a scenario as the string that ``replay=`` takes, and reads it back.

``interleaved/tenant/A@before:get_order#1/B/A2`` has a family, a cast and steps: A runs until a stop,
B runs, and A visits a second time. ``A!cancel`` cancels a paused visit, and ``A!refund#1:timeout:lost``
is a fault. A sweep's string has only faults.
``first/37`` stands for an exploration's first 37 scenarios, where one depends on what the others left behind.
"""

import re
from collections.abc import Iterable
from urllib.parse import quote, unquote

from .._tools.failures import ErrorClass
from .scenario import MOMENTS, Error, Injection, Scenario, Step, Stop, Visit, letter_of

NO_FAULT = "no_fault"

_STEP = re.compile(r"([A-Z]+)(\d*)(?:@([a-z]+):(.*)#(\d+)|(!cancel))?", re.DOTALL)
_FAULT = re.compile(r"(?:([A-Z]+)(\d*)!)?(.+)#(\d+):([^:]+):([a-z_]+)", re.DOTALL)


def write_replay(replay: Scenario | int) -> str:
    """Return the string for a scenario, or for a number of scenarios from the start."""
    return f"first/{replay}" if isinstance(replay, int) else "/".join(_tokens(replay)) or NO_FAULT


def read_replay(text: str, errors: Iterable[Error] = ()) -> Scenario | int:
    """Return what a string stands for, or raise ``ValueError`` or ``LookupError``."""
    if found := re.fullmatch(r"first/(\d+)", text.strip()):
        return int(found[1])
    return _read_scenario(text.strip().split("/"), {_name_of(each): each for each in (*ErrorClass, *errors)})


def _tokens(scenario: Scenario) -> Iterable[str]:
    if scenario.cast:
        yield from (scenario.family, scenario.cast)
    for visit, until, cancels, _ in scenario.steps:
        stop = f"@{until.moment}:{_escape(until.name)}#{until.nth}" if until else ""
        yield _visit_token(visit) + ("!cancel" if cancels else stop)
    for tool, nth, error, moment, victim in scenario.faults:
        whose = f"{_visit_token(victim)}!" if victim else ""
        yield f"{whose}{_escape(tool)}#{nth}:{_escape(_name_of(error))}:{moment}"


def _read_scenario(tokens: list[str], errors: dict[str, Error]) -> Scenario:
    if tokens == [NO_FAULT]:
        return Scenario("")
    family, cast, *parts = ["", "", *tokens] if _FAULT.fullmatch(tokens[0]) else tokens
    steps, faults = [], []
    for part in parts:
        if found := _STEP.fullmatch(part):
            until = Stop(found[3], _unescape(found[4]), int(found[5])) if found[3] else None
            steps.append(Step(_read_visit(found), until, cancels=bool(found[6])))
        elif (found := _FAULT.fullmatch(part)) and found[6] in MOMENTS:
            victim = _read_visit(found) if found[1] else None
            faults.append(Injection(_unescape(found[3]), int(found[4]), errors[_unescape(found[5])], found[6], victim))
        else:
            raise ValueError(part)
    return Scenario(family, cast, tuple(steps), tuple(faults))


def _visit_token(visit: Visit) -> str:
    return letter_of(visit.caller) + (str(visit.number) if visit.number > 1 else "")


def _read_visit(found: re.Match[str]) -> Visit:
    caller = 0
    for letter in found[1]:
        caller = caller * 26 + ord(letter) - ord("A") + 1
    return Visit(caller - 1, int(found[2] or 1))


def _name_of(error: Error) -> str:
    return error.value if isinstance(error, ErrorClass) else f"{error.__module__}.{error.__qualname__}"


def _escape(text: str) -> str:
    return quote(text, safe=":#<>", errors="surrogatepass")


def _unescape(text: str) -> str:
    return unquote(text, errors="surrogatepass")
