"""curl_cffi's sessions. libcurl builds the request in C, so it is described from the arguments that it is made of."""

import base64
import functools
import importlib
import inspect
import json
from collections.abc import AsyncIterable, Callable
from typing import Any
from urllib.parse import urlencode, urljoin

from ..._snapshot.http.headers import Headers, as_headers, header
from ..._tools.targets import innermost
from ..._tools.watch import Watches
from ..calls import make_call
from ..messages import BufferedBody, OutgoingRequest, Reply, read_or_raise
from .http_client import read_upload
from .replacements import tap_method

# libcurl's own numbers for these errors.
_OPERATION_TIMED_OUT = 28
_RECEIVE_ERROR = 56


def install(watches: Watches, library: Any) -> None:
    """Tap the method that makes one attempt. Older releases have no retries, and so no such method."""
    for session in (library.Session, library.AsyncSession):
        attempt = innermost(getattr(session, "_request_once", session.request))[0]
        if inspect.isfunction(attempt):
            tap_method(watches, attempt, around=_sender(attempt))


@functools.cache
def _sender(attempt: Any) -> Callable[..., Any]:
    """Return the one function that goes around ``attempt``. Equal taps act once."""
    names = list(inspect.signature(attempt).parameters)[1:]
    is_async = inspect.iscoroutinefunction(attempt)

    def send(proceed: Any, session: Any, /, *args: Any, **kwargs: Any) -> Any:
        outgoing = _Request(session, dict(zip(names, args, strict=False), **kwargs), proceed)
        outgoing.is_async = is_async
        return make_call(outgoing)

    return send


def _url(session: Any, arguments: dict[str, Any]) -> str:
    url = urljoin(session.base_url or "", arguments["url"])
    for parameters in filter(None, [session.params, arguments["params"]]):
        url += "&" if "?" in url else "?"
        url += urlencode(parameters, doseq=True)
    return str(url)


def _headers(library: Any, session: Any, arguments: dict[str, Any]) -> Headers:
    given = library.Headers(session.headers)
    given.update(arguments["headers"])
    headers = as_headers(given.multi_items())
    host = arguments["url"].partition("://")[2].partition("/")[0] or session.base_url or ""
    cookies = [*session.cookies.jar, *library.Cookies(arguments["cookies"]).jar]
    headers += [("Cookie", f"{each.name}={each.value}") for each in cookies if each.domain.lstrip(".") in host]
    if credentials := arguments["auth"] or session.auth:
        headers.append(("Authorization", f"Basic {base64.b64encode(':'.join(credentials).encode()).decode()}"))
    if arguments["referer"]:
        headers.append(("Referer", arguments["referer"]))
    if not header(headers, "content-type"):
        if arguments["json"] is not None:
            headers.append(("Content-Type", "application/json"))
        elif isinstance(arguments["data"], dict | list | tuple):
            headers.append(("Content-Type", "application/x-www-form-urlencoded"))
    return headers


class _Request(OutgoingRequest):
    def __init__(self, session: Any, arguments: dict[str, Any], proceed: Callable[..., Any]) -> None:
        self._library: Any = importlib.import_module("curl_cffi.requests")
        self._session = session
        self._arguments = arguments
        self._proceed = proceed
        self._response: Any = None
        self.method = arguments["method"].upper()
        self.url = _url(session, arguments)
        self.headers = _headers(self._library, session, arguments)
        timeout = arguments["timeout"]
        if not isinstance(timeout, int | float | tuple | None):  # It wasn't given.
            timeout = session.timeout
        if isinstance(timeout, tuple):
            self.read_timeout = sum(timeout)
        else:
            self.read_timeout = timeout

    def send_untouched(self) -> Any:
        return self._proceed(self._session, **self._arguments)

    async def read_request(self) -> bytes | None:
        arguments = self._arguments
        if arguments["multipart"] is not None:
            return None  # libcurl keeps its parts.
        if arguments["json"] is not None:
            return json.dumps(arguments["json"]).encode()
        name = "data" if arguments.get("content") is None else "content"
        if name == "data" and isinstance(arguments["data"], dict | list | tuple):
            return urlencode(arguments["data"]).encode()
        if isinstance(arguments[name], AsyncIterable):
            arguments[name] = iter([chunk async for chunk in arguments[name]])
        content, arguments[name] = read_upload(arguments[name])
        return content

    async def send(self) -> Reply:
        response = self._response = await self.response_untouched()
        headers = as_headers(response.headers.multi_items())
        # A streamed body is read through libcurl's own queue, so only the reply's head is recorded.
        body = None if self._arguments["stream"] else BufferedBody(response.content)
        return Reply(response.status_code, response.reason, headers, body, is_decompressed=True)

    async def to_response(self, reply: Reply) -> Any:
        if reply.body is None:
            return self._response
        content = await read_or_raise(reply.body)
        if self._response is not None and self._response.status_code == reply.status:
            self._response.content = content
            return self._response
        response = self._library.Response()
        response.url = self.url
        response.status_code = reply.status
        response.reason = reply.reason
        response.ok = False
        response.headers = self._library.Headers(reply.headers)
        response.content = content
        if self._arguments["stream"]:
            _as_stream(response)
        if getattr(self._session, "raise_for_status", False):
            response.raise_for_status()
        return response

    def reset(self, *, in_body: bool) -> Exception:
        message = "Failed to perform, curl: (56) Recv failure: Connection reset by peer."
        error: Exception = self._library.exceptions.ConnectionError(message, _RECEIVE_ERROR)
        return error

    def timeout(self, *, in_body: bool) -> Exception:
        message = "Failed to perform, curl: (28) Operation timed out."
        error: Exception = self._library.exceptions.Timeout(message, _OPERATION_TIMED_OUT)
        return error


def _as_stream(response: Any) -> None:
    """Let a refusal be read and closed as a streamed response is, though it has no connection."""

    async def content_async(*args: object, **kwargs: object) -> Any:
        yield response.content

    async def close_async() -> None:
        pass

    response.iter_content = lambda *args, **kwargs: iter([response.content])
    response.aiter_content = content_async
    response.close = lambda: None
    response.aclose = close_async
