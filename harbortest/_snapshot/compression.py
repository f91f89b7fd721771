"""Expands compressed bytes, which it knows by their first bytes, to a bounded size."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable

from .values import Unread

# Text seldom shrinks to less than a fiftieth. The bound keeps the cost linear in what was recorded.
_GREATEST_RATIO = 200
_ALWAYS_ALLOWED = 4 * 2**20
_NEVER_ALLOWED = 64 * 2**20
_MOST_LAYERS = 3
_ZSTANDARD = b"\x28\xb5\x2f\xfd"


def _unzip(data: bytes, most: int) -> bytes:
    found = bytearray()
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in archive.infolist():
            with archive.open(member) as file:
                found += member.filename.encode() + b"\n" + file.read(max(most - len(found), 0)) + b"\n"
    return bytes(found)


def _inflate(data: bytes, most: int) -> bytes:
    return zlib.decompressobj().decompress(data, most)


def _gunzip(data: bytes, most: int) -> bytes:
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(data)).read(most)
    except EOFError:  # A stream that was cut short still has its start.
        return zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(data, most)


_FORMATS: dict[bytes, Callable[[bytes, int], bytes]] = {
    b"\x1f\x8b\x08": _gunzip,
    b"BZh": lambda data, most: bz2.BZ2File(io.BytesIO(data)).read(most),
    b"\xfd7zXZ\x00": lambda data, most: lzma.LZMAFile(io.BytesIO(data)).read(most),  # noqa: SIM115
    b"PK\x03\x04": _unzip,
    **dict.fromkeys((b"x\x01", b"x^", b"x\x9c", b"x\xda"), _inflate),
}
_STARTS = (*_FORMATS, _ZSTANDARD)


def is_compressed(data: bytes) -> bool:
    """Tell whether ``data`` starts as a compressed format does."""
    return data.startswith(_STARTS)


def expand(data: bytes) -> bytes | Unread:
    """Return what ``data`` holds if it is compressed, and otherwise ``data``."""
    most = min(max(len(data) * _GREATEST_RATIO, _ALWAYS_ALLOWED), _NEVER_ALLOWED)
    for _ in range(_MOST_LAYERS):
        if not is_compressed(data):
            return data
        if data.startswith(_ZSTANDARD):
            return compressed_with("Zstandard")
        decompress = next(function for start, function in _FORMATS.items() if data.startswith(start))
        try:
            data = decompress(data, most + 1)
        except RuntimeError:  # A zip file with a password, or with a method that Python lacks.
            return compressed_with("a password or an unknown method")
        except (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile):
            return data  # It only starts like that format.
        if len(data) > most:
            return Unread(bytes, f"It expands to more than {most:,} bytes. Return the part that matters, decompressed.")
    if is_compressed(data):
        return compressed_with("many layers")
    return data


def compressed_with(method: str) -> Unread:
    """Stand for bytes that the kit can't expand."""
    return Unread(bytes, f"It is compressed with {method}, which harbortest can't undo. Return it decompressed.")
