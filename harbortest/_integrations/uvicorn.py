"""Follows a run over a real socket into uvicorn, where that serves on a thread of the test's process."""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from .. import _patches
from .._context.awaits import Pausable
from .._context.current import NOBODY, hooks_of, in_context_of
from .._context.run import Origin
from .._errors import HarborError
from .._waiting import connections
from .._waiting.loops import local_servers


@functools.cache
def _request_classes() -> list[type]:
    """Return the class that serves one request, from each of uvicorn's HTTP protocols that is installed."""
    package = importlib.import_module("uvicorn.protocols.http")
    classes = []
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        with suppress(ImportError):
            members = vars(importlib.import_module(module.name)).values()
            classes += [each for each in members if isinstance(each, type) and "run_asgi" in vars(each)]
    if not classes:
        raise HarborError("This version of uvicorn has no run_asgi, so a run can't be followed into it.")
    return list(dict.fromkeys(classes))


def _run_asgi(run_asgi: Callable[..., Any], request: Any, args: Any, kwargs: Any) -> Any:
    client, server = request.scope.get("client"), request.scope.get("server")
    origin = (client and server and connections.accept_request(client[1], server[1])) or NOBODY
    ended: Future[None] = Future()
    origin.enlist(ended)
    if origin.run is not None and server[1] not in local_servers:
        origin.run.is_virtual, origin.run.is_observed = False, False
    serving = _serve(run_asgi(*args, **kwargs), origin, ended)
    hooks = origin.run and hooks_of(origin)
    return Pausable(serving, hooks) if hooks and hooks.stops_at_awaits else serving


async def _serve(handling: Coroutine[Any, Any, None], origin: Origin, ended: Future[None]) -> None:
    # For nobody too, since a kept-alive connection may still have the context of its last request.
    try:
        with in_context_of(origin):
            await handling
    finally:
        ended.set_result(None)


def _install() -> Iterator[_patches.Patch]:
    yield from connections.install()
    for kind in _request_classes():
        yield _patches.wrap(kind, "run_asgi", _run_asgi)


following = _patches.PatchGroup(_install)
