"""Undoes a ``Content-Encoding``, a chunk at a time, as the HTTP clients do."""

import importlib
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

Decompress: TypeAlias = Callable[[bytes], bytes]

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_RAW_DEFLATE = -zlib.MAX_WBITS


class _Members:
    """Reads one compressed member after another. A server that compresses each piece by itself sends many."""

    def __init__(self, start_member: Callable[[], Any]) -> None:
        self._start_member = start_member
        self._member = start_member()

    def __call__(self, chunk: bytes) -> bytes:
        pieces = []
        # Each codec has an error of its own. What came before the error is kept, as a client has been given it.
        with suppress(Exception):
            while chunk:
                pieces.append(self._member.decompress(chunk))
                if not self._member.eof:
                    break
                chunk = self._member.unused_data
                self._member = self._start_member()
        return b"".join(pieces)


class _Deflate:
    """Reads ``deflate``, which by the standard has zlib's two-byte header, and which many servers send without it."""

    def __init__(self) -> None:
        self._start = b""
        self._decompress: Decompress | None = None

    def __call__(self, chunk: bytes) -> bytes:
        if self._decompress is not None:
            return self._decompress(chunk)
        self._start += chunk
        if len(self._start) < 2:
            return b""
        try:
            zlib.decompressobj(_GZIP_OR_ZLIB).decompress(self._start[:2])
            self._decompress = _gzip()
        except zlib.error:
            self._decompress = _Members(lambda: zlib.decompressobj(_RAW_DEFLATE))
        return self._decompress(self._start)


def _gzip() -> Decompress:
    return _Members(lambda: zlib.decompressobj(_GZIP_OR_ZLIB))


def _zstandard() -> Decompress:
    for module in ("compression.zstd", "backports.zstd"):
        with suppress(ImportError):
            return _Members(importlib.import_module(module).ZstdDecompressor)
    return _Members(importlib.import_module("zstandard").ZstdDecompressor().decompressobj)


def _brotli() -> Decompress:
    try:
        brotli = importlib.import_module("brotli")
    except ImportError:
        brotli = importlib.import_module("brotlicffi")
    stream = brotli.Decompressor()

    def decompress(chunk: bytes) -> bytes:
        try:
            return bytes(stream.process(chunk))
        except brotli.error:
            return b""

    return decompress


_CODECS: dict[str, Callable[[], Decompress]] = {
    "gzip": _gzip,
    "x-gzip": _gzip,
    "deflate": _Deflate,
    "br": _brotli,
    "zstd": _zstandard,
}


def decompressor(encoding: str) -> Decompress | None:
    """Return a function that takes a body's chunks in turn, or ``None`` if a codec that it needs isn't installed.

    A name that is no known compression, such as ``identity``, is skipped, as the clients skip it.
    """
    names = reversed(encoding.lower().replace(",", " ").split())
    try:
        steps = [_CODECS[name]() for name in names if name in _CODECS]
    except ImportError:
        return None

    def decompress(chunk: bytes) -> bytes:
        for step in steps:
            chunk = step(chunk)
        return chunk

    return decompress
