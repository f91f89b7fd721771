"""Gives a request and a response the one shape that each has in a log.

A ``body`` is given as bytes or text. ``is_decompressed`` says that the library has already undone its
``Content-Encoding``. Anything else, such as the reason why the body couldn't be read, is kept as it is.
"""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

from ..classes import by_key
from ..compression import compressed_with
from .content_encoding import decompressor
from .framing import EVENT_STREAMS, read_data
from .headers import Headers, header, media_type, read_headers

_FORM = re.compile(r"[\w%.+~*\[\]-]++=")
_CHARSET = re.compile(r'charset="?([\w-]+)', re.IGNORECASE)
_BOUNDARY = re.compile(r'boundary="?([^";]+)', re.IGNORECASE)
_SERVER_SENT_FIELD = re.compile(rb"(?:data|event|id|retry)?:")
_PART_NAME = re.compile(rb'[; ]name="([^"]*)"')
_FILE_NAME = re.compile(rb'filename="([^"]*)"')


def describe_request(method: str, url: str, headers: Headers, body: object) -> dict[str, Any]:
    """Return a request's ``method``, ``url``, ``headers`` and ``body``."""
    body = _read_body(_decompressed(_as_bytes(body), headers), headers)
    return {"method": method, "url": url, "headers": read_headers(headers), "body": body}


def describe_response(status: object, headers: Headers, body: object, *, is_decompressed: bool) -> dict[str, Any]:
    """Return a response's ``status``, ``headers`` and ``body``. The body of a stream of events is their list.

    What such a stream has besides, such as comments, is under ``ignored``. It reached the caller, so it can leak.
    """
    response = {"status": status, "headers": read_headers(headers)}
    body = _as_bytes(body)
    if not is_decompressed:
        body = _decompressed(body, headers)
    stream = EVENT_STREAMS.get(media_type(headers))
    if stream is None or not isinstance(body, bytes):
        return {**response, "body": _read_body(body, headers)}
    events, ignored = stream().read(body)
    if ignored and not events and not _SERVER_SENT_FIELD.match(ignored):
        return {**response, "body": read_data(body)}  # Many a service sends bare tokens under this label.
    if ignored:
        return {**response, "body": events, "ignored": read_data(ignored)}
    return {**response, "body": events}


def _as_bytes(body: object) -> object:
    if type(body) is str:
        return body.encode(errors="replace")
    if isinstance(body, bytes | bytearray):
        return bytes(memoryview(body))
    return body


def _decompressed(body: object, headers: Headers) -> object:
    encoding = header(headers, "content-encoding")
    if not encoding or not body or not isinstance(body, bytes):
        return body
    decompress = decompressor(encoding)
    if decompress is not None and (content := decompress(body)):
        return content
    if decompress is not None and body.startswith(b"\x1f\x8b"):
        return b""  # It is gzip, of nothing.
    if isinstance(read_data(body), bytes):
        return compressed_with(encoding)
    return body  # A mock may have the header, and yet be given plain text.


def _read_body(body: object, headers: Headers) -> object:
    """Return JSON or a form parsed, other text as it is, bytes that aren't text, or ``None`` for no body."""
    if not isinstance(body, bytes):
        return body
    if not body:
        return None
    kind = media_type(headers)
    content_type = header(headers, "content-type")
    if kind == "multipart/form-data" and (boundary := _BOUNDARY.search(content_type)):
        return _read_parts(body, boundary[1].encode())
    if charset := _CHARSET.search(content_type):
        with suppress(LookupError, ValueError):  # With a wrong charset, the bytes are still searched.
            body = body.decode(charset[1]).encode()
    data = read_data(body, is_json=kind.endswith("json"))
    if kind == "application/x-www-form-urlencoded" and isinstance(data, str) and _FORM.match(data):
        return by_key(parse_qsl(data, keep_blank_values=True))
    return data


def _read_parts(content: bytes, boundary: bytes) -> object:
    """Return a multipart form by field, so that the redactor sees which field is a password."""
    fields = []
    for part in content.split(b"--" + boundary)[1:-1]:
        head, _, value = part.partition(b"\r\n\r\n")
        data = read_data(value.removesuffix(b"\r\n"))
        if file_name := _FILE_NAME.search(head):
            data = {"filename": file_name[1].decode(errors="replace"), "content": data}
        name = ""
        if found := _PART_NAME.search(head):
            name = found[1].decode(errors="replace")
        fields.append((name, data))
    return by_key(fields) or read_data(content)
