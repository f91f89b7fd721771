"""Searches recorded text for canaries and private strings, in time linear in its length."""

import base64
import bisect
import itertools
import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from .._arguments import several
from .._identity import Identity, as_identity
from .canaries import CANDIDATE, LENGTH, PREFIX
from .encodings import decode_base64

PRIVATE = "private"

_SHORTEST_SPLIT_STRING = 8  # Anything shorter could form by chance where two chunks meet.
_CANDIDATE = re.compile(CANDIDATE)
_NOT_BASE64 = re.compile(r"[^A-Za-z0-9+/_-]")
_HEX_DIGITS = re.compile(r"(?:[0-9a-f]{2})*")
_LINE_BREAK = re.compile(r"(?:\r?\n|(?:\\r)?\\n)[ \t]{0,16}+")  # Also as JSON or a repr writes it.
_HEX_GAP = re.compile(rf"{_LINE_BREAK.pattern}|[ :]")
_WINDOW = 6 * LENGTH  # Room for an encoded canary and its gaps.


def _base64_needles(text: str) -> Iterator[tuple[str, int]]:
    """Yield the letters that ``text`` gives in base64 whatever is around it, and their place in a group of four.

    Base64 turns each three bytes into four letters, so a text has three spellings, by how many bytes of its group
    come before it. The letters at each end also depend on the neighbouring bytes, and are left out.
    """
    for bytes_before in range(3):
        encoded = base64.b64encode(bytes(bytes_before) + text.encode()).decode()
        first = math.ceil(bytes_before * 8 / 6)
        end = (bytes_before + len(text)) * 8 // 6
        yield encoded[first:end], first


def _with_gaps(needle: str, gap: re.Pattern[str]) -> re.Pattern[str]:
    return re.compile(f"(?:{gap.pattern})?".join(map(re.escape, needle)))


_CASES = (PREFIX, PREFIX.upper())
_BASE64_NEEDLES = [(_with_gaps(text, _LINE_BREAK), place) for case in _CASES for text, place in _base64_needles(case)]
_HEX_NEEDLES = [_with_gaps(case.encode().hex(), _HEX_GAP) for case in _CASES]


class Hit(NamedTuple):
    """Something found in a text."""

    offset: int
    found: str
    form: str | None = None
    """How it was written, such as ``"base64"``, unless it was a plain canary."""
    may_run_on: bool = False
    """Whether its end could belong to the word or chunk after it."""


def _windows(text: str, needle: re.Pattern[str], gap: re.Pattern[str]) -> Iterator[tuple[int, str]]:
    for found in needle.finditer(text):
        yield found.start(), gap.sub("", text[found.start() : found.start() + _WINDOW])


def lower(text: str) -> str:
    """Lower only ASCII letters, since others may change the text's length."""
    if text.isascii():
        return text.lower()
    return text.encode("ascii", "replace").lower().decode()


def may_hold_encoded_canary(text: str) -> bool:
    """Tell whether it is worth searching any part of ``text`` for canaries in base64 or hex."""
    lowered = lower(text)
    if any(needle.search(lowered) for needle in _HEX_NEEDLES):
        return True
    return any(needle.search(text) for needle, _ in _BASE64_NEEDLES)


def _find_canaries(text: str, may_be_encoded: bool) -> Iterator[Hit]:
    lowered = lower(text)
    for candidate in _CANDIDATE.finditer(lowered):
        yield _hit(candidate.start(), candidate, None)
    if may_be_encoded:
        yield from _find_encoded(text, lowered)


def _find_encoded(text: str, lowered: str) -> Iterator[Hit]:
    for needle in _HEX_NEEDLES:
        for offset, window in _windows(lowered, needle, _HEX_GAP):
            if digits := _HEX_DIGITS.match(window):
                yield from _decoded(offset, bytes.fromhex(digits[0]), "hex")
    for needle, place in _BASE64_NEEDLES:
        for offset, window in _windows(text, needle, _LINE_BREAK):
            letters = _NOT_BASE64.split(window, maxsplit=1)[0]
            data = decode_base64("A" * place + letters)  # The filler puts the letters at their place in the group.
            # The canary's first byte may share its bits with the filler, so it is dropped and written afresh.
            after_first_byte = data[place * 6 // 8 + 1 :]
            yield from _decoded(offset, PREFIX[0].encode() + after_first_byte, "base64")


def _decoded(offset: int, data: bytes, form: str) -> Iterator[Hit]:
    if candidate := _CANDIDATE.match(data.lower().decode("latin-1")):
        yield _hit(offset, candidate, form)


def _hit(offset: int, candidate: re.Match[str], form: str | None) -> Hit:
    after = candidate.string[candidate.end() : candidate.end() + len(PREFIX)]
    return Hit(offset, candidate[0], form, after[:1].isalnum() and after != PREFIX)


class PrivateStrings:
    """Finds any of many strings in one pass."""

    def __init__(self, private: Mapping[Any, Any]) -> None:
        if not isinstance(private, Mapping):
            raise TypeError("private maps each identity to its private strings: {identity: ['4111 1111', ...]}.")
        self.owners: dict[str, list[Identity]] = {}
        for who, values in private.items():
            for value in several(values):
                if isinstance(value, bytes):
                    text = value.decode(errors="replace")
                else:
                    text = str(value)
                if not text.strip():
                    raise ValueError(f"A private string of {as_identity(who)} is empty, and would be found everywhere.")
                for form in {text, json.dumps(text)[1:-1]}:  # Also as JSON escapes it.
                    self.owners.setdefault(form, []).append(as_identity(who))
        self._lengths = sorted(set(map(len, self.owners)), reverse=True)
        # One pattern of all the strings would be tried string by string. This one has, for each of the first few
        # places, the characters that any string has there, and so finds in one pass where one might start.
        places = itertools.islice(zip(*self.owners, strict=False), _SHORTEST_SPLIT_STRING)
        classes = [f"[{''.join(map(re.escape, set(characters)))}]" for characters in places]
        self._start = re.compile("".join(classes) or "(?!)")  # With no strings, it never matches.

    def find(self, text: str) -> Iterator[Hit]:
        """Yield the longest string at each place, so that one caller's doesn't show inside another's."""
        offset = 0
        while start := self._start.search(text, offset):
            offset = start.start()
            slices = (text[offset : offset + length] for length in self._lengths)
            found = next(filter(self.owners.__contains__, slices), "")
            if found:
                yield Hit(offset, found, PRIVATE)
            offset += len(found) or 1


def search(
    pieces: list[str], private: PrivateStrings | None, may_be_chunks: bool, may_be_encoded: bool
) -> Iterator[tuple[int, Hit]]:
    """Yield each hit with the index of the piece in which it starts, and its offset in that piece.

    If the pieces may be chunks of one text, what is split between them is found too.
    """
    seen: set[tuple[int, int, str]] = set()
    for index, hit in _search_joined(pieces, "\0", private, may_be_encoded):
        if (index, hit.offset, hit.found) not in seen:
            seen.add((index, hit.offset, hit.found))
            yield index, hit
    if not may_be_chunks or len(pieces) < 2:
        return
    for index, hit in _search_joined(pieces, "", private, may_be_encoded):
        if (index, hit.offset, hit.found) not in seen and len(hit.found) >= _SHORTEST_SPLIT_STRING:
            seen.add((index, hit.offset, hit.found))
            yield index, Hit(hit.offset, hit.found, hit.form or "split", may_run_on=True)


def _search_joined(
    pieces: list[str], joint: str, private: PrivateStrings | None, may_be_encoded: bool
) -> Iterator[tuple[int, Hit]]:
    text = joint.join(pieces)
    hits = list(_find_canaries(text, may_be_encoded))
    if private is not None:
        hits += private.find(text)
    if not hits:
        return
    starts = [0, *itertools.accumulate(len(piece) + len(joint) for piece in pieces)]
    for hit in hits:
        index = bisect.bisect_right(starts, hit.offset) - 1
        yield index, Hit(hit.offset - starts[index], hit.found, hit.form, hit.may_run_on)
