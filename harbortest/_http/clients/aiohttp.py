"""aiohttp's client, as the innermost of its middlewares."""

import asyncio
import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

from ..._libraries import hook
from ..._snapshot.http.headers import as_headers
from ..._tools.targets import innermost
from ..._tools.watch import Watches
from ..calls import interested_test, make_call
from ..messages import Body, BufferedBody, OutgoingRequest, Reply, connection_reset, run_sync
from .http_client import head_of
from .replacements import replacement_of, tap_method

_BUFFER_BYTES = 1 << 18
"""aiohttp's own default. Twice this is the longest line that its reader allows."""

_PUBLIC_METHODS = ("__init__", "request", "delete", "get", "head", "options", "patch", "post", "put")

_test_sessions: WeakSet[Any] = WeakSet()
"""Those of aiohttp's ``TestClient``, which speaks to an app in this process."""


def install(watches: Watches, aiohttp: Any) -> None:
    """Tap the method in which every request of a session begins."""
    hook(aiohttp.StreamReader, "_wait", "aiohttp")
    hook(aiohttp.ClientSession, "_request", "aiohttp")
    _tap_request(watches)
    for name in _PUBLIC_METHODS:
        tap_method(watches, getattr(aiohttp.ClientSession, name), before=_follow_mocks)
    if test_utils := sys.modules.get("aiohttp.test_utils"):
        for name in ("_request", "_ws_connect"):
            watches.tap(hook(test_utils.TestClient, name, "aiohttp"), around=_test_request)


def _follow_mocks(*args: Any, **kwargs: Any) -> None:
    if watches := interested_test():
        _tap_request(watches)


def _tap_request(watches: Watches) -> None:
    """Tap ``_request`` as it is now: aiohttp's own, or that of a mock such as vcrpy or aioresponses."""
    session_class = importlib.import_module("aiohttp").ClientSession
    method = session_class._request
    if mock := replacement_of(session_class, "_request"):
        watches.tap(mock, around=_request_of_a_mock, unwrap=False)
    if innermost(method)[0] is not mock:
        tap_method(watches, method, around=_request)


def _test_request(proceed: Any, client: Any, /, *args: Any, **kwargs: Any) -> Any:
    _test_sessions.add(client.session)
    return proceed(client, *args, **kwargs)


def _timeout(aiohttp: Any, session: Any, given: object) -> Any:
    if isinstance(given, int | float | None):
        return aiohttp.ClientTimeout(total=given)
    if isinstance(given, aiohttp.ClientTimeout):
        return given
    return session.timeout


def _request(proceed: Any, session: Any, /, *args: Any, **kwargs: Any) -> Any:
    aiohttp = importlib.import_module("aiohttp")
    timeout = _timeout(aiohttp, session, kwargs["timeout"])
    if kwargs["auto_decompress"] is None:
        decompresses = session.auto_decompress
    else:
        decompresses = kwargs["auto_decompress"]

    def last_middleware(request: Any, handler: Any) -> Any:
        outgoing = _Request(aiohttp, request, handler, timeout, decompresses=decompresses)
        outgoing.is_in_process = session in _test_sessions
        return make_call(outgoing)

    if kwargs["middlewares"] is None:
        own = hook(session, "_middlewares", "aiohttp")
    else:
        own = kwargs["middlewares"]
    return proceed(session, *args, **kwargs | {"middlewares": (*(own or ()), last_middleware)})


async def _request_of_a_mock(proceed: Any, session: Any, method: str, url: Any, /, **kwargs: Any) -> Any:
    """Make a call of a request that a mock answers before aiohttp has built it, or any middleware has seen it."""
    if interested_test() is None:
        return await proceed(session, method, url, **kwargs)
    aiohttp = importlib.import_module("aiohttp")
    request = _built_request(aiohttp, session, method, url, kwargs)
    if hasattr(kwargs.get("data"), "read") or hasattr(kwargs.get("data"), "__aiter__"):  # It can be read only once.
        kwargs["data"] = await request.body.as_bytes()
    raise_for_status = kwargs.get("raise_for_status")
    if raise_for_status is None:
        raise_for_status = session.raise_for_status
    if raise_for_status:
        kwargs["raise_for_status"] = False  # The reply is recorded first.
    timeout = _timeout(aiohttp, session, kwargs.get("timeout", session.timeout))
    outgoing = _MockedRequest(
        aiohttp, request, lambda _: proceed(session, method, url, **kwargs), timeout, decompresses=True
    )
    outgoing.is_in_process = session in _test_sessions
    response = await make_call(outgoing)
    if callable(raise_for_status):
        await raise_for_status(response)
    elif raise_for_status:
        response.raise_for_status()
    return response


def _built_request(aiohttp: Any, session: Any, method: str, url: Any, options: dict[str, Any]) -> Any:
    """Return the request that aiohttp would have sent."""
    url = session._build_url(url)
    data = options.get("data")
    if options.get("json") is not None:
        data = aiohttp.JsonPayload(options["json"], dumps=session.json_serialize)
    headers = session._prepare_headers(options.get("headers"))
    if options.get("auth"):
        headers["Authorization"] = options["auth"].encode()
    return aiohttp.ClientRequest(
        method,
        url,
        params=options.get("params"),
        headers=headers,
        data=data,
        cookies={**session.cookie_jar.filter_cookies(url), **dict(options.get("cookies") or {})},
        loop=asyncio.get_running_loop(),
        session=session,
    )


class _Request(OutgoingRequest):
    is_async = True

    def __init__(
        self, aiohttp: Any, request: Any, handler: Callable[[Any], Any], timeout: Any, *, decompresses: bool
    ) -> None:
        self._aiohttp = aiohttp
        self._request = request
        self._handler = handler
        self._timeout = timeout
        self._decompresses = decompresses
        self._response: Any = None
        self._real: Reply | None = None
        self.method = request.method
        self.url = str(request.url)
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
        self._real = Reply(response.status, response.reason or "", headers, _ResponseBody(response), self._decompresses)
        return self._real

    async def to_response(self, reply: Reply) -> Any:
        if reply.body is None:
            return self._response
        is_real = self._real is not None and self._real.status == reply.status
        if is_real:
            response = self._response
        else:
            response = await self._response_with_head_of(reply)
        response.content = _reader_class(self._aiohttp)(reply.body)
        return response

    async def _response_with_head_of(self, reply: Reply) -> Any:
        """Have aiohttp send the request to nowhere and parse the head, so that it builds the response as always."""
        loop = asyncio.get_running_loop()
        request = self._request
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
        cause = connection_reset()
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


class _MockedRequest(_Request):
    """A mock's response has its whole body, and its ``read`` may not go through ``content``."""

    _content = b""

    async def send(self) -> Reply:
        response = self._response = await self.send_untouched()
        reply = Reply(response.status, response.reason or "", as_headers(response.headers.items()), None, True)
        if getattr(response, "connection", None) is not None:  # The mock let the request through.
            self._real = reply.with_body(_ResponseBody(response))
            return self._real
        self._content = await response.read()
        return reply.with_body(BufferedBody(self._content))

    async def to_response(self, reply: Reply) -> Any:
        is_unchanged = isinstance(reply.body, BufferedBody) and reply.body.content == self._content
        if is_unchanged and self._response is not None and self._response.status == reply.status:
            self._real = reply
        return await super().to_response(reply)


class _Nowhere(asyncio.Transport):
    """A connection that drops what is written to it."""

    def _do_nothing(self, *args: Any, **kwargs: Any) -> None:
        pass

    write = writelines = close = abort = pause_reading = resume_reading = _do_nothing

    def is_closing(self) -> bool:
        return False


class _ResponseBody(Body):
    def __init__(self, response: Any) -> None:
        # It doesn't hold the response, which must be free to be collected and so to give up its connection.
        self._content = response.content
        self._connection = response.connection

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
            if isinstance(body, BufferedBody) and body.error is None:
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
            run_sync(self._source.close())

    return Reader
