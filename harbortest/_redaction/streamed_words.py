"""Tells a model's text, in a streamed event's field named ``token``, from a credential of that name."""

import json
import re
from contextlib import suppress
from typing import Any

from .._snapshot.values import CANARY_PREFIX

FIELD = "token"
_FIELDS_OF_A_SERVER_SENT_EVENT = {"data", "event", "id", "retry"}
_FIELDS_OF_A_CHUNK = {FIELD, "type", "event", "index", "done"}
_LONGEST_WORD = 20
_LONGEST_SCRAP = 4  # A number or a piece of a word, too short to be a credential.
_PUNCTUATION = ".,:;!?()[]\"'`*"
# A bounded start of the line, which keeps the search linear.
_IN_A_DATA_LINE = re.compile(rf'^data: ?\{{[^\n]{{0,200}}?"({FIELD})": ?("(?:[^"\\\n]|\\.){{0,1000}}+")', re.MULTILINE)


def chunks_of_text(items: Any) -> list[dict[Any, Any]]:
    """Return the mappings in a list of streamed events whose ``token`` holds ordinary words."""
    events = [item for item in items if isinstance(item, dict)]
    sent = [event.get("data") for event in events if event.keys() <= _FIELDS_OF_A_SERVER_SENT_EVENT]
    bare = [event for event in events if FIELD in event and event.keys() <= _FIELDS_OF_A_CHUNK]
    chunks = [*sent, *bare] if len(bare) > 1 else sent  # One alone is as likely the reply to a sign-in.
    return [chunk for chunk in chunks if isinstance(chunk, dict) and _is_ordinary(chunk.get(FIELD))]


def places_of_text(stream: str) -> set[int]:
    """Return where the name starts of each such field in the text of server-sent events."""
    places = set()
    for found in _IN_A_DATA_LINE.finditer(stream):
        with suppress(ValueError):
            if _is_ordinary(json.loads(found[2])):
                places.add(found.start(1))
    return places


def _is_ordinary(text: object) -> bool:
    return type(text) is str and all(_is_word(word.strip(_PUNCTUATION)) for word in text.split())


def _is_word(word: str) -> bool:
    if len(word) <= _LONGEST_SCRAP or (word.startswith(CANARY_PREFIX) and word.isalnum()):
        return True
    letters = word.replace("'", "", 1)
    return len(word) <= _LONGEST_WORD and letters.isalpha() and letters[1:] == letters[1:].lower()
