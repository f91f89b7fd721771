"""Has a server in the test's process handle a request for the run that sent it over a real socket."""

from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any

from ..._context.current import NOBODY, hooks_of, in_context_of
from ..._context.pausable import Pausable
from ..._context.run import Origin
from ..._waiting import connections
from ..._waiting.sockets import local_servers


def for_its_sender(handling: Coroutine[Any, Any, Any], client: Any, server: Any) -> Coroutine[Any, Any, Any]:
    """Return the coroutine for a request's task. ``client`` and ``server`` are the addresses of its connection."""
    origin = NOBODY
    if isinstance(client, tuple | list) and isinstance(server, tuple | list):  # A Unix socket has no ports.
        origin = connections.accept_request(client[1], server[1]) or NOBODY
    ended: Future[None] = Future()
    origin.note_background_work(ended)
    if origin.run is not None and server[1] not in local_servers:
        # The server's event loop is one that the clock can't see into, so the run must wait in real time.
        origin.run.is_virtual = False
        origin.run.is_observed = False
    serving = _serve(handling, origin, ended)
    hooks = hooks_of(origin)
    if origin.run is not None and hooks is not None and hooks.stops_at_awaits:
        return Pausable(serving, hooks)
    return serving


async def _serve(handling: Coroutine[Any, Any, Any], origin: Origin, ended: Future[None]) -> Any:
    # For nobody too, since a kept-alive connection may still have the context of its last request.
    try:
        with in_context_of(origin):
            return await handling
    finally:
        ended.set_result(None)
