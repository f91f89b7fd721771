"""Finds the text that is carried by server-sent events, JSON lines and JSON documents."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_STARTS_A_FRAME = re.compile(r'(?:^|\r)[ \t\x1e\ufeff]*+(?:data:|[\[{"]|\w\w?:[\[{"])', re.MULTILINE)
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n|\Z)")
_LEAD = re.compile(r'[\s\x1e\ufeff]*+(\w\w?:)?(?=[\[{"])')  # Vercel's data streams put a code first, as in 0:"token".
_DECODER = json.JSONDecoder(strict=False)
_HTML_TAG = re.compile(r"</?[A-Za-z][^<>]*+>")
_PRINTED_FIELD = re.compile(r"'(\w++)': '([^']*+)'")
_LABELS = ("type", "event", "kind", "index", "item_id")


class Frame(NamedTuple):
    """One message of a stream."""

    offset: int
    channel: str
    """What kind of message it is. A text may be spread over those of one kind, with others in between."""
    value: Any


def may_be_framed(text: str) -> bool:
    """Tell quickly whether :func:`frames_in` could find anything."""
    return _STARTS_A_FRAME.search(text) is not None


def frames_in(text: str) -> Iterator[Frame]:
    """Yield the data of each server-sent event, and each JSON value that starts a line."""
    values, rest = _json_values(text)
    if values and not rest.strip():  # This takes in a document that runs over many lines.
        yield from (Frame(offset, code + _labels(value), value) for offset, code, value in values)
        return
    name = ""
    start = 0
    data: list[str] = []
    for found in _LINE.finditer(text + "\n"):
        line = found[0].rstrip("\r\n").removeprefix("\ufeff")  # A stream may start with a byte order mark.
        if line.startswith("data:"):
            if not data:
                start = found.start()
            data.append(line.removeprefix("data:").removeprefix(" "))
            continue
        if data:
            yield from _event(start, name, data)
            data = []
        if not line or line.startswith("event:"):
            name = line
        else:
            values, _ = _json_values(line)
            yield from (Frame(found.start(), code + _labels(value), value) for _, code, value in values)


def _event(offset: int, name: str, data: list[str]) -> Iterator[Frame]:
    values, rest = _json_values("\n".join(data))
    if values and not rest.strip():
        yield from (Frame(offset, name + _labels(value), value) for _, _, value in values)
    elif len(data) == 1:
        value = _unwrapped(data[0])
        yield Frame(offset, name + _labels(value), value)
    else:  # Some clients drop the empty lines between events.
        for line in data:
            yield from _event(offset, name, [line])


def _unwrapped(data: str) -> str | dict[str, str]:
    """Return what data that isn't JSON carries: the strings of a printed Python dict, or text less its HTML tags."""
    if data.startswith("{'") and data.endswith("}"):
        return dict(_PRINTED_FIELD.findall(data))
    return _HTML_TAG.sub("", data)


def _json_values(text: str) -> tuple[list[tuple[int, str, Any]], str]:
    """Return the JSON values that a text starts with, each with its offset and its code, and the rest."""
    values = []
    end = 0
    while lead := _LEAD.match(text, end):
        try:
            value, end = _DECODER.raw_decode(text, lead.end())
        except (ValueError, RecursionError):
            break
        values.append((lead.end(), lead[1] or "", value))
    return values, text[end:]


def _labels(value: Any) -> str:
    if not isinstance(value, dict):
        return ""
    choices = value.get("choices")
    if isinstance(choices, list) and choices and isinstance(choices[0], dict):  # OpenAI numbers the choice.
        value = choices[0]
    return repr([value.get(label) for label in _LABELS if isinstance(value.get(label), str | int)])
