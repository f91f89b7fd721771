"""Watches Pydantic AI's tools by the names that the model sees, some of which only a run can tell."""

from collections.abc import Callable
from typing import Any

from ...._tools.interceptor import Args
from ...._tools.spec import ToolSpec
from ...._tools.watch import Watches, WatchOptions
from ..running import call_with, called_as, watch_when_called_as
from ..tool_watches import is_a, needs_a_watch, watch_dispatcher, watch_tool_functions
from .library import PYDANTIC_AI

_EXECUTE_TOOL = "tool_manager:ToolManager.execute_tool_call"


def leaf_toolsets(toolset: object) -> list[Any]:
    """Return the toolsets that really have tools, inside any that combine or wrap them."""
    leaves: list[Any] = []
    PYDANTIC_AI.attribute(toolset, "apply")(leaves.append)
    return leaves


def _unchanged(name: str) -> str:
    return name


class ToolWatcher:
    """Watches the tools of one target."""

    def __init__(self, watches: Watches, options: WatchOptions) -> None:
        self._watches = watches
        self._options = options
        self._specs: set[ToolSpec] = set()

    def watch_function(self, name: str, schema: object) -> None:
        """Watch the function that a tool's schema calls."""
        PYDANTIC_AI.attribute(schema, "function")
        self._specs.update(watch_tool_functions(self._watches, self._options, name, schema, "function"))
        self._watches.tap(PYDANTIC_AI.load(_EXECUTE_TOOL), around=_set_called_as)

    def watch_toolset(self, toolset: Any, rename: Callable[[str], str] = _unchanged) -> int:
        """Watch a toolset's functions, and count its tools. ``rename`` does what the toolsets around it do."""
        if is_a(toolset, "pydantic_ai.FunctionToolset"):
            for name, tool in toolset.tools.items():
                self.watch_function(rename(name), PYDANTIC_AI.attribute(tool, "function_schema"))
            return len(toolset.tools)
        if is_a(toolset, "pydantic_ai.CombinedToolset"):
            return sum(self.watch_toolset(inner, rename) for inner in toolset.toolsets)
        if is_a(toolset, "pydantic_ai.PrefixedToolset"):
            return self.watch_toolset(toolset.wrapped, lambda name: rename(f"{toolset.prefix}_{name}"))
        if is_a(toolset, "pydantic_ai.RenamedToolset"):
            new_names = {old: new for new, old in toolset.name_map.items()}
            return self.watch_toolset(toolset.wrapped, lambda name: rename(new_names.get(name, name)))
        if is_a(toolset, "pydantic_ai.WrapperToolset"):
            return self.watch_toolset(toolset.wrapped, rename)
        return 1  # It lists its tools only in a run, as an MCP server does.

    def watch_new_tools_when(self, is_ours: Callable[[object, list[object]], bool]) -> None:
        """Watch a tool as it is about to run, if ``is_ours(agent, the toolsets that it comes from)``."""

        def watch_if_ours(manager: object, validated: Any, *args: object, **kwargs: object) -> None:
            tool = validated.tool
            if tool is None:  # The model has named a tool that doesn't exist.
                return
            toolset = tool.toolset
            while is_a(tool, "pydantic_ai._CombinedToolsetTool"):
                toolset = tool.source_toolset
                tool = tool.source_tool
            leaves = leaf_toolsets(toolset)
            if is_ours(validated.ctx.agent, leaves):
                self._watch_if_new(validated.call.tool_name, tool, leaves)

        execute_tool = PYDANTIC_AI.load(_EXECUTE_TOOL)
        self._watches.tap(execute_tool, before=watch_if_ours)
        self._watches.tap(execute_tool, around=_set_called_as)

    def _watch_if_new(self, name: str, tool: object, toolsets: list[Any]) -> None:
        schema: Any = getattr(getattr(tool, "call_func", None), "__self__", None)
        if not is_a(schema, "pydantic_ai.FunctionSchema"):
            for toolset in toolsets:
                self._watch_in_toolset(name, toolset)
        elif needs_a_watch(name, schema.function, self._specs):
            self.watch_function(name, schema)

    def _watch_in_toolset(self, name: str, toolset: Any) -> None:
        """Watch a tool that has no function here, such as one on an MCP server, where its toolset calls it."""
        if watch_when_called_as(name, toolset.call_tool):
            return
        kind = type(toolset)  # A toolset may make a new instance for each run.

        def covers(args: Args) -> bool:
            return type(args[0]) is kind and called_as.get() == name

        watch_dispatcher(self._watches, self._options, name, toolset.call_tool, bind=_tool_arguments, covers=covers)


def _tool_arguments(toolset: object, name: str, arguments: dict[str, object], *rest: object) -> dict[str, object]:
    return dict(arguments)


def _set_called_as(
    proceed: Callable[..., object], manager: object, validated: Any, /, *args: object, **kwargs: object
) -> object:
    return call_with(called_as, validated.call.tool_name, proceed, manager, validated, *args, **kwargs)
