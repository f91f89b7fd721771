"""Watches the tools of an MCP server."""

import functools
from typing import Any

from .._libraries import hook, require
from .._tools.watch import Watches, WatchOptions
from . import _mcp_ends
from ._hooks import is_a, name_the_call, needs_a_watch, nothing_to_watch, refuse_name, watch_held_tool

_LIBRARY = "mcp"


def watch(target: Any, watches: Watches, options: WatchOptions) -> bool:
    """Watch a server's tools, those that it gains later too."""
    if not is_a(target, "mcp.MCPServer", "mcp.FastMCP"):
        return False
    require(_LIBRARY)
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
        if needs_a_watch(tool.name, tool.fn, ()) and any(tool is each for each in list_tools()):
            add(tool)

    for tool in first:
        add(tool)
    run = hook(first[0], "run", _LIBRARY)
    watches.tap(run, before=adopt)
    watches.tap(run, around=_run)
    _mcp_ends.follow_clients(watches)
    return True


def _run(proceed: Any, tool: Any, arguments: Any, /, *args: Any, **kwargs: Any) -> Any:
    run = functools.partial(name_the_call, proceed, tool, arguments, *args, **kwargs)
    return _mcp_ends.serve(tool.name, arguments, run)
