"""Watches Celery tasks, and lets eager ones run on a run's threads as they do on the test's."""

import importlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .. import _patches
from .._context.setups import Job
from .._tools.watch import Watches, WatchOptions

_celery: Any = importlib.import_module("celery")
_state: Any = importlib.import_module("celery._state")
_results: Any = importlib.import_module("celery.result")


def watch(target: Any, watches: Watches, options: WatchOptions) -> bool:
    """Watch a task's body, beneath ``autoretry_for``, so that the task's own retry sees a fault."""
    if not isinstance(target, _celery.Task):
        return False
    if options.name is None and target.run.__name__ == "run":
        options = options._replace(name=target.__class__.__name__)
    watches.add_function(target.run, options)
    return True


class _Eager(threading.local):
    is_in_task = False


_eager = _Eager()

# Celery keeps this flag for the whole process, so one caller's eager task would forbid another's result.get().
_flag_per_thread = _patches.PatchGroup(
    lambda: [
        _patches.wrap(_results, "task_join_will_block", lambda read, *_: _eager.is_in_task),
        _patches.wrap(
            _results, "_set_task_join_will_block", lambda write, _, args, kwargs: setattr(_eager, "is_in_task", *args)
        ),
    ]
)


class _CurrentApp:
    """The current app is thread-local. Without the test's, a shared task would go to a default broker."""

    def __init__(self) -> None:
        self._app = _state._tls.current_app

    @contextmanager
    def prepare(self, job: Job | None) -> Iterator[None]:
        before, _state._tls.current_app = _state._tls.current_app, self._app
        try:
            with _flag_per_thread:
                yield
        finally:
            _state._tls.current_app = before


def thread_setup() -> _CurrentApp:
    """Return what gives a run's threads the calling test's app."""
    return _CurrentApp()
