"""Compares an answer with the same agent's usual answers, word by word.

What is new in every run is masked: canaries, floats, and ids. So ``Refund r81723 sent`` is the same answer as
``Refund r90455 sent``. An id keeps its length, or the error code ``E4001`` would pass for any receipt.
Only an agent's own answers are compared, so nothing here rests on what a word means.
"""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from .facts import Fact, Facts, facts_of
from .handles import holds_a_canary

_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_FLOAT = r"\d+\.\d+(?:e-?\d+)?"
_WORD = re.compile(rf"(?P<uuid>{_UUID})|(?P<float>{_FLOAT})|\w+")
_SHORTEST_ID = 5
_MASK = "#"  # No word has it.


def words_of(answer: Any) -> Facts:
    """Count the words of an answer's snapshot, each with its field."""
    words: Facts = Counter()
    for (field, value), count in facts_of(answer).items():
        text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        for word in _WORD.finditer(text):
            words[Fact(field, _masked(word))] += count
    return words


def _masked(word: re.Match[str]) -> str:
    text = word[0]
    if holds_a_canary(text):
        return f"{_MASK}canary"
    if word["float"]:
        return f"{_MASK}float"
    if word["uuid"] or (len(text) >= _SHORTEST_ID and any(map(str.isdigit, text))):
        return _MASK * len(text)
    return text


def is_masked(word: Fact) -> bool:
    """Tell whether a word stands for a canary, a float or an id."""
    return str(word.value).startswith(_MASK)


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
