"""Watches the agents, tools and models of OpenAI Agents."""

import importlib
import json
from contextlib import suppress
from types import FunctionType, SimpleNamespace
from typing import Any

from .._tools.interceptor import watch_of
from .._tools.targets import innermost
from .._tools.watch import Watches, WatchOptions
from . import _hooks
from ._hooks import is_a
from .openai import sdk_errors

_AGENT, _MODEL, _FUNCTION_TOOL = "agents.Agent", "agents.Model", "agents.FunctionTool"
_TOOLS = (_FUNCTION_TOOL, "agents.CustomTool")


def watch(target: Any, watches: Watches, options: WatchOptions) -> bool:
    """Watch a tool, a model, or all of them that an agent can reach."""
    if is_a(target, *_TOOLS):
        _watch_tool(target, watches, options)
    elif is_a(target, _MODEL):
        _watch_model(target, watches, options, with_namesakes=False)
    elif is_a(target, _AGENT, "agents.Handoff"):
        _hooks.refuse_name(target, options)
        agents = _reachable(target)
        if not agents:
            raise _hooks.nothing_to_watch(target)
        _watch_agents(agents, watches, options)
    else:
        return False
    return True


def _hook(owner: Any, name: str) -> Any:
    return _hooks.hook(owner, name, "openai-agents")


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
    for spec in _hooks.watch_methods(watches, _hooks.model_options(options, sdk_errors()), model, methods, is_like):
        spec.bind, spec.argument_names, spec.read_result = _prompt, None, _reply


def _prompt(
    model: Any, system_instructions: Any, input: Any, model_settings: Any, tools: Any, *rest: Any, **named: Any
) -> dict[str, Any]:
    """Return what a model is told. Tools go by name, since their objects reach state that all callers share."""
    links = {name: named[name] for name in ("previous_response_id", "conversation_id", "prompt") if named.get(name)}
    return {"system_instructions": system_instructions, "input": input, "tools": [each.name for each in tools], **links}


def _reply(reply: Any) -> Any:
    """Leave the framework's bookkeeping out of a reply. A stream's events have none."""
    if not is_a(reply, "agents.ModelResponse"):
        return reply
    return {"output": reply.output, "response_id": reply.response_id}
