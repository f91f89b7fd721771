"""Watches a LangChain tool, which either holds functions or is a subclass with methods."""

from typing import Any

from ...._tools.signatures import parameters_of
from ...._tools.watch import Watches, WatchOptions
from ..running import set_called_as
from ..tool_watches import tool_options, watch_methods, watch_tool_functions
from .library import CORE


def functions_of(tool: object) -> list[Any]:
    """Return a tool's functions or, if it holds none, its methods."""
    if attributes := _function_attributes(tool):
        return [getattr(tool, name) for name in attributes]
    return [CORE.attribute(tool, "_run"), CORE.attribute(tool, "_arun")]


def _function_attributes(tool: object) -> list[str]:
    return [name for name in ("func", "coroutine") if callable(vars(tool).get(name))]


def watch_tool(tool: Any, watches: Watches, options: WatchOptions) -> None:
    """Watch a tool, without the arguments that the framework fills in."""
    functions = functions_of(tool)
    injected = _injected_parameters(tool, functions)
    if attributes := _function_attributes(tool):
        watch_tool_functions(watches, options, tool.name, tool, *attributes, hide=injected)
        for name in ("run", "arun"):
            watches.tap(CORE.attribute(tool, name), around=set_called_as)
        return
    run, arun = functions
    if arun.__func__ is CORE.load("tools:BaseTool._arun"):
        functions = [run]  # The inherited _arun only calls _run, whose parameters have names.
    options = tool_options(options, tool.name, injected)
    watch_methods(watches, options, tool, functions, is_like=lambda other: other.name == tool.name)


def _injected_parameters(tool: Any, functions: list[Any]) -> set[str]:
    """Return the parameters that the model never sees, by asking the framework's own helpers."""
    get_type_hints = CORE.load("tools.base:_get_type_hints")
    get_config_parameter = CORE.load("tools.base:_get_runnable_config_param")
    is_injected = CORE.load("tools.base:_is_injected_arg_type")
    always_injected = CORE.load("tools.base:FILTERED_ARGS")

    injected = set()
    annotations: list[tuple[str, object]] = []
    for function in functions:
        annotations += [(parameter.name, parameter.annotation) for parameter in parameters_of(function) or ()]
        annotations += (get_type_hints(function) or {}).items()  # These resolve annotations that are strings.
        if config_parameter := get_config_parameter(function):
            injected.add(config_parameter)
    if isinstance(tool.args_schema, type):
        annotations += CORE.load("tools.base:get_all_basemodel_annotations")(tool.args_schema).items()
    injected.update(name for name, annotation in annotations if name in always_injected or is_injected(annotation))
    return injected
