"""Has a server in the test's process handle a request for the run that sent it over a real socket."""

from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any

from .._context.awaits import Pausable
from .._context.current import NOBODY, hooks_of, in_context_of
from .._context.run import Origin
from .._waiting import connections
from .._waiting.loops import local_servers


def for_its_sender(handling: Coroutine[Any, Any, Any], client: Any, server: Any) -> Coroutine[Any, Any, Any]:
    """Return the coroutine for a request's task. ``client`` and ``server`` are the addresses of its connection."""
    has_ports = isinstance(client, tuple | list) and isinstance(server, tuple | list)
    origin = (has_ports and connections.accept_request(client[1], server[1])) or NOBODY
    ended: Future[None] = Future()
    origin.enlist(ended)
    if origin.run is not None and server[1] not in local_servers:
        origin.run.is_virtual, origin.run.is_observed = False, False
    serving = _serve(handling, origin, ended)
    hooks = origin.run and hooks_of(origin)
    return Pausable(serving, hooks) if hooks and hooks.stops_at_awaits else serving


async def _serve(handling: Coroutine[Any, Any, Any], origin: Origin, ended: Future[None]) -> Any:
    # For nobody too, since a kept-alive connection may still have the context of its last request.
    try:
        with in_context_of(origin):
            return await handling
    finally:
        ended.set_result(None)
