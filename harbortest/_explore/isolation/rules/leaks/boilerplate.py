"""The parts of events that are the same for every caller, and so need no search for leaks.

Most of what an agent sends to its model is the definitions of its tools, again in each call. Once callers
who are apart have all had the very same part in every such event, it is nobody's data. Later it is only
compared, which is far quicker than reading it. A part that differs in anything is read as usual.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from ....._events.event import Event
from ....._snapshot.values import CONTAINERS
from ..event_contents import EventContents, is_call


class _Same(NamedTuple):
    """What some mappings have in common. Lists are never entered, since a stream's chunks must be read together."""

    parts: dict[Any, Any]
    """The containers that they all have under a key."""
    below: dict[Any, "_Same"]
    """The same again, for the keys under which they have mappings that differ."""


class Boilerplate:
    """What one check has learned. ``names_a_caller(text)`` tells whether a text holds a caller's id."""

    def __init__(self, names_a_caller: Callable[[str], object]) -> None:
        self._names_a_caller = names_a_caller
        self._by_kind: dict[object, _Same] = {}

    def learn(self, trials: list[list[Event]]) -> None:
        """Compare the events of the trials in which a caller was alone."""
        by_kind = defaultdict(list)
        for events in trials:
            for event in filter(is_call, events):
                by_kind[_kind_of(event)].append(event)
        in_every_trial = set(by_kind).intersection(*(map(_kind_of, events) for events in trials))
        for kind in in_every_trial:
            events = by_kind[kind]
            self._by_kind[kind] = self._same_in([event._data for event in events], events[0])

    def rest_of(self, event: Event) -> dict[str, Any]:
        """Return an event's payload, with ``None`` in place of each part that needs no search."""
        same = self._by_kind.get(_kind_of(event))
        if same is None:
            return event._data
        return _without(same, event._data)

    def _same_in(self, mappings: list[dict[Any, Any]], event: Event) -> _Same:
        same = _Same({}, {})
        for key, first in mappings[0].items():
            values: list[Any] = [mapping.get(key) for mapping in mappings]
            if type(first) not in CONTAINERS or not first:
                continue
            if all(_is_equal(first, value) for value in values) and self._is_nobodys(first, event):
                same.parts[key] = first
            elif all(isinstance(value, dict) for value in values):
                below = self._same_in(values, event)
                if below.parts or below.below:
                    same.below[key] = below
        return same

    def _is_nobodys(self, part: object, event: Event) -> bool:
        """Lone callers share the ids that ``scope`` doesn't guard, so equal parts may still name them."""
        contents = EventContents(event, {"part": part})
        return not contents.canaries and not self._names_a_caller(contents.text)


def _kind_of(event: Event) -> tuple[str, str]:
    return event._type, str(event._data.get("tool"))


def _without(same: _Same, mapping: dict[Any, Any]) -> dict[Any, Any]:
    rest = dict(mapping)
    for key, part in same.parts.items():
        if _is_equal(part, mapping.get(key)):
            rest[key] = None
    for key, below in same.below.items():
        if isinstance(value := mapping.get(key), dict):
            rest[key] = _without(below, value)
    return rest


def _is_equal(one: object, other: object) -> bool:
    try:
        return one == other
    except (RecursionError, ArithmeticError):  # It holds itself, or a signalling NaN. Then it is read.
        return False
