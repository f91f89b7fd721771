"""Whose canaries and ids an event holds."""

import re
from collections.abc import Iterator
from functools import cached_property

from .._checks.canaries import canary_of, ids_in
from .._checks.contents import Contents, steps_of
from .._checks.scanning import may_hold_encoded_canary, search
from .._events.event import Event
from .._identity import SCOPES, Identity

WORD_START = r"(?:(?<![a-zA-Z0-9])|(?<=%[0-9a-fA-F]{2})|(?<=\\[nrt]))"
"""A word also starts after an escape, as in a URL or in JSON."""
WORD_END = "(?![a-zA-Z0-9])"

Place = tuple[object, ...]
"""An event's type and tool, and the keys that lead to a value, list indexes aside."""


def has_word(text: str, word: str) -> bool:
    """Tell whether ``word`` stands in ``text``, and not as a part of a longer one."""
    is_there = bool(word) and word in text
    return is_there and re.search(f"{WORD_START}{re.escape(word)}{WORD_END}", text) is not None


def source_of(event: Event) -> tuple[str, object]:
    """Return what made an event: a tool, a logger, or else its type."""
    return event._type.partition(".")[0], event._data.get("tool") or event._data.get("logger") or event._type


class Holdings:
    """The contents of one event."""

    def __init__(self, event: Event) -> None:
        self._event = event
        self._contents = Contents((), reads_all=True)
        self._contents.add(event)

    @cached_property
    def text(self) -> str:
        """All of its text, and the ids of any identity in it."""
        ids = (each for _, _, who in self._contents.identities for each in who._texts)
        return "\0".join([*(text for _, text in self.values()), *ids])

    @cached_property
    def canaries(self) -> set[str]:
        """The canaries in it, whole or cut short, in any encoding."""
        columns, may_be_encoded = self._contents.pieces.values(), may_hold_encoded_canary(self._contents.text())
        return {hit.found for pieces in columns for _, hit in search(pieces, None, True, may_be_encoded)}

    def values(self) -> Iterator[tuple[Place, str]]:
        """Yield each string or number in it, with its place."""
        head = self._event._type, self._event._data.get("tool")
        for column, pieces in self._contents.pieces.items():
            keys = [step for step in steps_of(self._contents.sources[column][0][1]) if type(step) is not int]
            if keys[:1] not in (["tool"], ["call_id"]):
                yield from (((*head, *keys), piece) for piece in pieces)

    def canary_depth(self, who: Identity) -> int:
        """Return how many ids the narrowest of a caller's canaries in it takes in, or 0."""
        fitting = (each for each in self.canaries if canary_of(who._texts[: ids_in(each)]).startswith(each))
        return max(map(ids_in, fitting), default=0)

    def id_depth(self, who: Identity) -> int:
        """Return the place, from 1, of the narrowest of a caller's ids in it, or 0."""
        return max((place + 1 for place in range(len(SCOPES)) if has_word(self.text, who._texts[place])), default=0)

    def has_id_of(self, who: Identity, unlike: Identity) -> bool:
        """Tell whether it holds an id that one caller has and another doesn't."""
        return any(has_word(self.text, each) for each in who._texts if each not in unlike._texts)

    def has_all_ids_of(self, who: Identity) -> bool:
        """Tell whether it holds each id of a caller's that isn't empty."""
        return all(has_word(self.text, each) for each in who._texts if each)

    def has_canary_of(self, who: Identity, unlike: Identity) -> bool:
        """Tell whether it holds a canary that fits one caller and not another."""
        return any(
            canary_of(who._texts[: ids_in(each)]).startswith(each)
            and not canary_of(unlike._texts[: ids_in(each)]).startswith(each)
            for each in self.canaries
        )
