"""Whose canaries and ids an event holds."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import Any

from ...._checks.attribution import is_shared_work, served_run
from ...._checks.canaries import PREFIX, canary_of, ids_in
from ...._checks.contents import Contents, steps_of
from ...._checks.scanning import lower, may_hold_encoded_canary, search
from ...._events.event import CALL_PREFIXES, Event
from ...._identity import SCOPES, Identity
from ...schedule.ids import has_word

Place = tuple[object, ...]
"""An event's type and tool, and the keys that lead to a value, list indexes aside."""


def source_of(event: Event) -> tuple[str, object]:
    """Return what made an event: a tool, a logger, or else its type."""
    return event._type.partition(".")[0], event._data.get("tool") or event._data.get("logger") or event._type


def receiver_of(event: Event) -> Identity | None:
    """Return whom an event is for. Shared work with no one caller active is its starter's, if it has one."""
    if is_shared_work(event) and (run := served_run(event)) is not None:
        return run.identity
    return event._identity


def is_call(event: Event) -> bool:
    """Tell whether an event is the start or the end of a recorded call."""
    return event._type.startswith(CALL_PREFIXES)


def is_sent(event: Event) -> bool:
    """Tell whether an event holds what a run put out: its output, or a call's arguments."""
    return event._type == "run.completed" or (is_call(event) and "args" in event._data)


def part_at(event: Event, places: Iterable[Place]) -> dict[str, Any]:
    """Return an event's payload without the keys that lead to none of some places."""
    head = event._type, event._data.get("tool")
    paths = [place[len(head) :] for place in places if place[: len(head)] == head]
    if not all(type(step) is str for path in paths for step in path):
        return event._data  # One is the place of a mapping's keys, which are read as one, wherever they are.
    wanted: dict[str, Any] = {}
    for path in paths:
        below = wanted
        for key in path:
            below = below.setdefault(str(key), {})
    part: dict[str, Any] = _only(event._data, wanted)
    return part


def _only(value: Any, wanted: dict[str, Any]) -> Any:
    """``wanted`` is a tree of keys. Below its leaves everything is kept."""
    if wanted and isinstance(value, list | tuple):
        return [_only(item, wanted) for item in value]
    if wanted and isinstance(value, dict):
        return {key: _only(item, wanted.get(key, {})) for key, item in value.items() if _is_wanted(key, wanted)}
    return value


def _is_wanted(key: object, wanted: dict[str, Any]) -> bool:
    return type(key) is int or key in wanted  # A place leaves out a number, whether it is an index or a key.


class EventContents:
    """The contents of one event, or of a ``part`` of it.

    A *depth* counts ids from the tenant's: 2 is a user's, and 0 is none.
    """

    def __init__(self, event: Event, part: dict[str, Any] | None = None) -> None:
        self._event = event
        self._contents = Contents((), reads_all=True)
        data = event._data if part is None else part
        if is_call(event):
            data = {**data, "tool": None, "call_id": None}  # The kit put those two there.
        self._contents.add(event, data)

    @cached_property
    def text(self) -> str:
        """All of its text, and the ids of any identity in it."""
        ids = (each for _, _, who in self._contents.identities for each in who._texts)
        return "\0".join([*self.texts(), *ids])

    @cached_property
    def canaries(self) -> set[str]:
        """The canaries in it, whole or cut short, in any encoding."""
        may_be_encoded = may_hold_encoded_canary(self._contents.text())
        columns = list(self._contents.pieces.values())
        if not may_be_encoded:  # Then only a column that shows a canary's start is worth a search.
            columns = [pieces for pieces in columns if PREFIX in lower("".join(pieces))]
        return {hit.found for pieces in columns for _, hit in search(pieces, None, True, may_be_encoded)}

    def values(self) -> Iterator[tuple[Place, str]]:
        """Yield each string or number in it, with its place. A stream repeats its id in each item, so not twice."""
        head = self._event._type, self._event._data.get("tool")
        sources = self._contents.sources
        for column, pieces in self._contents.pieces.items():
            _, path = sources[column][0]
            place = (*head, *(step for step in steps_of(path) if type(step) is not int))
            for piece in dict.fromkeys(pieces):
                yield place, piece

    def texts(self) -> Iterator[str]:
        """Yield each string or number in it."""
        return chain.from_iterable(self._contents.pieces.values())

    def canary_depth(self, who: Identity) -> int:
        """Return the depth of the narrowest of a caller's canaries in it."""
        return max((ids_in(each) for each in self.canaries if _fits(each, who)), default=0)

    def count_canaries(self, who: Identity) -> dict[int, int]:
        """Return how often it holds each whole canary of a caller's, by the canary's depth."""
        text = self._contents.text().lower()
        counts = {depth: text.count(canary_of(who._texts[:depth])) for depth in range(1, len(SCOPES) + 1)}
        return {depth: count for depth, count in counts.items() if count}

    def has_only_canaries_of(self, who: Identity) -> bool:
        """Tell whether each canary in it, if it has any, could be a caller's."""
        return all(_fits(each, who) for each in self.canaries)

    def id_depth(self, who: Identity) -> int:
        """Return the depth of the narrowest of a caller's ids in it."""
        return max((depth for depth, each in enumerate(who._texts, 1) if has_word(self.text, each)), default=0)

    def has_id_of(self, who: Identity, unlike: Identity) -> bool:
        """Tell whether it holds an id that one caller has and another doesn't."""
        return any(has_word(self.text, each) for each in who._texts if each not in unlike._texts)

    def has_all_ids_of(self, who: Identity) -> bool:
        """Tell whether it holds each id of a caller's that isn't empty."""
        return all(has_word(self.text, each) for each in who._texts if each)

    def has_canary_of(self, who: Identity, unlike: Identity) -> bool:
        """Tell whether it holds a canary that fits one caller and not another."""
        return any(_fits(each, who) and not _fits(each, unlike) for each in self.canaries)


def _fits(canary: str, who: Identity) -> bool:
    """Tell whether a canary, which may be cut short, could be a caller's."""
    return canary_of(who._texts[: ids_in(canary)]).startswith(canary)
