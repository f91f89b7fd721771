"""The wording of a failed leak check."""

import functools
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .._arguments import several
from .._context.current import current_origin, scope_of
from .._context.sites import describe_site
from .._events.event import CALL_PREFIXES, Event
from .._events.patterns import PatternLike
from .._events.text import printable, shorten
from .._events.timeline import name_of, timeline
from .._identity import SCOPES, Identity
from .canaries import PREFIX
from .contents import Contents
from .failure import Failure, all_events, labelled, plural
from .leak_search import LeakSearch
from .leaks import CONTENT, FORGED, PAYLOAD, RUN_ID, Leak
from .naming import CanaryNames
from .unreadable import check_readable

_MOST_IN_DETAIL = 3
_MOST_LISTED = 1000
_CONTEXT = 40

_HEADLINES = {
    RUN_ID: "run-id cross-talk: a run id of {owner} is on an event of {receiver}",
    PAYLOAD: "payload cross-talk: the identity of {owner} reached {receiver}",
    FORGED: "forged tag: a run of {owner} published as {receiver}",
    CONTENT: "data of {owner} reached {receiver}",
}
_FORMS = {
    "private": "a private string",
    "split": "split over chunks",
    "base64": "in base64",
    "hex": "in hex",
    "id": "an id",
    "issued": "an issued value",
}


_NO_CANARY_SEEN = """the leak check had nothing to look at: canaries were made, but none appeared outside an input.

Watch the tools and the model that the agent passes them to. In an actingAs block, assign run.output."""


def check_no_leaks(
    log: object, scope: str, private: Mapping[Any, Iterable[object]] | None, ignore: Iterable[PatternLike] | PatternLike
) -> Failure | None:
    """Find the leaks in ``log``. A log with nothing to look at fails too."""
    events = all_events(log)
    ignore = several(ignore)
    search = LeakSearch(events, scope=scope, private=private, ignore=ignore)
    if not search.has_receiver:
        why = "ignore= leaves out every event" if search.callers else "no event in the log has an identity"
        advice = "Narrow it" if search.callers else "Run the agent with runOnce or inside actingAs, and check that log"
        return Failure(f"the leak check had nothing to look at: {why}. {advice}.\n\n{timeline(events)}", events)
    if leaks := search.leaks():
        return describe_leaks(leaks, events)
    if unread := check_readable(events, ignore):
        return unread
    if not search.has_seen_canary and _has_planted_canaries(search.callers, events) and not _shows_canary(events):
        return Failure(f"{_NO_CANARY_SEEN}\n\n{timeline(events)}", events)
    return None


def _has_planted_canaries(callers: Iterable[Identity], events: list[Event]) -> bool:
    scope = scope_of(current_origin())
    made = scope.canaries | scope.test.canaries if scope else set()
    return not made.isdisjoint(callers) or any(_holds(event, PREFIX) for event in events if event.type == "run.started")


def _shows_canary(events: list[Event]) -> bool:
    """An event that ``ignore=`` leaves out still shows that the canaries went somewhere."""
    return any(_holds(event, PREFIX) for event in events if event.type != "run.started")


def describe_leaks(
    leaks: list[Leak],
    events: list[Event],
    letters: Mapping[Identity, str] = {},
    more_rows: Iterable[tuple[str, str]] = (),
    hide_secrets: Callable[[str], str] = str,
) -> Failure:
    """Describe leaks. ``more_rows`` go under the first."""
    name_canaries = CanaryNames(events, letters)

    def reword(text: str) -> str:
        return name_canaries(hide_secrets(text))

    parts = [f"{plural(len(leaks), 'leak')}:"] if len(leaks) > 1 and not letters else []
    detailed = leaks[: 1 if letters else _MOST_IN_DETAIL]
    for leak in detailed:
        parts += [_headline(leak), labelled([*_rows(leak, events), *more_rows])]
    if rest := leaks[len(detailed) :]:
        tool_of = functools.cache(_tool_of)  # One event may hold many leaks.
        lines = [
            f"  {_place(leak, tool_of(leak.event))}: {_headline(leak, with_boundary=False)}"
            for leak in rest[:_MOST_LISTED]
        ]
        if len(rest) > _MOST_LISTED:
            lines.append(f"  ... and {len(rest) - _MOST_LISTED:,} more, which find_leaks returns")
        parts.append("\n".join(["Also:", *lines]))
    marks = {leak.event: "leak" for leak in leaks}
    return Failure(
        reword("\n\n".join(parts)) + "\n\n" + timeline(events, marks, letters, reword), events, marks, reword
    )


def _headline(leak: Leak, with_boundary: bool = True) -> str:
    owner, receiver = (name_of(who) if who else "another caller" for who in (leak.owner, leak.receiver))
    if owner == receiver and leak.owner and leak.receiver:  # Such as a/b, c and a, b/c.
        owner, receiver = repr(leak.owner._texts), repr(leak.receiver._texts)
    text = _HEADLINES[leak.kind].format(owner=owner, receiver=receiver)
    if leak._is_mix:
        text = f"shared code mixed data of {owner} with data of {receiver}"
    if with_boundary and leak.owner and leak.receiver:
        pairs = zip(SCOPES, leak.owner._texts, leak.receiver._texts, strict=True)
        differing = [scope for scope, one, other in pairs if one != other]
        text += f" (they differ in {differing[0]} only)" if len(differing) == 1 else ""
    return text


def _tool_of(event: Event) -> object:
    return event.payload.get("tool") if event.type.startswith(CALL_PREFIXES) else None


def _place(leak: Leak, tool: object) -> str:
    return printable(f"{leak.event.type} #{leak.event.sequence}, {leak.path}{f' of {tool}' if tool else ''}")


def _rows(leak: Leak, events: list[Event]) -> list[tuple[str, str | None]]:
    event, form = leak.event, leak._hit and leak._hit.form
    verb = "agent at" if event.type.startswith("run.") else "called at"
    return [
        ("found in", _place(leak, _tool_of(event)) + (f" ({_FORMS[form]})" if form else "")),
        ("text", _excerpt(leak)),
        (verb, event._site and printable(describe_site(event._site))),
        ("came from", _source(leak, events)),
        ("if shared", _offer_to_hide(leak)),
    ]


def _excerpt(leak: Leak) -> str | None:
    """Quote the text around a leak, from the redacted view."""
    value: Any = leak.event.payload
    try:
        for step in leak._steps:
            value = value[step]
    except (LookupError, TypeError):
        return None
    if leak._hit is None or not isinstance(value, str):
        return None
    found = re.search(re.escape(leak._hit.found), value, re.IGNORECASE)
    start = max(0, (found.start() if found else leak._hit.offset) - _CONTEXT)
    return ("..." if start else "") + repr(shorten(value[start:], 3 * _CONTEXT))


def _offer_to_hide(leak: Leak) -> str | None:
    """An argument with attributes may be a handle on shared state, such as a store, and not data that is sent."""
    match leak._steps:
        case ["args", str(argument), str(), _, *_] if argument.isidentifier() and argument != "body":
            return f"if {argument} is a handle rather than data that is sent, watch with hide=[{argument!r}]"
    return None


def _source(leak: Leak, events: list[Event]) -> str | None:
    """Point at the call that gave the owner the data. One that was first sent it, as a model is, only echoes it."""
    if leak.owner is None or leak._hit is None or leak._hit.form in ("id", "issued"):
        return None
    owners = [event for event in events[: events.index(leak.event)] if event.identity == leak.owner]
    first = next((event for event in owners[:_MOST_LISTED] if _holds(event, leak._hit.found)), None)
    if first is None or first.type == "run.started":
        return first and f"run.started #{first.sequence}, the input"
    tool, site = _tool_of(first), first._site and describe_site(first._site)
    return printable(f"{first.type} #{first.sequence}{f' of {tool}' if tool else ''}{f', {site}' if site else ''}")


def _holds(event: Event, text: str) -> bool:
    """Tell whether some string in an event's payload contains ``text``."""
    contents = Contents((), reads_all=False)
    contents.add(event)
    return text.lower() in contents.text().lower()
