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

_NO_IDENTITY = "no event in the log has an identity. Run the agent with runOnce or inside actingAs, and check that log"
_LATE_WORK = (
    "a thread or task that the receiver's run left behind, and that did no other such job. If it is a shared worker, "
    "check while it is still running, or start it before the first run"
)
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
        if search.callers:
            why = "ignore= leaves out every event. Narrow it"
        else:
            why = _NO_IDENTITY
        return Failure(f"the leak check had nothing to look at: {why}.\n\n{timeline(events)}", events)
    if leaks := search.leaks():
        return describe_leaks(leaks, events)
    if unread := check_readable(events, ignore):
        return unread
    if not search.has_seen_canary and _has_planted_canaries(search.callers, events) and not _shows_canary(events):
        return Failure(f"{_NO_CANARY_SEEN}\n\n{timeline(events)}", events)
    return None


def _has_planted_canaries(callers: Iterable[Identity], events: list[Event]) -> bool:
    scope = scope_of(current_origin())
    if scope is not None and not (scope.canaries | scope.test.canaries).isdisjoint(callers):
        return True
    return any(_contains(event, PREFIX) for event in events if event.type == "run.started")


def _shows_canary(events: list[Event]) -> bool:
    """An event that ``ignore=`` leaves out still shows that the canaries went somewhere."""
    return any(_contains(event, PREFIX) for event in events if event.type != "run.started")


def describe_leaks(
    leaks: list[Leak],
    events: list[Event],
    letters: Mapping[Identity, str] = {},
    more_rows: Iterable[tuple[str, str]] = (),
    hide_secrets: Callable[[str], str] | None = None,
) -> Failure:
    """Describe leaks. An exploration gives ``letters``, its names for the callers, and ``more_rows`` for the first."""
    name_canaries = CanaryNames(events, letters)

    def reword(text: str) -> str:
        if hide_secrets is not None:
            text = hide_secrets(text)
        return name_canaries(text)

    paragraphs = []
    if letters:  # An exploration's leaks nearly always have one cause.
        detailed = leaks[:1]
    else:
        detailed = leaks[:_MOST_IN_DETAIL]
        if len(leaks) > 1:
            paragraphs.append(f"{plural(len(leaks), 'leak')}:")
    for leak in detailed:
        paragraphs += [_headline(leak) + _boundary(leak), labelled([*_rows(leak, events), *more_rows])]
    if rest := leaks[len(detailed) :]:
        paragraphs.append(_list_briefly(rest))
    marks = {leak.event: "leak" for leak in leaks}
    text = reword("\n\n".join(paragraphs)) + "\n\n" + timeline(events, marks, letters, reword)
    return Failure(text, events, marks, reword, letters=letters)


def _list_briefly(leaks: list[Leak]) -> str:
    of_tool = functools.cache(_of_tool)  # One event may hold many leaks.
    lines = [f"  {_place(leak, of_tool(leak.event))}: {_headline(leak)}" for leak in leaks[:_MOST_LISTED]]
    if len(leaks) > _MOST_LISTED:
        lines.append(f"  ... and {len(leaks) - _MOST_LISTED:,} more, which find_leaks returns")
    return "\n".join(["Also:", *lines])


def _headline(leak: Leak) -> str:
    owner = _name(leak.owner)
    receiver = _name(leak.receiver)
    if owner == receiver and leak.owner and leak.receiver:  # Such as a/b, c and a, b/c.
        owner = repr(leak.owner._texts)
        receiver = repr(leak.receiver._texts)
    if leak._is_mix:
        return f"shared code mixed data of {owner} with data of {receiver}"
    return _HEADLINES[leak.kind].format(owner=owner, receiver=receiver)


def _name(caller: Identity | None) -> str:
    if caller is None:
        return "another caller"
    return name_of(caller)


def _boundary(leak: Leak) -> str:
    """Name the one id in which the two callers differ, since that is the id that a key has left out."""
    if leak.owner is None or leak.receiver is None:
        return ""
    ids = zip(SCOPES, leak.owner._texts, leak.receiver._texts, strict=True)
    differing = [scope for scope, owners, receivers in ids if owners != receivers]
    if len(differing) != 1:
        return ""
    return f" (they differ in {differing[0]} only)"


def _of_tool(event: Event) -> str:
    """Return words such as " of refund" for a call's event."""
    if event.type.startswith(CALL_PREFIXES) and (tool := event.payload.get("tool")):
        return f" of {tool}"
    return ""


def _place(leak: Leak, of_tool: str) -> str:
    return printable(f"{leak.event.type} #{leak.event.sequence}, {leak.path}{of_tool}")


def _rows(leak: Leak, events: list[Event]) -> list[tuple[str, str | None]]:
    event = leak.event
    place = _place(leak, _of_tool(event))
    if leak._hit is not None and leak._hit.form is not None:
        place += f" ({_FORMS[leak._hit.form]})"
    rows = [("found in", place), ("text", _excerpt(leak))]
    if event._site is not None:
        label = "called at"
        if event.type.startswith("run."):
            label = "agent at"
        rows.append((label, printable(describe_site(event._site))))
    if leak._is_late:
        rows.append(("made by", _LATE_WORK))
    return [*rows, ("came from", _source(leak, events)), ("if shared", _offer_to_hide(leak))]


def _excerpt(leak: Leak) -> str | None:
    """Quote the text around a leak, from the redacted view."""
    value: Any = leak.event.payload
    try:
        for step in leak._steps:
            value = value[step]
    except (LookupError, TypeError):  # Redaction has masked a part of the path.
        return None
    if leak._hit is None or not isinstance(value, str):
        return None
    offset = leak._hit.offset
    if found := re.search(re.escape(leak._hit.found), value, re.IGNORECASE):
        offset = found.start()  # Redaction may have moved it.
    start = max(0, offset - _CONTEXT)
    excerpt = repr(shorten(value[start:], 3 * _CONTEXT))
    if start > 0:
        return "..." + excerpt
    return excerpt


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
    first = next((event for event in owners[:_MOST_LISTED] if _contains(event, leak._hit.found)), None)
    if first is None:
        return None
    if first.type == "run.started":
        return f"run.started #{first.sequence}, the input"
    text = f"{first.type} #{first.sequence}{_of_tool(first)}"
    if first._site is not None:
        text += f", {describe_site(first._site)}"
    return printable(text)


def _contains(event: Event, text: str) -> bool:
    """Tell whether some string in an event's payload contains ``text``."""
    contents = Contents((), reads_all=False)
    contents.add(event)
    return text.lower() in contents.text().lower()
