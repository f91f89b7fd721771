"""Watches LangChain's tools and models, alone or in a chain or a LangGraph graph.

A *part* is a tool, a model, a graph with its memory, or a runnable that chooses one of those from its config.
The parts that a target has now are found by ``search.py``. Those that its runs make or choose are watched just
before they are called.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from ...._tools.interceptor import watch_of
from ...._tools.watch import Watches, WatchOptions
from ..running import call_with, innermost_running, watch_when_called_as
from ..tool_watches import is_a, nothing_to_watch, refuse_name
from .library import CONFIGURABLE, CORE, GRAPH, GRAPH_BUILDER, LANGGRAPH, MODEL, TOOL
from .memory import watch_memory
from .model_calls import watch_model
from .search import parts_of
from .tools import functions_of, watch_tool

_MODEL_ENTRY_POINTS = ("generate", "agenerate", "stream", "astream", "stream_events", "astream_events")
_CHAIN_ENTRY_POINTS = ("invoke", "ainvoke", "batch", "abatch", "stream", "astream", "transform", "atransform")

_running_definitions: ContextVar[tuple[object, ...]] = ContextVar("running_definitions", default=())
"""The definitions of the graphs and chains that the calling code is within."""


def watch(target: Any, watches: Watches, options: WatchOptions) -> bool:
    """Watch a tool, a model, or all of them that a runnable holds."""
    if not is_a(target, "langchain_core.Runnable", GRAPH_BUILDER):
        return False
    CORE.require()
    while is_a(target, "langchain_core.RunnableBindingBase"):
        target = target.bound
    if is_a(target, TOOL):
        watch_tool(target, watches, options)
    elif is_a(target, MODEL):
        watch_model(target, watches, options, includes_same_name=False)
        prepare = CORE.load("runnables.configurable:RunnableConfigurableFields._prepare")
        _watch_what_configs_choose(prepare, target, watches, options)
    else:
        refuse_name(target, options)
        if is_a(target, GRAPH, GRAPH_BUILDER):
            LANGGRAPH.require()
        may_give_events = [_watch_part(part, watches, options) for part in parts_of(target)]
        if not any(may_give_events):
            raise nothing_to_watch(target)
        _watch_what_runs_make(target, watches, options)
    return True


def _watch_part(part: Any, watches: Watches, options: WatchOptions) -> bool:
    """Watch a part, and tell whether that may give events."""
    if is_a(part, GRAPH):
        return watch_memory(part, watches)
    if is_a(part, *CONFIGURABLE):
        default = vars(part).get("default")
        if default is not None:  # The search finds the default itself.
            _watch_what_configs_choose(CORE.attribute(part, "_prepare"), default, watches, options)
            return False
        # It comes from init_chat_model, and can be any model at all.
        _watch_what_configs_choose(CORE.attribute(part, "_model"), None, watches, options)
        watches.declare("model", "model")  # A test may name the model before a run has chosen it.
    elif is_a(part, TOOL):
        watch_tool(part, watches, options)
    else:
        watch_model(part, watches, options, includes_same_name=True)
    return True


def _watch_part_if_new(part: Any, watches: Watches, options: WatchOptions) -> None:
    if is_a(part, TOOL) and watch_when_called_as(part.name, functions_of(part)[0]):
        return
    if is_a(part, MODEL) and watch_of(part._generate):
        return
    _watch_part(part, watches, options)


def _watch_what_configs_choose(choose: object, default: object, watches: Watches, options: WatchOptions) -> None:
    """Watch what the method ``choose`` makes of a call's config, for the runnables that have this ``default``."""

    def watch_chosen(proceed: Callable[..., object], runnable: object, /, *args: object, **kwargs: object) -> object:
        result = proceed(runnable, *args, **kwargs)
        if vars(runnable).get("default") is default:
            chosen = result
            if isinstance(result, tuple):  # _prepare returns the config too.
                chosen = result[0]
            for part in parts_of(chosen):
                if not is_a(part, *CONFIGURABLE):
                    _watch_part_if_new(part, watches, options)
        return result

    watches.tap(choose, around=watch_chosen)


def _watch_what_runs_make(target: object, watches: Watches, options: WatchOptions) -> None:
    """Watch the tools, models and memory that a graph's nodes, or a chain's steps, make or choose as they run."""
    definition = _definition_of(target)

    def watch_if_ours(part: object, /, *args: object, **kwargs: object) -> None:
        if is_a(innermost_running.get().instance, MODEL):
            return  # What a watched model calls is a part of that one call.
        if _definition_of(part) is definition or any(each is definition for each in _running_definitions.get()):
            _watch_part_if_new(part, watches, options)

    if is_a(target, GRAPH, GRAPH_BUILDER):
        graph = target
        if not is_a(target, GRAPH):
            graph = LANGGRAPH.load("pregel:Pregel")
        for name in ("stream", "astream"):  # Every way to run a graph goes through these.
            watches.tap(LANGGRAPH.attribute(graph, name), around=_note_running_definition)
            watches.tap(LANGGRAPH.attribute(graph, name), before=watch_if_ours)
    else:
        for name in _CHAIN_ENTRY_POINTS:
            watches.tap(CORE.attribute(type(target), name), around=_note_running_definition)
    for name in ("run", "arun"):
        watches.tap(CORE.load(f"tools:BaseTool.{name}"), before=watch_if_ours)
    for class_name in ("BaseChatModel", "BaseLLM"):
        own_methods = vars(CORE.load(f"language_models:{class_name}"))
        for name in _MODEL_ENTRY_POINTS:
            if name in own_methods:
                watches.tap(own_methods[name], before=watch_if_ours)


def _definition_of(runnable: Any) -> object:
    """Return what a graph has in common with its builder and its copies, such as those that ``with_config`` makes."""
    if is_a(runnable, "langgraph.CompiledStateGraph"):
        return runnable.builder
    return runnable


def _note_running_definition(
    proceed: Callable[..., object], runnable: object, /, *args: object, **kwargs: object
) -> object:
    definitions = (*_running_definitions.get(), _definition_of(runnable))
    return call_with(_running_definitions, definitions, proceed, runnable, *args, **kwargs)
