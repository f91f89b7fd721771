"""Finds the text that bytes and base64 carry."""

import base64
import codecs
import re
from collections.abc import Iterator

from .._snapshot.compression import expand, is_compressed
from .._snapshot.values import Unread

# How gzip, zip, bzip2, xz, Zstandard and zlib start in base64, and gzip in hex.
_STARTS = ("H4sI", "UEsDB", "Qlpo", "/Td6W", "_Td6W", "KLUv", "eA", "eF", "eJ", "eN", "1f8b08")
_BREAK = r"\r?\n|(?:\\r)?\\n"  # Also as JSON or a repr writes it.
_PACKED = re.compile(
    rf"(?:{'|'.join(f'{start}(?<![A-Za-z0-9+].{{{len(start)}}})' for start in _STARTS)})"
    rf"[\w+/-]{{16,}}+(?:(?:{_BREAK})[\w+/-]++)*+",
    re.ASCII,
)
_BASE64 = re.compile(r"(?:[\w+/-]{4})*+(?:[\w+/-]{2}==|[\w+/-]{3}=)?", re.ASCII)


def as_text(data: bytes) -> str:
    """Return the text in bytes, which may be compressed."""
    expanded = expand(data)
    if isinstance(expanded, bytes):
        data = expanded
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    return data.decode(errors="replace")


def decode_base64(letters: str) -> bytes:
    """Decode a stretch of base64, in either alphabet, that has been cut out of a text without its padding."""
    if len(letters) % 4 == 1:  # One letter left over is no byte, and belongs to the text that follows.
        letters = letters[:-1]
    return base64.urlsafe_b64decode(letters + "==")


def from_base64(pieces: list[str]) -> list[str] | None:
    """Return the text in each piece, if they are all text in base64, as a stream's tokens may be."""
    try:
        if all(map(_BASE64.fullmatch, pieces)):
            return [base64.urlsafe_b64decode(piece).decode() for piece in pieces]
    except UnicodeDecodeError:
        pass
    return None


def packed_in(text: str) -> Iterator[tuple[int, bytes | Unread]]:
    """Yield the offset and the contents of each stretch of compressed data in a text, such as an attachment."""
    for found in _PACKED.finditer(text):
        letters = re.sub(_BREAK, "", found[0])
        try:
            if letters.startswith("1f8b08"):
                data = bytes.fromhex(letters)
            else:
                data = decode_base64(letters)
        except ValueError:
            continue
        if is_compressed(data) and (expanded := expand(data)) != data:
            yield found.start(), expanded
