"""aiohttp's client, as the innermost of its middlewares."""

import asyncio
import errno
import functools
import importlib
import os
import sys
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

from ..._events.http.headers import as_headers
from ..._libraries import hook
from ..._tools.watch import Watches
from ..carrying import carry
from ..messages import Arrived, Body, Reply, Transfer, finish
from .http_client import head_of

_BUFFER_BYTES = 1 << 18
"""aiohttp's own default. Twice this is the longest line that its reader allows."""

_test_sessions: WeakSet[Any] = WeakSet()
"""Those of aiohttp's ``TestClient``, which speaks to an app in this process."""


def install(watches: Watches, aiohttp: Any) -> None:
    """Tap the method in which every request of a session begins."""
    hook(aiohttp.StreamReader, "_wait", "aiohttp")
    watches.tap(hook(aiohttp.ClientSession, "_request", "aiohttp"), around=_request)
    if test_utils := sys.modules.get("aiohttp.test_utils"):
        for name in ("_request", "_ws_connect"):
            watches.tap(hook(test_utils.TestClient, name, "aiohttp"), around=_test_request)


def _test_request(proceed: Any, client: Any, /, *args: Any, **kwargs: Any) -> Any:
    _test_sessions.add(client.session)
    return proceed(client, *args, **kwargs)


def _request(proceed: Any, session: Any, /, *args: Any, **kwargs: Any) -> Any:
    aiohttp = importlib.import_module("aiohttp")
    timeout = kwargs["timeout"]
    if isinstance(timeout, int | float | None):
        timeout = aiohttp.ClientTimeout(total=timeout)
    elif not isinstance(timeout, aiohttp.ClientTimeout):
        timeout = session.timeout
    decompresses = session.auto_decompress if kwargs["auto_decompress"] is None else kwargs["auto_decompress"]

    def innermost(request: Any, handler: Any) -> Any:
        transfer = _Transfer(aiohttp, request, handler, timeout, decompresses=decompresses)
        transfer.is_in_process = session in _test_sessions
        return carry(transfer)

    own = hook(session, "_middlewares", "aiohttp") if kwargs["middlewares"] is None else kwargs["middlewares"]
    return proceed(session, *args, **kwargs | {"middlewares": (*(own or ()), innermost)})


class _Transfer(Transfer):
    is_async = True

    def __init__(
        self, aiohttp: Any, request: Any, handler: Callable[[Any], Any], timeout: Any, *, decompresses: bool
    ) -> None:
        self._aiohttp, self._request, self._handler, self._timeout = aiohttp, request, handler, timeout
        self._decompresses = decompresses
        self._response: Any = None
        self._real: Reply | None = None
        self.method, self.url = request.method, str(request.url)
        # aiohttp lets a caller drop a reply unread, and nothing tells of that. Only a GET's JSON may never end.
        self.reads_json_at_once = request.method != "GET"
        self.headers = as_headers(request.headers.items())
        self.read_timeout = min(filter(None, [timeout.sock_read, timeout.total]), default=None)

    def send_untouched(self) -> Any:
        return self._handler(self._request)

    async def read_request(self) -> bytes:
        body = self._request.body
        content: bytes = await body.as_bytes() if isinstance(body, self._aiohttp.Payload) else body
        return content

    async def send(self) -> Reply:
        response = self._response = await self.send_untouched()
        headers = as_headers(response.raw_headers)
        self._real = Reply(response.status, response.reason or "", headers, _Source(response), self._decompresses)
        return self._real

    async def hand_back(self, reply: Reply) -> Any:
        if reply.body is None:
            return self._response
        is_real = self._real is not None and self._real.status == reply.status
        response = self._response if is_real else await self._response_with_head_of(reply)
        response.content = _reader_class(self._aiohttp)(reply.body)
        return response

    async def _response_with_head_of(self, reply: Reply) -> Any:
        """Have aiohttp send the request to nowhere and parse the head, so that it builds the response as always."""
        loop, request = asyncio.get_running_loop(), self._request
        protocol = self._aiohttp.client_proto.ResponseHandler(loop)
        protocol.connection_made(_Nowhere())
        protocol.set_response_params(skip_payload=True)
        protocol.force_close()
        connection = self._aiohttp.connector.Connection(
            request.session.connector, request.connection_key, protocol, loop
        )
        response = await request.send(connection)
        protocol.data_received(head_of(reply))
        return await response.start(connection)

    def reset(self, *, in_body: bool) -> Exception:
        cause = ConnectionResetError(errno.ECONNRESET, os.strerror(errno.ECONNRESET))
        error: Exception = self._aiohttp.ClientOSError(*cause.args)
        if in_body:
            error = self._aiohttp.ClientPayloadError(f"Response payload is not completed: {cause!r}")
        error.__cause__ = cause
        return error

    def timeout(self, *, in_body: bool) -> Exception:
        if self.read_timeout is None or self.read_timeout != self._timeout.sock_read:
            return TimeoutError()
        error: Exception = self._aiohttp.SocketTimeoutError("Timeout on reading data from socket")
        return error


class _Nowhere(asyncio.Transport):
    """A connection that drops what is written to it."""

    def _do_nothing(self, *args: Any, **kwargs: Any) -> None:
        pass

    write = writelines = close = abort = pause_reading = resume_reading = _do_nothing

    def is_closing(self) -> bool:
        return False


class _Source(Body):
    def __init__(self, response: Any) -> None:
        # It doesn't hold the response, which must be free to be collected and so to give up its connection.
        self._content, self._connection = response.content, response.connection

    async def read(self) -> bytes:
        while True:  # readany() would run the server's chunks together, if they happened to arrive together.
            chunk, ends_a_chunk = await self._content.readchunk()
            if chunk or not ends_a_chunk:
                return bytes(chunk)

    async def close(self) -> None:
        if self._connection is not None and not self._content.is_eof():
            self._connection.close()


class _NoFlowControl:
    """Stands for the connection of a reader that pulls its bytes, and so is never given too many."""

    connected = True
    _reading_paused = False

    def pause_reading(self, *args: Any, **kwargs: Any) -> None:
        pass

    resume_reading = pause_reading


@functools.cache
def _reader_class(aiohttp: Any) -> Any:
    class Reader(aiohttp.StreamReader):  # type: ignore[misc]
        def __init__(self, body: Body) -> None:
            super().__init__(_NoFlowControl(), _BUFFER_BYTES, loop=asyncio.get_running_loop())
            self._source = body
            if isinstance(body, Arrived) and body.error is None:
                self.feed_data(body.content)
                self.feed_eof()

        async def _wait(self, func_name: str) -> None:
            if chunk := await self._source.read():
                self.feed_data(chunk)
            else:
                self.feed_eof()

        def set_exception(self, *args: Any, **kwargs: Any) -> None:
            """Learn that the response has been released."""
            super().set_exception(*args, **kwargs)
            finish(self._source.close())

    return Reader
