"""Keeps a run's ``sync_to_async`` calls off the test's own thread.

Django runs an async test inside ``async_to_sync``, which sends all such calls back to that one thread.
Callers couldn't overlap there, and sleeps couldn't be skipped. A server has no such thread above its loop.
"""

import importlib
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ... import _patches
from ..._context.current import current_origin, hooks_of
from .methods import wrap_method

_sync: Any = importlib.import_module("asgiref.sync")

_made_by_runs: weakref.WeakSet[Any] = weakref.WeakSet()


def _make_executor(init: Callable[..., None], executor: Any, args: Any, kwargs: Any) -> None:
    init(*args, **kwargs)
    if current_origin().run is not None:
        _made_by_runs.add(executor)


def _submit(submit: Callable[..., Any], executor: Any, args: Any, kwargs: Any) -> Any:
    origin = current_origin()
    if origin.run is None or executor in _made_by_runs:  # The run's own async_to_sync is as it is in production.
        return submit(*args, **kwargs)
    if origin.run.is_virtual or hooks_of(origin):
        return _servers_executor().submit(*args, **kwargs)
    return submit(*args, **kwargs)  # A plain run has no sleeps to skip, and no other caller to overlap with.


def _servers_executor() -> Any:
    """Choose as ``sync_to_async`` does under a server: the request's thread, or else the process's one."""
    request = _sync.SyncToAsync.thread_sensitive_context.get(None)
    if request is None:
        return _sync.SyncToAsync.single_thread_executor
    return _sync.SyncToAsync.context_to_thread_executor.setdefault(request, ThreadPoolExecutor(max_workers=1))


def _install() -> Iterator[_patches.Patch]:
    for name in ("thread_sensitive_context", "single_thread_executor", "context_to_thread_executor"):
        getattr(_sync.SyncToAsync, name)  # A missing name must show now, and not in the middle of a run.
    yield wrap_method(_sync.CurrentThreadExecutor, "__init__", _make_executor)
    yield wrap_method(_sync.CurrentThreadExecutor, "submit", _submit)


patches = _patches.PatchGroup(_install)
