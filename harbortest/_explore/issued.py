"""Values that a call returned to a caller because of who they are: a token, a cookie, a quota.

They are learned from callers alone who differ in one id each. A field of a result is *issued* if it
varies with an id, and if its call's arguments name the caller. It belongs to the wider of those two
scopes. So what all get alike, and what was fetched with nobody's data, is public. A token that
``make_input`` signs a caller in with counts as issued to their user.
"""

import base64
import binascii
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from .._checks.canaries import PREFIX
from .._events.event import CALL_PREFIXES, Event
from .._identity import Identity, are_apart
from .holdings import Holdings, Place, has_word

_WORD = re.compile(r"[a-zA-Z0-9]+")
_BASIC_CREDENTIALS = re.compile(r"Basic ([A-Za-z0-9+/]+=*)")
_TIME = re.compile(r"\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d")
_YEAR = 365 * 86400
_USER = 2  # How many ids a user's scope takes in.
_SHORTEST_DISTINCTIVE = 16  # With a digit too, chance won't explain it wherever it turns up.
_LONGEST_VALUE = 4000  # Longer than any token. A whole document is found by its canary.
_MOST_VALUES_A_FIELD = 20  # More make a list of results, or an embedding.


class Issue(NamedTuple):
    """One giving of a value."""

    owner: Identity
    depth: int
    """How many of the owner's ids a caller must share to be allowed it."""
    event: Event
    place: Place


def is_distinctive(value: str) -> bool:
    """Tell whether a value counts wherever it is found."""
    return len(value) >= _SHORTEST_DISTINCTIVE and any(map(str.isdigit, value))


def is_sent(event: Event) -> bool:
    """Tell whether an event holds what a run put out: its output, or a call's arguments."""
    return event._type == "run.completed" or (event._type.startswith(CALL_PREFIXES) and "args" in event._data)


class Ledger:
    """What has been issued to whom, in one exploration."""

    def __init__(self, guarded: int) -> None:
        self._guarded = guarded
        self._depths: dict[Place, tuple[int, int]] = {}
        """For each issued field: the depth of its scope, and that of what its call names."""
        self._tools: set[object] = set()
        self._uses: defaultdict[Place, dict[Place, set[tuple[str, str]]]] = defaultdict(dict)
        """For each place where a short value is used alone: its fields, with the words on either side of it."""
        self._distinctive: defaultdict[str, dict[str, list[Issue]]] = defaultdict(dict)
        """By a value's longest word, so that a text is searched once for them all."""
        self._short: defaultdict[Place, dict[str, list[Issue]]] = defaultdict(dict)

    def learn(self, who: Identity, events: list[Event], variants: list[tuple[Identity, list[Event]]]) -> None:
        """Compare one caller's first visit with those of callers who differ from them in one id."""
        others = [(_first_difference(who, other), _results(their_events, other)) for other, their_events in variants]
        tokens: dict[str, int] = {}
        for sent, received in _givings(events):
            named = _named_depth(sent, who, tokens)
            for place, values in _fields(received, who).items() if named else ():
                varies = max((depth for depth, results in others if values - results.get(place, set())), default=0)
                if varies:
                    self._depths.setdefault(place, (min(varies, named), named))
                    self._tools.add(place[1])
                    tokens.update(dict.fromkeys(filter(is_distinctive, values), min(varies, named)))
                    self._learn_uses(place, values, events[events.index(received) :])

    def depths(self) -> set[int]:
        """Return how many ids the scope of each issued field takes in."""
        return {depth for depth, _ in self._depths.values()}

    def _learn_uses(self, field: Place, values: set[str], later: list[Event]) -> None:
        short = [value for value in values if not is_distinctive(value)]
        for event in filter(is_sent, later) if short else ():
            for place, text in Holdings(event).values():
                for value in short:
                    if sides := _neighbours(text, value):
                        self._uses[place].setdefault(field, set()).update(sides)

    def note(self, events: list[Event], receiver_of: Callable[[Event], Identity | None]) -> None:
        """Enter what one trial's calls issued. Short values mean something only within their trial."""
        self._short.clear()
        tokens: defaultdict[Identity, dict[str, int]] = defaultdict(dict)
        for sent, received in _givings([event for event in events if event._data.get("tool") in self._tools]):
            who = receiver_of(sent)
            named = 0 if who is None else _named_depth(sent, who, tokens[who])
            for place, values in _fields(received, who).items() if who and named else ():
                assert who is not None
                depth, must_name = self._depths.get(place, (0, 0))
                for value in values if depth and named >= must_name else ():
                    table = self._distinctive[_key_of(value)] if is_distinctive(value) else self._short[place]
                    table.setdefault(value, []).append(Issue(who, depth, received, place))
                    if is_distinctive(value):
                        tokens[who][value] = depth

    def distinctive_in(self, text: str, receiver: Identity) -> Iterator[tuple[str, Identity]]:
        """Yield each distinctive value of another caller's in a text, with its owner."""
        for encoded in _BASIC_CREDENTIALS.findall(text):
            with suppress(binascii.Error):
                text += f" {base64.b64decode(encoded).decode('latin-1')}"
        words = self._distinctive.keys() & set(_WORD.findall(text)) if self._distinctive else ()
        for value, issues in (item for word in sorted(words) for item in self._distinctive[word].items()):
            if value in text and self._is_foreign(issues, receiver) and self._has_one_owner(issues):
                yield value, issues[0].owner

    def short_in(self, event: Event, receiver: Identity) -> Iterator[tuple[str, Issue, Place]]:
        """Yield each short value of another caller's that stands where the receiver's own does when alone."""
        if not any(place[:2] == (event._type, event._data.get("tool")) for place in self._uses):
            return
        for place, text in Holdings(event).values():
            for field, sides in self._uses.get(place, {}).items():
                standing = {v: issues for v, issues in self._short[field].items() if _neighbours(text, v) & sides}
                if all(self._is_foreign(issues, receiver) for issues in standing.values()):
                    yield from ((value, issues[0], place) for value, issues in standing.items())

    def issue_of(self, value: str) -> Issue | None:
        """Return the first giving of a value."""
        tables = [self._distinctive.get(_key_of(value), {}), *self._short.values()]
        return next((table[value][0] for table in tables if value in table), None)

    def secrets(self) -> dict[str, Identity]:
        """Return the distinctive values, which no message may show, with their owners."""
        return {value: issues[0].owner for table in self._distinctive.values() for value, issues in table.items()}

    def _is_foreign(self, issues: list[Issue], receiver: Identity) -> bool:
        return all(are_apart(each.owner, receiver, min(each.depth, self._guarded)) for each in issues)

    def _has_one_owner(self, issues: list[Issue]) -> bool:
        """What was given to several who are apart is a setting, such as a model's name or a shard's."""
        return not any(are_apart(each.owner, issues[0].owner, each.depth) for each in issues)


def _named_depth(sent: Event, who: Identity, tokens: dict[str, int]) -> int:
    """Return how many of a caller's ids a call names, itself or by a canary or a token. With another's data, none."""
    if sent._type == "run.started":
        return _USER
    args = Holdings(sent)
    if args.canaries and not args.canary_depth(who):
        return 0
    return max(args.canary_depth(who), args.id_depth(who), *(d for value, d in tokens.items() if value in args.text))


def _givings(events: list[Event]) -> Iterator[tuple[Event, Event]]:
    """Yield the first and the last event of each call that succeeded, and each run's start as both."""
    begun: dict[object, Event] = {}
    for event in events:
        if event._type == "run.started":
            yield event, event
        elif event._type.startswith(CALL_PREFIXES):
            sent = begun.setdefault(event._data.get("call_id"), event)
            if event._type.endswith(".completed") and sent is not event:
                yield sent, event


def _fields(event: Event, who: Identity) -> dict[Place, set[str]]:
    """Return the values in a result or an input, leaving out times, and what a canary or an id already marks."""
    fields: defaultdict[Place, set[str]] = defaultdict(set)
    for place, text in Holdings(event).values():
        if _WORD.search(text) and len(text) <= _LONGEST_VALUE and PREFIX not in text.lower():
            values = [part for part in _parts(text) if not _is_time(part)]
            if event._type == "run.started":
                values = [v for v in values if is_distinctive(v) and not any(each in v for each in who._texts)]
            fields[place].update(values)
    return {place: values for place, values in fields.items() if 0 < len(values) <= _MOST_VALUES_A_FIELD}


def _is_time(text: str) -> bool:
    """A time varies between callers, but anybody's clock can give the same."""
    if text.isdecimal() and len(text) < 20:
        return any(abs(int(text) / 1000**unit - time.time()) < _YEAR for unit in range(4))
    return _TIME.search(text) is not None


def _parts(text: str) -> list[str]:
    """Return a text, or the tokens in one such as ``session=abc; Path=/``, which is sent on only in part."""
    tokens = [part for part in re.split(r"""[\s;,"'&?]+|=(?=[^=\s;])""", text) if is_distinctive(part)]
    return tokens or [text]


def _results(events: list[Event], who: Identity) -> dict[Place, set[str]]:
    results: defaultdict[Place, set[str]] = defaultdict(set)
    for _, received in _givings(events):
        for place, values in _fields(received, who).items():
            results[place] |= values
    return results


def _first_difference(one: Identity, other: Identity) -> int:
    return next(depth for depth in (1, 2, 3) if are_apart(one, other, depth))


def _key_of(value: str) -> str:
    return max(_WORD.findall(value), key=len, default="")


def _neighbours(text: str, value: str) -> set[tuple[str, str]]:
    """Return the words on either side of each use of a value. One with a digit, such as an id, reads as ``#``."""
    found = set()
    for match in re.finditer(re.escape(value), text) if has_word(text, value) else ():
        before, after = text[max(0, match.start() - 40) : match.start()], text[match.end() : match.end() + 40]
        if not (before[-1:].isalnum() or after[:1].isalnum()):
            words = ["".join(_WORD.findall(before)[-1:]), "".join(_WORD.findall(after)[:1])]
            left, right = ("#" if PREFIX in word or any(map(str.isdigit, word)) else word for word in words)
            found.add((left, right))
    return found
