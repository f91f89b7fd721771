"""Watches the agents, tools and models of OpenAI Agents."""

import dataclasses
import functools
import importlib
import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from types import FunctionType, SimpleNamespace
from typing import Any

from ..._http.error_replies import REFUSALS, error_body
from ..._libraries import Library
from ..._snapshot.classes import package_of
from ..._tools.failures import ErrorClass, ErrorSource
from ..._tools.interceptor import watch_of
from ..._tools.targets import innermost
from ..._tools.watch import Watches, WatchOptions
from .model_faults import fail_in_its_requests, is_providers_model, model_options
from .running import call_with, called_as, watch_when_called_as
from .tool_watches import (
    include_copies,
    is_a,
    nothing_to_watch,
    refuse_name,
    watch_dispatcher,
    watch_methods,
    watch_tool_functions,
)

_AGENTS = Library("openai-agents", "agents")
_AGENT = "agents.Agent"
_MODEL = "agents.Model"
_FUNCTION_TOOL = "agents.FunctionTool"
_TOOLS = (_FUNCTION_TOOL, "agents.CustomTool")
_INVOKE_TOOL = "tool:_invoke_function_tool_with_metadata"
_SCRIPTED_MODULES = ("agents.testing",)


def watch(target: object, watches: Watches, options: WatchOptions) -> bool:
    """Watch a tool, a model, or all of them that an agent can reach."""
    if not is_a(target, *_TOOLS, _MODEL, _AGENT, "agents.Handoff"):
        return False
    _AGENTS.require()
    if is_a(target, *_TOOLS):
        _watch_tool(target, watches, options)
    elif is_a(target, _MODEL):
        _watch_model(target, watches, options, includes_same_name=False)
    else:
        refuse_name(target, options)
        agents = _reachable_agents(target)
        if not agents:
            raise nothing_to_watch(target)
        for agent in agents:
            _watch_agent(agent, watches, options)
        _watch_what_runs_choose(agents, watches, options)
    return True


def _reachable_agents(start: object) -> list[Any]:
    """Return the agents that handoffs and agents-as-tools lead to, which may form a circle."""
    found: dict[int, Any] = {}
    waiting: list[Any] = [start]
    while waiting:
        part = waiting.pop()
        if is_a(part, _AGENT) and id(part) not in found:
            found[id(part)] = part
            waiting += [*part.handoffs, *part.tools]
        elif is_a(part, _FUNCTION_TOOL):
            waiting.append(_AGENTS.attribute(part, "_agent_instance"))
        elif is_a(part, "agents.Handoff") and (reference := _AGENTS.attribute(part, "_agent_ref")):
            waiting.append(reference())
    return list(found.values())


def _watch_agent(agent: Any, watches: Watches, options: WatchOptions) -> None:
    for tool in agent.tools:
        if is_a(tool, *_TOOLS):
            _watch_tool(tool, watches, options)
    if is_a(agent.model, _MODEL):
        _watch_model(agent.model, watches, options, includes_same_name=True)
    else:
        watches.declare("model", "model")  # A test may name the model before a run has chosen it.


def _watch_what_runs_choose(agents: list[Any], watches: Watches, options: WatchOptions) -> None:
    """Watch what only a run can tell: a model that is given by name or overridden, and an MCP server's tools."""
    names = {agent.name for agent in agents}

    def watch_chosen_model(proceed: Callable[..., Any], agent: Any, run_config: object) -> object:
        model = proceed(agent, run_config)
        is_ours = agent.name in names or any(agent.model == watched.model for watched in agents)
        if is_ours and not watch_of(model.get_response):
            _watch_model(model, watches, options, includes_same_name=True)
        return model

    def watch_new_tool(*, function_tool: Any, context: Any, **kwargs: object) -> None:
        if getattr(context.agent, "name", None) not in names:
            return
        function = _own_function(function_tool) or _json_function(function_tool)
        if not watch_when_called_as(function_tool.name, function):
            _watch_tool(function_tool, watches, options)

    watches.tap(_AGENTS.load("run_internal.turn_preparation:get_model"), around=watch_chosen_model)
    watches.tap(_AGENTS.load(_INVOKE_TOOL), before=watch_new_tool)
    watches.tap(_AGENTS.load(_INVOKE_TOOL), around=_set_called_as)


def _set_called_as(proceed: Callable[..., object], **kwargs: Any) -> object:
    return call_with(called_as, kwargs["function_tool"].name, proceed, **kwargs)


def _watch_tool(tool: Any, watches: Watches, options: WatchOptions) -> None:
    """Watch the function inside a tool's error handling, so that a fault is handled as a real error is."""
    name = tool.name
    if function := _own_function(tool):
        watch_tool_functions(watches, options, name, SimpleNamespace(function=function), "function")
    else:
        watch_dispatcher(
            watches,
            options,
            name,
            _json_function(tool),
            bind=_arguments_from_json,
            covers=lambda args: called_as.get() == name,
        )
    watches.tap(_AGENTS.load(_INVOKE_TOOL), around=_set_called_as)


def _own_function(tool: Any) -> object:
    """Return the user's function, whose parameters are the tool's, if the tool was made from one."""
    if not is_a(tool, _FUNCTION_TOOL):
        return tool.on_invoke_tool
    function = getattr(tool, "__wrapped__", None)
    if _is_python_function(function):
        return function
    return None


def _json_function(tool: Any) -> object:
    """Return the function that takes a tool's arguments as JSON. Tools of one MCP server share it."""
    function = tool.on_invoke_tool
    if isinstance(function, _AGENTS.load("tool:_FailureHandlingFunctionToolInvoker")):
        function = _AGENTS.attribute(function, "_invoke_tool_impl")
    if _is_python_function(function):
        return function
    return function.__call__


def _is_python_function(function: object) -> bool:
    return type(innermost(function)[0]) is FunctionType


def _arguments_from_json(*args: Any, **kwargs: object) -> dict[str, object]:
    """Return the arguments that the model wrote, which come last."""
    text = args[-1]
    with suppress(ValueError):
        arguments = json.loads(text or "{}")
        if isinstance(arguments, dict):
            return arguments
    return {"input": text}


def _watch_model(model: object, watches: Watches, options: WatchOptions, *, includes_same_name: bool) -> None:
    """Watch a model. An agent that is rebuilt has a new one of the same name, which can be included."""
    name = getattr(model, "model", None)

    def is_like(other: object) -> bool:
        return includes_same_name and isinstance(name, str) and getattr(other, "model", None) == name

    methods = [_AGENTS.attribute(model, "get_response"), _AGENTS.attribute(model, "stream_response")]
    for spec in watch_methods(watches, model_options(options, _scripted_errors()), model, methods, is_like):
        spec.record_arguments_with(_prompt)
        spec.read_result = _reply
        fail_in_its_requests(watches, options, spec, _speaks_http)
    include_copies(watches, _MODEL)  # Sentry copies the model for each call.


def _speaks_http(model: object) -> bool:
    return is_providers_model(model, _MODEL, _SCRIPTED_MODULES)


def _scripted_errors() -> dict[ErrorClass, ErrorSource]:
    """Return what a model with no requests raises: the OpenAI SDK's errors, to which the framework's retry reacts."""
    openai = importlib.import_module("openai")
    # Which HTTP library the SDK is built on depends on its version.
    packages = map(package_of, openai.DefaultHttpxClient.__mro__)
    http = importlib.import_module(next(package for package in packages if package != "openai"))
    request = http.Request("POST", "https://model.invalid/")

    def refusal(kind: Any, error_class: ErrorClass) -> Any:
        body = error_body(error_class, [])
        response = http.Response(REFUSALS[error_class].status.value, json=body, request=request)
        return kind(body["message"], response=response, body=body["error"])

    errors: dict[ErrorClass, ErrorSource] = {
        ErrorClass.TRANSIENT: functools.partial(openai.APIConnectionError, request=request),
        ErrorClass.TIMEOUT: functools.partial(openai.APITimeoutError, request=request),
    }
    for error_class, kind in (
        (ErrorClass.SERVER, openai.InternalServerError),
        (ErrorClass.PERMANENT, openai.BadRequestError),
        (ErrorClass.RATE_LIMITED, openai.RateLimitError),
        (ErrorClass.UNAUTHORIZED, openai.AuthenticationError),
    ):
        errors[error_class] = functools.partial(refusal, kind, error_class)
    return errors


def _prompt(
    model: object,
    system_instructions: object,
    input: object,
    model_settings: object,
    tools: Iterable[Any],
    output_schema: Any = None,
    handoffs: Iterable[object] = (),
    tracing: object = None,
    previous_response_id: object = None,
    conversation_id: object = None,
    prompt: object = None,
    *rest: object,
    **named: object,
) -> dict[str, object]:
    """Return all that a model is told."""
    told = {"system_instructions": system_instructions, "input": input, "tools": [tool.name for tool in tools]}
    schema = None
    if output_schema is not None and not output_schema.is_plain_text():
        schema = output_schema.json_schema()
    optional = {
        "tool_definitions": [_data_in(part) for part in (*tools, *handoffs)],
        "output_schema": schema,
        "model_settings": _data_in(model_settings),
        "previous_response_id": previous_response_id,
        "conversation_id": conversation_id,
        "prompt": prompt,
    }
    return told | {name: value for name, value in optional.items() if value}


def _data_in(part: object) -> dict[str, object]:
    """Return a dataclass's data. Its functions and other objects reach state that all callers share."""
    if not dataclasses.is_dataclass(part):
        return {}
    names = [field.name for field in dataclasses.fields(part) if not field.name.startswith("_")]
    values = {name: getattr(part, name, None) for name in names}
    return {name: value for name, value in values.items() if value and _is_data(value)}


def _is_data(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_data, value))
    return isinstance(value, str | int | float | Mapping) or is_a(value, "pydantic.BaseModel")


def _reply(reply: Any) -> object:
    """Leave the framework's bookkeeping out of a reply. A stream's events have none."""
    if not is_a(reply, "agents.ModelResponse"):
        return reply
    return {"output": reply.output, "response_id": reply.response_id}
