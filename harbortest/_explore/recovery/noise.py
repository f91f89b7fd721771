"""What differs between two answers to the very same visit, and so tells a client nothing.

Long ids and times are masked by their looks. A database's row number, a latency in milliseconds and a token made of
letters aren't. But if A's first visit gets ``{"id": 7}`` in one trial and ``{"id": 10}`` in the next, then
``{"id": 13}`` is the same answer again. ``{"id": 0}``, ``{"id": -1}`` and ``{"id": None}`` are still news.
"""

from collections import Counter, defaultdict

from ..replies.facts import Fact, Facts
from ..replies.places import Place
from .turns import Turn

_SHORTEST_TOKEN = 8
_ANY_NUMBER = "#number"


class Noise:
    """It is learnt from the usual turns that have one place in the conversation."""

    def __init__(self, usual: list[Turn]) -> None:
        self._fields_with_numbers: set[Place] = set()
        self._token_lengths: dict[Place, int] = {}
        by_visit = defaultdict(list)
        for turn in usual:
            by_visit[turn.visit].append(turn)
        for first, *others in by_visit.values():
            for other in others:
                differing = (first.words - other.words) + (other.words - first.words)
                self._fields_with_numbers.update(word.field for word in differing if _is_a_number(word))
        self._steady = set.intersection(*(set(turn.words) for turn in usual))
        """A number that every answer has, such as a count beside the id, is no noise."""
        self._learn_tokens(usual)

    def _learn_tokens(self, usual: list[Turn]) -> None:
        values = defaultdict(list)
        for turn in usual:
            for field, value in turn.facts.elements():
                values[field].append(value)
        for field, found in values.items():
            lengths = set(map(_length_as_a_token, found))
            is_always_new = len(set(found)) == len(found) >= len(usual)
            if is_always_new and len(lengths) == 1 and min(lengths) >= _SHORTEST_TOKEN:
                self._token_lengths[field] = min(lengths)

    def taken_out_of(self, turn: Turn, words: Facts) -> Facts:
        """Return the words of a turn's answer with one mask for each number that varies, and without its tokens."""
        negative = {field for field, value in turn.facts if isinstance(value, int) and value < 0}
        tokens = {field for field, value in turn.facts if _length_as_a_token(value) == self._token_lengths.get(field)}
        kept: Facts = Counter()
        for word, count in words.items():
            if word.field in self._fields_with_numbers - negative and _is_a_number(word) and word not in self._steady:
                word = Fact(word.field, _ANY_NUMBER)
            if word.field not in tokens:
                kept[word] += count
        return kept


def _is_a_number(word: Fact) -> bool:
    return str(word.value).isdigit() and word.value != "0"


def _length_as_a_token(value: object) -> int:
    if isinstance(value, str) and value.replace("-", "").replace("_", "").isalnum():
        return len(value)
    return 0
