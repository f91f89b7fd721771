"""httpx, and httpx2, which has the same parts under another name."""

import functools
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, NamedTuple

from ..._libraries import hook
from ..._snapshot.http.headers import as_headers
from ..._tools.watch import Watches
from ..calls import interested_test, make_call
from ..messages import Body, BufferedBody, OutgoingRequest, Reply, connection_reset, run_sync
from .replacements import replacement_of, tap_method
from .transports import is_an_app, watch_transport


def install(watches: Watches, httpx: Any) -> None:
    """Tap the real transports, and the method by which a client picks any other."""
    for client, real, half in (
        (httpx.Client, httpx.HTTPTransport, _sync_or_async(httpx, httpx.BaseTransport, "handle_request")),
        (
            httpx.AsyncClient,
            httpx.AsyncHTTPTransport,
            _sync_or_async(httpx, httpx.AsyncBaseTransport, "handle_async_request"),
        ),
    ):
        tap_method(watches, hook(client, "_transport_for_url", httpx.__name__), around=half.pick)
        tap_method(watches, getattr(real, half.method), around=half.send)
        tap_method(watches, client.send, before=half.follow_mocks)


class _SyncOrAsync(NamedTuple):
    """The sync or the async half of one library."""

    httpx: Any
    base: type
    method: str

    def follow_mocks(self, client: Any, /, *args: Any, **kwargs: Any) -> None:
        """Tap what has replaced the methods between a client and its transport, as respx and vcrpy 7 may have."""
        watches = interested_test()
        if watches is None:
            return
        if isinstance(client, self.httpx.Client):
            cls = self.httpx.Client
        else:
            cls = self.httpx.AsyncClient
        if picker := replacement_of(cls, "_transport_for_url"):
            watches.tap(picker, around=self.pick, unwrap=False)
        else:
            tap_method(watches, cls._transport_for_url, around=self.pick)
        if sender := replacement_of(cls, "_send_single_request"):
            watches.tap(sender, around=self.send, unwrap=False)

    def pick(self, proceed: Any, /, *args: Any, **kwargs: Any) -> Any:
        return watch_transport(proceed(*args, **kwargs), self.method, self.base, self.send)

    def send(self, proceed: Any, transport: Any, request: Any, /, *args: Any, **kwargs: Any) -> Any:
        outgoing = _Request(self.httpx, request, lambda each: proceed(transport, each, *args, **kwargs))
        outgoing.is_async = self.method != "handle_request"
        outgoing.is_in_process = is_an_app(transport) or is_an_app(getattr(transport, "_transport", None))
        return make_call(outgoing)


_sync_or_async = functools.cache(_SyncOrAsync)
"""Equal taps act once, and two methods are equal only if they are of one object."""


class _Request(OutgoingRequest):
    def __init__(self, httpx: Any, request: Any, proceed: Callable[[Any], Any]) -> None:
        self._httpx = httpx
        self._request = request
        self._proceed = proceed
        self._response: Any = None
        self.method = request.method
        self.url = str(request.url)
        self.headers = as_headers(request.headers.raw)
        self.read_timeout = request.extensions.get("timeout", {}).get("read")

    def send_untouched(self) -> Any:
        return self._proceed(self._request)

    async def read_request(self) -> bytes:
        request = self._request
        if not isinstance(request.stream, self._httpx.ByteStream):
            # Reading the caller's own request would let a retry send a generator again, which it really can't.
            request = self._request = self._httpx.Request(
                request.method,
                request.url,
                headers=request.headers,
                stream=request.stream,
                extensions=request.extensions,
            )
        content: bytes = await request.aread() if self.is_async else request.read()
        return content

    async def send(self) -> Reply:
        response = self._response = await self.response_untouched()
        reply = Reply(response.status_code, response.reason_phrase, as_headers(response.headers.raw), None)
        if response.is_stream_consumed:  # A mock's, which was given its content.
            return reply.with_decompressed_body(BufferedBody(response.content))
        if self.is_async:
            return reply.with_body(AsyncResponseBody(response.stream))
        return reply.with_body(ResponseBody(response.stream))

    async def to_response(self, reply: Reply) -> Any:
        if reply.body is None or self._is_as_loaded(reply):
            return self._response
        extensions = {} if self._response is None else self._response.extensions
        headers = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in reply.headers]
        stream = stream_class(self._httpx.SyncByteStream, self._httpx.AsyncByteStream)(reply.body)
        return self._httpx.Response(
            reply.status, headers=headers, stream=stream, extensions=extensions, request=self._request
        )

    def _is_as_loaded(self, reply: Reply) -> bool:
        """Tell whether a reply is just a mock's own, which a wrapping transport may use without reading it."""
        response = self._response
        is_loaded = response is not None and response.is_stream_consumed and response.status_code == reply.status
        return is_loaded and isinstance(reply.body, BufferedBody) and reply.body.content == response.content

    def reset(self, *, in_body: bool) -> Exception:
        cause = connection_reset()
        error: Exception = self._httpx.ReadError(str(cause))
        error.__cause__ = cause
        return error

    def timeout(self, *, in_body: bool) -> Exception:
        error: Exception = self._httpx.ReadTimeout("timed out")
        return error


class ResponseBody(Body):
    """The stream of a sync response."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._chunks = filter(None, stream)

    async def read(self) -> bytes:
        return bytes(next(self._chunks, b""))

    async def close(self) -> None:
        self._stream.close()


class AsyncResponseBody(Body):
    """The stream of an async response."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._chunks = aiter(stream)

    async def read(self) -> bytes:
        async for chunk in self._chunks:
            if chunk:
                return bytes(chunk)
        return b""

    async def close(self) -> None:
        await self._stream.aclose()


@functools.cache
def stream_class(*bases: type) -> Any:
    """Return a class that makes a body into a response's stream, for sync and async clients alike."""

    class Stream(*bases):  # type: ignore[misc]
        def __init__(self, body: Body) -> None:
            self._body = body

        def __iter__(self) -> Iterator[bytes]:
            try:
                yield from self._body.chunks()
            finally:  # An SDK may drop a stream after its last event, and never close it.
                self.close()

        async def __aiter__(self) -> AsyncIterator[bytes]:
            try:
                while chunk := await self._body.read():
                    yield chunk
            finally:
                await self.aclose()

        def close(self) -> None:
            run_sync(self._body.close())

        async def aclose(self) -> None:
            await self._body.close()

    return Stream
