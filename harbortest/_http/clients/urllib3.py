"""urllib3, and so requests and botocore, under its ``Retry``."""

import functools
import http.client
import inspect
from collections.abc import Callable
from typing import Any

from ..._libraries import hook
from ..._snapshot.http.headers import as_headers
from ..._tools.targets import innermost
from ..._tools.watch import Watches
from ..calls import make_call
from ..messages import BufferedBody, Reply
from .http_client import FileBody, SocketRequest, as_response, as_seconds, read_upload, whole_url


def install(watches: Watches, urllib3: Any) -> None:
    """Tap the method that makes one attempt."""
    make_request = innermost(hook(urllib3.HTTPConnectionPool, "_make_request", "urllib3"))[0]
    if inspect.isfunction(make_request):  # Unless it is a mock.
        watches.tap(make_request, around=_sender(urllib3, make_request))


@functools.cache
def _sender(urllib3: Any, make_request: Any) -> Callable[..., Any]:
    """Return the one function that goes around ``make_request``. Equal taps act once."""
    names = list(inspect.signature(make_request).parameters)[1:]

    def send(proceed: Any, pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        arguments = dict(zip(names, args, strict=False), **kwargs)
        return make_call(_Request(urllib3, pool, arguments, functools.partial(proceed, pool)))

    return send


def as_urllib3_response(urllib3: Any, reply: Reply, method: str, **options: Any) -> Any:
    """Return a reply as a connection of urllib3 would."""
    parsed = as_response(reply, method)
    return urllib3.HTTPResponse(
        parsed,
        reply.headers,
        reply.status,
        parsed.version,
        reason=reply.reason,
        original_response=parsed,
        request_method=method,
        **options,
    )


class Urllib3Body(FileBody):
    """The body of a response of urllib3, which has a real connection if a mock let the request through."""

    def __init__(self, raw: Any) -> None:
        super().__init__(hook(raw, "_fp", "urllib3"), abandon=raw.close)
        self._raw = raw

    async def close(self) -> None:
        await super().close()
        self._raw.release_conn()


class _Request(SocketRequest):
    def __init__(self, urllib3: Any, pool: Any, arguments: dict[str, Any], proceed: Callable[..., Any]) -> None:
        self._urllib3 = urllib3
        self._pool = pool
        self._arguments = arguments
        self._proceed = proceed
        self._response: Any = None
        # Version 1 returns the response of http.client from this level, and wraps it further up.
        self._is_wrapped = "preload_content" in arguments
        self.method = arguments["method"]
        self.url = arguments["url"]
        if self.url.startswith("/"):  # Only a proxy is given the whole URL.
            self.url = whole_url(pool.scheme, pool.host, pool.port, self.url)
        self.headers = as_headers((arguments["headers"] or {}).items())
        timeout = arguments["timeout"].clone()
        timeout.start_connect()
        self.read_timeout = as_seconds(timeout.read_timeout)

    def send_untouched(self) -> Any:
        return self._proceed(**self._arguments)

    async def read_request(self) -> bytes:
        content, self._arguments["body"] = read_upload(self._arguments["body"])
        return content

    async def send(self) -> Reply:
        # The response that is handed back is the one to read the body and to give the connection back.
        if self._is_wrapped:
            unread = {"preload_content": False, "response_conn": None}
        else:
            unread = {}
        response = self._response = self._proceed(**self._arguments | unread)
        reply = Reply(response.status, response.reason, as_headers(response.headers.items()), None)
        if not self._is_wrapped:
            return reply.with_body(FileBody(response, abandon=self._arguments["conn"].close))
        if isinstance(response, http.client.HTTPResponse):
            # It is vcrpy's, which gives its bytes as they are, whatever the headers say of them.
            return reply.with_decompressed_body(BufferedBody(response.read()))
        return reply.with_body(FileBody(hook(response, "_fp", "urllib3"), response, self._arguments["conn"].close))

    async def to_response(self, reply: Reply) -> Any:
        arguments = self._arguments
        if reply.body is None:
            self._response._connection = arguments.get("response_conn")
            return self._response
        if not self._is_wrapped:
            return as_response(reply, self.method)
        kept = ("preload_content", "decode_content", "enforce_content_length", "retries")
        options = {name: arguments[name] for name in kept}
        options |= {"pool": self._pool, "connection": arguments["response_conn"], "request_url": arguments["url"]}
        return as_urllib3_response(self._urllib3, reply, self.method, **options)

    def timeout(self, *, in_body: bool) -> Exception:
        if in_body:
            return super().timeout(in_body=True)
        message = f"Read timed out. (read timeout={self.read_timeout})"
        error: Exception = self._urllib3.exceptions.ReadTimeoutError(self._pool, self._arguments["url"], message)
        return error
