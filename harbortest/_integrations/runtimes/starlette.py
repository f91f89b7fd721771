"""Marks Starlette's ``BackgroundTasks``. A server sends the reply before it runs them, but a test client waits."""

import importlib
from collections.abc import Callable, Iterator
from typing import Any

from ... import _patches
from ..._context.replies import is_after_the_reply


async def _run_background_task(run: Callable[..., Any], task: Any, args: Any, kwargs: Any) -> Any:
    token = is_after_the_reply.set(True)
    try:
        return await run(*args, **kwargs)
    finally:
        is_after_the_reply.reset(token)


def _install() -> Iterator[_patches.Patch]:
    task_class = importlib.import_module("starlette.background").BackgroundTask
    yield _patches.wrap(task_class, "__call__", _run_background_task)


patches = _patches.PatchGroup(_install)
