"""Watches the model calls of an OpenAI SDK client.

Every form of a call, be it ``create``, ``parse``, ``stream`` or a raw one, calls the client's ``post`` once.
``post`` also serves files and other endpoints, and its arguments are not the request's body, so it isn't
watched itself. A model call is diverted from there through :func:`_request`, which is the watched function.
"""

import inspect
from collections.abc import Awaitable, Callable
from types import MethodType
from typing import Any
from weakref import WeakSet

from ..._libraries import Library
from ..._snapshot.classes import class_names
from ..._tools.interceptor import Args, watch_of
from ..._tools.streams import call_of
from ..._tools.targets import innermost
from ..._tools.watch import Watches, WatchOptions
from .model_faults import fail_in_its_requests, model_options
from .running import innermost_running
from .tool_watches import is_a

_OPENAI = Library("openai", "openai")
_CLIENTS = ("openai.OpenAI", "openai.AsyncOpenAI")
_MODEL_PATHS = {"chat/completions", "completions", "embeddings", "responses", "responses/compact"}
# These hold a stream, and close its connection without closing the stream.
_STREAM_HOLDERS = (
    "lib.streaming.chat:ChatCompletionStream",
    "lib.streaming.responses:ResponseStream",
    "_response:APIResponse",
)
_ASYNC_STREAM_HOLDERS = (
    "lib.streaming.chat:AsyncChatCompletionStream",
    "lib.streaming.responses:AsyncResponseStream",
    "_response:AsyncAPIResponse",
)


def watch(target: Any, watches: Watches, options: WatchOptions) -> bool:
    """Watch a client and its copies, or every client of a class."""
    if isinstance(target, type) and not set(_CLIENTS).isdisjoint(class_names(target)):
        _OPENAI.require()
        _watch_clients(target, target, lambda client: isinstance(client, target), watches, options)
        return True
    if is_a(target, *_CLIENTS):
        _OPENAI.require()
        _watch_clients(type(target), target, _recognise_copies(target, watches), watches, options)
        return True
    if is_a(target, "openai.SyncAPIResource", "openai.AsyncAPIResource"):
        raise TypeError(f"watch() takes the whole OpenAI client, not its {type(target).__name__}.")
    return False


def _recognise_copies(client: object, watches: Watches) -> Callable[[Any], bool]:
    """Return a test for a client's copies, which share its HTTP client unless they are given another."""
    http_clients = WeakSet([_OPENAI.attribute(client, "_client")])

    def note_copy(proceed: Callable[..., Any], original: Any, /, **kwargs: object) -> object:
        copy = proceed(original, **kwargs)
        if original._client in http_clients:
            http_clients.add(copy._client)
        return copy

    watches.tap(_OPENAI.attribute(type(client), "copy"), around=note_copy)
    return lambda other: other._client in http_clients


def _watch_clients(
    kind: type, target: object, is_ours: Callable[[Any], bool], watches: Watches, options: WatchOptions
) -> None:
    post = _OPENAI.attribute(kind, "post")
    request: object
    if inspect.iscoroutinefunction(innermost(post)[0]):
        request = _request_async
        stream_holders = _ASYNC_STREAM_HOLDERS
        watches.tap(post, around=_divert_async)
    else:
        request = _request
        stream_holders = _STREAM_HOLDERS
        watches.tap(post, around=_divert)
    for holder in stream_holders:
        watches.tap(_OPENAI.load(f"{holder}.close"), before=_complete_stream)

    def covers(args: Args) -> bool:
        client = args[0]
        if _is_in_watched_model(watches):
            return False
        if client is target:
            return True
        has_own_watch = any(watch.instance is client for watch in watches.functions())
        return not has_own_watch and is_ours(client)

    spec = watches.add_function(request, model_options(options, {}), instance=target, shares_name=True)
    spec.record_arguments_with(lambda client, body, send: body)
    fail_in_its_requests(watches, options, spec, speaks_http=lambda client: True)
    watches.narrow(spec, covers)


def _is_in_watched_model(watches: Watches) -> bool:
    """Tell whether a framework's model is making this request, and has recorded it already."""
    running = innermost_running.get()
    if running.instance is None:
        return False
    return any(
        watch.spec.kind == "model"
        and watch.interceptor.target is running.function
        and watch.covers((running.instance,))
        for watch in watches.functions()
    )


def _request(client: object, body: dict[str, object], send: Callable[[], object]) -> object:
    return send()


async def _request_async(client: object, body: dict[str, object], send: Callable[[], Awaitable[object]]) -> object:
    return await send()


def _body_to_record(request: Any, client: object, path: str, kwargs: dict[str, Any]) -> dict[str, object] | None:
    """Return what is sent to the model, or ``None`` if this is not a watched call of one."""
    endpoint = path.partition("?")[0].strip("/")
    if endpoint not in _MODEL_PATHS or not watch_of(MethodType(request, client)):
        return None
    body = kwargs.get("body") or {}
    extra_body = kwargs.get("options", {}).get("extra_json") or {}
    fields = {**body, **extra_body}
    return {name: value for name, value in fields.items() if not is_a(value, "openai.NotGiven", "openai.Omit")}


def _divert(proceed: Callable[..., Any], client: object, /, path: str, **kwargs: Any) -> object:
    body = _body_to_record(_request, client, path, kwargs)
    if body is None:
        return proceed(client, path, **kwargs)
    reply: Any = None

    def send() -> object:
        """Make the request, and return what is to be recorded of its reply."""
        nonlocal reply
        reply = proceed(client, path, **kwargs)
        if not _is_raw(reply):
            return reply
        if kwargs.get("stream"):
            return reply.parse()
        return reply.http_response.read().decode(errors="replace")

    recorded = _request(client, body, send)
    return _for_the_caller(reply, recorded, kwargs)


async def _divert_async(proceed: Callable[..., Any], client: object, /, path: str, **kwargs: Any) -> object:
    body = _body_to_record(_request_async, client, path, kwargs)
    if body is None:
        return await proceed(client, path, **kwargs)
    reply: Any = None

    async def send() -> object:
        nonlocal reply
        reply = await proceed(client, path, **kwargs)
        if not _is_raw(reply):
            return reply
        if not kwargs.get("stream"):
            return (await reply.http_response.aread()).decode(errors="replace")
        stream = reply.parse()
        if inspect.isawaitable(stream):  # The legacy kind of raw response parses without an await.
            return await stream
        return stream

    recorded = await _request_async(client, body, send)
    return _for_the_caller(reply, recorded, kwargs)


def _is_raw(reply: object) -> bool:
    return is_a(reply, "openai.LegacyAPIResponse", "openai.BaseAPIResponse")


def _for_the_caller(reply: Any, recorded: object, kwargs: dict[str, Any]) -> object:
    """Return what the caller asked for. A raw response's ``parse`` then gives the stream that is recorded."""
    if not _is_raw(reply):
        return recorded
    if kwargs.get("stream"):
        reply._parsed_by_type = dict.fromkeys(_OPENAI.attribute(reply, "_parsed_by_type"), recorded)
        reply._raw_stream = recorded
    return reply


def _complete_stream(holder: object) -> None:
    if call := call_of(getattr(holder, "_raw_stream", None)):
        call.complete()
