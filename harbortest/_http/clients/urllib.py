"""The standard library's ``urllib.request``."""

import socket
from collections.abc import Callable
from typing import Any

from ..._snapshot.http.headers import as_headers
from ..._tools.watch import Watches
from ..calls import make_call
from ..messages import Reply
from .http_client import FileBody, SocketRequest, as_response, read_upload
from .replacements import tap_method


def install(watches: Watches, urllib_request: Any) -> None:
    """Tap the method that is under every handler of redirects, errors and credentials."""
    tap_method(watches, urllib_request.AbstractHTTPHandler.do_open, around=_open)


def _open(proceed: Any, handler: Any, connection_class: Any, request: Any, /, **kwargs: Any) -> Any:
    return make_call(_Request(request, lambda: proceed(handler, connection_class, request, **kwargs)))


class _Request(SocketRequest):
    def __init__(self, request: Any, proceed: Callable[[], Any]) -> None:
        self._request = request
        self._proceed = proceed
        self._response: Any = None
        self.method = request.get_method()
        self.url = request.full_url
        self.headers = as_headers(request.header_items())
        is_given = isinstance(request.timeout, int | float | None)
        if is_given:
            self.read_timeout = request.timeout
        else:
            self.read_timeout = socket.getdefaulttimeout()

    def send_untouched(self) -> Any:
        return self._proceed()

    async def read_request(self) -> bytes:
        request = self._request
        length = request.get_header("Content-length")
        content, request.data = read_upload(request.data)
        if length is not None and not request.has_header("Content-length"):  # New data removes it.
            request.add_unredirected_header("Content-length", length)
        return content

    async def send(self) -> Reply:
        response = self._response = self._proceed()
        return Reply(response.status, response.reason, as_headers(response.headers.items()), FileBody(response))

    async def to_response(self, reply: Reply) -> Any:
        if reply.body is None:
            return self._response
        response: Any = as_response(reply, self.method)
        # As do_open leaves them.
        response.url = self.url
        response.msg = reply.reason
        return response
