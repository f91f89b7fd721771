"""Watches the requests of Pydantic AI's models, plain and streamed."""

import functools
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import Any

from ...._http.error_replies import REFUSALS
from ...._tools.failures import ErrorClass, ErrorSource
from ...._tools.watch import Watches, WatchOptions
from ..model_faults import fail_in_its_requests, is_providers_model, model_options
from ..tool_watches import is_a, watch_methods
from .library import MODEL, PYDANTIC_AI

_OPTIONAL = ("native_tools", "builtin_tools", "output_object", "prompted_output_template", "return_schemas")
"""What a model call's arguments have only if the request does. Older releases call native tools built-in ones."""
_ARGUMENT_NAMES = ["messages", "model_settings", "instructions", "tools", *_OPTIONAL]
_SCRIPTED_MODULES = ("pydantic_ai.models.function", "pydantic_ai.models.mcp_sampling", "pydantic_ai.models.test")
_REFUSAL_CATEGORIES = {
    ErrorClass.SERVER: "ModelServerError",
    ErrorClass.PERMANENT: "ModelRequestRejectedError",
    ErrorClass.RATE_LIMITED: "ModelRateLimitError",
    ErrorClass.UNAUTHORIZED: "ModelAuthenticationError",
}


def innermost_models(model: Any) -> Iterator[Any]:
    """Yield the models to watch, so that a fallback or a wrapper around them sees a fault as it would a real one."""
    if is_a(model, "pydantic_ai.WrapperModel"):
        yield from innermost_models(model.wrapped)
    elif is_a(model, "pydantic_ai.FallbackModel"):
        for alternative in model.models:
            yield from innermost_models(alternative)
    elif is_a(model, MODEL):
        yield model


def watch_model(model: Any, watches: Watches, options: WatchOptions, *, includes_same_name: bool) -> None:
    """Watch a model. An agent that is rebuilt has a new one of the same name, which can be included."""
    PYDANTIC_AI.load("models:StreamedResponse._get_event_iterator")  # A stream needs it, so it must be there.
    name = model.model_name

    def is_like(other: Any) -> bool:
        return includes_same_name and other.model_name == name

    methods = [PYDANTIC_AI.attribute(model, "request"), _open_stream]
    for spec in watch_methods(watches, model_options(options, _scripted_errors(name)), model, methods, is_like):
        spec.record_arguments_with(_prompt, _ARGUMENT_NAMES)
        fail_in_its_requests(watches, options, spec, _speaks_http)
    watches.tap(PYDANTIC_AI.attribute(model, "request_stream"), around=_divert_stream)


def _speaks_http(model: object) -> bool:
    return is_providers_model(model, MODEL, _SCRIPTED_MODULES)


def _scripted_errors(model_name: str) -> dict[ErrorClass, ErrorSource]:
    """Return what a model with no requests raises. The older releases have no categories of error."""
    exceptions = PYDANTIC_AI.load("exceptions")

    def no_reply(category: str, message: str) -> Any:
        return getattr(exceptions, category, exceptions.ModelAPIError)(model_name, message)

    def refusal(category: str, error_class: ErrorClass) -> Any:
        reply = {"status_code": REFUSALS[error_class].status.value, "model_name": model_name}
        if hasattr(exceptions.ModelHTTPError, "for_category"):
            return exceptions.ModelHTTPError.for_category(getattr(exceptions, category, None), **reply)
        return exceptions.ModelHTTPError(**reply)

    errors: dict[ErrorClass, ErrorSource] = {
        ErrorClass.TRANSIENT: functools.partial(no_reply, "ModelConnectionError", "Connection error."),
        ErrorClass.TIMEOUT: functools.partial(no_reply, "ModelTimeoutError", "Request timed out."),
    }
    for error_class, category in _REFUSAL_CATEGORIES.items():
        errors[error_class] = functools.partial(refusal, category, error_class)
    return errors


def _prompt(model: Any, messages: object, model_settings: Any, parameters: Any, /, *rest: object) -> dict[str, object]:
    """Keep all that the model is told. The request's many switches would only slow the leak check."""
    tools = (*parameters.function_tools, *parameters.output_tools)
    optional = {name: getattr(parameters, name, None) for name in _OPTIONAL}
    optional["return_schemas"] = {
        tool.name: tool.return_schema for tool in tools if getattr(tool, "return_schema", None)
    }
    if model.settings:
        model_settings = {**model.settings, **(model_settings or {})}
    return {
        "messages": messages,
        "model_settings": model_settings,
        "instructions": [part.content for part in parameters.instruction_parts or ()],
        "tools": {tool.name: (tool.description, tool.parameters_json_schema) for tool in tools},
        **{name: value for name, value in optional.items() if value},
    }


# A streamed request is a context manager that gives a response, whose events are read later. A watch can record
# only a call that returns its events. So the request is diverted through _open_stream, which is such a call, and
# the response is made to give the recorded events in place of its own.


async def _open_stream(
    model: object,
    messages: object,
    model_settings: object,
    model_request_parameters: object,
    start: Callable[[], Awaitable[object]],
) -> Any:
    return await start()


def _divert_stream(proceed: Callable[..., Any], /, *args: object, **kwargs: object) -> object:
    opening = proceed(*args, **kwargs)
    # The model and the three arguments that _prompt reads. A wrapper may have passed some by name, or left some out.
    request = (*args, *kwargs.values(), None, None, None)[:4]
    if inspect.isasyncgen(opening):  # This is the function under @asynccontextmanager.
        return _stream(asynccontextmanager(lambda: opening)(), request)
    return asynccontextmanager(_stream)(opening, request)


async def _stream(opening: AbstractAsyncContextManager[Any], request: tuple[object, ...]) -> AsyncIterator[object]:
    model, messages, model_settings, parameters = request
    response: Any = None
    async with AsyncExitStack() as stack:

        async def start() -> object:
            nonlocal response
            response = await stack.enter_async_context(opening)
            return response._get_event_iterator()

        events = await _open_stream(model, messages, model_settings, parameters, start)
        if hasattr(events, "aclose"):
            stack.push_async_callback(lambda: events.aclose())
        response._get_event_iterator = lambda: events
        yield response
