"""Watches the tools of an MCP server."""

import functools
from collections.abc import Callable
from typing import Any

from ..._tools.watch import Watches, WatchOptions
from .mcp_calls import MCP, note_client_requests, serve
from .running import set_called_as
from .tool_watches import is_a, needs_a_watch, nothing_to_watch, refuse_name, watch_tool_functions


def watch(target: object, watches: Watches, options: WatchOptions) -> bool:
    """Watch a server's tools, those that it gains later too."""
    if not is_a(target, "mcp.MCPServer", "mcp.FastMCP"):
        return False
    MCP.require()
    refuse_name(target, options)
    list_tools = MCP.attribute(MCP.attribute(target, "_tool_manager"), "list_tools")
    tools = list_tools()
    if not tools:
        raise nothing_to_watch(target)

    def watch_tool(tool: Any) -> None:
        MCP.attribute(tool, "fn")
        injected = [MCP.attribute(tool, "context_kwarg"), *getattr(tool, "resolved_params", ())]
        watch_tool_functions(watches, options, tool.name, tool, "fn", hide=filter(None, injected))

    def watch_if_new(tool: Any, *args: object, **kwargs: object) -> None:
        if needs_a_watch(tool.name, tool.fn, ()) and any(tool is own for own in list_tools()):
            watch_tool(tool)

    for tool in tools:
        watch_tool(tool)
    run_tool = MCP.attribute(tools[0], "run")
    watches.tap(run_tool, before=watch_if_new)
    watches.tap(run_tool, around=_run_tool)
    note_client_requests(watches)
    return True


def _run_tool(
    proceed: Callable[..., object], tool: Any, arguments: object, /, *args: object, **kwargs: object
) -> object:
    run = functools.partial(set_called_as, proceed, tool, arguments, *args, **kwargs)
    return serve(tool.name, arguments, run)
