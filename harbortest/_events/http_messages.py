"""Reads the requests and responses of HTTP libraries, but only a body that has arrived.

Private attributes are read with no fallback, so that a renamed one is an error and not an empty body.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from .http.bodies import describe_request, describe_response
from .http.headers import Headers, as_headers
from .marks import Unread
from .replays import recording_of
from .shapes import lineage, per_class

RECORDED_BODY = "_harbortest_body"
"""The attribute in which a response that is read as a file keeps the replay of its body."""

_LARGEST_FILE = 64 * 2**20


class _Decompressed(bytes):
    """A body whose ``Content-Encoding`` its client has undone."""


def _by_client(body: object) -> object:
    return _Decompressed(body) if isinstance(body, bytes) else body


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
        return _Decompressed(response.content)
    except RuntimeError:  # ResponseNotRead
        return _streamed(response, response.stream)


def _requests_body(response: Any) -> object:
    if response._content is not False:
        return _by_client(response._content)
    return None if response.raw is None else _by_client(_as_file(response))


def _urllib3_body(response: Any) -> object:
    body = _as_file(response) if response._body is None else response._body
    return _by_client(body) if response.decode_content else body


def _aiohttp_client_body(response: Any) -> object:
    return _by_client(_as_file(response) if response._body is None else response._body)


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


def _curl_body(response: Any) -> object:
    is_streamed = getattr(response, "_stream", None) or getattr(response, "queue", None)  # By its version.
    return _not_read(response) if is_streamed and not response.content else _by_client(response.content)


def _quart_body(response: Any) -> object:
    body = response.response
    return body.data[body.begin : body.end] if "quart.DataBody" in lineage(type(body)) else _not_read(response)


class _Library(NamedTuple):
    status: str
    """The name of the attribute that holds it."""
    body: Callable[[Any], object]


RESPONSES = {
    "aiohttp.ClientResponse": _Library("status", _aiohttp_client_body),
    "aiohttp.StreamResponse": _Library("status", _aiohttp_handler_body),
    "curl_cffi.Response": _Library("status_code", _curl_body),
    "django.HttpResponseBase": _Library("status_code", _django_body),
    "falcon.Result": _Library("status_code", lambda it: it.content),
    "http.HTTPResponse": _Library("status", _as_file),
    "httpx.Response": _Library("status_code", _httpx_body),
    "httpx2.Response": _Library("status_code", _httpx_body),
    "quart.Response": _Library("status_code", _quart_body),
    "requests.Response": _Library("status_code", _requests_body),
    "starlette.Response": _Library("status_code", _starlette_body),
    "urllib.addinfourl": _Library("status", _as_file),
    "urllib3.HTTPResponse": _Library("status", _urllib3_body),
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
    """Return a response's ``status``, ``headers`` and ``body``, without using it up."""
    library = RESPONSES[response_class(type(response)) or ""]
    return _describe(response, library.body(response))


def receive_response(response: Any) -> dict[str, Any]:
    """Do as :func:`read_response` does for a sync client's reply that is the kit's own, and wait for a lazy body."""
    name = response_class(type(response))
    if name in ("httpx.Response", "httpx2.Response"):
        return _describe(response, _Decompressed(response.read()))
    if name == "requests.Response":
        return _describe(response, _by_client(response.content))
    if name == "werkzeug.Response":
        return _describe(response, response.get_data())
    if name == "django.HttpResponseBase" and response.streaming:
        return _describe(response, b"".join(response))
    return read_response(response)


def _describe(response: Any, body: object) -> dict[str, Any]:
    headers = _headers(response)
    name = response_class(type(response))
    if name in ("django.HttpResponseBase", "aiohttp.StreamResponse"):  # Their cookies are not yet in the headers.
        headers += [("Set-Cookie", cookie.OutputString()) for cookie in response.cookies.values()]
    is_decompressed = isinstance(body, _Decompressed)
    return describe_response(status_of(response), headers, _as_bytes(body), is_decompressed=is_decompressed)


def _headers(message: Any) -> Headers:
    return as_headers((message.headers or {}).items())


def _as_bytes(body: object) -> object:
    if type(body) is str:
        return body.encode(errors="replace")
    if isinstance(body, bytes | bytearray):
        return bytes(memoryview(body))
    return body


def _request(request: Any, url: object, body: object) -> dict[str, Any]:
    return describe_request(request.method, str(url), _headers(request), _as_bytes(body or None))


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
