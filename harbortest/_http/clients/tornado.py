"""Tornado's client, of either implementation."""

import asyncio
import importlib
import io
from collections.abc import Callable
from typing import Any

from ..._snapshot.http.headers import as_headers
from ..._tools.watch import Watches
from ..calls import interested_test, make_call
from ..messages import BufferedBody, OutgoingRequest, Reply, connection_reset, read_or_raise
from .replacements import tap_method

_DEFAULT_TIMEOUT = 20.0


def install(watches: Watches, httpclient: Any) -> None:
    """Tap the method in which every request begins."""
    tap_method(watches, httpclient.AsyncHTTPClient.fetch, around=_fetch)


def _fetch(proceed: Any, client: Any, request: Any, raise_error: bool = True, /, **kwargs: Any) -> Any:
    if interested_test() is None:
        return proceed(client, request, raise_error, **kwargs)
    httpclient = importlib.import_module("tornado.httpclient")
    if isinstance(request, httpclient.HTTPRequest):
        described = request
    else:
        described = httpclient.HTTPRequest(request, **kwargs)
    outgoing = _Request(described, client.defaults, lambda: proceed(client, request, False, **kwargs))

    async def fetch() -> Any:
        response = await make_call(outgoing)
        if raise_error:
            response.rethrow()
        return response

    return asyncio.ensure_future(fetch())


class _Request(OutgoingRequest):
    is_async = True

    def __init__(self, request: Any, defaults: dict[str, Any], proceed: Callable[[], Any]) -> None:
        self._request = request
        self._proceed = proceed
        self._response: Any = None
        self._errors: Any = importlib.import_module("tornado.simple_httpclient")
        self.method = request.method
        self.url = request.url
        self.headers = as_headers(request.headers.items())
        if request.auth_username is not None:
            self.headers.append(("Authorization", f"Basic {request.auth_username}:{request.auth_password}"))
        self.read_timeout = request.request_timeout or defaults.get("request_timeout", _DEFAULT_TIMEOUT) or None

    def send_untouched(self) -> Any:
        return self._proceed()

    async def read_request(self) -> bytes | None:
        if self._request.body_producer is not None:
            return None
        return self._request.body or b""

    async def send(self) -> Reply:
        response = self._response = await self._proceed()
        # With a streaming_callback the body has gone there, and only the reply's head is recorded.
        if self._request.streaming_callback:
            body = None
        else:
            body = BufferedBody(response.body)
        return Reply(response.code, response.reason, as_headers(response.headers.get_all()), body, is_decompressed=True)

    async def to_response(self, reply: Reply) -> Any:
        if reply.body is None:
            return self._response
        content = await read_or_raise(reply.body)
        real = self._response
        if real is not None and real.code == reply.status and real.body == content:
            return real
        headers = importlib.import_module("tornado.httputil").HTTPHeaders(reply.headers)
        response_class = importlib.import_module("tornado.httpclient").HTTPResponse
        return response_class(self._request, reply.status, headers, io.BytesIO(content), reason=reply.reason)

    def reset(self, *, in_body: bool) -> Exception:
        return connection_reset()

    def timeout(self, *, in_body: bool) -> Exception:
        error: Exception = self._errors.HTTPTimeoutError("Timeout during request")
        return error
