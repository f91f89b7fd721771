"""Watches Pydantic AI's agents, toolsets, tools and models."""

import functools
import importlib
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from .._tools.interceptor import watch_of
from .._tools.spec import ToolSpec
from .._tools.watch import Watches, WatchOptions
from . import _hooks
from ._hooks import is_a

_MODEL = "pydantic_ai.Model"


def watch(target: Any, watches: Watches, options: WatchOptions) -> bool:
    """Watch a tool, a model, or all of them that a toolset or an agent has."""
    if is_a(target, "pydantic_ai.Tool"):
        _Tools(watches, options).add_function(target.name, _hook(target, "function_schema"))
    elif is_a(target, _MODEL):
        for model in _providers(target):
            _watch_model(model, watches, options, with_namesakes=False)
    elif is_a(target, "pydantic_ai.AbstractToolset"):
        _hooks.refuse_name(target, options)
        tools = _Tools(watches, options)
        if not tools.add_toolset(target):
            raise _hooks.nothing_to_watch(target)
        tools.adopt_when(lambda agent, sources: any(each is leaf for each in sources for leaf in _leaves(target)))
    elif is_a(target, "pydantic_ai.AbstractAgent"):
        _hooks.refuse_name(target, options)
        _watch_agent(target, watches, options)
    else:
        return False
    return True


def _hook(owner: Any, name: str) -> Any:
    return _hooks.hook(owner, name, "pydantic-ai-slim")


def _from(module: str, name: str) -> Any:
    return _hook(importlib.import_module(f"pydantic_ai.{module}"), name)


def _watch_agent(agent: Any, watches: Watches, options: WatchOptions) -> None:
    """Watch what an agent has now, and what its runs turn out to use: overrides, and all that is chosen late."""
    tools = _Tools(watches, options)
    toolsets = _hook(agent, "toolsets")
    while is_a(agent, "pydantic_ai.WrapperAgent"):
        agent = agent.wrapped
    model = _hook(agent, "model")
    if not sum(map(tools.add_toolset, toolsets)) and model is None:
        raise _hooks.nothing_to_watch(agent)
    for provider in _providers(model):
        _watch_model(provider, watches, options, with_namesakes=True)

    def is_ours(other: Any) -> bool:
        return other is agent or (isinstance(model, str) and getattr(other, "model", None) == model)

    def adopt(chosen: Any, *, run_context: Any, **kwargs: Any) -> None:
        if is_ours(run_context.agent):
            for provider in _providers(chosen):
                if not watch_of(provider.request):
                    _watch_model(provider, watches, options, with_namesakes=True)

    leaves = [leaf for toolset in toolsets for leaf in _leaves(toolset)]
    tools.adopt_when(lambda other, sources: is_ours(other) or any(each is leaf for each in sources for leaf in leaves))
    for entry in ("model_request", "model_request_stream"):
        watches.tap(_from("_agent_graph", entry), before=adopt)


def _providers(model: Any) -> Iterator[Any]:
    """Give the innermost models, so that a fallback or a wrapper sees a fault as it would a real one."""
    if is_a(model, "pydantic_ai.WrapperModel"):
        yield from _providers(model.wrapped)
    elif is_a(model, "pydantic_ai.FallbackModel"):
        for each in model.models:
            yield from _providers(each)
    elif is_a(model, _MODEL):
        yield model


def _watch_model(model: Any, watches: Watches, options: WatchOptions, *, with_namesakes: bool) -> None:
    name = model.model_name
    error = functools.partial(_from, "exceptions")
    reply = functools.partial(_hook(error("ModelHTTPError"), "for_category"), model_name=name)
    errors = {
        "transient": functools.partial(error("ModelConnectionError"), name, "Connection error."),
        "timeout": functools.partial(error("ModelTimeoutError"), name, "Request timed out."),
        "5xx": functools.partial(reply, error("ModelServerError"), status_code=500),
        "permanent": functools.partial(reply, error("ModelRequestRejectedError"), status_code=400),
    }
    _hook(_from("models", "StreamedResponse"), "_get_event_iterator")
    options = _hooks.model_options(options, errors)
    methods = [_hook(model, "request"), _open_stream]

    def is_like(other: Any) -> bool:
        return with_namesakes and other.model_name == name

    for spec in _hooks.watch_methods(watches, options, model, methods, is_like):
        spec.bind, spec.argument_names = _prompt, ["messages", "model_settings", "instructions", "tools"]
    watches.tap(_hook(model, "request_stream"), around=_divert_stream)


def _prompt(model: Any, messages: Any, model_settings: Any, parameters: Any, /, *rest: Any) -> dict[str, Any]:
    """Keep what the model reads. The request's many switches would only slow the leak check."""
    tools = (*parameters.function_tools, *parameters.output_tools)
    return {
        "messages": messages,
        "model_settings": model_settings,
        "instructions": [part.content for part in parameters.instruction_parts or ()],
        "tools": {each.name: (each.description, each.parameters_json_schema) for each in tools},
    }


async def _open_stream(
    model: Any, messages: Any, model_settings: Any, model_request_parameters: Any, start: Callable[[], Awaitable[Any]]
) -> Any:
    """Stand for a streamed request as a call that returns its events, which is what a watch can record."""
    return await start()


def _divert_stream(proceed: Any, /, *args: Any, **kwargs: Any) -> Any:
    opening = proceed(*args, **kwargs)
    request = (*args, *kwargs.values(), None, None, None)[:4]
    if inspect.isasyncgen(opening):  # This is the function under @asynccontextmanager.
        return _stream(asynccontextmanager(lambda: opening)(), request)
    return asynccontextmanager(_stream)(opening, request)


async def _stream(opening: Any, request: Any) -> AsyncIterator[Any]:
    response: Any = None
    async with AsyncExitStack() as stack:

        async def start() -> Any:
            nonlocal response
            response = await stack.enter_async_context(opening)
            return response._get_event_iterator()

        events = await _open_stream(*request, start=start)  # type: ignore[misc]
        if hasattr(events, "aclose"):
            stack.push_async_callback(lambda: events.aclose())
        response._get_event_iterator = lambda: events
        yield response


def _leaves(toolset: Any) -> list[Any]:
    leaves: list[Any] = []
    _hook(toolset, "apply")(leaves.append)
    return leaves


class _Tools:
    """Watches tools by the names that the model sees, some of which only a run can tell."""

    def __init__(self, watches: Watches, options: WatchOptions) -> None:
        self._watches, self._options = watches, options
        self._specs: set[ToolSpec] = set()

    def add_function(self, name: str, schema: Any) -> None:
        """Watch the function that a tool's schema calls."""
        _hook(schema, "function")
        self._specs.update(_hooks.watch_held_tool(self._watches, self._options, name, schema, "function"))
        self._watches.tap(self._execute, around=_name_the_call)

    def add_toolset(self, toolset: Any, rename: Callable[[str], str] = str) -> int:
        """Watch a toolset's functions, and count them and the toolsets that list their tools only in a run."""
        if is_a(toolset, "pydantic_ai.FunctionToolset"):
            for name, tool in toolset.tools.items():
                self.add_function(rename(name), _hook(tool, "function_schema"))
            return len(toolset.tools)
        if is_a(toolset, "pydantic_ai.CombinedToolset"):
            return sum(self.add_toolset(each, rename) for each in toolset.toolsets)
        if is_a(toolset, "pydantic_ai.PrefixedToolset"):
            return self.add_toolset(toolset.wrapped, lambda name: rename(f"{toolset.prefix}_{name}"))
        if is_a(toolset, "pydantic_ai.RenamedToolset"):
            new_names = {old: new for new, old in toolset.name_map.items()}
            return self.add_toolset(toolset.wrapped, lambda name: rename(new_names.get(name, name)))
        return self.add_toolset(toolset.wrapped, rename) if is_a(toolset, "pydantic_ai.WrapperToolset") else 1

    def adopt_when(self, is_ours: Callable[[Any, list[Any]], bool]) -> None:
        """Watch a tool as it is about to run, if ``is_ours(agent, the toolsets that it comes from)``."""

        def adopt(manager: Any, validated: Any, *args: Any, **kwargs: Any) -> None:
            tool, name = validated.tool, validated.call.tool_name
            sources = []
            while is_a(tool, "pydantic_ai._CombinedToolsetTool"):
                sources.append(tool.source_toolset)
                tool = tool.source_tool
            if tool is None:
                return
            leaves = _leaves(sources[-1] if sources else tool.toolset)
            if is_ours(validated.ctx.agent, leaves):
                schema = getattr(getattr(tool, "call_func", None), "__self__", None)
                if is_a(schema, "pydantic_ai.FunctionSchema"):
                    self._adopt_function(name, schema)
                else:
                    for leaf in leaves:
                        self._adopt_other(name, leaf)

        self._watches.tap(self._execute, before=adopt)
        self._watches.tap(self._execute, around=_name_the_call)

    @property
    def _execute(self) -> Any:
        return _hook(_from("tool_manager", "ToolManager"), "execute_tool_call")

    def _adopt_function(self, name: str, schema: Any) -> None:
        found = _hooks.scoped(_hooks.called_as, name, watch_of, schema.function)
        if not found or (found[0].spec in self._specs and found[0].spec.name != name):
            self.add_function(name, schema)

    def _adopt_other(self, name: str, toolset: Any) -> None:
        """Watch a tool that has no function here, such as one on an MCP server, where its toolset calls it."""
        if not _hooks.scoped(_hooks.called_as, name, watch_of, toolset.call_tool):
            [spec] = _hooks.watch_tool(self._watches, self._options, name, toolset.call_tool)
            spec.bind, spec.argument_names = lambda toolset, name, arguments, *rest: dict(arguments), None
            kind = type(toolset)  # A toolset may make a new instance for each run.
            self._watches.narrow(spec, lambda args: type(args[0]) is kind and _hooks.called_as.get() == name)


def _name_the_call(proceed: Any, manager: Any, validated: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _hooks.scoped(_hooks.called_as, validated.call.tool_name, proceed, manager, validated, *args, **kwargs)
