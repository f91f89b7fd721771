"""Whether events came in the wanted order, and in the wanted number."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import suppress
from typing import Any

from .._arguments import whole_number
from .._errors import did_you_mean
from .._events.event import KIT_EVENTS, Event
from .._events.patterns import AnyOrder, Pattern, as_pattern, patterns_in
from .._events.text import printable
from .._events.timeline import redactor_of, summary, timeline
from .attribution import may_be_of_run
from .failure import Failure, RunRecord, labelled, own_events, plural, tools_in


class _Assignment:
    """Gives each pattern of a group an event of its own, moving earlier choices where that helps."""

    def __init__(self, patterns: list[Pattern]) -> None:
        self._patterns = patterns
        self.unmet = dict.fromkeys(range(len(patterns)))
        self.given: dict[int, Event] = {}
        # Shelved by their plain values, so that an event is compared with few of a large group.
        self._shelves: dict[tuple[object, ...], tuple[Pattern, list[str], dict[object, list[int]]]] = {}
        for index, pattern in enumerate(patterns):
            names = [name for name, value in pattern.fields.items() if type(value) in (str, int)]
            _, _, shelf = self._shelves.setdefault((pattern.is_call, pattern.name, *names), (pattern, names, {}))
            shelf.setdefault(tuple(map(pattern.fields.get, names)), []).append(index)

    def _candidates(self, event: Event) -> list[list[int]]:
        found = []
        for sample, names, shelf in self._shelves.values():
            if event._type in sample.types and sample.is_about(event):
                with suppress(TypeError):  # What can't be hashed equals no plain value.
                    found.append(shelf.get(tuple(map(sample.fields_of(event).get, names)), []))
        return found

    def offer(self, event: Event) -> None:
        """Use ``event`` if the group can, by the shortest chain of exchanges."""
        queue: deque[tuple[Event, Any]] = deque([(event, None)])
        tried: set[int] = set()
        while queue:
            spare, chain = queue.popleft()
            shelved = self._candidates(spare)
            for index in filter(self.unmet.__contains__, itertools.chain(*shelved)):
                if self._patterns[index].matches(spare):
                    del self.unmet[index]
                    chain = (index, spare, chain)
                    while chain:
                        index, self.given[index], chain = chain
                    return
            for index in itertools.filterfalse(tried.__contains__, itertools.chain(*shelved)):
                if index in self.given and self._patterns[index].matches(spare):
                    tried.add(index)
                    queue.append((self.given[index], (index, spare, chain)))


def _take(patterns: list[Pattern], events: Iterator[Event]) -> tuple[list[Event], list[Pattern]]:
    """Consume as few events as meet the patterns. Return those used, and the patterns left unmet."""
    if len(patterns) == 1:
        found = next(filter(patterns[0].matches, events), None)
        return ([found], []) if found else ([], patterns)
    group = _Assignment(patterns)
    while group.unmet and (event := next(events, None)):
        group.offer(event)
    return list(group.given.values()), [patterns[index] for index in group.unmet]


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
    last = next((row for row in reversed(range(len(events))) if events[row] in used), -1)
    after = f" after #{events[last].sequence}" if used else ""
    taken = {*used, *siblings}
    candidates = [
        (len(missing.differences(event)), event in taken, row <= last, row)
        for row, event in enumerate(events)
        if event.type in missing.types and missing.is_about(event)
    ]
    marks = dict(list(used.items())[-4:])
    if candidates:
        closest = events[min(candidates)[-1]]
        why = "already matched by another entry" if closest in taken else "it came too early"
        if differences := missing.differences(closest):
            why = f"it differs in {printable(', '.join(missing.explain(closest, name) for name in differences))}"
        rows = [("closest", f"#{closest.sequence} {summary(closest)} ({why})")]
        marks.setdefault(closest, "closest")
    else:
        names = _names_like(missing, events)
        nothing = f"nothing {'called' if missing.is_call else 'has the type'} {missing.name!r}."
        is_tool = not missing.is_call and missing.name in tools_in(events)
        rows = [
            ("closest", nothing + (f" Use called({missing.name!r})." if is_tool else did_you_mean(missing.name, names)))
        ]
    headline = f"{entry}, {missing.describe(redactor_of(events))}, is missing{after}"
    return Failure(f"{headline}\n\n{labelled(rows)}\n\n{timeline(events, marks)}", events, marks)


def _names_like(pattern: Pattern, events: list[Event]) -> set[str]:
    return (tools_in(events) if pattern.is_call else {*KIT_EVENTS, *(event.type for event in events)}) - {pattern.name}


def check_count(log: object, pattern: object, count: object) -> Failure | None:
    """Compare the number of events that match ``pattern`` with ``count``."""
    events, wanted, expected = own_events(log), as_pattern(pattern), whole_number("count", count)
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
