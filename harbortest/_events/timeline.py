"""Draws events as text of bounded size, with a lane for each caller."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._identity import Identity
from .._redaction.redaction import DEFAULT_REDACTOR, Redactor
from .event import AUDIT, CALL_KINDS, Event
from .text import brief, keywords, printable, shorten

_ROWS_AT_EACH_END = 15
_MOST_MARKS = 5
_MOST_LANES = 3
_LANE_WIDTH = 34
_ROW_WIDTH = 110
_HEADING = re.compile(r" {2,}#(?:  .*)?\n")
_SCHEME_AND_HOST = re.compile(r"^\w+://[^/?]*")


def redactor_of(events: Sequence[Event]) -> Redactor:
    """Return the redactor that text about these events must pass through."""
    if events:
        return events[0]._redactor
    return DEFAULT_REDACTOR


def name_of(identity: Identity | None) -> str:
    """Return a caller's name for a heading or a sentence."""
    if identity is None:
        return "no caller"
    return shorten(printable(str(identity)), 120)


def summary(event: Event, width: int = _ROW_WIDTH) -> str:
    """Return an event's type and redacted payload on one line."""
    payload = event.payload
    kind, _, outcome = event.type.partition(".")
    words = [printable(event.type[:width])]
    if kind in CALL_KINDS and payload.keys() >= {"tool", "call_id"}:
        words += _call(outcome, payload, width)
    elif event.type != AUDIT:
        if event.type == "run.failed" and "error" in payload:
            words.append(_error(payload.pop("error"), width))
        fields = dict(payload)
        if kind in ("run", "log"):
            for name in ("unfinished", "extra"):  # These are nearly always empty, and would fill each row.
                if not fields.get(name):
                    fields.pop(name, None)
        words.append(keywords(fields, width, _value))
    return shorten(" ".join(filter(None, words)), width)


def _call(outcome: str, payload: dict[str, Any], width: int) -> list[str]:
    tool = printable(str(payload["tool"]))
    args = payload.get("args")
    result = payload.get("result")
    if outcome == "invoked" and isinstance(args, dict):
        request = _http_message(args, width)
        if request:
            return [tool, request]
        return [f"{tool}({keywords(args, width, _value)})"]
    if outcome == "failed":
        words = [tool]
        if payload.get("simulated"):
            words.append("(injected)")
        words.append(_error(payload.get("error"), width))
        if _http_message(result, width):
            return [*words, "->", _value(result, width)]
        return words
    return [tool, "->", _value(result, width)]


def _value(value: object, width: int) -> str:
    message = _http_message(value, width)
    if message is None:
        return brief(value, width)
    return shorten(f"<{message}>", width)


def _http_message(value: object, width: int) -> str | None:
    """Return a request as its method, path and body, or a response as its status and body. Headers fill a row."""
    if not isinstance(value, dict) or not value.keys() >= {"headers", "body"}:
        return None
    others = value.keys() - {"headers", "body"}
    if others == {"method", "url"}:
        head = f"{value['method']} {_SCHEME_AND_HOST.sub('', str(value['url'])[: 2 * width], count=1) or '/'}"
    elif others in ({"status"}, {"status", "ignored"}):
        head = brief(value["status"])
    else:
        return None
    if value["body"] in (None, "", b""):
        return printable(head)
    return f"{printable(head)} {brief(value['body'], width)}"


def _error(error: object, width: int) -> str:
    if isinstance(error, dict) and error.keys() >= {"type", "message"}:
        return printable(f"{error['type']}: {str(error['message'])[:width]}".removesuffix(": "))
    return brief(error, width)


def timeline(
    events: Sequence[Event],
    marks: Mapping[Event, str] = {},
    letters: Mapping[Identity, str] = {},
    reword: Callable[[str], str] = str,
) -> str:
    """Return numbered rows: the first, the last, and those around the events that ``marks`` annotates."""
    events = [event for event in events if event in marks or not _is_a_clients_note(event)] or events
    if not events:
        return "  (no events)"
    shown = _rows_to_show(events, marks)
    callers = list(dict.fromkeys([*letters, *filter(None, (events[row]._identity for row in shown))]))
    names = [f"{letters.get(caller, '')} {name_of(caller)}".strip() for caller in callers]
    has_lanes = len(callers) <= _MOST_LANES
    lane_width = max([_LANE_WIDTH, *(len(name) + 2 for name in names)])
    digits = len(str(max(events[row]._sequence for row in shown))) + 2
    if has_lanes:
        heading = "".join(name.ljust(lane_width) for name in names)
    else:
        heading = "caller, event"
    lines = [f"{'#':>{digits}}  {heading}".rstrip()]
    for previous, row in zip([-1, *shown], shown, strict=False):
        if row > previous + 1:
            lines.append(f"{'':>{digits}}  ... {row - previous - 1:,} more")
        event = events[row]
        if event._identity is None:
            lead = "" if event._type == AUDIT else "(no caller) "
        else:
            if has_lanes:
                lead = " " * lane_width * callers.index(event._identity)
            else:
                lead = f"{name_of(event._identity)}  "
        text = shorten(reword(summary(event, _ROW_WIDTH * 2)), _ROW_WIDTH)
        if event in marks:
            text += f"   <-- {marks[event]}"
        lines.append(f"{event._sequence:>{digits}}  {lead}{text}")
    return "\n".join(lines)


def without_timeline(message: str) -> str:
    """Return a message without the paragraphs that :func:`timeline` drew."""
    return "\n\n".join(paragraph for paragraph in message.split("\n\n") if not _HEADING.match(paragraph))


def _is_a_clients_note(event: Event) -> bool:
    """Tell the record that httpx logs for every request, which only repeats the rows around it."""
    if event._type != "log.record" or event._data.get("logger") not in ("httpx", "httpx2"):
        return False
    return event._data.get("level") == "INFO" and str(event._data.get("message")).startswith("HTTP Request: ")


def _rows_to_show(events: Sequence[Event], marks: Mapping[Event, str]) -> list[int]:
    count = len(events)
    marked = [row for row, event in enumerate(events) if event in marks][:_MOST_MARKS]
    rows = {*range(_ROWS_AT_EACH_END), *range(count - _ROWS_AT_EACH_END, count)}
    rows.update(near for row in marked for near in range(row - 2, row + 3))
    return sorted(row for row in rows if 0 <= row < count)
