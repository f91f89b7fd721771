"""Watches the model calls of an OpenAI SDK client."""

import importlib
import inspect
from collections.abc import Awaitable, Callable
from types import MethodType
from typing import Any
from weakref import WeakSet

from .._libraries import hook, require
from .._tools.interceptor import Args, watch_of
from .._tools.streams import call_of
from .._tools.watch import Watches, WatchOptions
from . import _hooks
from ._hooks import is_a

_MODEL_PATHS = {"chat/completions", "completions", "embeddings", "responses", "responses/compact"}
_STREAM_HOLDERS = {
    "lib.streaming.chat": ("ChatCompletionStream", "AsyncChatCompletionStream"),
    "lib.streaming.responses": ("ResponseStream", "AsyncResponseStream"),
    "_response": ("APIResponse", "AsyncAPIResponse"),
}


def watch(target: Any, watches: Watches, options: WatchOptions) -> bool:
    """Watch a client and those derived from it, or every client of a class."""
    if isinstance(target, type) and "openai" in {base.__module__.partition(".")[0] for base in target.__mro__}:
        if not issubclass(target, (_from("_client", "OpenAI"), _from("_client", "AsyncOpenAI"))):
            return False
        require("openai")
        _watch_clients(target, target, lambda client: isinstance(client, target), watches, options)
    elif is_a(target, "openai.OpenAI", "openai.AsyncOpenAI"):
        require("openai")
        _watch_clients(type(target), target, _family_of(target, watches), watches, options)
    elif is_a(target, "openai.SyncAPIResource", "openai.AsyncAPIResource"):
        raise TypeError(f"watch() takes the whole OpenAI client, not its {type(target).__name__}.")
    else:
        return False
    return True


def _hook(owner: Any, name: str) -> Any:
    return hook(owner, name, "openai")


def _from(module: str, name: str) -> Any:
    return _hook(importlib.import_module(f"openai.{module}"), name)


def _family_of(client: Any, watches: Watches) -> Callable[[Any], bool]:
    """Return a test for a client's copies, which share its connections unless they are given others."""
    pools = WeakSet([_hook(client, "_client")])

    def follow(proceed: Any, original: Any, /, **kwargs: Any) -> Any:
        copy = proceed(original, **kwargs)
        if original._client in pools:
            pools.add(copy._client)
        return copy

    watches.tap(_hook(type(client), "copy"), around=follow)
    return lambda other: other._client in pools


def _watch_clients(
    kind: Any, target: Any, is_ours: Callable[[Any], bool], watches: Watches, options: WatchOptions
) -> None:
    post = _hook(kind, "post")
    is_async = inspect.iscoroutinefunction(post)
    request = _request_async if is_async else _request
    spec = watches.add_function(request, _hooks.model_options(options, {}), instance=target, shares_name=True)
    spec.bind, spec.argument_names = lambda client, body, send: body, None
    _hooks.fail_at_the_wire(watches, options, spec, lambda client: True)

    def covers(args: Args) -> bool:
        client = args[0]
        has_own_watch = any(each.instance is client for each in watches.functions())
        return (client is target or (is_ours(client) and not has_own_watch)) and not _is_in_watched_model(watches)

    watches.narrow(spec, covers)
    watches.tap(post, around=_divert_async if is_async else _divert)
    for module, names in _STREAM_HOLDERS.items():
        watches.tap(_hook(_from(module, names[is_async]), "close"), before=_complete_stream)


def _is_in_watched_model(watches: Watches) -> bool:
    """Tell whether a framework's model is making this request, and has recorded it already."""
    model = _hooks.running_owner()
    return model is not None and any(
        each.spec.kind == "model" and _hooks.is_called_by([each.interceptor.target]) and each.covers((model,))
        for each in watches.functions()
    )


# Every form of a call, be it create, parse, stream or a raw one, posts once. These two stand for that.
def _request(client: Any, body: dict[str, Any], send: Callable[[], Any]) -> Any:
    return send()


async def _request_async(client: Any, body: dict[str, Any], send: Callable[[], Awaitable[Any]]) -> Any:
    return await send()


def _body_to_record(request: Any, client: Any, path: str, kwargs: dict[str, Any]) -> dict[str, Any] | None:
    """Return what is sent to the model, or None if this is not a watched call of one."""
    if path.partition("?")[0].strip("/") not in _MODEL_PATHS or not watch_of(MethodType(request, client)):
        return None
    body = {**(kwargs.get("body") or {}), **(kwargs.get("options", {}).get("extra_json") or {})}
    return {name: value for name, value in body.items() if not is_a(value, "openai.NotGiven", "openai.Omit")}


def _divert(proceed: Any, client: Any, /, path: str, **kwargs: Any) -> Any:
    body = _body_to_record(_request, client, path, kwargs)
    if body is None:
        return proceed(client, path, **kwargs)
    reply: Any = None

    def send() -> Any:
        nonlocal reply
        reply = proceed(client, path, **kwargs)
        if not _is_raw(reply):
            return reply
        return reply.parse() if kwargs.get("stream") else reply.http_response.read().decode(errors="replace")

    recorded = _request(client, body, send)
    return _hand_back(reply, recorded, kwargs)


async def _divert_async(proceed: Any, client: Any, /, path: str, **kwargs: Any) -> Any:
    body = _body_to_record(_request_async, client, path, kwargs)
    if body is None:
        return await proceed(client, path, **kwargs)
    reply: Any = None

    async def send() -> Any:
        nonlocal reply
        reply = await proceed(client, path, **kwargs)
        if not _is_raw(reply):
            return reply
        if not kwargs.get("stream"):
            return (await reply.http_response.aread()).decode(errors="replace")
        stream = reply.parse()
        return await stream if inspect.isawaitable(stream) else stream

    recorded = await _request_async(client, body, send)
    return _hand_back(reply, recorded, kwargs)


def _is_raw(reply: Any) -> bool:
    return is_a(reply, "openai.LegacyAPIResponse", "openai.BaseAPIResponse")


def _hand_back(reply: Any, recorded: Any, kwargs: dict[str, Any]) -> Any:
    """Return what the caller asked for. A raw response's ``parse`` then gives the stream that is recorded."""
    if not _is_raw(reply):
        return recorded
    if kwargs.get("stream"):
        reply._parsed_by_type = dict.fromkeys(_hook(reply, "_parsed_by_type"), recorded)
        reply._raw_stream = recorded
    return reply


def _complete_stream(holder: Any) -> None:
    """End the call of a stream whose holder closes the connection without closing the stream."""
    if call := call_of(getattr(holder, "_raw_stream", None)):
        call.complete()
