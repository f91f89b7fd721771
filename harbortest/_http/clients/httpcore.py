"""httpcore, where the code uses its pools directly. What httpx sends through them is a call already."""

import functools
from collections.abc import Callable
from typing import Any

from ..._snapshot.http.headers import as_headers
from ..._tools.watch import Watches
from ..calls import is_sending_a_request, make_call
from ..messages import OutgoingRequest, Reply, connection_reset
from .httpx import AsyncResponseBody, ResponseBody, stream_class
from .replacements import tap_method


def install(watches: Watches, httpcore: Any) -> None:
    """Tap the pools. Its proxies are pools too."""
    tap_method(watches, httpcore.ConnectionPool.handle_request, around=_sender(httpcore, is_async=False))
    tap_method(watches, httpcore.AsyncConnectionPool.handle_async_request, around=_sender(httpcore, is_async=True))


@functools.cache  # Equal taps act once.
def _sender(httpcore: Any, *, is_async: bool) -> Callable[..., Any]:
    def send(proceed: Any, pool: Any, /, request: Any) -> Any:
        if is_sending_a_request():
            return proceed(pool, request)
        outgoing = _Request(httpcore, request, lambda: proceed(pool, request))
        outgoing.is_async = is_async
        return make_call(outgoing)

    return send


class _Request(OutgoingRequest):
    def __init__(self, httpcore: Any, request: Any, proceed: Callable[[], Any]) -> None:
        self._httpcore = httpcore
        self._request = request
        self._proceed = proceed
        self._response: Any = None
        self.method = request.method.decode("latin-1")
        self.url = bytes(request.url).decode("latin-1")
        self.headers = as_headers(request.headers)
        self.read_timeout = request.extensions.get("timeout", {}).get("read")

    def send_untouched(self) -> Any:
        return self._proceed()

    async def read_request(self) -> bytes:
        request = self._request
        if self.is_async:
            content = b"".join([chunk async for chunk in request.stream])
        else:
            content = b"".join(request.stream)
        request.stream = self._httpcore.Request(request.method, request.url, content=content).stream
        return content

    async def send(self) -> Reply:
        response = self._response = await self.response_untouched()
        reason = response.extensions.get("reason_phrase", b"").decode("latin-1")
        reply = Reply(response.status, reason, as_headers(response.headers), None)
        if self.is_async:
            return reply.with_body(AsyncResponseBody(response.stream))
        return reply.with_body(ResponseBody(response.stream))

    async def to_response(self, reply: Reply) -> Any:
        if reply.body is None:
            return self._response
        extensions = {} if self._response is None else self._response.extensions
        headers = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in reply.headers]
        stream = stream_class()(reply.body)
        return self._httpcore.Response(reply.status, headers=headers, content=stream, extensions=extensions)

    def reset(self, *, in_body: bool) -> Exception:
        error: Exception = self._httpcore.ReadError(connection_reset())
        return error

    def timeout(self, *, in_body: bool) -> Exception:
        error: Exception = self._httpcore.ReadTimeout("timed out")
        return error
