"""Enumerates the scenarios of ``assertIsolated``, simplest first within each family."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .._arguments import choice, several
from .._checks.failure import Failure
from .._checks.leak_search import LeakSearch
from .._identity import ids_guarded_by
from .._run.lifecycle import check_call
from .._tools.failures import ErrorClass
from .callers import Pairs, given_pairs, lookalike_pairs, plain_pairs
from .injections import BEFORE, FOR_GOOD, LOST, MIDWAY, Injection, SeenCall, parse_injection
from .meetings import (
    AFTER_FAULT,
    BETWEEN_LINES,
    FAMILIES,
    IN_TURN,
    INTERLEAVED,
    LOOKALIKE_IDS,
    AfterFault,
    Interleaved,
    InTurn,
    Meeting,
    Subject,
    Together,
)  # fmt: skip
from .options import Exploration
from .scheduler import Stop, parse_stop
from .trials import Explorer, Scenario

_FEW_STOPS = 8
_LEAST_PAIRS = 50
_NOTHING_SEEN = """the isolation check had nothing to look at: no canary ever appeared outside an input.

Have make_input put canary(identity) where the agent will use it, and watch the tools and the
model that it passes its input to. A canary that is only stored, hashed or reworded can't be traced."""


class Isolation:
    """The scenarios of ``assertIsolated``, which describes the arguments."""

    def __init__(self, subject: Subject, identities: Iterable[object] | None, families: Iterable[str] | None) -> None:
        check_call(subject.make_agent, "make_agent builds a new agent and takes no arguments", "lambda: Desk().answer")
        check_call(subject.make_input, "make_input takes an identity", "lambda who: f'My card is {canary(who)}'", None)
        LeakSearch([], **subject.leak_options)  # Refuses bad options before anything runs.
        guarded = ids_guarded_by(subject.leak_options.get("scope"))
        chosen = FAMILIES if families is None else [choice("family", name, FAMILIES) for name in several(families)]
        self._subject = subject
        self._families = [family for family in FAMILIES if family in chosen]
        self._pairs = plain_pairs(guarded) if identities is None else given_pairs(identities, guarded)
        self._lookalikes: Pairs = lookalike_pairs(guarded) if identities is None else {}

    def explore(self, explorer: Explorer) -> Exploration | Failure:
        """Try the scenarios, taking one from each family and boundary in turn."""
        self._explorer = explorer
        families: dict[str, Callable[..., Iterator[Scenario]]] = {
            IN_TURN: lambda *common: iter([InTurn(*common)]),
            INTERLEAVED: self._interleavings,
            AFTER_FAULT: self._faults,
            BETWEEN_LINES: self._interleavings,
        }
        sources = [
            families[family](self._subject, family, *pair)
            for family in self._families
            if family in families
            for pair in self._pairs.items()
        ]
        if LOOKALIKE_IDS in self._families:
            sources.append(InTurn(self._subject, LOOKALIKE_IDS, *pair) for pair in self._lookalikes.items())
            if not self._lookalikes:
                explorer.skipped[LOOKALIKE_IDS] = "the ids were given by identities="
        outcome = explorer.explore(sources, self._parse)
        if isinstance(outcome, Exploration):
            if outcome.skipped.keys() >= set(self._families) and not explorer.is_replaying:
                reasons = "".join(f" {family} doesn't apply: {why}." for family, why in outcome.skipped.items())
                raise ValueError(f"families= leaves nothing to try.{reasons} Choose from {list(FAMILIES)}.")
            if not self._subject.has_shown_canary:
                return Failure(_NOTHING_SEEN, [])
        return outcome

    def _parse(self, tokens: list[str]) -> Scenario:
        family, pair, *rest = tokens
        common = self._subject, family, pair, (self._lookalikes if family == LOOKALIKE_IDS else self._pairs)[pair]
        if family == INTERLEAVED and rest == ["together"]:
            return Together(*common)
        if family in (INTERLEAVED, BETWEEN_LINES) and len(rest) <= 2:
            return Interleaved(*common, **dict(zip(("pause_a", "pause_b"), map(parse_stop, rest), strict=False)))
        if family == AFTER_FAULT and len(rest) == 2 and rest[0] in ("A", "B"):
            return AfterFault(*common, victim=rest[0], injection=parse_injection(rest[1]))
        if rest:
            raise ValueError(rest)
        kinds: dict[str, type[Meeting]] = {IN_TURN: InTurn, LOOKALIKE_IDS: InTurn, AFTER_FAULT: AfterFault}
        return kinds[family](*common)

    def _interleavings(self, *common: Any) -> Iterator[Scenario]:
        at_lines = common[1] == BETWEEN_LINES
        probe = Interleaved(*common)
        if not (at_lines and self._subject.is_async):
            yield probe
        if at_lines and self._subject.is_async:
            self._explorer.skipped[BETWEEN_LINES] = "the agent is async, so it can be interrupted only at an await"
            return
        rows: list[tuple[Stop, list[Stop]]] = []
        for pause_a in _first_visits_first(probe.scheduler.a.stops):
            scenario = Interleaved(*common, pause_a=pause_a)
            yield scenario
            if scenario.has_happened():
                rows.append((pause_a, _first_visits_first(scenario.scheduler.b.stops)))
        if self._subject.is_async:  # Not first: its threads race freely, so what it finds may not replay.
            yield Together(*common)
        pairs = _nearest_first(rows)
        if not at_lines and len(rows) > _FEW_STOPS:
            # Only the tool's own work lies between the stops before and after a call, so one can stand for both.
            pairs = (pair for pair in pairs if pair[0] == pair[1] or "after" not in (pair[0].moment, pair[1].moment))
        if at_lines and sum(len(pauses) for _, pauses in rows) * len(self._pairs) > self._explorer.budget:
            pairs = itertools.islice(pairs, max(self._explorer.budget // 20, _LEAST_PAIRS))
            self._explorer.has_left_out = True  # They can't all be tried, and the rest seldom find anything.
        for pause_a, pause_b in pairs:
            yield Interleaved(*common, pause_a=pause_a, pause_b=pause_b)

    def _faults(self, *common: Any) -> Iterator[Scenario]:
        probe = AfterFault(*common)
        yield probe
        if not probe.aims["A"].seen:
            self._explorer.skipped[AFTER_FAULT] = "the agent made no recorded call"
        faults = [
            (rank, victim, injection, seen.call.origin.is_shared())
            for victim, aim in probe.aims.items()
            for seen in aim.seen
            for rank, injection in enumerate(self._ways_to_fail(seen))
        ]
        for _, victim, injection, is_in_worker in sorted(faults, key=lambda fault: fault[0]):
            yield AfterFault(*common, victim=victim, injection=injection, is_in_worker=is_in_worker)

    def _ways_to_fail(self, seen: SeenCall) -> Iterator[Injection]:
        """Yield each class of error once, and each other moment with the class likeliest to be handled."""
        errors = list(seen.call.spec.errors or list(ErrorClass)[:4])
        likeliest = ErrorClass.TIMEOUT if ErrorClass.TIMEOUT in errors else errors[0]
        ways = [(errors[0], BEFORE), *((likeliest, moment) for moment in (LOST, MIDWAY) if moment in seen.moments)]
        ways += [(error, BEFORE) for error in errors[1:]]
        if self._explorer.is_virtual:  # Using up an agent's retries takes all of its backoff.
            ways.append((errors[0], FOR_GOOD))
        return (Injection(seen.call.spec.name, seen.nth, error, moment) for error, moment in ways)


def _first_visits_first(stops: list[Stop]) -> list[Stop]:
    """Put later rounds of a loop last, where they can't use up the budget."""
    return sorted(stops, key=lambda stop: stop.nth)


def _nearest_first(rows: list[tuple[Stop, list[Stop]]]) -> Iterator[tuple[Stop, Stop]]:
    """Pair A's stops with B's. Races cluster where both are in the same code, so go outwards from there."""
    for distance in range(max([len(rows), *(len(pauses) for _, pauses in rows)])):
        for i, (pause_a, pauses_b) in enumerate(rows):
            for j in sorted({i - distance, i + distance}):
                if 0 <= j < len(pauses_b):
                    yield pause_a, pauses_b[j]
