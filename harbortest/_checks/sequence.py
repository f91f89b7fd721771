"""Whether events came in the wanted order, and in the wanted number."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import suppress
from typing import NamedTuple

from .._arguments import whole_number
from .._errors import did_you_mean
from .._events.event import KIT_EVENTS, Event
from .._events.patterns import AnyOrder, Pattern, as_pattern, patterns_in
from .._events.text import printable
from .._events.timeline import redactor_of, summary, timeline
from .attribution import may_be_of_run
from .failure import Failure, RunRecord, labelled, own_events, plural, tools_in

_MOST_ENTRIES_MARKED = 4


class _Index(NamedTuple):
    """The patterns that are alike but for the plain values that they want of the same fields."""

    sample: Pattern
    fields: list[str]
    by_values: dict[object, list[int]]


class _Move(NamedTuple):
    """One step in a chain: a pattern takes an event that the step before has freed."""

    pattern: int
    event: Event
    before: "_Move | None"


class _Matching:
    """Gives each pattern of an ``any_order`` an event of its own.

    Taking the first pattern that fits isn't enough. Of ``any_order(called("get"), called("get", id=1))``, the call
    with ``id=1`` may go to the first pattern, and the other call then fits nothing. So a new event may take over a
    pattern whose earlier event can move on to another: an augmenting path, in the terms of bipartite matching.
    """

    def __init__(self, patterns: list[Pattern]) -> None:
        self._patterns = patterns
        self.unmet = dict.fromkeys(range(len(patterns)))
        self.given: dict[int, Event] = {}
        # Indexed by their plain values, so that an event is compared with few of a large group.
        self._indexes: dict[object, _Index] = {}
        for number, pattern in enumerate(patterns):
            fields = [name for name, value in pattern.fields.items() if type(value) in (str, int)]
            index = self._indexes.setdefault((pattern.is_call, pattern.name, *fields), _Index(pattern, fields, {}))
            index.by_values.setdefault(tuple(map(pattern.fields.get, fields)), []).append(number)

    def _candidates(self, event: Event) -> list[list[int]]:
        """Return lists of the patterns that an event may match."""
        found = []
        for sample, fields, by_values in self._indexes.values():
            if event._type in sample.types and sample.is_about(event):
                values = tuple(map(sample.fields_of(event).get, fields))
                with suppress(TypeError):  # What can't be hashed equals no plain value.
                    found.append(by_values.get(values, []))
        return found

    def offer(self, event: Event) -> None:
        """Use ``event`` if the group can, by the shortest chain of moves."""
        queue: deque[tuple[Event, _Move | None]] = deque([(event, None)])
        tried: set[int] = set()
        while queue:
            free_event, last_move = queue.popleft()
            candidates = self._candidates(free_event)
            for number in filter(self.unmet.__contains__, itertools.chain(*candidates)):
                if self._patterns[number].matches(free_event):
                    del self.unmet[number]
                    self._make_moves(_Move(number, free_event, last_move))
                    return
            for number in itertools.chain(*candidates):
                if number not in tried and number in self.given and self._patterns[number].matches(free_event):
                    tried.add(number)
                    queue.append((self.given[number], _Move(number, free_event, last_move)))

    def _make_moves(self, move: _Move | None) -> None:
        while move is not None:
            self.given[move.pattern] = move.event
            move = move.before


def _take(patterns: list[Pattern], events: Iterator[Event]) -> tuple[list[Event], list[Pattern]]:
    """Consume as few events as meet the patterns. Return those used, and the patterns left unmet."""
    if len(patterns) == 1:
        for event in events:
            if patterns[0].matches(event):
                return [event], []
        return [], patterns
    matching = _Matching(patterns)
    while matching.unmet and (next_event := next(events, None)):
        matching.offer(next_event)
    return list(matching.given.values()), [patterns[number] for number in matching.unmet]


def check_sequence(log: object, want: object) -> Failure | None:
    """Find the first entry of ``want`` that breaks its order in ``log``."""
    events = own_events(log)
    if isinstance(want, str | Pattern | AnyOrder | Set | Mapping) or not isinstance(want, Iterable):
        raise TypeError(
            f"want must be a list of entries, not a {type(want).__name__}. Put one entry in a list: [entry]."
        )
    entries = [patterns_in(entry) for entry in want]
    remaining = iter(events)
    used: dict[Event, str] = {}
    for number, patterns in enumerate(entries, 1):
        found, unmet = _take(patterns, remaining)
        if unmet:
            return _describe_gap(events, unmet[0], f"entry {number} of {len(entries)}", used, found)
        used.update(dict.fromkeys(found, f"entry {number}"))
    return None


def _describe_gap(
    events: list[Event], missing: Pattern, entry: str, used: dict[Event, str], siblings: list[Event]
) -> Failure:
    """Describe a missing entry. ``used`` met the entries before it, and ``siblings`` the rest of its ``any_order``."""
    headline = f"{entry}, {missing.describe(redactor_of(events))}, is missing"
    last_used_row = max((row for row, event in enumerate(events) if event in used), default=-1)
    if used:
        headline += f" after #{events[last_used_row].sequence}"
    marks = dict(list(used.items())[-_MOST_ENTRIES_MARKED:])
    taken = {*used, *siblings}
    alike = [row for row, event in enumerate(events) if event.type in missing.types and missing.is_about(event)]

    def distance(row: int) -> tuple[int, bool, bool]:
        """Prefer the fewest differences, then an event that is free, then one that came late enough."""
        return len(missing.differences(events[row])), events[row] in taken, row <= last_used_row

    if alike:
        closest = events[min(alike, key=distance)]
        marks.setdefault(closest, "closest")
        explanation = f"#{closest.sequence} {summary(closest)} ({_why_not(missing, closest, closest in taken)})"
    else:
        explanation = _nothing_alike(missing, events)
    return Failure(f"{headline}\n\n{labelled([('closest', explanation)])}\n\n{timeline(events, marks)}", events, marks)


def _why_not(pattern: Pattern, event: Event, is_taken: bool) -> str:
    if differences := pattern.differences(event):
        return f"it differs in {printable(', '.join(pattern.explain(event, name) for name in differences))}"
    if is_taken:
        return "already matched by another entry"
    return "it came too early"


def _nothing_alike(pattern: Pattern, events: list[Event]) -> str:
    name = pattern.name
    tools = tools_in(events)
    if pattern.is_call:
        return f"nothing called {name!r}.{did_you_mean(name, tools - {name})}"
    if name in tools:
        return f"nothing has the type {name!r}. Use called({name!r})."
    types = {*KIT_EVENTS, *(event.type for event in events)}
    return f"nothing has the type {name!r}.{did_you_mean(name, types - {name})}"


def check_count(log: object, pattern: object, count: object) -> Failure | None:
    """Compare the number of events that match ``pattern`` with ``count``."""
    events = own_events(log)
    wanted = as_pattern(pattern)
    expected = whole_number("count", count)
    found = list(filter(wanted.matches, events))
    if not found and not wanted.is_call:
        _refuse_misspelling(wanted, events)
    if isinstance(log, RunRecord) and (doubt := _check_attribution(log, wanted)):
        return doubt
    if len(found) == expected:
        return None
    marks = {event: f"match {number}" for number, event in enumerate(found, 1)}
    headline = (
        f"expected {plural(expected, 'event')} matching {wanted.describe(redactor_of(events))}, found {len(found):,}"
    )
    return Failure(f"{headline}\n\n{timeline(events, marks)}", events, marks)


def _check_attribution(result: RunRecord, wanted: Pattern) -> Failure | None:
    """Fail if shared work that may have been for this run could change a count."""
    events = list(result.log)
    marks = {event: "whose?" for event in events if may_be_of_run(event, result.run_id) and wanted.matches(event)}
    if not marks:
        return None
    headline = (
        f"can't count {wanted.describe(redactor_of(events))} for one run: {plural(len(marks), 'event')} came from "
        "shared work while several runs were under way. Run them one at a time, or count in the test's event_log."
    )
    return Failure(f"{headline}\n\n{timeline(events, marks)}", events, marks)


def _refuse_misspelling(pattern: Pattern, events: list[Event]) -> None:
    """Refuse a pattern that can never match, which would pass as a count of zero."""
    alike = [event for event in events if event.type == pattern.name]
    if pattern.name in KIT_EVENTS:
        known = {*KIT_EVENTS[pattern.name], *(field for event in alike for field in event._data)}
        for field in pattern.fields.keys() - known:
            hint = did_you_mean(field, map(str, known)) or " To match a call's arguments, use called(tool, ...)."
            raise ValueError(f"A {pattern.name} event has no field {field!r}.{hint}")
    elif not alike:
        if hint := did_you_mean(pattern.name.lower(), KIT_EVENTS, cutoff=0.8):
            raise ValueError(f"No event has the type {pattern.name!r}.{hint}")
        if pattern.name in tools_in(events):
            raise ValueError(f"{pattern.name!r} is a tool, not an event type. Use called({pattern.name!r}).")
