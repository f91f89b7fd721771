"""Watches the tools of an MCP server."""

from typing import Any

from .._tools.interceptor import watch_of
from .._tools.watch import Watches, WatchOptions
from ._hooks import hook, is_a, name_the_call, nothing_to_watch, refuse_name, watch_held_tool

_LIBRARY = "mcp"


def watch(target: Any, watches: Watches, options: WatchOptions) -> bool:
    """Watch a server's tools, those that it gains later too."""
    if not is_a(target, "mcp.MCPServer", "mcp.FastMCP"):
        return False
    refuse_name(target, options)
    manager = hook(target, "_tool_manager", _LIBRARY)
    list_tools = hook(manager, "list_tools", _LIBRARY)
    first = list_tools()
    if not first:
        raise nothing_to_watch(target)

    def add(tool: Any) -> None:
        hook(tool, "fn", _LIBRARY)
        injected = [hook(tool, "context_kwarg", _LIBRARY), *getattr(tool, "resolved_params", ())]
        watch_held_tool(watches, options, tool.name, tool, "fn", hide=filter(None, injected))

    def adopt(tool: Any, *args: Any, **kwargs: Any) -> None:
        if not watch_of(tool.fn) and any(tool is each for each in list_tools()):
            add(tool)

    for tool in first:
        add(tool)
    run = hook(first[0], "run", _LIBRARY)
    watches.tap(run, before=adopt)
    watches.tap(run, around=name_the_call)
    return True
