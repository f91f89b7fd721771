"""Finds the ids that an exchange gives, and chooses among them for a slot.

An id is filed under the *nouns* that it may stand for. The ``id`` in the reply to ``POST /notes/{id}/lines`` is most
likely a line's, and perhaps a note's. The slot ``line_id`` asks for a line, and so does the ``{id}`` after ``/lines``.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import unquote

from ..._identity import Identity
from ..replies.facts import opened
from ..replies.places import Place, without_positions
from . import names
from .marks import Mark, Marks
from .operations import Kind, Operation, nouns_in, shared_segments
from .steps import SENT_TEXT, Link, Slot, Standing, Step

LONG_ID = 8
"""From this length on, two equal ids are taken to name the same thing. Shorter ones may be two counters."""

_UUID = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
# A word with a digit, and the word before it: "Saved as mem_000012." or "Opened ticket #7".
_IN_PROSE = re.compile(r"(?:([A-Za-z]+)[\s:=#'\"(\[]+)?(?<![\w-])(?<!\d[.:])((?=[\w-]*\d)\w[\w-]*)(?![.:]\d)")
_LONGEST_ID = 200
_LONGEST_PROSE = 2000
_MOST_IDS = 2000
_DEEPEST = 10
_MOST_FOR_A_NOUN = 200
_LEAST_SCORE = 4.5  # Half a fit needs a little merit too.


class Found(NamedTuple):
    """A value in an exchange that could be an id."""

    field: Place
    value: Any
    key: str
    """The name that it goes by."""
    holder: str
    """The name of the record that it is in, if that has one."""
    beside: tuple[Mark, ...]
    """The canaries in the same record."""


def ids_in(data: Any, marks: Marks) -> list[Found]:
    """Return what could be an id in an exchange's ``body``, ``headers`` and ``request``."""
    found: list[Found] = []

    def walk(value: Any, place: Place, beside: tuple[Mark, ...]) -> None:
        value = opened(value)
        if len(found) > _MOST_IDS or len(place) > _DEEPEST:
            return
        if isinstance(value, dict):
            beside = tuple(mark for part in value.values() for mark in marks.in_value(part)) or beside
            for key, part in value.items():
                if isinstance(part, dict) and len(str(key)) >= LONG_ID and re.search(r"\d|^cnry", str(key)):
                    found.append(Found((*without_positions(place), "<key>"), key, "id", "", beside))
                else:
                    walk(part, (*place, key), beside)
        elif isinstance(value, list | tuple):
            for position, part in enumerate(value):
                walk(part, (*place, position), beside)
        elif isinstance(value, str | int) and not isinstance(value, bool) and value != "":
            found.extend(_ids_in_value(value, without_positions(place), beside, marks))

    walk(data, (), ())
    return found


def _ids_in_value(value: str | int, field: Place, beside: tuple[Mark, ...], marks: Marks) -> Iterator[Found]:
    text = str(value)
    named = [str(step) for step in field[1:] if names.noun_of(step) not in names.WRAPPERS]
    if field[0] == "request" and field[1] != "body":
        named = named[1:]  # The first is "path", "query", "header" or "cookie".
    key = named[-1] if named else ""
    holder = named[-2] if len(named) > 1 else ""
    is_one_word = len(text) <= _LONGEST_ID and not re.search(r"\s", text)
    is_named_so = names.is_id(key) or names.is_key(key) or key in ("email", "username")
    if is_one_word and "/" in text and (key == "location" or names.last_word(key) in names.ADDRESSES):
        *before, last = text.partition("?")[0].rstrip("/").split("/")
        if field[0] != "request" and before:
            yield Found((*field, "<last segment>"), unquote(last), "id", before[-1], beside)
    elif field[0] == "headers":
        if names.is_id(key) or _UUID.fullmatch(text):
            yield Found(field, value, key, "", beside)
    elif (is_named_so and len(text) <= _LONGEST_ID) or _UUID.fullmatch(text):
        yield Found(field, value, key, holder, beside)
        folder, _, last = text.rpartition("/")
        if folder and last and field[0] == "body" and names.last_word(key) == "path":
            # The service has renamed an upload, and a download takes only the new name.
            yield Found((*field, "<last segment>"), last, "file_name", holder, beside)
    elif field[0] == "request":
        yield Found((*field, SENT_TEXT), value, key, holder, beside)
    elif is_one_word and (not key or isinstance(value, str)) and re.fullmatch(r"(?=.*\d)[\w-]+", text):
        if not key or not marks.in_value(text):
            yield Found(field, value, key or "id", holder, beside or tuple(marks.in_value(text)))
    elif len(field) <= 2 and isinstance(value, str) and (not key or key in ("message", "text", "detail")):
        for line in text[:_LONGEST_PROSE].splitlines():
            words = [word for word in _IN_PROSE.finditer(line) if not marks.in_value(word[2])]
            for position, word in enumerate(words[:3]):
                yield Found((*field, f"<word {position}>"), word[2], "id", word[1] or "", tuple(marks.in_value(line)))


@dataclass(eq=False)
class KnownId:
    """An id that the scout has been given, and how another caller gets theirs."""

    step: Step
    found: Found
    nouns: dict[str, float]
    """How likely it is to stand for each."""
    standing: Standing | None
    """``None`` until another caller has been asked whether they get the same."""
    beside: str | None
    """If it is in a list, the operation that makes the item."""
    is_marked: bool

    def link(self, slot: Slot) -> Link:
        """Return the blank that stands for it."""
        standing = self.standing or Standing.COMMON
        if standing is Standing.PRIVATE and names.last_word(slot.name) in names.SECRETS:  # As in a signed URL.
            standing = Standing.CAPABILITY
        return Link(self.step, self.found.field, standing, self.beside, slot.type, self.is_marked)

    def fits(self, slot: Slot) -> bool:
        """Tell whether it has the type that a slot asks for."""
        text = str(self.found.value)
        if slot.type in ("integer", "number"):
            return text.isdigit()
        return not slot.is_uuid or _UUID.fullmatch(text) is not None


class IdPool:
    """The ids that the scout knows. Each is filed under the first request that gave it, and never under an echo."""

    def __init__(self) -> None:
        self._by_noun: defaultdict[str, list[KnownId]] = defaultdict(list)
        self._by_value: dict[tuple[str, str], KnownId] = {}
        self._fields: set[tuple[str, Place, str | None]] = set()
        self._made: list[KnownId] = []
        self._texts: defaultdict[str, dict[Step, Link]] = defaultdict(dict)
        self._alike: dict[str, tuple[int, list[tuple[str, float]]]] = {}

    def learn(self, step: Step, ids: list[Found], who: Identity) -> None:
        """File the ids of one exchange of the caller ``who``."""
        for found in sorted(ids, key=lambda found: not _own_marks(found, who)):
            if found.field[-1] == SENT_TEXT:
                of_the_text = Standing.PUBLISHED if step.is_published else Standing.PRIVATE
                self._texts[found.key].setdefault(step, Link(step, found.field, of_the_text))
                continue
            nouns = _nouns_of(found, step.operation, who)
            if not nouns:
                continue
            text = str(found.value)
            identity = ("" if len(text) >= LONG_ID else next(iter(nouns)), text)
            known = self._by_value.get(identity)
            if known is not None:
                self._file(known, {noun: min(weight, 0.9) for noun, weight in nouns.items() if noun not in known.nouns})
                continue
            beside = next((mark.step for mark in _own_marks(found, who)), None) if step.kind is Kind.READ else None
            standing = _standing_of(step, found, nouns, who, beside)
            known = KnownId(step, found, {}, standing, beside.key if beside else None, beside is not None)
            self._by_value[identity] = known
            if (step.key, found.field, known.beside) not in self._fields:  # One item stands for its whole list.
                self._fields.add((step.key, found.field, known.beside))
                self._file(known, nouns)
                if known.standing is Standing.PRIVATE and not names.is_key(found.key):
                    self._made.append(known)

    def _file(self, known: KnownId, nouns: dict[str, float]) -> None:
        known.nouns |= nouns
        for noun in nouns:
            self._by_noun[noun].append(known)

    def matches(self, operation: Operation, place: Place, slot: Slot) -> list[tuple[float, KnownId]]:
        """Return the ids whose nouns suit a slot's, the best first, each with how well from 0 to 1."""
        fits: dict[KnownId, float] = {}
        for wanted, weight in nouns_wanted(operation, place, slot).items():
            for noun, likeness in self._nouns_like(wanted):
                for known in self._by_noun[noun][-_MOST_FOR_A_NOUN:]:
                    if known.fits(slot):
                        fits[known] = max(weight * likeness * known.nouns[noun], fits.get(known, 0))
        scores = {known: 10 * fit + _merit(known, operation, slot) for known, fit in fits.items()}
        best_first = sorted(scores, key=scores.__getitem__, reverse=True)
        return [(fits[known], known) for known in best_first if scores[known] >= _LEAST_SCORE]

    def text_sent_as(self, name: str, operation: Operation) -> list[Link]:
        """Return the text that a write about the same kind of thing has sent in a field of this name, if one has."""
        links = self._texts[name].values()
        return [link for link in links if not set(link.source.operation.nouns).isdisjoint(operation.nouns)][:1]

    def _nouns_like(self, wanted: str) -> list[tuple[str, float]]:
        """Compare a noun with each other one only once, however often it is asked for."""
        compared, alike = self._alike.get(wanted, (0, []))
        if compared < len(self._by_noun):
            fresh = [(noun, names.likeness(wanted, noun)) for noun in list(self._by_noun)[compared:]]
            alike = alike + [pair for pair in fresh if pair[1]]
            self._alike[wanted] = len(self._by_noun), alike
        return alike

    def one_of_each_kind(self, operation: Operation, slot: Slot) -> list[KnownId]:
        """Return an id of each kind of thing that the caller has made, for a slot whose name is no help."""
        initials = {word[0] for word in names.words(slot.name)}

        def promise(known: KnownId) -> float:
            noun = next(iter(known.nouns))
            is_container = noun in ("kb", "knowledge", "knowledge_base", "collection", "file", "document", "dataset")
            return shared_segments(known.step.operation, operation) + (noun[0] in initials) + is_container

        kinds: dict[str, KnownId] = {}
        for known in self._made[-_MOST_FOR_A_NOUN:]:
            if known.fits(slot):
                kinds.setdefault(next(iter(known.nouns)), known)
        return sorted(kinds.values(), key=promise, reverse=True)


def nouns_wanted(operation: Operation, place: Place, slot: Slot) -> dict[str, float]:
    """Return what a slot may be asking for, and how likely each is."""
    own = names.noun_of(slot.name)
    if own in names.PEOPLE or own == "email":
        return {"user": 1}
    around = operation.nouns
    if place[0] == "path":
        position = next(at for at, segment in enumerate(operation.segments) if f"{{{slot.name}}}" in segment)
        around = nouns_in([segment for segment in operation.segments[:position] if "{" not in segment])
    elif holders := [step for step in place[1:-1] if isinstance(step, str) and step != slot.name]:
        around = (names.noun_of(holders[-1]), *around)
    wanted = {}
    if own and own not in names.WRAPPERS:
        wanted[own] = 1.0
    # Beside a name of its own, the path says little of a field, unless that is one such as parent_id.
    if not wanted or place[0] == "path" or own in ("parent", "source", "from", "target", "to", "original"):
        for noun, weight in zip(around, (0.9 if wanted else 1.0, 0.5), strict=False):
            wanted.setdefault(noun, weight)
    if _is_a_telling_key(slot.name):
        wanted.setdefault(names.last_word(slot.name), 1.0)
    return wanted


def _own_marks(found: Found, who: Identity) -> list[Mark]:
    own = [mark for mark in found.beside if mark.owner == who]
    return [mark for mark in own if mark.step is None or not mark.step.operation.makes_or_enters_an_account]


def _nouns_of(found: Found, operation: Operation, who: Identity) -> dict[str, float]:
    """Return what an id may stand for, the likeliest first."""
    own = names.noun_of(found.key)
    is_about_the_caller = operation.kind is Kind.READ and "".join(operation.nouns[:1]) in names.OWN_ACCOUNT
    if own in names.PEOPLE or found.value == who.user_id or (is_about_the_caller and own == "email"):
        return {"user": 1}
    if own in ("request", "correlation") and (operation.kind is Kind.READ or found.field[0] == "headers"):
        return {}
    if own and _is_a_telling_key(found.key):
        return {own: 1, names.last_word(found.key): 0.6}
    if own:
        return {own: 1}
    holder = names.noun_of(found.holder)
    if holder in names.PEOPLE or (is_about_the_caller and not holder):
        return {"user": 1}
    nouns = {}
    weights = [1.0, 0.7, 0.4]
    is_prose = str(found.field[-1]).startswith("<word")
    if holder and not is_prose:
        nouns[holder] = 1.0
        weights = [0.4]
    for noun, weight in zip(operation.nouns, weights, strict=False):
        nouns.setdefault(noun, weight)
    if holder and is_prose:
        nouns.setdefault(holder, 0.8)
    if prefix := re.match(r"([a-z]{2,12})[_-]", str(found.value)):  # As in mem_000012.
        nouns.setdefault(prefix[1], 0.8)
    if _is_a_telling_key(found.key):
        nouns.setdefault(names.last_word(found.key), 0.6)
    return nouns or {"thing": 0.5}


def _is_a_telling_key(name: str) -> bool:
    """Few things have a ``token`` or a ``slug``, so the word alone may tell which is meant. Most have a name."""
    return names.is_key(name) and names.last_word(name) != "name"


def _standing_of(
    step: Step, found: Found, nouns: dict[str, float], who: Identity, beside: Step | None
) -> Standing | None:
    is_read = step.kind is Kind.READ
    if "user" in nouns and nouns["user"] == 1:
        is_own = not is_read or who.user_id in str(found.value) or _own_marks(found, who)
        return Standing.PERSON if is_own else None
    maker = beside or step
    if maker.shares or not names.CAPABILITIES.isdisjoint(names.words(found.key)):
        return Standing.CAPABILITY
    if maker.is_published:
        return Standing.PUBLISHED
    is_inside_own_thing = any(link.standing is Standing.PRIVATE for link in step.links)
    if not is_read or _own_marks(found, who) or is_inside_own_thing:
        return Standing.PRIVATE
    return None


def _merit(known: KnownId, operation: Operation, slot: Slot) -> float:
    """Rank ids whose nouns fit equally well."""
    key = known.found.key
    merit = min(shared_segments(known.step.operation, operation), 4) * 0.5 - len(known.found.field) * 0.2
    if known.step.kind is not Kind.READ:
        merit += 2 + known.step.writes_text - len(known.step.links)  # A note is better than a copy of one.
    if names.words(key) == names.words(slot.name):
        merit += 1
    if names.is_key(slot.name) or slot.name in ("email", "username"):
        merit += 3 if names.last_word(key) == names.last_word(slot.name) else 0
    elif names.is_key(key) or key in ("email", "username"):
        merit -= 5  # A name will seldom do for an id.
    return merit
