"""``http.client`` where it is used by itself, as by httplib2 and so by Google's API client.

It sends in ``request`` and reads the reply's head in ``getresponse``. The call is made whole in the first, and its
outcome waits for the second.
"""

import socket
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any
from weakref import WeakKeyDictionary

from ..._snapshot.http.headers import as_headers, header
from ..._tools.watch import Watches
from ..calls import interested_test, is_sending_a_request, make_call
from ..messages import Reply
from ..unreadable import record_unreadable_request
from .http_client import FileBody, SocketRequest, as_response, read_upload, whole_url
from .replacements import tap_method

_CONNECTION = ("http.client", "HTTPConnection")

_outcomes: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
"""By connection: the response, or the error, that ``getresponse`` is to give."""


def install(watches: Watches, http_client: Any) -> None:
    """Tap both halves of a request."""
    for connection in _connection_classes():
        tap_method(watches, connection.request, around=_request)
        tap_method(watches, connection.getresponse, around=_get_response)
        tap_method(watches, connection.putrequest, before=_put_request)


def _connection_classes() -> list[Any]:
    classes = [_real_connection_class()]
    if stubs := sys.modules.get("vcr.stubs"):  # vcrpy plays a cassette through a class that only looks like it.
        classes.append(stubs.VCRConnection)
    return classes


@cache
def _real_connection_class() -> Any:
    """Return ``HTTPConnection``, even while vcrpy has put its own class under that name."""
    return next(each for each in object.__subclasses__() if (each.__module__, each.__name__) == _CONNECTION)


def _request(proceed: Any, connection: Any, /, *args: Any, **kwargs: Any) -> None:
    arguments = dict(zip(("method", "url", "body", "headers"), args, strict=False), **kwargs)
    _outcomes.pop(connection, None)
    if interested_test() is None or is_sending_a_request() or _is_body_still_to_come(arguments):
        proceed(connection, *args, **kwargs)
        return
    outgoing = _Request(connection, arguments, partial(proceed, connection))
    try:
        _outcomes[connection] = make_call(outgoing)
    except Exception as error:
        if outgoing.failed_to_send:
            raise
        _outcomes[connection] = error


def _is_body_still_to_come(arguments: dict[str, Any]) -> bool:
    """Tell whether the caller will go on with ``send``, so that waiting for the reply now would hang."""
    headers = as_headers((arguments.get("headers") or {}).items())
    promises_a_body = header(headers, "content-length") not in ("", "0") or header(headers, "transfer-encoding")
    return arguments.get("body") is None and bool(promises_a_body)


def _get_response(proceed: Any, connection: Any, /, *args: Any, **kwargs: Any) -> Any:
    outcome = _outcomes.pop(connection, None)
    if outcome is None:
        return proceed(connection, *args, **kwargs)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _put_request(connection: Any, method: str, url: str, /, *args: Any, **kwargs: Any) -> None:
    """See a request that is written a line at a time. Any other has its call open by now."""
    record_unreadable_request(method, _url_of(connection, url))


def _url_of(connection: Any, url: str) -> str:
    if "://" in url.partition("?")[0]:  # As a proxy is given it.
        return url
    scheme = "https" if connection.default_port == 443 else "http"
    host = connection._tunnel_host or connection.host
    port = connection._tunnel_port or connection.port
    return whole_url(scheme, host, port, url)


class _Request(SocketRequest):
    def __init__(self, connection: Any, arguments: dict[str, Any], request: Callable[..., None]) -> None:
        self._connection = connection
        self._arguments = arguments
        self._request = request
        self._response: Any = None
        self.failed_to_send = False
        self.method = arguments["method"]
        self.url = _url_of(connection, arguments["url"])
        self.headers = as_headers((arguments.get("headers") or {}).items())
        if isinstance(connection.timeout, int | float | None):
            self.read_timeout = connection.timeout
        else:
            self.read_timeout = socket.getdefaulttimeout()

    def send_untouched(self) -> Any:
        self.failed_to_send = True
        self._request(**self._arguments)
        self.failed_to_send = False
        # A subclass's own getresponse is left for the caller to call.
        base = next(each for each in type(self._connection).__mro__ if each in _connection_classes())
        return base.getresponse(self._connection)  # type: ignore[attr-defined]

    async def read_request(self) -> bytes:
        content, self._arguments["body"] = read_upload(self._arguments.get("body"))
        return content

    async def send(self) -> Reply:
        response = self._response = self.send_untouched()
        body = FileBody(response, abandon=self._connection.close)
        return Reply(response.status, response.reason, as_headers(response.headers.items()), body)

    async def to_response(self, reply: Reply) -> Any:
        if reply.body is None:
            return self._response
        return as_response(reply, self.method)
