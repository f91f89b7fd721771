"""Watches Pydantic AI's agents, toolsets, tools and models."""

from collections.abc import Awaitable, Callable
from typing import Any

from ...._tools.interceptor import watch_of
from ...._tools.watch import Watches, WatchOptions
from ..tool_watches import is_a, nothing_to_watch, refuse_name
from .library import MODEL, PYDANTIC_AI
from .model_calls import innermost_models, watch_model
from .tools import ToolWatcher, leaf_toolsets

_TOOL = "pydantic_ai.Tool"
_TOOLSET = "pydantic_ai.AbstractToolset"


def watch(target: Any, watches: Watches, options: WatchOptions) -> bool:
    """Watch a tool, a model, or all of them that a toolset or an agent has."""
    if not is_a(target, _TOOL, MODEL, _TOOLSET, "pydantic_ai.AbstractAgent"):
        return False
    PYDANTIC_AI.require()
    if is_a(target, _TOOL):
        ToolWatcher(watches, options).watch_function(target.name, PYDANTIC_AI.attribute(target, "function_schema"))
    elif is_a(target, MODEL):
        for model in innermost_models(target):
            watch_model(model, watches, options, includes_same_name=False)
    elif is_a(target, _TOOLSET):
        refuse_name(target, options)
        _watch_toolset(target, watches, options)
    else:
        refuse_name(target, options)
        _watch_agent(target, watches, options)
    return True


def _watch_toolset(toolset: object, watches: Watches, options: WatchOptions) -> None:
    tools = ToolWatcher(watches, options)
    if not tools.watch_toolset(toolset):
        raise nothing_to_watch(toolset)
    tools.watch_new_tools_when(lambda agent, sources: _have_one_in_common(sources, leaf_toolsets(toolset)))


def _watch_agent(agent: Any, watches: Watches, options: WatchOptions) -> None:
    """Watch what an agent has now, and what its runs turn out to use: overrides, and all that is chosen late."""
    toolsets = PYDANTIC_AI.attribute(agent, "toolsets")
    while is_a(agent, "pydantic_ai.WrapperAgent"):
        agent = agent.wrapped
    model = PYDANTIC_AI.attribute(agent, "model")
    tools = ToolWatcher(watches, options)
    tool_count = sum(tools.watch_toolset(toolset) for toolset in toolsets)
    if tool_count == 0 and model is None:
        raise nothing_to_watch(agent)
    for inner_model in innermost_models(model):
        watch_model(inner_model, watches, options, includes_same_name=True)

    def is_ours(other: object) -> bool:
        """Tell whether an agent is the watched one, or has been rebuilt with the same model's name."""
        return other is agent or (isinstance(model, str) and getattr(other, "model", None) == model)

    leaves = [leaf for toolset in toolsets for leaf in leaf_toolsets(toolset)]
    tools.watch_new_tools_when(lambda other, sources: is_ours(other) or _have_one_in_common(sources, leaves))
    _watch_chosen_models(is_ours, watches, options)


def _watch_chosen_models(is_ours: Callable[[object], bool], watches: Watches, options: WatchOptions) -> None:
    def watch_chosen(chosen: object, *, run_context: Any, **kwargs: object) -> None:
        if not is_ours(run_context.agent):
            return
        for model in innermost_models(chosen):
            if not watch_of(model.request):
                watch_model(model, watches, options, includes_same_name=True)

    async def watch_once_prepared(proceed: Callable[..., Awaitable[Any]], /, *args: object, **kwargs: object) -> object:
        prepared = await proceed(*args, **kwargs)
        watch_chosen(prepared[0], run_context=prepared[-1])
        return prepared

    graph = PYDANTIC_AI.load("_agent_graph")
    if hasattr(graph, "model_request"):
        for name in ("model_request", "model_request_stream"):
            watches.tap(PYDANTIC_AI.attribute(graph, name), before=watch_chosen)
    else:  # In the older releases, the node calls the model itself.
        watches.tap(PYDANTIC_AI.load("_agent_graph:ModelRequestNode._prepare_request"), around=watch_once_prepared)


def _have_one_in_common(toolsets: list[object], others: list[object]) -> bool:
    return any(toolset is other for toolset in toolsets for other in others)
