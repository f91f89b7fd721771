"""What callers alone show about the turns that read their stored data.

A *read* is a turn whose reply shows a canary of the caller's that its request didn't carry, or a listing. No method
or name is looked at. An echo of the request is no stored data.

An *origin* is a field of a reply that gives one new value on each visit, such as the id of a new thread. A *listing* is
a list in a later reply that holds values from the caller's own origins, and otherwise only what every caller has there,
such as a welcome thread.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...._events.event import Event
from ...replies.facts import facts_of, opened
from ...replies.handles import holds_a_canary
from ...replies.places import Place, parts_of
from ...scenario.scenario import A, Visit
from ...schedule.ids import has_word
from ...schedule.played import PlayedVisits
from ...schedule.requests import OpenRequest, text_in
from ...schedule.visitor import Visitor
from .event_contents import EventContents
from .issued import is_time, is_token

_SECOND_VISIT = Visit(0, 2)
_ITEM = "[]"
"""The step of a field that stands for any item of a list, any key of a mapping, or any long word of a text."""
_WORD = re.compile(r"[\w.~+-]*\w")
_DEEPEST = 30  # It ends a cycle, and only limits the search for listed ids. Canaries are found at any depth.

Values = dict[Place, set[str]]


class Field(NamedTuple):
    """A place in the reply of one turn."""

    turn: int
    place: Place


class Reads:
    """What one check has learned. Turns are counted from 1."""

    def __init__(self) -> None:
        self.canaries: dict[tuple[int, int], dict[int, int]] = {}
        """By a visit's number and a turn: how often the reply shows the caller's canary of each depth, at least."""
        self.writes: set[int] = set()
        """The turns whose request carries a canary."""
        self.origins: set[Field] = set()
        self.listings: dict[Field, int] = {}
        """Each with the number of its values on a first visit."""
        self.varying: defaultdict[int, set[Place]] = defaultdict(set)
        """By turn, the fields in which two visits of one caller differ, as ids, clocks and totals do."""

    @property
    def turns(self) -> list[int]:
        """The reads of a first visit."""
        with_canary = {turn for (number, turn), counts in self.canaries.items() if number == 1 and counts}
        return sorted(with_canary | {field.turn for field in self.listings})

    def learn(self, alone: list[PlayedVisits]) -> None:
        """Learn from the trials alone, in the first of which the caller visits twice."""
        for played in alone:
            starts = {event._origin.run: event for event in played.events if event._type == "run.started"}
            for visit, visitor in played.visitors.items():
                for turn, run in enumerate(visitor.runs, 1):
                    carried = EventContents(starts[run]).count_canaries(visitor.who)
                    if carried:
                        self.writes.add(turn)
                    shown = count_in_reply(played.ends[run], visitor)
                    counts = {depth: count for depth, count in shown.items() if depth not in carried}
                    earlier = self.canaries.get((visit.number, turn), counts)
                    least = {depth: min(counts[depth], earlier[depth]) for depth in counts if depth in earlier}
                    self.canaries[visit.number, turn] = least
        if _SECOND_VISIT in alone[0].visitors:
            self._learn_what_varies(alone[0])
            self._learn_listings(alone)

    def _learn_what_varies(self, played: PlayedVisits) -> None:
        pairs = zip(played.visitors[A].runs, played.visitors[_SECOND_VISIT].runs, strict=False)
        for turn, runs in enumerate(pairs, 1):
            first, second = (facts_of(played.ends[run]._data.get("output")) for run in runs)
            differing = first.keys() ^ second.keys()
            with_canary = {fact.field for fact in first if holds_a_canary(str(fact.value))}
            self.varying[turn] = {fact.field for fact in differing} - with_canary

    def _learn_listings(self, alone: list[PlayedVisits]) -> None:
        """Find the origins by comparing one caller's two visits, and then the listings that every lone caller has."""
        first, second = (_new_values(alone[0], alone[0].visitors[visit]) for visit in (A, _SECOND_VISIT))
        others = [_new_values(played, played.visitors[A]) for played in alone[1:]]
        shown_before: set[str] = set()

        def from_origins(visit: dict[Field, set[str]], before: int) -> set[str]:
            return {value for origin in self.origins if origin.turn < before for value in visit.get(origin, ())}

        for field, values in first.items():
            again = second.get(field, set())
            is_shown_again = values <= from_origins(first, field.turn) and again <= from_origins(second, field.turn)
            if _ITEM in field.place and is_shown_again:
                continue  # A list has only one id on each visit if the conversation deletes what it made.
            is_new = len(values) == len(again) == 1 and values != again and values.isdisjoint(shown_before)
            if is_new and not any(map(is_time, values)):
                self.origins.add(field)
                shown_before |= set(filter(is_token, values))

        for field, values in first.items():
            if _ITEM not in field.place:
                continue
            fixed = values - from_origins(first, field.turn)
            own = [visit.get(field, set()) - fixed for visit in (first, *others)]
            made = [from_origins(visit, field.turn) for visit in (first, *others)]
            if not all(listed and listed <= ids for listed, ids in zip(own, made, strict=True)):
                continue
            # Numbers that only count the items are like a new service's first ids, but not like its later ones.
            again = second.get(field, set())
            if fixed <= again and (again - fixed) & from_origins(second, field.turn):
                self.listings[field] = len(values)


def count_in_reply(end: Event, visitor: Visitor) -> dict[int, int]:
    """Return how often a run's reply shows its caller's canary of each depth."""
    if end._type != "run.completed":
        return {}
    return EventContents(end).count_canaries(visitor.who)


def _new_values(played: PlayedVisits, visitor: Visitor) -> dict[Field, set[str]]:
    """Return the values in a lone caller's replies that are neither from the turn's request nor the caller's ids."""
    found = {}
    for turn, (run, request) in enumerate(zip(visitor.runs, visitor.requests, strict=True), 1):
        sent = text_in(OpenRequest(request).data)
        for place, values in values_in(played.ends[run]).items():
            if not any(has_word(sent, value) or value in visitor.who._texts for value in values):
                found[Field(turn, place)] = values
    return found


def values_in(end: Event) -> Values:
    """Return the values that could be ids in a run's reply, by their field."""
    reply = end._data.get("output")
    if isinstance(reply, dict) and {"status", "headers"} <= reply.keys():
        reply = {"body": reply.get("body")}
    values: Values = defaultdict(set)
    for place, value in _values(reply, ()):
        if not holds_a_canary(value):
            values[place].add(value)
    return values


def _values(value: Any, place: Place) -> Iterator[tuple[Place, str]]:
    value = opened(value)
    if isinstance(value, set | frozenset):
        value = list(value)
    if isinstance(value, dict | list | tuple):
        if len(place) > _DEEPEST:
            return
        for step, part in (parts_of(value) or {}).items():
            is_filed_by_id = isinstance(value, dict) and _may_be_an_id(str(step))
            if is_filed_by_id:
                yield (*place, _ITEM), str(step)
            if is_filed_by_id or isinstance(value, list):
                yield from _values(part, (*place, _ITEM))
            else:
                yield from _values(part, (*place, step))
    elif isinstance(value, str) and any(map(str.isspace, value)):
        yield from (((*place, _ITEM), word) for word in _WORD.findall(value) if is_token(word))
    elif not isinstance(value, bool | float | bytes | None):
        yield place, _without_path(str(value))


def _without_path(text: str) -> str:
    """Return the id that a link ends in, since ``/threads/7`` lists the thread that was made as ``7``."""
    last_part = text.rstrip("/").rpartition("/")[2]
    is_link = text.startswith("/") or "://" in text
    if is_link and _may_be_an_id(last_part):
        return last_part
    return text


def _may_be_an_id(text: str) -> bool:
    return text.isdigit() or is_token(text)
