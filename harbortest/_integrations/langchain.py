"""Watches LangChain's tools and models, alone or in a chain or a LangGraph graph."""

import functools
import importlib
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from .._events.marks import Secret
from .._libraries import hook, require
from .._tools.interceptor import watch_of
from .._tools.signatures import parameters_of
from .._tools.watch import Watches, WatchOptions
from . import _hooks
from ._graph_memory import watch_memory
from ._hooks import is_a
from ._langchain_search import CONFIGURABLE, GRAPH, MODEL, TOOL, Search, forms_of, held_forms
from ._reach import speaks_http

_SCRIPTED_ERRORS = {
    "transient": "ModelConnectionError",
    "timeout": "ModelTimeoutError",
    "5xx": "ModelAPIError",
    "permanent": "ModelInvalidRequestError",
    "rate_limited": "ModelRateLimitError",
    "unauthorized": "ModelAuthenticationError",
}
"""What a model with no requests raises. Before langchain-core had these, it raises the kit's own errors."""
_SENT_FIELDS = ("default_headers", "default_query", "openai_organization")
"""What a provider's model sends beside its keys, but leaves out of its own list of settings."""
_MODEL_METHODS = ("_generate", "_agenerate", "_stream", "_astream")
_OPTIONAL_MODEL_METHODS = ("_stream_chat_model_events", "_astream_chat_model_events")
_MODEL_ENTRIES = ("generate", "agenerate", "stream", "astream", "stream_events", "astream_events")
_CHAIN_ENTRIES = ("invoke", "ainvoke", "batch", "abatch", "stream", "astream", "transform", "atransform")

_running: ContextVar[tuple[Any, ...]] = ContextVar("running", default=())
"""The origins of the graphs and chains that the calling code is within."""


def watch(target: Any, watches: Watches, options: WatchOptions) -> bool:
    """Watch a tool, a model, or all of them that a runnable holds."""
    if not is_a(target, "langchain_core.Runnable", "langgraph.StateGraph"):
        return False
    require("langchain-core")
    while is_a(target, "langchain_core.RunnableBindingBase"):
        target = target.bound
    if is_a(target, TOOL):
        _watch_tool(target, watches, options)
    elif is_a(target, MODEL):
        _watch_model(target, watches, options, with_namesakes=False)
        fields = _from_core("runnables.configurable", "RunnableConfigurableFields")
        _adopt_configured(_hook(fields, "_prepare"), target, watches, options)
    else:
        _hooks.refuse_name(target, options)
        if is_a(target, GRAPH, "langgraph.StateGraph"):
            require("langgraph")
        if not sum(_watch_part(part, watches, options) for part in list(Search().parts_of(target))):
            raise _hooks.nothing_to_watch(target)
        _adopt_late_parts(target, watches, options)
    return True


def _hook(owner: Any, name: str) -> Any:
    return hook(owner, name, "langchain-core")


def _from_core(module: str, name: str) -> Any:
    return _hook(importlib.import_module(f"langchain_core.{module}"), name)


def _watch_part(part: Any, watches: Watches, options: WatchOptions) -> bool:
    """Watch what a search has found, and tell whether that may give events."""
    if is_a(part, GRAPH):
        return watch_memory(part, watches)
    if is_a(part, *CONFIGURABLE):
        default = vars(part).get("default")  # That of init_chat_model has none: it can be any model at all.
        _adopt_configured(_hook(part, "_model" if default is None else "_prepare"), default, watches, options)
        if default is None:
            watches.declare("model", "model")  # A test may name the model before a run has chosen it.
        return default is None
    if is_a(part, TOOL):
        _watch_tool(part, watches, options)
    else:
        _watch_model(part, watches, options, with_namesakes=True)
    return True


def _watch_tool(tool: Any, watches: Watches, options: WatchOptions) -> None:
    forms = forms_of(tool)
    injected = _injected_arguments(tool, forms)
    if held := held_forms(tool):
        _hooks.watch_held_tool(watches, options, tool.name, tool, *held, hide=injected)
        for entry in ("run", "arun"):
            watches.tap(_hook(tool, entry), around=_hooks.name_the_call)
        return
    if forms[1].__func__ is _from_core("tools", "BaseTool")._arun:  # It only calls _run, whose parameters have names.
        del forms[1]
    options = options._replace(name=options.name or tool.name, hide=(*options.hide, *injected))
    _hooks.watch_methods(watches, options, tool, forms, lambda other: other.name == tool.name)


def _injected_arguments(tool: Any, forms: list[Any]) -> set[str]:
    """Return the parameters that the framework fills in, and the model never sees."""
    base = functools.partial(_from_core, "tools.base")
    annotations = [(each.name, each.annotation) for form in forms for each in parameters_of(form) or ()]
    annotations += [each for form in forms for each in (base("_get_type_hints")(form) or {}).items()]
    if isinstance(tool.args_schema, type):
        annotations += base("get_all_basemodel_annotations")(tool.args_schema).items()
    is_injected, always = base("_is_injected_arg_type"), base("FILTERED_ARGS")
    injected = {name for name, annotation in annotations if name in always or is_injected(annotation)}
    return injected.union(filter(None, map(base("_get_runnable_config_param"), forms)))


def _watch_model(model: Any, watches: Watches, options: WatchOptions, *, with_namesakes: bool) -> None:
    """Watch the methods that a provider writes. Every entry point ends in one, inside all retries."""

    def is_like(other: Any) -> bool:
        if with_namesakes:  # An agent that is rebuilt from a model's name has a new instance.
            return all(vars(other).get(key) == vars(model).get(key) for key in ("model", "model_name", "model_id"))
        return model.metadata is not None and other.metadata is model.metadata  # A copy, as bind_tools may make.

    exceptions = vars(importlib.import_module("langchain_core.exceptions"))
    errors = {error_class: exceptions[name] for error_class, name in _SCRIPTED_ERRORS.items() if name in exceptions}
    model_options = _hooks.model_options(options._replace(hide=(*options.hide, "run_manager")), errors)
    methods = [_hook(type(model), name) for name in _MODEL_METHODS]
    methods += filter(None, (getattr(type(model), name, None) for name in _OPTIONAL_MODEL_METHODS))
    has_provider = functools.cache(lambda: _speaks_http(model))
    for spec in _hooks.watch_methods(watches, model_options, model, methods, is_like):
        bind = _chat_arguments if is_a(model, "langchain_core.BaseChatModel") else spec.bind
        spec.bind, spec.argument_names = functools.partial(_with_settings, bind, has_provider), None
        spec.read_result = _message_of
        _hooks.fail_at_the_wire(watches, options, spec, _speaks_http)


def _speaks_http(model: Any) -> bool:
    return speaks_http(model, "_generate")


def _chat_arguments(
    model: Any, /, messages: Any, stop: Any = None, run_manager: Any = None, *rest: Any, **kwargs: Any
) -> dict[str, Any]:
    """Name a call's arguments as the base class does. A provider's method may take only ``*args``."""
    arguments = {"messages": messages, "stop": stop, **kwargs}
    if make_schema := getattr(kwargs.get("response_format"), "model_json_schema", None):  # A class is sent as that.
        arguments["response_schema"] = make_schema()
    return arguments


def _with_settings(
    bind: Callable[..., dict[str, Any]], has_provider: Callable[[], bool], model: Any, /, *args: Any, **kwargs: Any
) -> dict[str, Any]:
    """Add what a provider's model sends with every prompt. A scripted one has only its script there."""
    arguments = bind(model, *args, **kwargs)
    if has_provider():
        sent = {name: it for name, it in vars(model).items() if name in _SENT_FIELDS or is_a(it, "pydantic.SecretStr")}
        hidden = {name: Secret(it) for name, it in sent.items() if it}  # Any header may be a credential.
        settings = {**model._identifying_params, "mcp_servers": vars(model).get("mcp_servers"), **hidden}
        arguments["model_settings"] = {name: value for name, value in settings.items() if value}
    return arguments


def _message_of(result: Any) -> Any:
    generations = getattr(result, "generations", [result])
    return getattr(generations[0], "message", result) if len(generations) == 1 else result


def _adopt(part: Any, watches: Watches, options: WatchOptions) -> None:
    """Watch a part that a run has made or chosen, unless it is watched already."""
    if is_a(part, TOOL):
        is_watched = _hooks.scoped(_hooks.called_as, part.name, watch_of, forms_of(part)[0])
    else:
        is_watched = is_a(part, MODEL) and watch_of(part._generate)
    if not is_watched:
        _watch_part(part, watches, options)


def _adopt_configured(choose: Any, default: Any, watches: Watches, options: WatchOptions) -> None:
    """Watch what the method ``choose`` makes of a call's config, for the runnables that have this ``default``."""

    def adopt(proceed: Any, other: Any, /, *args: Any, **kwargs: Any) -> Any:
        chosen = proceed(other, *args, **kwargs)
        if vars(other).get("default") is default:
            for part in list(Search().parts_of(chosen[0] if isinstance(chosen, tuple) else chosen)):
                if not is_a(part, *CONFIGURABLE):
                    _adopt(part, watches, options)
        return chosen

    watches.tap(choose, around=adopt)


def _adopt_late_parts(target: Any, watches: Watches, options: WatchOptions) -> None:
    """Watch the tools, models and memory that a graph's nodes, or a chain's steps, make or choose as they run."""
    origin = _origin(target)

    def adopt(part: Any, /, *args: Any, **kwargs: Any) -> None:
        is_ours = _origin(part) is origin or any(each is origin for each in _running.get())
        if is_ours and not is_a(_hooks.running_owner(), MODEL):
            _adopt(part, watches, options)

    if is_a(target, GRAPH, "langgraph.StateGraph"):
        graph = target if is_a(target, GRAPH) else importlib.import_module("langgraph.pregel").Pregel
        for entry in ("stream", "astream"):
            watches.tap(hook(graph, entry, "langgraph"), around=_note_the_origin)
            watches.tap(hook(graph, entry, "langgraph"), before=adopt)
    else:
        for entry in _CHAIN_ENTRIES:
            watches.tap(_hook(type(target), entry), around=_note_the_origin)
    for entry in ("run", "arun"):
        watches.tap(_hook(_from_core("tools", "BaseTool"), entry), before=adopt)
    for kind in (_from_core("language_models", name) for name in ("BaseChatModel", "BaseLLM")):
        for entry in _MODEL_ENTRIES:
            if entry in vars(kind):
                watches.tap(vars(kind)[entry], before=adopt)


def _origin(runnable: Any) -> object:
    """Return what a graph has in common with its builder and its copies, such as those that ``with_config`` makes."""
    return runnable.builder if is_a(runnable, "langgraph.CompiledStateGraph") else runnable


def _note_the_origin(proceed: Any, runnable: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _hooks.scoped(_running, (*_running.get(), _origin(runnable)), proceed, runnable, *args, **kwargs)
