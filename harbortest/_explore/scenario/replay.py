"""Writes a scenario as the string that ``replay=`` takes, and reads it back.

``interleaved/tenant/A@before:get_order#1/B/A2`` has a family, a cast and steps: A runs until a stop,
B runs, and A visits a second time. ``B~2`` plays only two turns, ``A!cancel`` cancels a paused visit,
and ``A!refund#1:timeout:lost`` is a fault. A sweep's string has only faults. ``B+61`` lets 61 seconds pass first.

``swap:2:json.thread:early`` has B send its second request with A's ``json.thread``, before their own turns, and
``read:3`` has A send its third request around that. ``alike:1`` has both ask the same from the first turn on.

Some failures need what earlier scenarios left behind in a module. Their string, like ``until/3fa9c21e``,
stands for the whole search up to the scenario with that fingerprint.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import quote, unquote

from ..._tools.failures import ErrorClass
from .scenario import MOMENTS, NO_CAST, Cast, Error, Family, Injection, Scenario, Step, Stop, Swap, Visit, letter_of

_UNTIL = "until/"
_VISIT = r"(?P<letters>[A-Z]+)(?P<number>\d*)"
_STOP = r"@(?P<moment>[a-z]+):(?P<name>.*)#(?P<nth>\d+)"
_STEP = re.compile(
    rf"{_VISIT}(?:~(?P<turns>[1-9]\d*))?(?:\+(?P<delay>\d+))?(?:{_STOP}|(?P<cancels>!cancel))?", re.DOTALL
)
_SWAP = re.compile(r"swap:(?P<turn>[1-9]\d*)(?::(?P<name>.+):(?P<when>early|late))?", re.DOTALL)
_TURN = re.compile(r"(?P<kind>read|alike):(?P<turn>[1-9]\d*)")
_FAULT = re.compile(rf"(?:{_VISIT}!)?(?P<tool>.+)#(?P<nth>\d+):(?P<error>[^:]+):(?P<moment>[a-z_]+)", re.DOTALL)


class Vocabulary(NamedTuple):
    """What one check's replay strings may name."""

    families: Iterable[Family]
    casts: Iterable[Cast] = ()
    errors: Iterable[Error] = ()
    """Beside the error classes."""


def write_replay(scenario: Scenario) -> str:
    """Return the string for a scenario."""
    return "/".join(_tokens(scenario)) or scenario.family.name


def write_replay_until(scenario: Scenario) -> str:
    """Return the string for a search that ends with this scenario, as it was planned."""
    return _UNTIL + hashlib.blake2s(write_replay(scenario).encode(), digest_size=4).hexdigest()


def is_replay_until(text: str) -> bool:
    """Tell whether a string stands for a search, rather than for one scenario."""
    return text.startswith(_UNTIL)


def read_replay(text: str, vocabulary: Vocabulary) -> Scenario:
    """Return the scenario of a string with a family and a cast, or raise ``ValueError`` or ``LookupError``."""
    family, cast, *parts = text.split("/")
    steps = []
    faults = []
    lengths = []
    swaps = []
    turns: dict[str, list[int]] = {"read": [], "alike": []}
    for part in parts:
        if found := _STEP.fullmatch(part):
            steps.append(_read_step(found))
            if found["turns"]:
                lengths.append((steps[-1].visit, int(found["turns"])))
        elif found := _SWAP.fullmatch(part):
            swaps.append(Swap(int(found["turn"]), _unescape(found["name"] or ""), found["when"] == "early"))
        elif found := _TURN.fullmatch(part):
            turns[found["kind"]].append(int(found["turn"]))
        else:
            faults.append(read_fault(part, vocabulary.errors))
    scenario = Scenario(
        {each.name: each for each in vocabulary.families}[family],
        {each.name: each for each in vocabulary.casts}[cast],
        tuple(steps),
        tuple(faults),
        tuple(lengths),
        tuple(swaps),
        tuple(turns["read"]),
        alike_from=min(turns["alike"], default=0),
    )
    if scenario.family.borrows != bool(swaps):
        raise ValueError(text)  # Or it would pass with nothing borrowed.
    if not steps or any(fault.visit is None for fault in faults):
        raise ValueError(text)
    if scenario.cast.order and any(visit.caller not in scenario.cast.order for visit in scenario.visits):
        raise ValueError(text)
    return scenario


def read_fault(token: str, errors: Iterable[Error]) -> Injection:
    """Return the fault that one part of a string stands for, or raise ``ValueError`` or ``LookupError``."""
    found = _FAULT.fullmatch(token)
    if found is None or found["moment"] not in MOMENTS:
        raise ValueError(token)
    error = {_name_of(each): each for each in (*ErrorClass, *errors)}[_unescape(found["error"])]
    fault = Injection(_unescape(found["tool"]), int(found["nth"]), error, found["moment"])
    if found["letters"]:
        return fault._replace(visit=_read_visit(found))
    return fault


def _tokens(scenario: Scenario) -> Iterator[str]:
    if scenario.cast != NO_CAST:
        yield scenario.family.name
        yield scenario.cast.name
    lengths = dict(scenario.lengths)
    for step in scenario.steps:
        yield _step_token(step, lengths.pop(step.visit, None))  # Only a visit's first step gives its length.
    yield from map(_fault_token, scenario.faults)
    yield from map(_swap_token, scenario.swaps)
    yield from (f"read:{turn}" for turn in scenario.reads)
    if scenario.alike_from:
        yield f"alike:{scenario.alike_from}"


def _swap_token(swap: Swap) -> str:
    if not swap.name:
        return f"swap:{swap.turn}"
    name = quote(swap.name, safe="#[]*+", errors="surrogatepass")
    return f"swap:{swap.turn}:{name}:{'early' if swap.is_early else 'late'}"


def _step_token(step: Step, turns: int | None) -> str:
    token = _visit_token(step.visit)
    if turns is not None:
        token += f"~{turns}"
    if step.delay:
        token += f"+{step.delay:.0f}"
    if step.cancels:
        return f"{token}!cancel"
    if step.until is not None:
        return f"{token}@{step.until.moment}:{_escape(step.until.name)}#{step.until.nth}"
    return token


def _read_step(found: re.Match[str]) -> Step:
    step = Step(_read_visit(found), cancels=bool(found["cancels"]), delay=float(found["delay"] or 0))
    if found["moment"]:
        return step._replace(until=Stop(found["moment"], _unescape(found["name"]), int(found["nth"])))
    return step


def _fault_token(fault: Injection) -> str:
    token = f"{_escape(fault.tool)}#{fault.nth}:{_escape(_name_of(fault.error))}:{fault.moment}"
    if fault.visit is not None:
        return f"{_visit_token(fault.visit)}!{token}"
    return token


def _visit_token(visit: Visit) -> str:
    if visit.number == 1:
        return letter_of(visit.caller)
    return f"{letter_of(visit.caller)}{visit.number}"


def _read_visit(found: re.Match[str]) -> Visit:
    caller = 0
    for letter in found["letters"]:
        caller = caller * 26 + ord(letter) - ord("A") + 1
    return Visit(caller - 1, int(found["number"] or 1))


def _name_of(error: Error) -> str:
    if isinstance(error, ErrorClass):
        return error.value
    return f"{error.__module__}.{error.__qualname__}"


def _escape(text: str) -> str:
    return quote(text, safe=":#<>", errors="surrogatepass")


def _unescape(text: str) -> str:
    return unquote(text, errors="surrogatepass")
