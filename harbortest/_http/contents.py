"""Turns headers and bodies into the plain data that an event holds."""

import base64
import importlib
import json
import re
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

from .messages import Headers, header, media_type

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_FORM = re.compile(r"[\w%.+~*\[\]-]++=")
_PART_NAME = re.compile(rb'[; ]name="([^"]*)"')


def read_headers(headers: Headers) -> dict[str, str]:
    """Return headers by their names in lower case."""
    found: dict[str, str] = {}
    for name, value in headers:
        name = name.lower()
        if name.endswith("authorization") and value.startswith("Basic "):
            with suppress(ValueError):  # Base64 would hide a leak. The redactor masks the whole value.
                value = f"Basic {base64.b64decode(value[6:], validate=True).decode()}"
        found[name] = f"{found[name]}, {value}" if name in found else value
    return found


def read_body(content: bytes, headers: Headers, encoding: str) -> Any:
    """Return JSON or a form parsed, other text as it is, bytes that aren't text, or ``None`` for no body."""
    content = decompressor(encoding)(content)
    if not content:
        return None
    kind, content_type = media_type(headers), header(headers, "content-type")
    if kind == "multipart/form-data" and (boundary := re.search(r'boundary="?([^";]+)', content_type)):
        return _read_parts(content, boundary[1].encode())
    if charset := re.search(r'charset="?([\w-]+)', content_type):
        with suppress(LookupError, ValueError):
            content = content.decode(charset[1]).encode()
    body = read_data(content, is_json=kind.endswith("json"))
    if kind == "application/x-www-form-urlencoded" and isinstance(body, str) and _FORM.match(body):
        return _fields(parse_qsl(body, keep_blank_values=True))
    return body


def read_data(content: bytes, *, is_json: bool = False) -> Any:
    """Return parsed JSON, or else text, or else the bytes. An object or an array needs no label to be JSON."""
    try:
        text = content.decode()
    except UnicodeDecodeError:
        return content
    if is_json or text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text


def _read_parts(content: bytes, boundary: bytes) -> Any:
    """Return a multipart form by field, so that the redactor sees which field is a password."""
    fields = []
    for part in content.split(b"--" + boundary)[1:-1]:
        head, _, value = part.partition(b"\r\n\r\n")
        name, data = _PART_NAME.search(head), read_data(value.removesuffix(b"\r\n"))
        if filename := re.search(rb'filename="([^"]*)"', head):
            data = {"filename": filename[1].decode(errors="replace"), "content": data}
        fields.append((name[1].decode(errors="replace") if name else "", data))
    return _fields(fields) or read_data(content)


def _fields(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, list[Any]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return {name: each[0] if len(each) == 1 else each for name, each in values.items()}


def _zstd() -> Any:
    with suppress(ImportError):
        return importlib.import_module("compression.zstd").ZstdDecompressor().decompress
    with suppress(ImportError):
        return importlib.import_module("backports.zstd").ZstdDecompressor().decompress
    return importlib.import_module("zstandard").ZstdDecompressor().decompressobj().decompress


def _brotli() -> Any:
    with suppress(ImportError):
        return importlib.import_module("brotli").Decompressor().process
    return importlib.import_module("brotlicffi").Decompressor().process


def _zlib() -> Any:
    return zlib.decompressobj(_GZIP_OR_ZLIB).decompress


_DECOMPRESSORS = {"gzip": _zlib, "x-gzip": _zlib, "deflate": _zlib, "br": _brotli, "zstd": _zstd}


def decompressor(encoding: str) -> Callable[[bytes], bytes]:
    """Return a function that takes a body's chunks in turn. What it can't undo, the client can't: it passes that on."""
    steps = []
    for name in reversed(encoding.lower().replace(",", " ").split()):
        with suppress(KeyError, ImportError):
            steps.append(_DECOMPRESSORS[name]())

    def decompress(chunk: bytes) -> bytes:
        for step in steps:
            with suppress(Exception):  # Each codec has an error of its own.
                chunk = step(chunk)
        return chunk

    return decompress
