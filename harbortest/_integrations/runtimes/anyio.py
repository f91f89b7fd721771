"""Follows a run into anyio's worker threads, where Starlette and FastAPI run their sync handlers."""

import importlib
from collections.abc import Callable, Iterator
from typing import Any

from ... import _patches
from ..._context.current import current_origin
from ..._context.setups import prepare_all

_backend: Any = importlib.import_module("anyio._backends._asyncio")


def _run_in_thread(run: Callable[..., Any], owner: Any, args: Any, kwargs: Any) -> Any:
    function = args[0]
    setup = prepare_all(current_origin().setups)

    def run_inside_setup(*arguments: Any) -> Any:
        with setup:
            return function(*arguments)

    return run(run_inside_setup, *args[1:], **kwargs)


def _install() -> Iterator[_patches.Patch]:
    owner = getattr(_backend, "AsyncIOBackend", _backend)  # Before anyio 4, the module was the backend.
    yield _patches.wrap(owner, "run_sync_in_worker_thread", _run_in_thread)


patches = _patches.PatchGroup(_install)
