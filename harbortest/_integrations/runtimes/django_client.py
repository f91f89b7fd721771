"""Lets requests through Django's test clients overlap in a trial, as they do under a server."""

import importlib
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from ... import _patches
from ..._context.current import current_origin, hooks_of
from ..._context.run import RunState
from .methods import wrap_method

_clients: Any = importlib.import_module("django.test.client")
_sync: Any = importlib.import_module("asgiref.sync")

_raised: weakref.WeakKeyDictionary[RunState, Any] = weakref.WeakKeyDictionary()


def _run_in_trial() -> RunState | None:
    origin = current_origin()
    if hooks_of(origin) is None:
        return None
    return origin.run


async def _handle(handle: Callable[..., Any], handler: Any, args: Any, kwargs: Any) -> Any:
    """Give a request's sync code a thread of its own. Django's ASGI handler does, but its test client doesn't."""
    if _run_in_trial() is None:
        return await handle(*args, **kwargs)
    async with _sync.ThreadSensitiveContext():
        return await handle(*args, **kwargs)


def _storing_by_run(patch: _patches.Patch) -> Callable[..., None]:
    """Keep a view's exception for its own caller. Django hands it to every client with a request under way."""

    def store(client: Any, **kwargs: Any) -> None:  # A plain function, since a signal refers to it weakly.
        if (run := _run_in_trial()) is None:
            patch.original(client, **kwargs)
        else:
            _raised[run] = sys.exc_info()

    return store


def _check_exception(check: Callable[..., None], client: Any, args: Any, kwargs: Any) -> None:
    if (run := _run_in_trial()) is not None:
        client.exc_info = _raised.pop(run, None)
    check(*args, **kwargs)


def _install() -> Iterator[_patches.Patch]:
    yield wrap_method(_clients.AsyncClientHandler, "__call__", _handle)
    yield _patches.replace(_clients.ClientMixin, "store_exc_info", _storing_by_run)
    yield wrap_method(_clients.ClientMixin, "check_exception", _check_exception)


patches = _patches.PatchGroup(_install)
