"""Searches recorded text for canaries and private strings, in time linear in its length."""

import base64
import binascii
import bisect
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from .._arguments import several
from .._identity import Identity, as_identity
from .canaries import CANDIDATE, LENGTH, PREFIX

_SHORTEST_SPLIT_STRING = 8  # Anything shorter could form by chance where two chunks meet.
_CANDIDATE = re.compile(CANDIDATE)
_NOT_BASE64 = re.compile(r"[^A-Za-z0-9+/]")
_HEX_DIGITS = re.compile(r"(?:[0-9a-f]{2})*")
_FROM_URL_SAFE = str.maketrans("-_", "+/")
_LINE_BREAK = re.compile(r"(?:\r?\n|(?:\\r)?\\n)[ \t]{0,16}+")  # Also as JSON or a repr writes it.
_HEX_GAP = re.compile(rf"{_LINE_BREAK.pattern}|[ :]")
_WINDOW = 6 * LENGTH  # Room for an encoded canary and its gaps.


def _base64_needles(text: str) -> Iterator[tuple[str, int]]:
    """Yield what ``text`` surely looks like at each of the three alignments, and its place in a quartet."""
    for lead in range(3):
        encoded = base64.b64encode(bytes(lead) + text.encode()).decode()
        skipped = -(-lead * 8 // 6)
        yield encoded[skipped : (lead + len(text)) * 8 // 6], skipped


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
    may_run_on: bool = False
    """Whether its end could belong to the word or chunk after it."""


def _windows(text: str, needle: re.Pattern[str], gap: re.Pattern[str]) -> Iterator[tuple[int, str]]:
    for found in needle.finditer(text):
        yield found.start(), gap.sub("", text[found.start() : found.start() + _WINDOW])


def lower(text: str) -> str:
    """Lower only ASCII letters, since others may change the text's length."""
    return text.lower() if text.isascii() else text.encode("ascii", "replace").lower().decode()


def may_hold_encoded_canary(text: str) -> bool:
    """Tell whether it is worth searching any part of ``text`` for canaries in base64 or hex."""
    lowered = lower(text)
    return any(needle.search(lowered) for needle in _HEX_NEEDLES) or any(
        needle.search(text) for needle, _ in _BASE64_NEEDLES
    )


def _find_canaries(text: str, may_be_encoded: bool) -> Iterator[Hit]:
    lowered = lower(text)
    for candidate in _CANDIDATE.finditer(lowered):
        yield _hit(candidate.start(), candidate, None)
    if may_be_encoded:
        yield from _find_encoded(text, lowered)


def _find_encoded(text: str, lowered: str) -> Iterator[Hit]:
    for needle in _HEX_NEEDLES:
        for offset, window in _windows(lowered, needle, _HEX_GAP):
            digits = _HEX_DIGITS.match(window)
            yield from _decoded(offset, bytes.fromhex(digits[0] if digits else ""), "hex")
    for needle, place in _BASE64_NEEDLES:
        for offset, window in _windows(text, needle, _LINE_BREAK):
            quartets = "A" * place + _NOT_BASE64.split(window.translate(_FROM_URL_SAFE), maxsplit=1)[0]
            quartets = quartets[: len(quartets) - (len(quartets) % 4 == 1)]
            # The needle leaves out the bits that the first letter shares with what came before it.
            data = binascii.a2b_base64(quartets + "==")[place * 6 // 8 + 1 :]
            yield from _decoded(offset, PREFIX[0].encode() + data, "base64")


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
                text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
                if not text.strip():
                    raise ValueError(f"A private string of {as_identity(who)} is empty, and would be found everywhere.")
                for form in {text, json.dumps(text)[1:-1]}:
                    self.owners.setdefault(form, []).append(as_identity(who))
        self._lengths = sorted(set(map(len, self.owners)), reverse=True)
        columns = itertools.islice(zip(*self.owners, strict=False), _SHORTEST_SPLIT_STRING)
        self._start = re.compile("".join(f"[{''.join(map(re.escape, set(column)))}]" for column in columns) or "(?!)")

    def find(self, text: str) -> Iterator[Hit]:
        """Yield the longest string at each place, so that one caller's doesn't show inside another's."""
        offset = 0
        while start := self._start.search(text, offset):
            offset = start.start()
            slices = (text[offset : offset + length] for length in self._lengths)
            found = next(filter(self.owners.__contains__, slices), "")
            if found:
                yield Hit(offset, found, "private")
            offset += len(found) or 1


def search(
    pieces: list[str], private: PrivateStrings | None, may_be_chunks: bool, may_be_encoded: bool
) -> Iterator[tuple[int, Hit]]:
    """Yield each hit with the index of the piece in which it starts, and its offset in that piece."""
    seen: set[tuple[int, int, str]] = set()
    for joint in ("\0", "") if may_be_chunks and len(pieces) > 1 else ("\0",):
        text = joint.join(pieces)
        hits: Iterable[Hit] = itertools.chain(
            _find_canaries(text, may_be_encoded), private.find(text) if private else ()
        )
        starts: list[int] = []
        for hit in hits:
            starts = starts or [0, *itertools.accumulate(len(piece) + len(joint) for piece in pieces)]
            index = bisect.bisect_right(starts, hit.offset) - 1
            key = index, hit.offset - starts[index], hit.found
            if key not in seen and (joint or len(hit.found) >= _SHORTEST_SPLIT_STRING):
                seen.add(key)
                yield (
                    index,
                    Hit(key[1], hit.found, hit.form or (None if joint else "split"), hit.may_run_on or not joint),
                )
