"""Watches the tools of a server of the separate ``fastmcp`` package."""

import functools
import importlib
from contextvars import ContextVar
from typing import Any

from .._libraries import hook, require
from .._tools.call import Call, current_call
from .._tools.interceptor import watch_of
from .._tools.signatures import parameters_of
from .._tools.spec import ToolSpec
from .._tools.watch import Watches, WatchOptions
from . import _hooks, _mcp_ends
from ._hooks import is_a

_LIBRARY = "fastmcp"
_FUNCTION_TOOL = "fastmcp.FunctionTool"
_FORWARDING_TOOLS = ("fastmcp.FastMCPProviderTool", "fastmcp.TransformedTool")

_serving: ContextVar[tuple[object, Call | None]] = ContextVar("serving", default=(None, None))
"""The watched server that is looking for a tool to run, and the call within which it was asked."""


def watch(target: Any, watches: Watches, options: WatchOptions) -> bool:
    """Watch a server's own tools now, and those that it mounts, proxies or gains later as they are called."""
    if not is_a(target, "fastmcp.FastMCP"):
        return False
    require(_LIBRARY, importlib.import_module(_LIBRARY).__version__)
    _hooks.refuse_name(target, options)
    components = hook(hook(target, "_local_provider", _LIBRARY), "_components", _LIBRARY)
    own = [each for each in components.values() if is_a(each, "fastmcp.Tool")]
    if not own and len(target.providers) == 1:
        raise _hooks.nothing_to_watch(target)
    server = _Server(target, watches, options)
    for tool in own:
        if is_a(tool, _FUNCTION_TOOL) and not target.transforms:  # A transform may rename it.
            server.add_function(tool.name, tool)
    tools = importlib.import_module("fastmcp.tools")
    watches.tap(hook(target, "call_tool", _LIBRARY), around=server.dispatch)
    watches.tap(tools.FunctionTool.run, before=server.adopt_function)
    watches.tap(hook(tools.Tool, "_run", _LIBRARY), before=server.adopt_other)
    _mcp_ends.follow_clients(watches)
    return True


class _Server:
    def __init__(self, server: Any, watches: Watches, options: WatchOptions) -> None:
        self._server, self._watches, self._options = server, watches, options
        self._specs: set[ToolSpec] = set()

    def add_function(self, name: str, tool: Any) -> None:
        """Watch a tool's function, without the parameters that clients don't see."""
        parameters = [each.name for each in parameters_of(tool.fn) or ()]
        injected = [each for each in parameters if each not in tool.parameters.get("properties", ())]
        self._specs.update(_hooks.watch_held_tool(self._watches, self._options, name, tool, "fn", hide=injected))

    def dispatch(self, proceed: Any, server: Any, name: str, arguments: Any, /, **kwargs: Any) -> Any:
        """Go around ``call_tool``, where a tool still has the name that clients see."""
        run = functools.partial(proceed, server, name, arguments, **kwargs)
        is_ours = server is self._server
        if _serving.get()[0] is not None and _serving.get()[1] is current_call():
            return run()  # It has passed the middleware, or come to a mounted server.
        if is_ours:
            run = functools.partial(_hooks.scoped, _serving, (self, current_call()), run)
        return _mcp_ends.serve(name, arguments, functools.partial(_hooks.scoped, _hooks.called_as, name, run))

    def adopt_function(self, tool: Any, *args: Any, **kwargs: Any) -> None:
        """Watch a function tool that is about to run."""
        if (name := self._name_served()) and _hooks.needs_a_watch(name, tool.fn, self._specs):
            self.add_function(name, tool)

    def adopt_other(self, tool: Any, *args: Any, **kwargs: Any) -> None:
        """Watch a tool that has no function, such as a proxy's or one made from OpenAPI."""
        name = self._name_served()
        if name and not is_a(tool, _FUNCTION_TOOL, *_FORWARDING_TOOLS) and not watch_of(tool.run):
            [spec] = _hooks.watch_tool(self._watches, self._options, name, tool.run)
            spec.bind, spec.argument_names = lambda tool, arguments, *rest: dict(arguments), None
            self._watches.narrow(spec, lambda args: self._name_served() == name != _hooks.recorded_elsewhere.get())

    def _name_served(self) -> str | None:
        return _hooks.called_as.get() if _serving.get() == (self, current_call()) else None
