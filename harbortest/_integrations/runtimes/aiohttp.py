"""Follows a run over a real socket into aiohttp's server, where that serves in the test's process."""

import importlib
from collections.abc import Callable, Iterator
from typing import Any

from ... import _patches
from ..._waiting import connections
from .methods import wrap_method
from .servers import for_its_sender


def _handle_request(handle: Callable[..., Any], protocol: Any, args: Any, kwargs: Any) -> Any:
    request = args[0]
    handling = handle(*args, **kwargs)
    if request.headers.get("Upgrade", "").lower() == "websocket":  # It outlives the run that opens it.
        return handling
    return for_its_sender(handling, request.get_extra_info("peername"), request.get_extra_info("sockname"))


def _install() -> Iterator[_patches.Patch]:
    yield from connections.install()
    yield wrap_method(importlib.import_module("aiohttp.web").RequestHandler, "_handle_request", _handle_request)


patches = _patches.PatchGroup(_install)
