"""Values that a call returned to a caller because of who they are: a token, a cookie, a quota.

They are learned from callers alone who differ in one id each. A field of a result is *issued* if it
varies with an id, and if its call's arguments name the caller. It belongs to the wider of those two
scopes. So what all get alike, and what was fetched with nobody's data, is public. So is what a call returns
for a caller's text alone, unless it is a token and a second visit gets another. A token in a
caller's input, such as their sign-in or the id of their thread, counts as issued to their user.

A long value with a digit is a *token*, and is recognised wherever it turns up. A short one, such as a
quota of 40, counts only in a place where a lone caller's own was used, between the same words.
"""

import base64
import binascii
import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from ...._checks.canaries import PREFIX
from ...._context.sites import Site
from ...._events.event import Event
from ...._identity import SCOPES, USER_DEPTH, Identity, are_apart
from ...schedule.ids import has_word
from .event_contents import EventContents, Place, is_call, is_sent, part_at, receiver_of

_WORD = re.compile(r"[a-zA-Z0-9]+")
_BASIC_CREDENTIALS = re.compile(r"Basic ([A-Za-z0-9+/]+=*)")
_TIME = re.compile(r"\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d")
_BETWEEN_TOKENS = re.compile(r"""[\s;,"'&?]+|=(?=[^=\s;])""")  # An = at the end is base64's padding.
_PLAIN_NUMBER = re.compile(r"\d{1,19}(?:\.\d{1,20})?")
_PRINTED_NUMBER = re.compile(r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?")
_YEAR = 365 * 86400
_SHORTEST_TOKEN = 16  # With a digit too, chance won't explain it wherever it turns up.
_LONGEST_VALUE = 4000  # Longer than any token. A whole document is found by its canary.
_MOST_VALUES_A_FIELD = 20  # More make a list of results, or an embedding.
_HALF_A_CENT = Decimal("0.005")
_ROUNDING_SHARE = 1000  # Once rounded, a smaller number is too like others.
_CONTEXT = 40  # Characters on either side of a short value, in which to look for the nearest word.

_Neighbours = set[tuple[str, str]]


class Issue(NamedTuple):
    """One time that a value was given to a caller."""

    owner: Identity
    depth: int
    """How many of the owner's ids a caller must share to be allowed it."""
    sequence: int
    """The number of the event that gave it."""
    site: Site | None
    place: Place


class _IssuedField(NamedTuple):
    depth: int
    named_depth: int
    """How many of the caller's ids its call names. A call that names fewer gives nobody's value."""


def is_token(value: str) -> bool:
    """Tell whether a value counts wherever it is found."""
    is_fraction = "." in value and _is_number(value)
    return len(value) >= _SHORTEST_TOKEN and any(map(str.isdigit, value)) and not is_fraction


def _is_number(value: str) -> bool:
    return _PLAIN_NUMBER.fullmatch(value) is not None


class IssuedValues:
    """What has been issued to whom, in one check."""

    def __init__(self, scope_depth: int) -> None:
        self._scope_depth = scope_depth
        self._fields: dict[Place, _IssuedField] = {}
        self._tools: set[object] = set()
        self._uses: defaultdict[Place, dict[Place, _Neighbours]] = defaultdict(dict)
        """For each place where a short value is used alone: its fields, with the words on either side of it."""
        self._tokens: defaultdict[str, dict[str, list[Issue]]] = defaultdict(dict)
        """By a token's longest word, so that a text is searched once for them all."""
        self._short: defaultdict[Place, dict[str, list[Issue]]] = defaultdict(dict)

    def learn(
        self, who: Identity, events: list[Event], again: list[Event], variants: list[tuple[Identity, list[Event]]]
    ) -> None:
        """Compare one caller's first visit with their second, and with those of callers who differ in one id."""
        second_results = _results(again, who)
        others = [(_first_difference(who, other), _results(their_events, other)) for other, their_events in variants]
        tokens: dict[str, int] = {}
        for call in _successful_calls(events):
            named = call.named_depth(who, tokens)
            if not named:
                continue
            is_for_text_alone = call.names_only_by_canary(who, tokens)
            for place, values in call.values_by_field(who).items():
                varies = max((depth for depth, results in others if values - results.get(place, set())), default=0)
                if not varies:
                    continue
                # A search gives the same text the same public article. An upload gives it a new id each time.
                if is_for_text_alone and not any(map(is_token, values - second_results.get(place, set()))):
                    continue
                depth = min(varies, named)
                self._fields.setdefault(place, _IssuedField(depth, named))
                self._tools.add(call.received._data.get("tool"))
                tokens.update(dict.fromkeys(filter(is_token, values), depth))
                self._learn_uses(place, values, events[events.index(call.received) :])

    def depths(self) -> set[int]:
        """Return how many ids the scope of each issued field takes in."""
        return {field.depth for field in self._fields.values()}

    def _learn_uses(self, field: Place, values: set[str], later: list[Event]) -> None:
        short = [value for value in values if not is_token(value)]
        if not short:
            return
        for event in filter(is_sent, later):
            for place, text in EventContents(event).values():
                for value in short:
                    if sides := _neighbours(text, value):
                        self._uses[place].setdefault(field, set()).update(sides)

    def note(self, events: list[Event]) -> None:
        """Enter what one trial's calls issued. Short values mean something only within their trial."""
        self._short.clear()
        tokens: defaultdict[Identity, dict[str, int]] = defaultdict(dict)
        for call in _successful_calls([event for event in events if event._data.get("tool") in self._tools]):
            who = receiver_of(call.sent)
            if who is None or not (by_field := call.values_by_field(who, self._fields)):
                continue
            named = call.named_depth(who, tokens[who])
            received = call.received
            for place, values in by_field.items():
                field = self._fields[place]
                if named < field.named_depth:
                    continue
                for value in values:
                    table = self._short[place]
                    if is_token(value):
                        table = self._tokens[_longest_word(value)]
                        tokens[who][value] = field.depth
                    table.setdefault(value, []).append(
                        Issue(who, field.depth, received.sequence, received._site, place)
                    )

    def tokens_in(self, text: str, receiver: Identity) -> Iterator[tuple[str, Identity]]:
        """Yield each token of another caller's in a text, with its owner."""
        if not self._tokens:
            return
        for encoded in _BASIC_CREDENTIALS.findall(text):
            with suppress(binascii.Error):  # Then it is only a word after "Basic".
                text += f" {base64.b64decode(encoded).decode('latin-1')}"
        for word in sorted(self._tokens.keys() & set(_WORD.findall(text))):
            for value, issues in self._tokens[word].items():
                is_foreign = value in text and self._is_foreign(issues, receiver) and _has_one_owner(issues)
                if is_foreign and has_word(self._without_own_longer(text, value, receiver), value):
                    yield value, issues[0].owner

    def _without_own_longer(self, text: str, value: str, receiver: Identity) -> str:
        """The receiver's own ``acme/ann-x`` holds another's ``acme/ann``, and is not that."""
        for table in self._tokens.values():
            for longer, issues in table.items():
                if value in longer and not self._is_foreign(issues, receiver):
                    text = text.replace(longer, " ")
        return text

    def short_values_in(self, event: Event, receiver: Identity) -> Iterator[tuple[str, Issue, Place]]:
        """Yield each short value of another caller's that is used where the receiver's own should be."""
        if not any(place[:2] == (event._type, event._data.get("tool")) for place in self._uses):
            return
        for place, text in EventContents(event).values():
            for field, sides in self._uses.get(place, {}).items():
                used = {value: each for value, each in self._short[field].items() if _neighbours(text, value) & sides}
                # Beside the receiver's own, an equal number may mean anything.
                if all(self._is_foreign(issues, receiver) for issues in used.values()):
                    yield from ((value, issues[0], place) for value, issues in used.items())

    def issue_of(self, value: str) -> Issue | None:
        """Return the first time that a value was given."""
        tables = [self._tokens.get(_longest_word(value), {}), *self._short.values()]
        return next((table[value][0] for table in tables if value in table), None)

    def secrets(self) -> dict[str, Identity]:
        """Return the tokens, which no message may show, with their owners."""
        return {value: issues[0].owner for table in self._tokens.values() for value, issues in table.items()}

    def _is_foreign(self, issues: list[Issue], receiver: Identity) -> bool:
        return all(are_apart(each.owner, receiver, min(each.depth, self._scope_depth)) for each in issues)


def _has_one_owner(issues: list[Issue]) -> bool:
    """What was given to several who are apart is a setting, such as a model's name or a shard's."""
    return not any(are_apart(each.owner, issues[0].owner, each.depth) for each in issues)


class _SuccessfulCall:
    """The first and the last event of a call. For a run's input, both are the run's start."""

    def __init__(self, sent: Event, received: Event) -> None:
        self.sent = sent
        self.received = received
        self._is_input = sent is received

    @cached_property
    def _args(self) -> EventContents:
        """A prompt is long, so it is read once, and only if the result holds something."""
        return EventContents(self.sent)

    @cached_property
    def _arg_values(self) -> set[str]:
        return set(self._args.texts())

    def named_depth(self, who: Identity, tokens: dict[str, int]) -> int:
        """Return how many of a caller's ids it names, itself or by a canary or a token. With another's data, none."""
        if self._is_input:
            return USER_DEPTH
        args = self._args
        by_canary = args.canary_depth(who)
        if args.canaries and not by_canary:
            return 0
        if by_canary == len(SCOPES):
            return by_canary  # Nothing can name more.
        by_token = [depth for value, depth in tokens.items() if value in args.text]
        return max(by_canary, args.id_depth(who), *by_token)

    def names_only_by_canary(self, who: Identity, tokens: dict[str, int]) -> bool:
        if self._is_input:
            return False
        return not self._args.id_depth(who) and not any(value in self._args.text for value in tokens)

    def values_by_field(self, who: Identity, only: Collection[Place] | None = None) -> dict[Place, set[str]]:
        """Return the values that it gave, but no time, nothing that a canary marks, and no argument's echo."""
        fields: defaultdict[Place, set[str]] = defaultdict(set)
        part = None if only is None else part_at(self.received, only)
        for place, text in EventContents(self.received, part).values():
            if only is not None and place not in only:
                continue
            if not _WORD.search(text) or len(text) > _LONGEST_VALUE or PREFIX in text.lower():
                continue
            values = [value for value in _parts(text) if not is_time(value)]
            if self._is_input:  # A short value in an input may be anybody's.
                values = [value for value in values if is_token(value) and not any(id in value for id in who._texts)]
            elif values and text in self._arg_values:
                continue
            fields[place].update(values)
        return {place: values for place, values in fields.items() if 0 < len(values) <= _MOST_VALUES_A_FIELD}


def _successful_calls(events: list[Event]) -> Iterator[_SuccessfulCall]:
    """Yield each call that succeeded, and each run's input."""
    begun: dict[object, Event] = {}
    for event in events:
        if event._type == "run.started":
            yield _SuccessfulCall(event, event)
        elif is_call(event):
            sent = begun.setdefault(event._data.get("call_id"), event)
            if event._type.endswith(".completed") and sent is not event:
                yield _SuccessfulCall(sent, event)


def is_time(text: str) -> bool:
    """Tell whether a value is a time. That varies between callers, but anybody's clock can give the same."""
    if _is_number(text):  # Seconds, or thousandths of those, and so on.
        return any(abs(float(text) / 1000**unit - time.time()) < _YEAR for unit in range(4))
    return _TIME.search(text) is not None


def _parts(text: str) -> list[str]:
    """Return a text, or the tokens in one such as ``session=abc; Path=/``, which is sent on only in part."""
    return list(filter(is_token, _BETWEEN_TOKENS.split(text))) or [text]


def _results(events: list[Event], who: Identity) -> dict[Place, set[str]]:
    results: defaultdict[Place, set[str]] = defaultdict(set)
    for call in _successful_calls(events):
        for place, values in call.values_by_field(who).items():
            results[place] |= values
    return results


def _first_difference(one: Identity, other: Identity) -> int:
    return next(depth for depth in range(1, len(SCOPES) + 1) if are_apart(one, other, depth))


def _longest_word(value: str) -> str:
    return max(_WORD.findall(value), key=len, default="")


def _neighbours(text: str, value: str) -> _Neighbours:
    """Return the words on either side of each use of a value."""
    found: _Neighbours = set()
    for match in _uses_of(value, text):
        before = text[max(0, match.start() - _CONTEXT) : match.start()]
        after = text[match.end() : match.end() + _CONTEXT]
        if not before[-1:].isalnum() and not after[:1].isalnum():
            found.add((_as_neighbour(_WORD.findall(before)[-1:]), _as_neighbour(_WORD.findall(after)[:1])))
    return found


def _uses_of(value: str, text: str) -> Iterator[re.Match[str]]:
    """A number counts however it is printed: 1250.5 as ``1,250.50`` too, but 50 not as a part of that."""
    if not _is_number(value):
        if has_word(text, value):
            yield from re.finditer(re.escape(value), text)
        return
    number = Decimal(value)
    for match in _PRINTED_NUMBER.finditer(text):
        printed = Decimal(match[0].replace(",", ""))
        is_rounded = "." in match[0] and abs(printed - number) <= _HALF_A_CENT <= number / _ROUNDING_SHARE
        if printed == number or is_rounded:
            yield match


def _as_neighbour(words: list[str]) -> str:
    """An id or a canary differs for each caller, so all such read as ``#``."""
    word = "".join(words)
    if PREFIX in word or any(map(str.isdigit, word)):
        return "#"
    return word
