"""Watches the agents, tools and models of OpenAI Agents."""

import dataclasses
import functools
import importlib
import json
from collections.abc import Mapping
from contextlib import suppress
from types import FunctionType, SimpleNamespace
from typing import Any

from .._http.refusals import REFUSALS, error_body
from .._libraries import hook, require
from .._tools.failures import ErrorSource
from .._tools.interceptor import watch_of
from .._tools.targets import innermost
from .._tools.watch import Watches, WatchOptions
from . import _hooks
from ._hooks import is_a
from ._reach import speaks_http

_AGENT, _MODEL, _FUNCTION_TOOL = "agents.Agent", "agents.Model", "agents.FunctionTool"
_TOOLS = (_FUNCTION_TOOL, "agents.CustomTool")


def watch(target: Any, watches: Watches, options: WatchOptions) -> bool:
    """Watch a tool, a model, or all of them that an agent can reach."""
    if not is_a(target, *_TOOLS, _MODEL, _AGENT, "agents.Handoff"):
        return False
    require("openai-agents")
    if is_a(target, *_TOOLS):
        _watch_tool(target, watches, options)
    elif is_a(target, _MODEL):
        _watch_model(target, watches, options, with_namesakes=False)
    else:
        _hooks.refuse_name(target, options)
        agents = _reachable(target)
        if not agents:
            raise _hooks.nothing_to_watch(target)
        _watch_agents(agents, watches, options)
    return True


def _hook(owner: Any, name: str) -> Any:
    return hook(owner, name, "openai-agents")


def _from(module: str, name: str) -> Any:
    return _hook(importlib.import_module(f"agents.{module}"), name)


def _reachable(start: Any) -> list[Any]:
    """Return the agents that handoffs and agents-as-tools lead to, which may form a circle."""
    found, waiting = {}, [start]
    while waiting:
        part = waiting.pop()
        if is_a(part, _AGENT) and id(part) not in found:
            found[id(part)] = part
            waiting += [*part.handoffs, *part.tools]
        elif is_a(part, _FUNCTION_TOOL):
            waiting.append(_hook(part, "_agent_instance"))
        elif is_a(part, "agents.Handoff") and (reference := _hook(part, "_agent_ref")):
            waiting.append(reference())
    return list(found.values())


def _watch_agents(agents: list[Any], watches: Watches, options: WatchOptions) -> None:
    """Watch what agents have now, and what only a run can tell: a named model, an override, an MCP server's tools."""
    for agent in agents:
        for tool in agent.tools:
            if is_a(tool, *_TOOLS):
                _watch_tool(tool, watches, options)
        if is_a(agent.model, _MODEL):
            _watch_model(agent.model, watches, options, with_namesakes=True)
        else:  # Nothing calls this, but a test may name the model before a run has chosen it.
            spec = watches.add_function(_prompt, _hooks.model_options(options, {}), instance=agent, shares_name=True)
            spec.argument_names = None
    names = {agent.name for agent in agents}

    def adopt_model(proceed: Any, agent: Any, run_config: Any) -> Any:
        model = proceed(agent, run_config)
        is_ours = agent.name in names or any(agent.model == each.model for each in agents)
        if is_ours and not watch_of(model.get_response):
            _watch_model(model, watches, options, with_namesakes=True)
        return model

    def adopt_tool(*, function_tool: Any, context: Any, **kwargs: Any) -> None:
        if getattr(context.agent, "name", None) in names:
            function, _ = _function_of(function_tool)
            if not _hooks.scoped(_hooks.called_as, function_tool.name, watch_of, function):
                _watch_tool(function_tool, watches, options)

    watches.tap(_from("run_internal.turn_preparation", "get_model"), around=adopt_model)
    watches.tap(_invoke(), before=adopt_tool)
    watches.tap(_invoke(), around=_name_the_call)


def _invoke() -> Any:
    return _from("tool", "_invoke_function_tool_with_metadata")


def _name_the_call(proceed: Any, **kwargs: Any) -> Any:
    return _hooks.scoped(_hooks.called_as, kwargs["function_tool"].name, proceed, **kwargs)


def _function_of(tool: Any) -> tuple[Any, bool]:
    """Return the function inside a tool's error handling, and whether it takes its arguments as JSON."""
    if not is_a(tool, _FUNCTION_TOOL):
        return tool.on_invoke_tool, False
    function = getattr(tool, "__wrapped__", None)
    if type(innermost(function)[0]) is FunctionType:
        return function, False
    function = tool.on_invoke_tool
    if isinstance(function, _from("tool", "_FailureHandlingFunctionToolInvoker")):
        function = _hook(function, "_invoke_tool_impl")
    return function if type(innermost(function)[0]) is FunctionType else function.__call__, True


def _watch_tool(tool: Any, watches: Watches, options: WatchOptions) -> None:
    name = tool.name
    function, takes_json = _function_of(tool)
    if takes_json:
        [spec] = _hooks.watch_tool(watches, options, name, function)
        spec.bind, spec.argument_names = _parsed, None
        watches.narrow(spec, lambda args: _hooks.called_as.get() == name)
    else:
        _hooks.watch_held_tool(watches, options, name, SimpleNamespace(function=function), "function")
    watches.tap(_invoke(), around=_name_the_call)


def _parsed(*args: Any, **kwargs: Any) -> dict[str, Any]:
    """Return the arguments that the model wrote, which come last, as JSON."""
    text = args[-1]
    with suppress(ValueError):
        if isinstance(arguments := json.loads(text or "{}"), dict):
            return arguments
    return {"input": text}


def _watch_model(model: Any, watches: Watches, options: WatchOptions, *, with_namesakes: bool) -> None:
    name = getattr(model, "model", None)

    def is_like(other: Any) -> bool:
        return with_namesakes and isinstance(name, str) and getattr(other, "model", None) == name

    methods = [_hook(model, "get_response"), _hook(model, "stream_response")]
    model_options = _hooks.model_options(options, _scripted_errors())
    for spec in _hooks.watch_methods(watches, model_options, model, methods, is_like):
        spec.bind, spec.argument_names, spec.read_result = _prompt, None, _reply
        _hooks.fail_at_the_wire(watches, options, spec, lambda each: speaks_http(each, "get_response"))


def _scripted_errors() -> dict[str, ErrorSource]:
    """Return what a model with no requests raises: the OpenAI SDK's errors, to which the framework's retry reacts."""
    openai = importlib.import_module("openai")
    # Which HTTP library the SDK is built on depends on its version.
    packages = (base.__module__.partition(".")[0] for base in openai.DefaultHttpxClient.__mro__)
    http = importlib.import_module(next(each for each in packages if each != "openai"))
    request = http.Request("POST", "https://model.invalid/")

    def refusal(kind: Any, error_class: Any) -> Any:
        body = error_body(error_class, [])
        response = http.Response(REFUSALS[error_class].status.value, json=body, request=request)
        return kind(body["message"], response=response, body=body["error"])

    refusals = {
        "5xx": openai.InternalServerError,
        "permanent": openai.BadRequestError,
        "rate_limited": openai.RateLimitError,
        "unauthorized": openai.AuthenticationError,
    }
    return {
        "transient": functools.partial(openai.APIConnectionError, request=request),
        "timeout": functools.partial(openai.APITimeoutError, request=request),
        **{name: functools.partial(refusal, kind, name) for name, kind in refusals.items()},
    }


def _prompt(
    model: Any,
    system_instructions: Any,
    input: Any,
    model_settings: Any,
    tools: Any,
    output_schema: Any = None,
    handoffs: Any = (),
    tracing: Any = None,
    previous_response_id: Any = None,
    conversation_id: Any = None,
    prompt: Any = None,
    *rest: Any,
    **named: Any,
) -> dict[str, Any]:
    """Return all that a model is told."""
    is_structured = output_schema is not None and not output_schema.is_plain_text()
    optional = {
        "tool_definitions": [_data_in(each) for each in (*tools, *handoffs)],
        "output_schema": output_schema.json_schema() if is_structured else None,
        "model_settings": _data_in(model_settings),
        "previous_response_id": previous_response_id,
        "conversation_id": conversation_id,
        "prompt": prompt,
    }
    told = {"system_instructions": system_instructions, "input": input, "tools": [each.name for each in tools]}
    return told | {name: value for name, value in optional.items() if value}


def _data_in(part: Any) -> dict[str, Any]:
    """Return a dataclass's data. Its functions and other objects reach state that all callers share."""
    fields = dataclasses.fields(part) if dataclasses.is_dataclass(part) else ()
    values = {each.name: getattr(part, each.name, None) for each in fields if not each.name.startswith("_")}
    return {name: value for name, value in values.items() if value and _is_data(value)}


def _is_data(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_data, value))
    return isinstance(value, str | int | float | Mapping) or is_a(value, "pydantic.BaseModel")


def _reply(reply: Any) -> Any:
    """Leave the framework's bookkeeping out of a reply. A stream's events have none."""
    if not is_a(reply, "agents.ModelResponse"):
        return reply
    return {"output": reply.output, "response_id": reply.response_id}
