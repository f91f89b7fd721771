"""requests, where its adapter is a mock or was written by hand. The real adapter is watched as urllib3."""

import importlib
from collections.abc import Callable
from typing import Any

from ..._libraries import hook
from ..._snapshot.http.headers import as_headers
from ..._tools.watch import Watches
from ..calls import make_call
from ..messages import BufferedBody, Reply
from .http_client import SocketRequest, as_seconds, read_upload
from .replacements import replacement_of, tap_method
from .transports import StandIn, is_an_app, watch_transport
from .urllib3 import Urllib3Body, as_urllib3_response


def install(watches: Watches, requests: Any) -> None:
    """Tap the method by which a session picks an adapter."""
    tap_method(watches, requests.Session.get_adapter, around=_pick)


def _pick(proceed: Any, /, *args: Any, **kwargs: Any) -> Any:
    base = importlib.import_module("requests.adapters").BaseAdapter
    adapter = proceed(*args, **kwargs)
    if replacement_of(importlib.import_module("urllib3").HTTPConnectionPool, "urlopen"):
        return StandIn(adapter, "send", send_through_adapter)  # A mock, such as pook, answers above urllib3's tap.
    return watch_transport(adapter, "send", base, send_through_adapter)


def send_through_adapter(proceed: Any, adapter: Any, request: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Send a request. A mock stands in for urllib3 too, so the adapter's ``Retry`` is shown the faults here."""
    retries = getattr(adapter, "max_retries", None)
    timeout = args[1] if len(args) > 1 else kwargs.get("timeout")
    while True:
        outgoing = _Request(adapter, request, timeout, lambda: proceed(adapter, request, *args, **kwargs))
        try:
            response = make_call(outgoing)
        except outgoing.requests.RequestException as error:
            if not outgoing.is_injected(error) or not _allows_retries(retries):
                raise
            retries = outgoing.retry_after_error(retries, error)
            continue
        if not outgoing.is_injected_reply or not _allows_retries(retries):
            return response
        if (retries := outgoing.retry_after_reply(retries, response)) is None:
            return response


def _allows_retries(retries: Any) -> bool:
    return isinstance(retries, importlib.import_module("urllib3").Retry) and (
        retries.total != 0 or bool(retries.history)
    )


class _Request(SocketRequest):
    def __init__(self, adapter: Any, request: Any, timeout: Any, proceed: Callable[[], Any]) -> None:
        self.requests: Any = importlib.import_module("requests")
        self._urllib3: Any = importlib.import_module("urllib3")
        self._adapter = adapter
        self._request = request
        self._proceed = proceed
        self._response: Any = None
        self._injected: Exception | None = None
        self.is_injected_reply = False
        self.method = request.method
        self.url = request.url
        self.headers = as_headers(request.headers.items())
        self.is_in_process = is_an_app(adapter)
        if isinstance(timeout, tuple):
            _to_connect, timeout = timeout
        self.read_timeout = as_seconds(timeout)

    def send_untouched(self) -> Any:
        return self._proceed()

    async def read_request(self) -> bytes:
        content, self._request.body = read_upload(self._request.body)
        return content

    async def send(self) -> Reply:
        response = self._response = self.send_untouched()
        if not isinstance(response, self.requests.Response):  # A mock, which only its owner knows how to read.
            return Reply(int(response.status_code), "", [], None)
        reply = Reply(response.status_code or 0, response.reason or "", as_headers(response.headers.items()), None)
        if isinstance(response.raw, self._urllib3.HTTPResponse) and hook(response, "_content", "requests") is False:
            return reply.with_body(Urllib3Body(response.raw))
        if reply.status:
            return reply.with_plain_body(BufferedBody(response.content or b""))
        return reply

    async def to_response(self, reply: Reply) -> Any:
        if reply.body is None:
            return self._response
        raw = as_urllib3_response(self._urllib3, reply, self.method, preload_content=False, decode_content=False)
        built = self.requests.adapters.HTTPAdapter.build_response(self._adapter, self._request, raw)
        self.is_injected_reply = self._response is None or self._response.status_code != reply.status
        if self.is_injected_reply:
            return built
        response = object.__new__(type(self._response))  # A mock may give the same one to every caller.
        vars(response).update(vars(self._response))
        response.status_code = built.status_code
        response.reason = built.reason
        response.headers = built.headers
        response.raw = raw
        response._content = False
        response._content_consumed = False
        return response

    def reset(self, *, in_body: bool) -> Exception:
        error = super().reset(in_body=in_body)
        if not in_body:
            cause = self._urllib3.exceptions.ProtocolError("Connection aborted.", error)
            error = self._injected = self.requests.ConnectionError(cause, request=self._request)
        return error

    def timeout(self, *, in_body: bool) -> Exception:
        error = super().timeout(in_body=in_body)
        if not in_body:
            cause = self._urllib3.exceptions.ReadTimeoutError(None, self.url, "Read timed out.")
            error = self._injected = self.requests.ReadTimeout(cause, request=self._request)
        return error

    def is_injected(self, error: Exception) -> bool:
        """Tell a fault from an error of the mock's own."""
        return error is self._injected

    def retry_after_error(self, retries: Any, error: Exception) -> Any:
        """Wait, and return the retries that are left. Raise as the real adapter does if there are none."""
        try:
            retries = retries.increment(self.method, self.url, error=error.args[0])
        except self._urllib3.exceptions.MaxRetryError as exhausted:
            raise self.requests.ConnectionError(exhausted, request=self._request) from error
        except self._urllib3.exceptions.HTTPError:
            raise error from None
        retries.sleep()
        return retries

    def retry_after_reply(self, retries: Any, response: Any) -> Any:
        """Do the same for a reply, but return ``None`` if it is the one to hand back."""
        if not retries.is_retry(self.method, response.status_code, "Retry-After" in response.headers):
            return None
        _ = response.content  # As urllib3 drains a reply that it retries.
        try:
            retries = retries.increment(self.method, self.url, response=response.raw)
        except self._urllib3.exceptions.MaxRetryError as exhausted:
            if retries.raise_on_status:
                raise self.requests.exceptions.RetryError(exhausted, request=self._request) from None
            return None
        retries.sleep(response.raw)
        return retries
