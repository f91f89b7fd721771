"""What the kit knows of each library's responses: where the status and the body are, and how to wait for the body.

Reading a response never uses it up. A body that is still to come is first *drained*: it is read to its end, and the
response is left with a stream that gives the same bytes again. Only a run's output is drained.

Private attributes are read with no fallback, so that a renamed one is an error and not an empty body.
"""

import io
import warnings
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeAlias

from ..classes import class_names, per_class
from ..rereadable import ChunksAsFile, RereadableAsyncIterator, items_read_from
from ..values import Unread
from .bodies import describe_response
from .headers import as_headers

ReadStream: TypeAlias = Callable[[Any], Awaitable[Any]]
"""Reads an iterable of either kind to its end, and returns one that gives the same items again."""

_DRAINED_BODY = "_harbortest_body"
"""The attribute in which a response that is read as a file keeps the chunks of its body."""
_LARGEST_FILE = 64 * 2**20
_CHUNK = 2**16


class _Decompressed(bytes):
    """A body whose ``Content-Encoding`` its client has undone."""


def _decompressed(body: object) -> object:
    if isinstance(body, bytes):
        return _Decompressed(body)
    return body


def _not_read(response: Any) -> Unread:
    return Unread(type(response), "Its body was used up or is still to come. Read the body, and return its text.")


def _joined(response: Any, chunks: Any) -> object:
    """Return the body that ``chunks`` make up, if they are a list or have been drained."""
    if items_read := items_read_from(chunks):
        chunks = items_read.contents()
    elif type(chunks) not in (list, tuple):
        return _not_read(response)
    if isinstance(chunks, Unread):
        return chunks
    content = bytearray()
    for chunk in chunks:
        if isinstance(chunk, str):
            content += chunk.encode(errors="replace")
        elif isinstance(chunk, bytes | bytearray | memoryview):
            content += chunk
        else:  # The stream ended in an error, or gives objects.
            return list(chunks)
    return bytes(content)


def _file_body(response: Any) -> object:
    return _joined(response, vars(response).get(_DRAINED_BODY))


async def _drain_file(response: Any, read: Callable[[], bytes], read_stream: ReadStream) -> io.BufferedReader:
    """Drain a body that is read as a file, and return a file that gives it again."""
    chunks = await read_stream(iter(read, b""))
    setattr(response, _DRAINED_BODY, chunks)
    return io.BufferedReader(ChunksAsFile(chunks))


def _is_undrained(response: Any, file: Any) -> bool:
    return _DRAINED_BODY not in vars(response) and file is not None and not file.closed


async def _drain_urllib(response: Any, read_stream: ReadStream) -> None:
    """Here the response is itself the file, so its methods are replaced."""
    if _is_undrained(response, response):
        read = response.read
        file = await _drain_file(response, lambda: read(_CHUNK), read_stream)
        response.read = lambda amt=None, *options, **more_options: file.read(amt)
        response.read1 = file.read1
        response.readline = file.readline
        response.readinto = file.readinto


def _urllib3_body(response: Any) -> object:
    body = response._body
    if body is None:
        body = _file_body(response)
    if response.decode_content:
        return _decompressed(body)
    return body


async def _drain_urllib3(response: Any, read_stream: ReadStream) -> None:
    if response._body or not _is_undrained(response, response):
        return
    await _drain_urllib(response, read_stream)
    read1 = response.read1
    response.stream = lambda amt=_CHUNK, decode_content=None: iter(lambda: read1(amt or _CHUNK), b"")
    if isinstance(body := _file_body(response), bytes):
        response._body = body  # Its ``data`` gives this.


def _requests_body(response: Any) -> object:
    if response._content is not False:
        return _decompressed(response._content)
    if response.raw is None:
        return None
    return _decompressed(_file_body(response))


async def _drain_requests(response: Any, read_stream: ReadStream) -> None:
    if response._content is False and _is_undrained(response, raw := response.raw):
        options = {}
        if hasattr(raw, "stream"):  # It is urllib3's, which requests would ask to decompress.
            options["decode_content"] = True
        response.raw = await _drain_file(response, lambda: raw.read(_CHUNK, **options), read_stream)


def _httpx_body(response: Any) -> object:
    try:
        return _Decompressed(response.content)
    except RuntimeError:  # ResponseNotRead
        return _joined(response, response.stream)


async def _drain_httpx(response: Any, read_stream: ReadStream) -> None:
    if not response.is_stream_consumed and not response.is_closed:
        response.stream = await read_stream(response.stream)


def _aiohttp_client_body(response: Any) -> object:
    if response._body is None:
        return _decompressed(_file_body(response))
    return _decompressed(response._body)


async def _drain_aiohttp_client(response: Any, read_stream: ReadStream) -> None:
    if response._body is None and response.content.exception() is None and _DRAINED_BODY not in vars(response):
        chunks = await read_stream(response.content.iter_any())
        if isinstance(chunks, RereadableAsyncIterator):  # Unless the run has no event loop to read it on.
            setattr(response, _DRAINED_BODY, chunks)
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                response.content.unread_data(b"".join(chunks._self_read.items))


def _aiohttp_handler_body(response: Any) -> object:
    if "aiohttp.Response" not in class_names(type(response)):  # It writes straight to the connection.
        return _not_read(response)
    if response.body is None or isinstance(response.body, bytes | bytearray):
        return response.body
    return response.body._value


def _curl_body(response: Any) -> object:
    is_streamed = getattr(response, "_stream", None) or getattr(response, "queue", None)  # By its version.
    if is_streamed and not response.content:
        return _not_read(response)
    return _decompressed(response.content)


def _django_body(response: Any) -> object:
    if response.streaming:
        return _joined(response, response._iterator)
    if not getattr(response, "is_rendered", True):  # Django has yet to turn this into the body.
        return vars(response).get("data", response.context_data)
    return response.content


async def _drain_django(response: Any, read_stream: ReadStream) -> None:
    if response.streaming and not response.closed:
        response._iterator = await read_stream(response._iterator)


def _quart_body(response: Any) -> object:
    body = response.response
    if "quart.DataBody" not in class_names(type(body)):
        return _not_read(response)
    return body.data[body.begin : body.end]


def _starlette_body(response: Any) -> object:
    if "starlette.FileResponse" in class_names(type(response)):
        with open(response.path, "rb") as file:
            body = file.read(_LARGEST_FILE + 1)
        if len(body) > _LARGEST_FILE:
            return _not_read(response)
        return body
    if hasattr(response, "body_iterator"):
        return _joined(response, response.body_iterator)
    return bytes(response.body)


async def _drain_starlette(response: Any, read_stream: ReadStream) -> None:
    if hasattr(response, "body_iterator"):
        response.body_iterator = await read_stream(response.body_iterator)


async def _drain_webob(response: Any, read_stream: ReadStream) -> None:
    response._app_iter = await read_stream(response.app_iter)  # Setting the property would drop Content-Length.


async def _drain_werkzeug(response: Any, read_stream: ReadStream) -> None:
    response.response = await read_stream(response.response)


class _Library(NamedTuple):
    status: str
    """The name of the attribute that holds it."""
    body: Callable[[Any], object]
    drain: Callable[[Any, ReadStream], Awaitable[None]] | None = None


RESPONSES = {
    "aiohttp.ClientResponse": _Library("status", _aiohttp_client_body, _drain_aiohttp_client),
    "aiohttp.StreamResponse": _Library("status", _aiohttp_handler_body),
    "curl_cffi.Response": _Library("status_code", _curl_body),
    "django.HttpResponseBase": _Library("status_code", _django_body, _drain_django),
    "falcon.Result": _Library("status_code", lambda response: response.content),
    "http.HTTPResponse": _Library("status", _file_body, _drain_urllib),
    "httpx.Response": _Library("status_code", _httpx_body, _drain_httpx),
    "httpx2.Response": _Library("status_code", _httpx_body, _drain_httpx),
    "quart.Response": _Library("status_code", _quart_body),
    "requests.Response": _Library("status_code", _requests_body, _drain_requests),
    "starlette.Response": _Library("status_code", _starlette_body, _drain_starlette),
    "tornado.HTTPResponse": _Library("code", lambda response: _decompressed(response.body)),
    "urllib.addinfourl": _Library("status", _file_body, _drain_urllib),
    "urllib3.HTTPResponse": _Library("status", _urllib3_body, _drain_urllib3),
    "webob.Response": _Library("status_code", lambda response: _joined(response, response.app_iter), _drain_webob),
    "werkzeug.Response": _Library(
        "status_code", lambda response: _joined(response, response.response), _drain_werkzeug
    ),
}


@per_class
def response_class(cls: type) -> str | None:
    """Return the name in :data:`RESPONSES` that a class goes by, if it is a response."""
    return next((name for name in class_names(cls) if name in RESPONSES), None)


def status_of(output: object) -> int | None:
    """Return the HTTP status of any library's response, or ``None`` for any other object."""
    name = response_class(type(output))
    if name is None:
        return None
    status: int = getattr(output, RESPONSES[name].status)
    return status


async def drain_response(name: str, response: Any, read_stream: ReadStream) -> None:
    """Wait for the body of a response whose class has this name, and leave it so that it can be read again."""
    if drain := RESPONSES[name].drain:
        await drain(response, read_stream)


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
        return _describe(response, _decompressed(response.content))
    if name == "werkzeug.Response":
        return _describe(response, response.get_data())
    if name == "django.HttpResponseBase" and response.streaming:
        return _describe(response, b"".join(response))
    return read_response(response)


def _describe(response: Any, body: object) -> dict[str, Any]:
    headers = as_headers((response.headers or {}).items())
    name = response_class(type(response))
    if name in ("django.HttpResponseBase", "aiohttp.StreamResponse"):  # Their cookies are not yet in the headers.
        headers += [("Set-Cookie", cookie.OutputString()) for cookie in response.cookies.values()]
    return describe_response(status_of(response), headers, body, is_decompressed=isinstance(body, _Decompressed))
