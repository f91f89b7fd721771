"""The wording of a failed leak check."""

import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any

from typing_extensions import Unpack

from .._context.sites import describe_site
from .._events.event import CALL_PREFIXES, Event
from .._events.text import printable, shorten
from .._events.timeline import name_of, timeline
from .._identity import SCOPES, Identity
from .canaries import CANDIDATE, Owners, is_whole
from .contents import Contents
from .failure import Failure, all_events, labelled, plural
from .leak_search import LeakSearch
from .leaks import CONTENT, FORGED, PAYLOAD, RUN_ID, Leak, LeakOptions
from .unreadable import check_readable

_MOST_IN_DETAIL = 3
_MOST_LISTED = 1000
_CONTEXT = 40
_ANY_CASE = re.compile(CANDIDATE, re.IGNORECASE)

_HEADLINES = {
    RUN_ID: "run-id cross-talk: a run id of {owner} is on an event of {receiver}",
    PAYLOAD: "payload cross-talk: the identity of {owner} reached {receiver}",
    FORGED: "forged tag: a run of {owner} published as {receiver}",
    CONTENT: "data of {owner} reached {receiver}",
}
_FORMS = {"private": "a private string", "split": "split over chunks", "base64": "in base64", "hex": "in hex"}


def check_no_leaks(log: object, **options: Unpack[LeakOptions]) -> Failure | None:
    """Find the leaks in ``log``. A log with nothing to look at fails too."""
    events = all_events(log)
    search = LeakSearch(events, **options)
    if not search.has_receiver:
        why = "ignore= leaves out every event" if search.callers else "no event in the log has an identity"
        advice = "Narrow it" if search.callers else "Run the agent with runOnce or inside actingAs, and check that log"
        return Failure(f"the leak check had nothing to look at: {why}. {advice}.\n\n{timeline(events)}", events)
    leaks = search.leaks()
    return describe_leaks(leaks, events) if leaks else check_readable(events, options.get("ignore", ()))


def describe_leaks(
    leaks: list[Leak],
    events: list[Event],
    letters: Mapping[Identity, str] = {},
    more_rows: Iterable[tuple[str, str]] = (),
) -> Failure:
    """Describe leaks. ``more_rows`` go under the first."""
    reword = CanaryNames(events, letters)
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
        lines += [f"  ... and {len(rest) - _MOST_LISTED:,} more, which find_leaks returns"] * (len(rest) > _MOST_LISTED)
        parts.append("\n".join(["Also:", *lines]))
    marks = {leak.event: "leak" for leak in leaks}
    return Failure(
        reword("\n\n".join(parts)) + "\n\n" + timeline(events, marks, letters, reword), events, marks, reword
    )


class CanaryNames:
    """Rewrites each canary in a text as ``<A's canary>``."""

    def __init__(self, events: list[Event], letters: Mapping[Identity, str]) -> None:
        self._owners = Owners({*letters, *filter(None, (event.identity for event in events))}, len(SCOPES))
        self._letters = letters

    def __call__(self, text: str) -> str:
        """Return ``text`` with the canaries of known callers named."""
        return _ANY_CASE.sub(self._name, text)

    def _name(self, found: re.Match[str]) -> str:
        text = found[0].lower()
        owner = self._owners.owner(text) if is_whole(text) else None  # A cut one may fit several callers.
        return found[0] if owner is None else f"<{self._letters.get(owner) or name_of(owner)}'s canary>"


def _headline(leak: Leak, with_boundary: bool = True) -> str:
    owner, receiver = (name_of(who) if who else "another caller" for who in (leak.owner, leak.receiver))
    text = _HEADLINES[leak.kind].format(owner=owner, receiver=receiver)
    if leak.receiver != leak.event.identity or leak.receiver is None:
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
    return "..." * bool(start) + repr(shorten(value[start:], 3 * _CONTEXT))


def _source(leak: Leak, events: list[Event]) -> str | None:
    """Point at the last call that gave the owner the data, or else at the owner's last use of it."""
    if leak.owner is None or leak._hit is None:
        return None
    earlier = events[: events.index(leak.event)]
    owners_calls = [event for event in earlier if event.identity == leak.owner and not event.type.startswith("run.")]
    latest_first = reversed(owners_calls[-_MOST_LISTED:])
    for event in sorted(latest_first, key=lambda event: not event.type.endswith(".completed")):
        if event._site and _holds(event, leak._hit.found):
            tool = _tool_of(event)
            return printable(
                f"{event.type} #{event.sequence}{f' of {tool}' if tool else ''}, {describe_site(event._site)}"
            )
    return None


def _holds(event: Event, text: str) -> bool:
    """Tell whether some string in an event's payload contains ``text``."""
    contents = Contents((), reads_all=False)
    contents.add(event)
    return text in contents.text()
