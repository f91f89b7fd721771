"""Watches a LangChain model in the methods that a provider writes. Every entry point ends in one, inside retries."""

import functools
from collections.abc import Callable
from typing import Any

from ...._snapshot.values import Secret
from ...._tools.failures import ErrorClass, ErrorSource
from ...._tools.watch import Watches, WatchOptions
from ..model_faults import fail_in_its_requests, is_providers_model, model_options
from ..tool_watches import is_a, watch_methods
from .library import CORE, MODEL

_METHODS = ("_generate", "_agenerate", "_stream", "_astream")
_OPTIONAL_METHODS = ("_stream_chat_model_events", "_astream_chat_model_events")
_NAME_FIELDS = ("model", "model_name", "model_id")
_SENT_FIELDS = ("default_headers", "default_query", "openai_organization")
"""What a provider's model sends beside its keys, but leaves out of its own list of settings."""
_SCRIPTED_MODULES = ("langchain_core", "langchain_community.chat_models.fake", "langchain_community.llms.fake")
_SCRIPTED_ERRORS = {
    ErrorClass.TRANSIENT: "ModelConnectionError",
    ErrorClass.TIMEOUT: "ModelTimeoutError",
    ErrorClass.SERVER: "ModelAPIError",
    ErrorClass.PERMANENT: "ModelInvalidRequestError",
    ErrorClass.RATE_LIMITED: "ModelRateLimitError",
    ErrorClass.UNAUTHORIZED: "ModelAuthenticationError",
}


def watch_model(model: Any, watches: Watches, options: WatchOptions, *, includes_same_name: bool) -> None:
    """Watch a model. An agent that is rebuilt has a new one of the same name, which can be included."""

    def is_like(other: Any) -> bool:
        if includes_same_name:
            return all(vars(other).get(field) == vars(model).get(field) for field in _NAME_FIELDS)
        return model.metadata is not None and other.metadata is model.metadata  # A copy, as bind_tools may make.

    kind = type(model)
    methods = [CORE.attribute(kind, name) for name in _METHODS]
    methods += [getattr(kind, name) for name in _OPTIONAL_METHODS if getattr(kind, name, None)]
    full_options = model_options(options._replace(hide=(*options.hide, "run_manager")), _scripted_errors())
    for spec in watch_methods(watches, full_options, model, methods, is_like):
        bind = spec.bind
        if is_a(model, "langchain_core.BaseChatModel"):
            bind = _chat_arguments
        if _speaks_http(model):  # A scripted model's settings are its script, which is not sent.
            bind = functools.partial(_arguments_with_settings, bind)
        spec.record_arguments_with(bind)
        spec.read_result = _message_of
        fail_in_its_requests(watches, options, spec, _speaks_http)


def _speaks_http(model: object) -> bool:
    return is_providers_model(model, MODEL, _SCRIPTED_MODULES)


def _scripted_errors() -> dict[ErrorClass, ErrorSource]:
    """Return what a model with no requests raises. Where a release lacks a class, the kit's own error is raised."""
    exceptions = vars(CORE.load("exceptions"))
    return {error_class: exceptions[name] for error_class, name in _SCRIPTED_ERRORS.items() if name in exceptions}


def _chat_arguments(
    model: object, /, messages: object, stop: object = None, run_manager: object = None, *rest: object, **kwargs: object
) -> dict[str, object]:
    """Name a call's arguments as the base class does. A provider's method may take only ``*args``."""
    arguments = {"messages": messages, "stop": stop, **kwargs}
    # A class that is given as the response format is sent as its schema.
    if make_schema := getattr(kwargs.get("response_format"), "model_json_schema", None):
        arguments["response_schema"] = make_schema()
    return arguments


def _arguments_with_settings(
    bind: Callable[..., dict[str, object]], model: Any, /, *args: object, **kwargs: object
) -> dict[str, object]:
    """Add what a provider's model sends with every prompt."""
    settings = {**model._identifying_params, "mcp_servers": vars(model).get("mcp_servers")}
    for name, value in vars(model).items():
        if (name in _SENT_FIELDS or is_a(value, "pydantic.SecretStr")) and value:
            settings[name] = Secret(value)  # Any header may be a credential.
    arguments = bind(model, *args, **kwargs)
    arguments["model_settings"] = {name: value for name, value in settings.items() if value}
    return arguments


def _message_of(result: object) -> object:
    """Return the one message in a result or a chunk, or else the whole result."""
    generations = getattr(result, "generations", [result])
    if len(generations) != 1:
        return result
    return getattr(generations[0], "message", result)
