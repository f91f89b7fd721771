"""Lets two callers ask the very same thing, without their conversations noticing.

Each canary in a request gives way to a word that is the same for all callers. The conversation is then sent a copy of
the reply with its canary back in that word's place, so it may still assert that its text was echoed or stored. The
rules judge the reply as it really was.
"""

import re
from functools import partial
from typing import Any

from ...._checks.canaries import CANDIDATE, PREFIX
from ...._snapshot.http.responses import response_class
from ...._snapshot.rereadable import items_read_from
from ...replies.places import Place, parts_of, replaced
from ..requests import OpenRequest, in_text

_STEM = "somethingthatanybodyask"  # With the letter of its scope it is as long as a canary, so a Content-Length holds.
# A response may lead to all of its application. What lies past these limits keeps the neutral word.
_DEEPEST = 12
_MOST_OBJECTS = 10_000


class NeutralWords:
    """The words that one caller has sent in place of their canaries."""

    def __init__(self) -> None:
        self._canaries: dict[str, str] = {}
        """By the word that stands for each."""

    def put_into(self, request: Any) -> Any:
        """Return a request with a neutral word for each canary."""
        return OpenRequest(request).with_values(partial(in_text, self._without_canaries))

    def take_out_of(self, reply: Any) -> Any:
        """Return a reply with the caller's canary for each neutral word. The reply itself is never changed."""
        if not self._canaries:
            return reply
        try:
            return self._restored(reply, 0, {})
        except Exception:  # A class may refuse to be copied in any way. If the conversation minds, the account says so.
            return reply

    def _restored(self, value: Any, depth: int, done: dict[int, Any]) -> Any:
        """Return the value itself if it has no neutral word, and otherwise a copy. ``done`` is by ``id``."""
        if stream := items_read_from(value):
            items = self._restored(stream.items, depth, done)
            return value if items is stream.items else iter(items)
        if isinstance(value, str | bytes):
            text = in_text(self._with_canaries, value)
            return value if text == value else text
        # The finalizer of a copy could close a connection that the original still uses.
        if depth > _DEEPEST or len(done) > _MOST_OBJECTS or hasattr(type(value), "__del__"):
            return value
        if id(value) not in done:
            done[id(value)] = value  # This ends a cycle.
            changed: dict[Place, Any] = {}
            for step, part in _parts_of_reply(value).items():
                new_part = self._restored(part, depth + 1, done)
                if new_part is not part:
                    changed[step,] = new_part
            done[id(value)] = replaced(value, changed)
        return done[id(value)]

    def _without_canaries(self, text: str) -> str:
        return re.sub(CANDIDATE, self._word_for, text, flags=re.IGNORECASE)

    def _word_for(self, canary: re.Match[str]) -> str:
        word = _STEM + canary[0][len(PREFIX)].lower()
        self._canaries[word] = canary[0]
        return word

    def _with_canaries(self, text: str) -> str:
        for word, canary in self._canaries.items():
            text = text.replace(word, canary)
        return text


def _parts_of_reply(value: Any) -> dict[Any, Any]:
    if response_class(type(value)):  # A WSGI or ASGI response is callable, and would be taken for a function.
        return dict(vars(value))
    return parts_of(value) or {}
