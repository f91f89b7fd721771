"""Watches Pydantic AI's agents, toolsets, tools and models."""

import functools
import importlib
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from .._http.refusals import REFUSALS
from .._libraries import hook, require
from .._tools.failures import ErrorClass, ErrorSource
from .._tools.interceptor import watch_of
from .._tools.spec import ToolSpec
from .._tools.watch import Watches, WatchOptions
from . import _hooks
from ._hooks import is_a
from ._reach import speaks_http

_MODEL = "pydantic_ai.Model"
_OPTIONAL = ("native_tools", "builtin_tools", "output_object", "prompted_output_template", "return_schemas")
"""What a model call's arguments have only if the request does. Native tools were once called built-in ones."""
_CATEGORIES = {
    ErrorClass.SERVER: "ModelServerError",
    ErrorClass.PERMANENT: "ModelRequestRejectedError",
    ErrorClass.RATE_LIMITED: "ModelRateLimitError",
    ErrorClass.UNAUTHORIZED: "ModelAuthenticationError",
}


def watch(target: Any, watches: Watches, options: WatchOptions) -> bool:
    """Watch a tool, a model, or all of them that a toolset or an agent has."""
    if not is_a(target, "pydantic_ai.Tool", _MODEL, "pydantic_ai.AbstractToolset", "pydantic_ai.AbstractAgent"):
        return False
    require("pydantic-ai-slim")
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
    else:
        _hooks.refuse_name(target, options)
        _watch_agent(target, watches, options)
    return True


def _hook(owner: Any, name: str) -> Any:
    return hook(owner, name, "pydantic-ai-slim")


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

    async def adopt_once_prepared(proceed: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Do the same for the older versions, whose node calls the model itself."""
        chosen, *_, run_context = prepared = await proceed(*args, **kwargs)
        adopt(chosen, run_context=run_context)
        return prepared

    leaves = [leaf for toolset in toolsets for leaf in _leaves(toolset)]
    tools.adopt_when(lambda other, sources: is_ours(other) or any(each is leaf for each in sources for leaf in leaves))
    graph = importlib.import_module("pydantic_ai._agent_graph")
    if hasattr(graph, "model_request"):
        for entry in ("model_request", "model_request_stream"):
            watches.tap(_hook(graph, entry), before=adopt)
    else:
        watches.tap(_hook(graph.ModelRequestNode, "_prepare_request"), around=adopt_once_prepared)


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
    _hook(_from("models", "StreamedResponse"), "_get_event_iterator")
    model_options = _hooks.model_options(options, _scripted_errors(name))
    methods = [_hook(model, "request"), _open_stream]

    def is_like(other: Any) -> bool:
        return with_namesakes and other.model_name == name

    for spec in _hooks.watch_methods(watches, model_options, model, methods, is_like):
        spec.bind, spec.argument_names = _prompt, ["messages", "model_settings", "instructions", "tools", *_OPTIONAL]
        _hooks.fail_at_the_wire(watches, options, spec, lambda each: speaks_http(each, "request"))
    watches.tap(_hook(model, "request_stream"), around=_divert_stream)


def _scripted_errors(model_name: str) -> dict[str, ErrorSource]:
    """Return what a model with no requests raises. The older versions have no categories of error."""
    exceptions = importlib.import_module("pydantic_ai.exceptions")

    def lost(category: str, message: str) -> Any:
        return getattr(exceptions, category, exceptions.ModelAPIError)(model_name, message)

    def refusal(category: str, error_class: ErrorClass) -> Any:
        reply = {"status_code": REFUSALS[error_class].status.value, "model_name": model_name}
        if hasattr(exceptions.ModelHTTPError, "for_category"):
            return exceptions.ModelHTTPError.for_category(getattr(exceptions, category, None), **reply)
        return exceptions.ModelHTTPError(**reply)

    return {
        "transient": functools.partial(lost, "ModelConnectionError", "Connection error."),
        "timeout": functools.partial(lost, "ModelTimeoutError", "Request timed out."),
        **{name: functools.partial(refusal, category, name) for name, category in _CATEGORIES.items()},
    }


def _prompt(model: Any, messages: Any, model_settings: Any, parameters: Any, /, *rest: Any) -> dict[str, Any]:
    """Keep all that the model is told. The request's many switches would only slow the leak check."""
    tools = (*parameters.function_tools, *parameters.output_tools)
    optional = {name: getattr(parameters, name, None) for name in _OPTIONAL}
    optional["return_schemas"] = {
        each.name: schema for each in tools if (schema := getattr(each, "return_schema", None))
    }
    return {
        "messages": messages,
        "model_settings": {**model.settings, **(model_settings or {})} if model.settings else model_settings,
        "instructions": [part.content for part in parameters.instruction_parts or ()],
        "tools": {each.name: (each.description, each.parameters_json_schema) for each in tools},
        **{name: value for name, value in optional.items() if value},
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
        if _hooks.needs_a_watch(name, schema.function, self._specs):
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
