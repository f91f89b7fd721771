"""botocore, where a handler of ``before-send`` may answer a request, as moto's does.

With no such handler, a request is watched as urllib3's.
"""

import copy
import importlib
import io
from typing import Any

from ..._snapshot.http.headers import as_headers
from ..._tools.watch import Watches
from ..calls import make_call
from ..messages import BufferedBody, Reply
from .http_client import FileBody, SocketRequest, as_seconds, read_upload
from .replacements import tap_method
from .urllib3 import Urllib3Body, as_urllib3_response

_EVENT = "before-send"


def install(watches: Watches, endpoint_module: Any) -> None:
    """Tap the method that makes one attempt."""
    tap_method(watches, endpoint_module.Endpoint._do_get_response, around=_attempt)


def _attempt(proceed: Any, endpoint: Any, request: Any, operation: Any, /, *args: Any, **kwargs: Any) -> Any:
    event = f"{_EVENT}.{operation.service_model.service_id.hyphenize()}.{operation.name}"
    if _may_have_handlers(endpoint._event_emitter, event):
        # The method also parses the reply, so only the sending within it is taken over, on a copy of the endpoint.
        real = endpoint
        endpoint = copy.copy(real)
        endpoint._event_emitter = _Emitter(real)
    return proceed(endpoint, request, operation, *args, **kwargs)


def _may_have_handlers(emitter: Any, event: str) -> bool:
    try:
        return bool(emitter._emitter._handlers.prefix_search(event))
    except AttributeError:
        return True


class _Emitter:
    """Answers ``before-send`` with the outcome of a recorded call, and passes every other event on."""

    def __init__(self, endpoint: Any) -> None:
        self._endpoint = endpoint

    def emit(self, event_name: str, **kwargs: Any) -> Any:
        if not event_name.startswith(_EVENT):
            return self._endpoint._event_emitter.emit(event_name, **kwargs)
        return [(None, make_call(_Request(self._endpoint, event_name, kwargs["request"])))]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._endpoint._event_emitter, name)


class _Request(SocketRequest):
    def __init__(self, endpoint: Any, event: str, request: Any) -> None:
        self._endpoint = endpoint
        self._event = event
        self._request = request
        self._errors: Any = importlib.import_module("botocore.exceptions")
        self._urllib3: Any = importlib.import_module("urllib3")
        self.method = request.method
        self.url = request.url
        self.headers = as_headers(request.headers.items())
        timeout = getattr(endpoint.http_session, "_timeout", None)
        self.read_timeout = as_seconds(getattr(timeout, "read_timeout", timeout))

    def send_untouched(self) -> Any:
        for _handler, response in self._endpoint._event_emitter.emit(self._event, request=self._request):
            if response is not None:
                return response
        return self._endpoint._send(self._request)

    async def read_request(self) -> bytes:
        body = self._request.body
        if not hasattr(body, "seek"):
            content, self._request.body = read_upload(body)
            return content
        # A retry rewinds the caller's own file through this request, so the request must keep that file.
        try:
            start = body.tell()
        except (AttributeError, io.UnsupportedOperation):  # The wrapper that adds checksums only goes back to 0.
            start = 0
        content, _ = read_upload(body)
        body.seek(start)
        return content

    async def send(self) -> Reply:
        response = self.send_untouched()
        reply = Reply(response.status_code, "", as_headers(response.headers.items()), None)
        if not self._request.stream_output:
            return reply.with_body(BufferedBody(response.content))
        if isinstance(response.raw, self._urllib3.HTTPResponse):
            return reply.with_body(Urllib3Body(response.raw))
        return reply.with_body(FileBody(response.raw))

    async def to_response(self, reply: Reply) -> Any:
        assert reply.body is not None
        # botocore unpacks nothing, and a mock's Content-Length may be wrong, so the bytes go without their headers.
        unlabelled = reply.with_plain_body(reply.body)
        raw = as_urllib3_response(self._urllib3, unlabelled, self.method, preload_content=False, decode_content=False)
        response_class = importlib.import_module("botocore.awsrequest").AWSResponse
        return response_class(self.url, reply.status, reply.headers, raw)

    def reset(self, *, in_body: bool) -> Exception:
        if in_body:
            return super().reset(in_body=True)
        error: Exception = self._errors.ConnectionClosedError(endpoint_url=self.url, request=self._request)
        return error

    def timeout(self, *, in_body: bool) -> Exception:
        if in_body:
            return super().timeout(in_body=True)
        error: Exception = self._errors.ReadTimeoutError(endpoint_url=self.url)
        return error
