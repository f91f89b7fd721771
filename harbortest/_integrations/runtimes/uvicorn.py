"""Follows a run over a real socket into uvicorn, where that serves on a thread of the test's process."""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from ... import _patches
from ..._libraries import UnsupportedRelease
from ..._waiting import connections
from .methods import wrap_method
from .servers import for_its_sender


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
        raise UnsupportedRelease("This version of uvicorn has no run_asgi, so a run can't be followed into it.")
    return list(dict.fromkeys(classes))


def _run_asgi(run_asgi: Callable[..., Any], request: Any, args: Any, kwargs: Any) -> Any:
    return for_its_sender(run_asgi(*args, **kwargs), request.scope.get("client"), request.scope.get("server"))


def _install() -> Iterator[_patches.Patch]:
    yield from connections.install()
    for kind in _request_classes():
        yield wrap_method(kind, "run_asgi", _run_asgi)


patches = _patches.PatchGroup(_install)
