"""Compares an answer with the same agent's usual answers, word by word.

What is new in every run is masked: canaries, times, floats, and ids. So ``Refund r81723 sent`` is the same answer as
``Refund r90455 sent``. An id keeps its length, or the error code ``E4001`` would pass for any receipt.
Only an agent's own answers are compared, so nothing here rests on what a word means.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from .facts import Fact, Facts, facts_of, opened, without_times
from .handles import holds_a_canary
from .places import Place, leaves, without_positions

_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_TIME = r"(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d:?\d\d)?|\d{4}-\d\d-\d\d"
_FLOAT = re.compile(r"\d+\.\d+(?:e-?\d+)?|\d+e-\d+")
_SYMBOL = r"[^\x00-\x7f\s]"  # A tick or a cross may be all that tells two answers apart.
_WORD = re.compile(rf"(?P<uuid>{_UUID})|(?P<time>{_TIME})|(?P<float>{_FLOAT.pattern})|\w+|{_SYMBOL}")
_WORD_OR_SIGN = re.compile(rf"{_WORD.pattern}|\S")
_DURATION = re.compile(r"\b\d+(?:\.\d+)? ?(?:ms|s|secs?|seconds?)\b")
_AMOUNT = re.compile(r"\d{1,9}")  # A longer number is an id or a time.
_MOST_NUMBERS = 12  # A text's later numbers are compared together, so that one that keeps growing has no new pieces.
_SHORTEST_ID = 5
_MASK = "#"  # No word has it.


def words_of(answer: Any, callers_ids: Sequence[str] = ()) -> Facts:
    """Count the words of an answer's snapshot, each with its field. The caller's own ids are masked too."""
    words: Facts = Counter()
    for (field, value), count in facts_of(answer).items():
        for word in words_in(text_of(value), callers_ids):
            words[Fact(field, word)] += count
    return words


def words_in(text: str, callers_ids: Sequence[str] = ()) -> list[str]:
    """Return the words of a text, masked."""
    return [_masked(word, callers_ids) for word in _WORD.finditer(text)]


class Piece(NamedTuple):
    """What can differ on its own between two replies: a field, or a part of the text in one."""

    field: Place
    part: str | int | None = None
    """A word, or the position of a number among the text's numbers, or ``None`` for the whole field."""

    @property
    def whole(self) -> "Piece":
        """The field that it is in."""
        return Piece(self.field)


def differing_pieces(one: Facts, other: Facts) -> set[Piece]:
    """Return where two callers' replies differ by more than their canaries, long ids and times.

    A text is taken apart, or the row's number in ``#7 Buy milk (done)`` would hide the word that matters.
    """
    first = _count_pieces(one)
    second = _count_pieces(other)
    return {piece for piece, _ in (first - second) + (second - first)}


def _count_pieces(facts: Facts) -> Counter[tuple[Piece, Any]]:
    pieces: Counter[tuple[Piece, Any]] = Counter()
    for (place, value), count in without_times(facts).items():
        for each in _pieces_of(masked_place(place), value):
            pieces[each] += count
    return pieces


def _pieces_of(field: Place, value: Any) -> Iterator[tuple[Piece, Any]]:
    if not isinstance(value, str | bytes):
        yield Piece(field), value
        return
    words = [_unless_new(word) for word in _WORD_OR_SIGN.finditer(_DURATION.sub(_MASK, text_of(value)))]
    if len(words) <= 1:
        yield Piece(field), "".join(words)
        return
    position = 0
    for word in words:
        if any(map(str.isdigit, word)):
            position = min(position + 1, _MOST_NUMBERS)
            yield Piece(field, position), word
        else:
            yield Piece(field, word), word


def _unless_new(word: re.Match[str]) -> str:
    """Return a word, or the mask if it is new in every run. A number may be a balance, so it is kept."""
    if word["float"] or _AMOUNT.fullmatch(word[0]) or not _masked(word, ()).startswith(_MASK):
        return word[0]
    return _MASK


def masked_place(place: Place) -> Place:
    """Return a place with one mask for each key that is an id, however short."""
    return tuple(map(_masked_key, place))


def _masked_key(key: Any) -> Any:
    def mask(word: re.Match[str]) -> str:
        return _MASK if _masked(word, ()).startswith(_MASK) else word[0]

    if str(key).isdigit():
        return _MASK
    if isinstance(key, str):
        return _WORD.sub(mask, key)
    return key


def text_of(value: object) -> str:
    """Return one value of a snapshot as text."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(value)


def opened_leaves(value: Any, start: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Yield a snapshot's values with their places, in order, looking into JSON text."""
    for place, leaf in leaves(value):
        inside = opened(leaf)
        if inside is leaf:
            yield (*start, *place), leaf
        else:
            yield from opened_leaves(inside, (*start, *place))


def vocabulary_of(result: Any) -> set[str]:
    """Return the words of a call's result. A stream's items may each hold a word, or only a piece of one."""
    pieces: defaultdict[Place, list[str]] = defaultdict(list)
    for place, value in opened_leaves(result):
        if place[:1] != ("headers",):
            pieces[without_positions(place)].append(text_of(value))
    texts = (separator.join(each) for each in pieces.values() for separator in ("", " "))
    return {word for text in texts for word in words_in(text)}


def floats_in(facts: Facts) -> Facts:
    """Count the floats in a reply's facts, as they are written."""
    return Counter(Fact(field, number) for field, value in facts for number in _FLOAT.findall(text_of(value)))


def _masked(word: re.Match[str], callers_ids: Sequence[str]) -> str:
    text = word[0]
    if holds_a_canary(text):
        return f"{_MASK}canary"
    if word["time"] or word["float"]:
        return f"{_MASK}{word.lastgroup}"
    if any(each in text for each in callers_ids if len(each) >= _SHORTEST_ID):
        return f"{_MASK}caller"
    if word["uuid"] or (len(text) >= _SHORTEST_ID and any(map(str.isdigit, text))):
        return _MASK * len(text)
    return text


def is_masked(word: Fact) -> bool:
    """Tell whether a word stands for a canary, a time, a float or an id."""
    return str(word.value).startswith(_MASK)


def quote_words(words: Iterable[Fact], most: int = 8) -> str:
    """Return some words for a message, as ``'sent', an id``."""
    names = list(dict.fromkeys(map(_name_of, words)))
    if len(names) > most:
        names[most:] = ["and more"]
    return ", ".join(names)


def _name_of(word: Fact) -> str:
    if not is_masked(word):
        return repr(word.value)
    kind = str(word.value).lstrip(_MASK)
    return {"canary": "a canary", "time": "a time", "float": "a number"}.get(kind, "an id")


class UsualAnswers:
    """The answers that one turn gives when nothing goes wrong, each as :func:`words_of` counts it."""

    def __init__(self, answers: Iterable[Facts]) -> None:
        self.answers = list(answers)

    def has(self, answer: Facts) -> bool:
        """Tell whether an answer is the same as one of these."""
        return answer in self.answers

    def new_in(self, answer: Facts) -> list[Fact]:
        """Return the words of an answer that none of these has."""
        return [word for word in answer if not any(word in usual for usual in self.answers)]

    def repeated_in(self, answer: Facts) -> list[Fact]:
        """Return the words that an answer has more often than any of these."""
        return [word for word, count in answer.items() if all(count > usual[word] for usual in self.answers)]

    def missing_from(self, answer: Facts) -> list[Fact]:
        """Return the words that all of these have and an answer lacks. A masked word must be there as often."""
        missing = []
        for word in next(iter(self.answers), ()):
            needed = min(usual[word] for usual in self.answers)
            if not is_masked(word):
                needed = min(needed, 1)
            if answer[word] < needed:
                missing.append(word)
        return missing
