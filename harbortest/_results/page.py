"""Draws events as HTML of bounded size, with a lane for each caller. It needs no script and no network."""

import html
import os
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from .._checks.contents import entries_of
from .._checks.failure import Failure, Table
from .._checks.leak_search import find_leaks
from .._checks.naming import CanaryNames
from .._events.event import CALL_KINDS, Event
from .._events.text import brief, printable_lines, shorten
from .._events.timeline import name_of, summary, without_timeline
from .._identity import Identity

REPORT_DIR = "HARBORTEST_REPORT_DIR"
"""The environment variable that names the folder for pages."""

_ROWS_AT_EACH_END = 5_000
_MOST_MARKS = 1_000
_MOST_LINKS = 20
_MOST_COLUMNS = 4
_OVERLAPPING_LANE_WIDTH = 0.6
_SUMMARY_WIDTH = 160
_VALUE_WIDTH = 2_000
_PAYLOAD_WIDTH = 8_000
_MESSAGE_WIDTH = 200_000

# Every rule starts with .harbortest, so that none reaches a notebook's own elements.
# A lane has a least width, so in a narrow window the lanes overlap and their colours tell them apart.
_STYLE = """
.harbortest { font: 14px/1.45 system-ui, sans-serif; color: #1f2328; background: #fff; padding: 8px 16px }
.harbortest a { color: #0550ae }
.harbortest pre, .harbortest summary { font: 12.5px/1.5 ui-monospace, monospace; overflow-wrap: anywhere }
.harbortest pre { margin: 4px 0; padding: 8px; white-space: pre-wrap; color: inherit; background: #f6f8fa }
.harbortest .ht-message { text-indent: 4ch hanging each-line; border-left: 4px solid #1a7f37 }
.harbortest .ht-failure { border-color: #cf222e }
.harbortest .ht-lanes { display: flex; position: sticky; top: 0; z-index: 1; padding-left: 44px; background: #fff }
.harbortest .ht-lanes b { flex: 1; padding: 6px 8px 6px 0; overflow-wrap: anywhere; color: var(--ink);
  border-bottom: 3px solid var(--ink) }
.harbortest .ht-row { display: flex; scroll-margin-top: 80px; border-bottom: 1px solid #eff1f3 }
.harbortest .ht-row:target { background: #ddf4ff }
.harbortest .ht-number { flex: 0 0 44px; padding-top: 3px; font-size: 12px; color: #59636e }
.harbortest details { box-sizing: border-box; padding: 3px 8px; border-left: 3px solid var(--ink);
  --room: (100% - 44px); --lane: max(var(--room) * var(--width), min(var(--room) * 0.85, 260px));
  margin-left: calc((var(--room) - var(--lane)) * var(--start)); width: var(--lane) }
.harbortest summary { display: list-item; cursor: pointer }
.harbortest summary b { color: var(--ink) }
.harbortest summary a { white-space: nowrap }
.harbortest h1 { font-size: 18px; overflow-wrap: anywhere }
.harbortest table { margin: 16px 0; border-collapse: collapse }
.harbortest caption { text-align: left; font-weight: 600 }
.harbortest th, .harbortest td { padding: 4px 16px 4px 0; text-align: left; vertical-align: top;
  overflow-wrap: anywhere; min-width: 5em; border-bottom: 1px solid #d1d9e0 }
.harbortest td:first-child { min-width: 9em }
.harbortest .ht-failed { background: #fff8c5 }
.harbortest .ht-marked { background: #ffebe9 }
.harbortest mark { display: inline-block; padding: 0 6px; border-radius: 4px; color: #fff; background: #cf222e }
.harbortest mark.ht-fault { background: #7d4e00 }
"""


def page(events: Sequence[Event]) -> str:
    """Return a whole document, with the leaks marked."""
    return _document("Events", fragment(events))


def fragment(events: Sequence[Event]) -> str:
    """Return the same view as an element to put in another page."""
    marks = {}
    for leak in find_leaks(events):
        marks[leak.event] = "leak"
        if leak.owner is not None:
            marks[leak.event] += f" from {name_of(leak.owner)}"
    lead = ""
    if marks:
        lead = "<p>Data that crosses between any two sessions is marked as a leak.</p>"
    return _View(events, marks, CanaryNames(events, {})).draw(lead)


def write_page(folder: str, failure: Failure) -> str:
    """Write a failure to a new file in ``folder`` and return its path. Only the check's own marks are shown."""
    reword = failure.reword or CanaryNames(failure.events, {})
    message = shorten(reword(without_timeline(failure.text)), _MESSAGE_WIDTH)
    headline, _, details = message.partition("\n")
    details = details.strip("\n")
    lead = f"<h1>{_escape(headline)}</h1>"
    if details:
        lead += f'<pre class="ht-message ht-failure">{_escape(details)}</pre>'
    lead += "".join(map(_draw_table, failure.tables))
    if failure.events:
        body = _View(failure.events, failure.marks, reword, failure.letters).draw(lead)
    else:
        body = _styled(lead)
    document = _document(f"Failed: {headline}", body)
    os.makedirs(folder, exist_ok=True)
    path = os.path.abspath(os.path.join(folder, f"failure-{uuid.uuid4().hex[:16]}.html"))
    with open(path, "x", encoding="utf-8") as file:
        file.write(document)
    return path


def summary_page(title: str, summary: str, tables: Sequence[Table]) -> str:
    """Return the whole document of a pass, which has no events."""
    lead = f'<h1>{_escape(title)}</h1><pre class="ht-message">{_escape(summary)}</pre>'
    return _document(f"Passed: {title}", _styled(lead + "".join(map(_draw_table, tables))))


def _styled(content: str) -> str:
    return f'<div class="harbortest"><style>{_STYLE}</style>{content}</div>'


def _draw_table(table: Table) -> str:
    def draw_row(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{_escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    rows = [draw_row("th", table.columns), *(draw_row("td", row) for row in table.rows)]
    return "\n".join([f"<table><caption>{_escape(table.title)}</caption>", *rows, "</table>"])


def _document(title: str, body: str) -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        f"<title>{_escape(shorten(title, _SUMMARY_WIDTH))} - harbortest</title>"
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
        f"</head><body>{body}</body></html>\n"
    )


class _View:
    """The rows of one page, with their lanes and the links between them."""

    def __init__(
        self,
        events: Sequence[Event],
        marks: Mapping[Event, str],
        reword: Callable[[str], str],
        letters: Mapping[Identity, str] = {},
    ) -> None:
        self._letters = letters
        self._events = list(events)
        self._marks = marks
        self._reword = reword
        self._prefix = f"e{uuid.uuid4().hex[:8]}"  # A notebook may hold many views.
        rows = range(len(self._events))
        self._marked = [row for row in rows if self._events[row] in marks]
        self._shown = sorted({*rows[:_ROWS_AT_EACH_END], *rows[-_ROWS_AT_EACH_END:], *self._marked[:_MOST_MARKS]})
        callers = dict.fromkeys(filter(None, (self._events[row].identity for row in self._shown)))
        self._lanes = {caller: lane for lane, caller in enumerate(callers)}
        self._has_columns = len(callers) <= _MOST_COLUMNS

    def draw(self, lead: str) -> str:
        """Return the view, with ``lead`` above the events."""
        links: dict[int, str] = {}
        bodies: dict[int, str] = {}
        open_calls: dict[object, int] = {}
        failed = set()
        injected = []
        for row in self._shown:
            event = self._events[row]
            payload = event.payload
            bodies[row] = _payload_text(payload, self._reword)
            kind, _, outcome = event.type.partition(".")
            if outcome == "failed":
                failed.add(row)
            if kind in CALL_KINDS and "call_id" in payload:
                call = (event.run_id, brief(payload["call_id"]))
                if outcome == "invoked":
                    open_calls[call] = row
                elif outcome in ("completed", "failed") and call in open_calls:
                    start = open_calls.pop(call)
                    links[start] = self._link(row, f"{outcome} at ")
                    links[row] = self._link(start, "called at ")
                if outcome == "failed" and payload.get("simulated") is True:
                    injected.append(row)
                    links[row] = f'{links.get(row, "")} <mark class="ht-fault">injected fault</mark>'
        callers = {event.identity for event in self._events} - {None}
        parts = [
            lead,
            f"<p>Events: <b>{len(self._events):,}</b> &middot; Callers: <b>{len(callers):,}</b>",
            f"{self._index('Marked', self._marked)}{self._index('Injected faults', injected)}</p>",
        ]
        if self._has_columns:
            names = (f'<b style="{self._style(who)}">{_escape(self._name(who))}</b>' for who in self._lanes)
            parts.append(f'<div class="ht-lanes">{"".join(names)}</div>')
        for previous, row in zip([-1, *self._shown], self._shown, strict=False):
            if row > previous + 1:
                parts.append(f"<p>... {row - previous - 1:,} more</p>")
            parts.append(self._row(row, links.get(row, ""), bodies[row], row in failed))
        return _styled("\n".join(parts))

    def _row(self, row: int, notes: str, body: str, has_failed: bool) -> str:
        event = self._events[row]
        look = ""
        if event in self._marks:
            look = "ht-marked"
            notes += f" <mark>{_escape(self._reword(self._marks[event]))}</mark>"
        elif has_failed:
            look = "ht-failed"
        about = _escape(self._name(event.identity))
        label = ""
        if not self._has_columns or event.identity is None:  # No column's heading says whose it is.
            label = f"<b>{about}</b> "
        if event.run_id is not None:
            about += f", run {_escape(brief(event.run_id))}"
        line = shorten(self._reword(summary(event, 2 * _SUMMARY_WIDTH)), _SUMMARY_WIDTH)
        return (
            f'<div class="ht-row" id="{self._prefix}-{row}"><span class="ht-number">{event.sequence}</span>'
            f'<details class="{look}" style="{self._style(event.identity)}">'
            f"<summary>{label}{_escape(line)} {notes}</summary>"
            f"<pre>{_escape(body)}</pre><small>{about}, {event.occurred_at:%H:%M:%S.%f} UTC</small></details></div>"
        )

    def _name(self, caller: Identity | None) -> str:
        """Name a caller, with the letter that the message uses if there is one."""
        if caller is not None and caller in self._letters:
            return f"{self._letters[caller]} {name_of(caller)}"
        return name_of(caller)

    def _style(self, caller: Identity | None) -> str:
        """Place a lane. Too many for columns overlap instead, and their rows carry the caller's name."""
        if caller is None:
            return "--start:0;--width:1;--ink:#59636e"
        lane = self._lanes[caller]
        start = lane / max(len(self._lanes) - 1, 1)  # From 0 at the left edge to 1 at the right.
        width = 1 / len(self._lanes)
        if not self._has_columns:
            width = _OVERLAPPING_LANE_WIDTH
        # Steps of the golden angle, 137 degrees, keep any number of neighbouring hues apart.
        return f"--start:{start:.4f};--width:{width:.4f};--ink:hsl({(210 + lane * 137) % 360} 70% 32%)"

    def _link(self, row: int, words: str = "") -> str:
        return f'<a href="#{self._prefix}-{row}">{words}#{self._events[row].sequence}</a>'

    def _index(self, title: str, rows: list[int]) -> str:
        if not rows:
            return ""
        text = f" &middot; {title}: {' '.join(map(self._link, rows[:_MOST_LINKS]))}"
        if len(rows) > _MOST_LINKS:
            text += f" and {len(rows) - _MOST_LINKS:,} more"
        return text


def _escape(text: str) -> str:
    return html.escape(printable_lines(text))


def _payload_text(payload: dict[str, Any], reword: Callable[[str], str]) -> str:
    lines = []
    size = 0
    for whole in _lines(payload, ""):
        line = shorten(reword(whole), _VALUE_WIDTH)  # In this order, or a cut could spare a part of what it hides.
        size += len(line) + 1
        if size > _PAYLOAD_WIDTH:
            lines.append("... (cut short)")
            break
        lines.append(line)
    return "\n".join(lines) or "(no payload)"


def _lines(value: Any, indent: str) -> Iterator[str]:
    """Yield an outline lazily, since shared references can make a whole one endless."""
    for key, item in entries_of(value):
        if isinstance(key, str):
            label = f"{indent}{shorten(key, _SUMMARY_WIDTH)}:"
        else:
            label = f"{indent}{brief(key)}:"
        if type(item) in (dict, list, tuple) and item:
            yield label
            yield from _lines(item, indent + "  ")
        else:
            yield f"{label} {brief(item, 2 * _VALUE_WIDTH)}"
