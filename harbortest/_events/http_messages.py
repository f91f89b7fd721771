"""Reads the requests and responses of HTTP libraries, but only a body that has arrived.

Private attributes are read with no fallback, so that a renamed one is an error and not an empty body.
"""

import codecs
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from .compression import compressed_with, expand
from .marks import Unread
from .replays import recording_of
from .shapes import lineage, per_class

RECORDED_BODY = "_harbortest_body"
"""The attribute in which a response that is read as a file keeps the replay of its body."""

_CHARSET = re.compile(r"charset=\"?([\w-]+)", re.IGNORECASE)
_LARGEST_FILE = 64 * 2**20


def _not_read(response: Any) -> Unread:
    return Unread(type(response), "Its body was used up or is still to come. Read the body, and return its text.")


def _streamed(response: Any, chunks: Any) -> object:
    """Return the body that ``chunks`` make up, if they are a list or the kit has read them."""
    if recording := recording_of(chunks):
        chunks = recording.contents()
    elif type(chunks) not in (list, tuple):
        return _not_read(response)
    if isinstance(chunks, Unread):
        return chunks
    text = [chunk.encode(errors="replace") if isinstance(chunk, str) else chunk for chunk in chunks]
    is_bytes = (isinstance(chunk, bytes | bytearray | memoryview) for chunk in text)
    return b"".join(text) if all(is_bytes) else list(chunks)


def _as_file(response: Any) -> object:
    return _streamed(response, vars(response).get(RECORDED_BODY))


def _httpx_body(response: Any) -> object:
    try:
        return response.content
    except RuntimeError:  # ResponseNotRead
        return _streamed(response, response.stream)


def _requests_body(response: Any) -> object:
    if response._content is not False:
        return response._content
    return None if response.raw is None else _as_file(response)


def _django_body(response: Any) -> object:
    if response.streaming:
        return _streamed(response, response._iterator)
    if not getattr(response, "is_rendered", True):  # Django has yet to turn this into the body.
        return vars(response).get("data", response.context_data)
    return response.content


def _starlette_body(response: Any) -> object:
    if "starlette.FileResponse" in lineage(type(response)):
        with open(response.path, "rb") as file:
            body = file.read(_LARGEST_FILE + 1)
        return body if len(body) <= _LARGEST_FILE else _not_read(response)
    return _streamed(response, response.body_iterator) if hasattr(response, "body_iterator") else bytes(response.body)


def _aiohttp_handler_body(response: Any) -> object:
    if "aiohttp.Response" not in lineage(type(response)):  # It writes straight to the connection.
        return _not_read(response)
    body = response.body
    return body if body is None or isinstance(body, bytes | bytearray) else body._value


def _quart_body(response: Any) -> object:
    body = response.response
    return body.data[body.begin : body.end] if "quart.DataBody" in lineage(type(body)) else _not_read(response)


class _Library(NamedTuple):
    status: str
    """The name of the attribute that holds it."""
    body: Callable[[Any], object]


RESPONSES = {
    "aiohttp.ClientResponse": _Library("status", lambda it: _as_file(it) if it._body is None else it._body),
    "aiohttp.StreamResponse": _Library("status", _aiohttp_handler_body),
    "django.HttpResponseBase": _Library("status_code", _django_body),
    "falcon.Result": _Library("status_code", lambda it: it.content),
    "http.HTTPResponse": _Library("status", _as_file),
    "httpx.Response": _Library("status_code", _httpx_body),
    "httpx2.Response": _Library("status_code", _httpx_body),
    "quart.Response": _Library("status_code", _quart_body),
    "requests.Response": _Library("status_code", _requests_body),
    "starlette.Response": _Library("status_code", _starlette_body),
    "urllib.addinfourl": _Library("status", _as_file),
    "urllib3.HTTPResponse": _Library("status", lambda it: _as_file(it) if it._body is None else it._body),
    "webob.Response": _Library("status_code", lambda it: _streamed(it, it.app_iter)),
    "werkzeug.Response": _Library("status_code", lambda it: _streamed(it, it.response)),
}


@per_class
def response_class(cls: type) -> str | None:
    """Return the name in :data:`RESPONSES` that a class goes by, if it is a response."""
    return next((name for name in lineage(cls) if name in RESPONSES), None)


def status_of(output: object) -> int | None:
    """Return the HTTP status of any library's response, or ``None`` for any other object."""
    name = response_class(type(output))
    status: int | None = None if name is None else getattr(output, RESPONSES[name].status)
    return status


def read_response(response: Any) -> dict[str, Any]:
    """Return a response's status, headers and body."""
    name = response_class(type(response)) or ""
    headers = _headers(response)
    if name in ("django.HttpResponseBase", "aiohttp.StreamResponse") and response.cookies:  # Not yet in the headers.
        headers["Set-Cookie"] = response.cookies.output(header="", sep=",").strip()
    body = _decoded(RESPONSES[name].body(response), headers)
    return {"status_code": status_of(response), "headers": headers, "body": body}


def _headers(message: Any) -> dict[str, str]:
    """Return the headers, with the values of one that is repeated joined up."""
    values: dict[str, list[str]] = {}
    for name, value in (message.headers or {}).items():
        values.setdefault(str(name), []).append(str(value))
    return {name: ", ".join(each) for name, each in values.items()}


def _decoded(body: object, headers: dict[str, str]) -> object:
    """Return a body as text, if it is text."""
    if not isinstance(body, bytes | bytearray):
        return body
    data = expand(bytes(body))
    if isinstance(data, Unread):
        return data
    said = {name.lower(): value for name, value in headers.items()}
    charset = _CHARSET.search(said.get("content-type", ""))
    try:
        return codecs.decode(data, charset[1] if charset else "utf-8")
    except (LookupError, ValueError):
        is_still_compressed = data == body and said.get("content-encoding") in ("br", "deflate")
        return compressed_with(said["content-encoding"]) if is_still_compressed else data


def _request(request: Any, url: object, body: object) -> dict[str, Any]:
    headers = _headers(request)
    return {"method": request.method, "url": str(url), "headers": headers, "body": _decoded(body or None, headers)}


# A request gains these attributes only when its body is read, so their absence is no error.
REQUESTS: dict[str, Callable[[Any], dict[str, Any]]] = {
    "aiohttp.BaseRequest": lambda it: _request(it, it.rel_url, it._read_bytes),
    "django.HttpRequest": lambda it: _request(it, it.get_full_path(), vars(it).get("_body") or vars(it).get("_post")),
    "httpx.Request": lambda it: _request(it, it.url, vars(it).get("_content")),
    "httpx2.Request": lambda it: _request(it, it.url, vars(it).get("_content")),
    "requests.PreparedRequest": lambda it: _request(it, it.url, it.body),
    "starlette.Request": lambda it: _request(it, it.url, vars(it).get("_body")),
    "werkzeug.Request": lambda it: _request(it, it.url, vars(it).get("_cached_data") or vars(it).get("form")),
}
