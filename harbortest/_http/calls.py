"""Makes a request a call: recorded if a test routes it, and open to its own fault or one that is delegated."""

import math
from http import HTTPStatus
from typing import Any

from .._snapshot.http.bodies import describe_request, describe_response
from .._snapshot.http.content_encoding import decompressor
from .._snapshot.http.framing import EVENT_STREAMS, ServerSentEvents
from .._snapshot.http.headers import header, media_type
from .._tools.call import Call, current_call, delegating_call, enclosing_calls
from .._tools.exchange import BadReply, Exchange
from .._tools.failures import ErrorClass, class_of_status
from .._tools.spec import ToolSpec
from .._tools.watch import Watches
from .destinations import Destination
from .error_replies import REFUSALS, error_body, error_reply
from .messages import BufferedBody, OutgoingRequest, Reply, read_all, run_sync
from .routes import UNROUTED, route_for, routing_test
from .streaming import BodySoFar, StreamedBody
from .unreadable import unread_body

_PART_OF_ITS_PARENT = ToolSpec(lambda: None, UNROUTED)
_BODILESS = (HTTPStatus.NO_CONTENT, HTTPStatus.NOT_MODIFIED)


class DelegatingCall(Exchange):
    """A call whose fault its requests suffer."""

    watches: Watches
    requests_to_fail: float = math.inf
    """How many more of them suffer it."""
    only_destination: Destination | None = None
    """If there is one, with no ids in it, the requests to other places are spared."""


class ObservedCall(Exchange):
    """A call of a plain function, which notes where its requests go and changes nothing."""

    def __init__(self, watches: Watches) -> None:
        self.watches = watches
        self.destinations: list[Destination] = []


def interested_test() -> Watches | None:
    """Return the watches of the test that wants to see a request made now, if any does."""
    if watches := routing_test():
        return watches
    if (faulted := delegating_call()) and isinstance(faulted.exchange, DelegatingCall):
        return faulted.exchange.watches
    for call in enclosing_calls():
        if isinstance(call.exchange, ObservedCall):
            return call.exchange.watches
    return None


def is_sending_a_request() -> bool:
    """Tell whether the calling code is a lower layer of a client whose request is already a call."""
    call = current_call()
    return call is not None and isinstance(call.exchange, _RequestCall) and call.exchange.is_on_its_way


def make_call(outgoing: OutgoingRequest) -> Any:
    """Make a request, and return the library's response or, for an async client, an awaitable of it."""
    watches = interested_test()
    parent = current_call()
    around = parent.exchange if parent else None
    if watches is None or (isinstance(around, _RequestCall) and around.is_passed_on_as(outgoing)):
        return outgoing.send_untouched()
    for call in enclosing_calls():
        if isinstance(call.exchange, ObservedCall):
            call.exchange.destinations.append(_destination(outgoing))
    deliveries = [call.exchange.delivered for call in enclosing_calls() if call.exchange.delivered is not None]
    is_a_models_own = parent is not None and parent.spec.kind == "model" and not isinstance(around, _RequestCall)
    spec = route_for(watches, outgoing.url, is_in_process=outgoing.is_in_process, is_a_models_own=is_a_models_own)
    faulted = _take_handed_down_fault(outgoing)
    if spec is None and faulted is None and not deliveries:
        return outgoing.send_untouched()
    is_to_a_model = any(each is not None and each.kind == "model" for each in (spec, faulted))
    request = _RequestCall(outgoing, is_to_a_model, deliveries)
    request.takes_delegated_fault = faulted is not None
    steps = request.make(watches, spec)
    if outgoing.is_async:
        return steps
    return run_sync(steps)


def _take_handed_down_fault(outgoing: OutgoingRequest) -> ToolSpec | None:
    """Return the model or function whose fault a request made now is to suffer, if there is one."""
    call = delegating_call()
    if call is None:
        return None
    if isinstance(call.exchange, DelegatingCall):
        if call.exchange.requests_to_fail <= 0:
            return None
        if call.exchange.only_destination not in (None, _destination(outgoing).without_ids()):
            return None
        call.exchange.requests_to_fail -= 1
    return call.spec


def _destination(outgoing: OutgoingRequest) -> Destination:
    return Destination.of(outgoing.method, outgoing.url)


class _RequestCall(Exchange):
    """One request, as the call path sees it. Its reply is a :class:`Reply`."""

    is_plain = False

    def __init__(self, outgoing: OutgoingRequest, is_to_a_model: bool, deliveries: list[list[dict[str, Any]]]) -> None:
        """If it reaches its server, it is added to each list in ``deliveries``."""
        self._outgoing = outgoing
        self._deliveries = deliveries
        self._arguments: dict[str, Any] = {}
        self._is_to_a_model = is_to_a_model
        self.time_limit = outgoing.read_timeout
        self._is_sending = self._has_fault = False
        self._so_far: BodySoFar | None = None
        self._streamed: StreamedBody | None = None
        self._refused_midway: ErrorClass | None = None

    @property
    def is_on_its_way(self) -> bool:
        """Whether its client is sending it just now. What an app in this process sends in reply is another request."""
        return self._is_sending and not self._outgoing.is_in_process

    def is_passed_on_as(self, inner: OutgoingRequest) -> bool:
        """Tell whether a request made within this one is the same, on its way through another layer."""
        return self.is_on_its_way and _destination(inner) == _destination(self._outgoing)

    async def make(self, watches: Watches, spec: ToolSpec | None) -> Any:
        outgoing = self._outgoing
        content = await outgoing.read_request()
        body = unread_body() if content is None else content
        arguments = describe_request(outgoing.method, outgoing.url, outgoing.headers, body)
        if self._deliveries:
            self._arguments = arguments
        reply = watches.record(
            spec or _PART_OF_ITS_PARENT,
            arguments,
            self._send if outgoing.is_async else lambda: run_sync(self._send()),
            self,
            is_async=outgoing.is_async,
            is_recorded=spec is not None,
        )
        if outgoing.is_async:
            reply = await reply
        # The call holds this object. Were that to hold the response, dropping the response wouldn't end the call.
        streamed = self._streamed
        self._streamed = None
        if not self._has_fault:
            del self._outgoing
        if streamed is not None:
            if streamed.decompresses:
                reply = reply.with_plain_body(streamed)
            else:
                reply = reply.with_body(streamed)
        return await outgoing.to_response(reply)

    async def _send(self) -> Reply:
        call = current_call()
        wants_whole_json = self._outgoing.reads_json_at_once or bool(
            call and call.active_fault and call.active_fault.cuts
        )
        for delivered in self._deliveries:
            delivered.append(self._arguments)
        self._is_sending = True
        try:
            reply = await self._outgoing.send()
        finally:
            self._is_sending = False
        if reply.body is None or reply.status == HTTPStatus.SWITCHING_PROTOCOLS:
            return Reply(reply.status, reply.reason, reply.headers, None)
        # A body that is sure to end is read now, so that its call ends even if the caller never reads it.
        is_finite = self._outgoing.method == "HEAD" or reply.status in _BODILESS
        if media_type(reply.headers) not in EVENT_STREAMS:
            is_finite |= isinstance(reply.body, BufferedBody) or bool(header(reply.headers, "content-length"))
            is_finite |= reply.status >= HTTPStatus.BAD_REQUEST or (wants_whole_json and _is_json(reply))
        if is_finite:
            return reply.with_body(await read_all(reply.body))
        return reply

    def simulate(self, error_class: ErrorClass, *, is_midway: bool) -> Any:
        outgoing = self._outgoing
        if error_class is ErrorClass.TIMEOUT:
            return outgoing.timeout(in_body=is_midway)
        if error_class in REFUSALS:
            if not is_midway:
                return error_reply(error_class, outgoing.method, outgoing.headers)
            self._refused_midway = error_class
        return outgoing.reset(in_body=is_midway)

    def discard(self, reply: Reply) -> Any:
        if reply.body is None:
            return None
        if self._outgoing.is_async:
            return reply.body.close()
        return run_sync(reply.body.close())

    def failure_in(self, reply: Reply) -> BadReply | None:
        if reply.status >= HTTPStatus.BAD_REQUEST:
            error_class = class_of_status(reply.status) or ErrorClass.PERMANENT
            return BadReply(f"HTTP {reply.status} {reply.reason}".strip(), error_class)
        if isinstance(reply.body, BufferedBody) and (error := reply.body.error):
            return BadReply(f"the reply broke off: {error!r}")
        return None

    def can_be_halved(self, reply: Reply) -> bool:
        if media_type(reply.headers) in EVENT_STREAMS:
            return False
        if isinstance(reply.body, BufferedBody):
            return bool(reply.body.content)
        return _is_json(reply)

    def halve(self, reply: Reply) -> Reply:
        assert isinstance(reply.body, BufferedBody)
        content = reply.body.content
        if decompress := decompressor(reply.encoding):
            content = decompress(content)
        return reply.with_plain_body(BufferedBody(content[: len(content) // 2]))

    def follow(self, reply: Reply, call: Call) -> None:
        is_whole = isinstance(reply.body, BufferedBody) and media_type(reply.headers) not in EVENT_STREAMS
        if (
            reply.body is not None
            and not is_whole
            and self._outgoing.method != "HEAD"
            and reply.status not in _BODILESS
        ):
            self._has_fault = call.active_fault is not None
            self._so_far = BodySoFar(reply)
            self._streamed = StreamedBody(
                reply, self._so_far, call, self._error_event, is_async=self._outgoing.is_async
            )

    def describe(self, reply: Reply, items: list[Any] | None) -> Any:
        content = None
        is_decompressed = reply.is_decompressed
        if self._so_far is not None:
            content = bytes(self._so_far.content)
            is_decompressed |= self._so_far.decompress is not None
        elif isinstance(reply.body, BufferedBody):
            content = reply.body.content
        return describe_response(reply.status, reply.headers, content, is_decompressed=is_decompressed)

    def _error_event(self, error: Exception) -> bytes:
        """It is too late for a status, so a model's server tells of its failure in an event."""
        framing = self._so_far and self._so_far.framing
        if self._refused_midway and self._is_to_a_model and isinstance(framing, ServerSentEvents):
            return framing.error_event(error_body(self._refused_midway, self._outgoing.headers))
        return b""


def _is_json(reply: Reply) -> bool:
    return reply.body is not None and media_type(reply.headers).endswith("json")
