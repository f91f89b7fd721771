"""What a reply says, which of that is steady, and what has changed in it.

A *fact* is a field and its value, such as ``items.title`` and ``"Plans"``. List positions are left out, so a change of
order is no change. A field is *steady* if two readings agree on it and it holds no time. Say that a caller reads
``{"title": "Plans", "views": 1}``, and then the same with ``"views": 2``. If a third reading has another title,
something has changed it. If it has ``"views": 3``, nothing has.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

from ..._snapshot.values import Secret
from .places import Place, parts_of

_WORD_OF_A_NAME = re.compile(r"[A-Z]?[a-z]+\d*|[A-Z]+(?![a-z])\d*|\d+")
_TIME_WORDS = frozenset(
    {"accessed", "age", "ago", "at", "date", "duration", "elapsed", "expires", "latency", "modified", "ms", "now"}
    | {"seconds", "time", "timestamp", "took", "ts", "ttl", "updated", "uptime"}
)
_TIME_OF_DAY = re.compile(r"(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?")
_DEEPEST = 60


class Fact(NamedTuple):
    """One thing that a reply says."""

    field: Place
    value: Any


Facts: TypeAlias = Counter[Fact]


class Change(NamedTuple):
    """How a reply differs from what it steadily was. A field with a new value is in both lists."""

    lost: list[Fact]
    gained: list[Fact]

    def __bool__(self) -> bool:
        return bool(self.lost or self.gained)

    def fields(self) -> set[Place]:
        """Return the fields that have changed."""
        return {fact.field for fact in self.lost + self.gained}


def words_of_name(name: object) -> list[str]:
    """Return the words of ``createdAt``, ``created_at`` or ``Created-At``, in lower case."""
    return [word.lower() for word in _WORD_OF_A_NAME.findall(str(name))]


def opened(value: Any) -> Any:
    """Return the data in a text that is a JSON object or list, and any other value as it is."""
    if isinstance(value, Secret):
        return opened(value.value)
    if isinstance(value, str | bytes) and value.lstrip()[:1] in ("{", "[", b"{", b"["):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def facts_of(reply: Any, is_own: Callable[[Any], bool] | None = None) -> Facts:
    """Count the facts in the snapshot of a reply, looking into JSON text and leaving out a response's headers.

    With ``is_own``, only the records that directly hold such a value count, with all that is inside them. That leaves
    out what a reply says of the world at large, such as a total or other people's posts.
    """
    if isinstance(reply, dict) and {"status", "headers"} <= reply.keys():
        reply = {key: part for key, part in reply.items() if key != "headers"}
    return Counter(_facts(reply, (), is_own, 0))


def _facts(value: Any, field: Place, is_own: Callable[[Any], bool] | None, depth: int) -> Iterator[Fact]:
    value = opened(value)
    if isinstance(value, set | frozenset):
        value = list(value)
    if not isinstance(value, dict | list | tuple):
        if is_own is None or is_own(value):
            yield Fact(field, value if isinstance(value, str | bytes | int | float | None) else str(value))
        return
    if depth > _DEEPEST:
        return
    parts = {step: opened(part) for step, part in (parts_of(value) or {}).items()}
    is_record = isinstance(value, dict)
    if is_record and is_own is not None:
        plain_values = [part for part in parts.values() if not isinstance(part, dict | list | tuple)]
        if any(map(is_own, plain_values)):
            is_own = None
    for step, part in parts.items():
        if not is_record:
            yield from _facts(part, field, is_own, depth + 1)
        elif is_own is not None and is_own(step):  # A record that is filed under its id.
            yield from _facts(part, (*field, step), None, depth + 1)
        else:
            yield from _facts(part, (*field, step), is_own, depth + 1)


def without_times(facts: Facts) -> Facts:
    """Return facts with one mask for every time, since a clock changes those."""
    kept: Facts = Counter()
    for (field, value), count in facts.items():
        # By whole words, or "chat" would end in "at". A time that was empty and is now set is still a change.
        if field and value is not None and not _TIME_WORDS.isdisjoint(words_of_name(field[-1])):
            if not isinstance(value, bool):
                value = "<a time>"
        elif isinstance(value, int | float) and any(1.5e9 < value / scale < 3e9 for scale in (1, 1e3, 1e6, 1e9)):
            value = "<a time>"  # Since 1970, in seconds or in a fraction of them.
        elif isinstance(value, str):
            value = _TIME_OF_DAY.sub("<a time>", value)
        kept[Fact(field, value)] += count
    return kept


class SteadyFacts:
    """The facts on which two readings of one thing agree."""

    def __init__(self, first: Facts, second: Facts) -> None:
        first = without_times(first)
        self._facts = without_times(second)
        self.unsteady = {fact.field for fact in (first - self._facts) + (self._facts - first)}
        """The fields that change by themselves. A check may add to them."""

    def change_in(self, later: Facts) -> Change:
        """Return how a later reading differs, in the steady fields."""
        later = without_times(later)
        lost = [fact for fact in self._facts - later if fact.field not in self.unsteady]
        gained = [fact for fact in later - self._facts if fact.field not in self.unsteady]
        return Change(lost, gained)

    def accept(self, later: Facts) -> None:
        """Take a later reading as the one to compare with from now on."""
        self._facts = without_times(later)
