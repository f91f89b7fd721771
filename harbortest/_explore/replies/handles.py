"""Finds the ids in a request, and swaps them for another caller's.

Two callers who do the same thing send requests that are alike but for what is their own. So a *handle* is a pair of
words that differ at the same place in the two. With B's ``GET /notes/8/lines/31`` and A's ``GET /notes/7/lines/30``,
the handles are 8 for 7 and 31 for 30. It doesn't matter where a value came from: a reply, the client or a fixture.

A handle is swapped only where it was found. Otherwise an id of ``1`` would replace every 1 in the request.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

from ..._snapshot.values import CANARY_PREFIX
from .places import Place, leaves, replaced, value_at

T = TypeVar("T")

_WORD = re.compile(r"([A-Za-z0-9_.~+-]+)")
_SHORTEST_RANDOM_ID = 16
_MORE_DIGITS = "9071"


class Spot(NamedTuple):
    """Where a handle is in a request."""

    place: Place
    piece: int | None = None
    """Which piece of the text there, or ``None`` for the whole value."""


class Handle(NamedTuple):
    """A value in a caller's request, and what another caller sends in its stead."""

    own: Any
    other: Any
    spots: tuple[Spot, ...]


def holds_a_canary(text: str) -> bool:
    """Tell whether a word is a caller's private text, which is no id."""
    return CANARY_PREFIX in text.lower()


def find_handles(own: Any, other: Any, is_no_handle: Callable[[str], bool] = holds_a_canary) -> list[Handle]:
    """Return the handles of the request ``own``, given another caller's like request, in their order.

    ``is_no_handle`` picks out the words that differ for another reason, such as a canary or the caller's own name.
    """
    others = dict(leaves(other))
    spots: dict[tuple[Any, Any], list[Spot]] = {}
    for place, value in leaves(own):
        for piece, own_word, other_word in _differences(value, others.get(place)):
            if not is_no_handle(str(own_word)) and not is_no_handle(str(other_word)):
                # By their text, so that the 7 in a URL and the 7 in a body are one handle.
                spots.setdefault((str(own_word), str(other_word)), []).append(Spot(place, piece))
    return [Handle(own_word, other_word, tuple(found)) for (own_word, other_word), found in spots.items()]


def _differences(own: Any, other: Any) -> Iterator[tuple[int | None, Any, Any]]:
    if type(own) is not type(other) or isinstance(own, bool):
        return
    if isinstance(own, int | UUID) and own != other:
        yield None, own, other
    elif isinstance(own, str | bytes):
        own_pieces = _pieces(own)
        other_pieces = _pieces(other)
        if len(own_pieces) != len(other_pieces):  # They are different texts, and no word answers to another.
            return
        for piece in range(1, len(own_pieces), 2):
            if own_pieces[piece] != other_pieces[piece]:
                yield piece, own_pieces[piece], other_pieces[piece]


def _pieces(text: str | bytes) -> list[str]:
    """Return a text cut up, with its words at the odd positions and what lies between them at the even ones."""
    if isinstance(text, bytes):
        text = text.decode("latin-1")
    return _WORD.split(text)


def word_before(request: Any, spot: Spot) -> str:
    """Return the word before a handle in its text, such as a cookie's name, or an empty one if there is none."""
    if spot.piece is None or spot.piece == 1:
        return ""
    return _pieces(value_at(request, spot.place))[spot.piece - 2]


def swapped(request: T, handles: Iterable[Handle]) -> T:
    """Return a copy of a request with the other caller's value for each of ``handles``."""
    new_values: dict[Place, Any] = {}
    for handle in handles:
        for place, piece in handle.spots:
            value = new_values.get(place, value_at(request, place))
            new_values[place] = _with_word(value, piece, handle.other)
    result: T = replaced(request, new_values)
    return result


def _with_word(value: Any, piece: int | None, word: Any) -> Any:
    if piece is None:
        if isinstance(value, int | UUID) and isinstance(word, str) and _can_be(type(value), word):
            return type(value)(word)
        return word
    pieces = _pieces(value)
    pieces[piece] = str(word)
    text = "".join(pieces)
    if isinstance(value, bytes):
        return text.encode("latin-1")
    return text


def _can_be(kind: Callable[[str], object], word: str) -> bool:
    try:
        kind(word)
    except ValueError:
        return False
    return True


def made_up_like(word: str) -> str:
    """Return a word of the same form as an id, which is unlikely to be anybody's."""
    last_digit = re.search(r"\d(?=\D*$)", word)
    if last_digit is None:
        return word + _MORE_DIGITS
    if len(word) < _SHORTEST_RANDOM_ID:  # The next number may be in use.
        digits = last_digit[0] + _MORE_DIGITS
    else:  # It keeps its length, as a UUID must.
        digits = str((int(last_digit[0]) + 5) % 10)
    return word[: last_digit.start()] + digits + word[last_digit.end() :]


def each_then_all(handles: Sequence[T]) -> list[tuple[T, ...]]:
    """Return the sets of handles that are worth swapping: each alone, and then all at once.

    One alone finds a service that checks the folder and not the file in it. All find one that checks only that they
    belong together.
    """
    choices: list[tuple[T, ...]] = [(handle,) for handle in handles]
    if len(handles) > 1:
        choices.append(tuple(handles))
    return choices
