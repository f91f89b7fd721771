"""Watches the tools of a server of the separate ``fastmcp`` package."""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

from ..._libraries import Library
from ..._tools.call import Call, current_call
from ..._tools.interceptor import Args, watch_of
from ..._tools.signatures import parameters_of
from ..._tools.spec import ToolSpec
from ..._tools.watch import Watches, WatchOptions
from .mcp_calls import note_client_requests, serve
from .running import call_with, called_as, recorded_elsewhere
from .tool_watches import is_a, needs_a_watch, nothing_to_watch, refuse_name, watch_dispatcher, watch_tool_functions

_FASTMCP = Library("fastmcp", "fastmcp")
_FUNCTION_TOOL = "fastmcp.FunctionTool"
_FORWARDING_TOOLS = ("fastmcp.FastMCPProviderTool", "fastmcp.TransformedTool")


class _Request(NamedTuple):
    """A request for which a watched server is looking for the tool to run."""

    server: "_Server"
    within: Call | None
    """The call within which it was made. A request that the tool itself makes is within another."""


_request: ContextVar[_Request | None] = ContextVar("fastmcp_request", default=None)


def watch(target: Any, watches: Watches, options: WatchOptions) -> bool:
    """Watch a server's own tools now, and those that it mounts, proxies or gains later as they are called."""
    if not is_a(target, "fastmcp.FastMCP"):
        return False
    _FASTMCP.require(_FASTMCP.load(":__version__"))  # It is installed under more than one name.
    refuse_name(target, options)
    components = _FASTMCP.attribute(_FASTMCP.attribute(target, "_local_provider"), "_components")
    own_tools = [component for component in components.values() if is_a(component, "fastmcp.Tool")]
    if not own_tools and len(target.providers) == 1:
        raise nothing_to_watch(target)
    server = _Server(target, watches, options)
    if not target.transforms:  # A transform may rename a tool, so its name is known only when it is called.
        for tool in own_tools:
            if is_a(tool, _FUNCTION_TOOL):
                server.watch_function_tool(tool.name, tool)
    watches.tap(_FASTMCP.attribute(target, "call_tool"), around=server.around_call_tool)
    watches.tap(_FASTMCP.load("tools:FunctionTool.run"), before=server.before_function_tool)
    watches.tap(_FASTMCP.load("tools:Tool._run"), before=server.before_any_tool)
    note_client_requests(watches)
    return True


class _Server:
    """Watches the tools of one server, under the names that its clients see."""

    def __init__(self, server: object, watches: Watches, options: WatchOptions) -> None:
        self._server = server
        self._watches = watches
        self._options = options
        self._specs: set[ToolSpec] = set()

    def watch_function_tool(self, name: str, tool: Any) -> None:
        """Watch a tool's function, without the parameters that clients don't see."""
        public = tool.parameters.get("properties", ())
        injected = [parameter.name for parameter in parameters_of(tool.fn) or () if parameter.name not in public]
        self._specs.update(watch_tool_functions(self._watches, self._options, name, tool, "fn", hide=injected))

    def around_call_tool(
        self, proceed: Callable[..., object], server: object, name: str, arguments: object, /, **kwargs: object
    ) -> object:
        """Note a request in ``call_tool``, where a tool still has the name that clients see."""
        run = functools.partial(proceed, server, name, arguments, **kwargs)
        request = _request.get()
        if request is not None and request.within is current_call():
            return run()  # The same request has passed the middleware, or come to a mounted server.
        if server is self._server:
            run = functools.partial(call_with, _request, _Request(self, current_call()), run)
        return serve(name, arguments, functools.partial(call_with, called_as, name, run))

    def before_function_tool(self, tool: Any, *args: object, **kwargs: object) -> None:
        """Watch a function tool that is about to run, if it is new."""
        name = self._requested_name()
        if name and needs_a_watch(name, tool.fn, self._specs):
            self.watch_function_tool(name, tool)

    def before_any_tool(self, tool: Any, *args: object, **kwargs: object) -> None:
        """Watch a new tool that has no function, such as a proxy's or one made from OpenAPI."""
        name = self._requested_name()
        if not name or is_a(tool, _FUNCTION_TOOL, *_FORWARDING_TOOLS) or watch_of(tool.run):
            return

        def covers(args: Args) -> bool:
            return self._requested_name() == name and recorded_elsewhere.get() != name

        watch_dispatcher(self._watches, self._options, name, tool.run, bind=_arguments_of_run, covers=covers)

    def _requested_name(self) -> str | None:
        """Return the name of the tool that this server has been asked for, if it is serving a request."""
        if _request.get() == _Request(self, current_call()):
            return called_as.get()
        return None


def _arguments_of_run(tool: object, arguments: dict[str, object], *rest: object) -> dict[str, object]:
    return dict(arguments)
