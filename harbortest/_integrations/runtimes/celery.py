"""Lets Celery's eager tasks run on a run's threads as they do on the test's."""

import importlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ... import _patches
from ..._context.setups import Job
from ..._libraries import Library

_CELERY = Library("celery", "celery", instead="call a task's function and not the task")
_celerys_thread_state = _CELERY.load("_state:_tls")
_results = importlib.import_module("celery.result")
_CELERY.attribute(_results, "task_join_will_block")
_CELERY.attribute(_results, "_set_task_join_will_block")


class _ThisThread(threading.local):
    is_in_task = False


_this_thread = _ThisThread()


def _read_flag(read: Callable[[], bool], instance: object, args: Any, kwargs: Any) -> bool:
    return _this_thread.is_in_task


def _write_flag(write: Callable[[bool], None], instance: object, args: Any, kwargs: Any) -> None:
    _this_thread.is_in_task = args[0]


def _make_flag_per_thread() -> Iterator[_patches.Patch]:
    """Celery keeps one flag for the process, so one caller's eager task would forbid another's ``result.get()``."""
    yield _patches.wrap(_results, "task_join_will_block", _read_flag)
    yield _patches.wrap(_results, "_set_task_join_will_block", _write_flag)


_flag_per_thread = _patches.PatchGroup(_make_flag_per_thread)


class _CurrentApp:
    """The current app is thread-local. Without the test's, a shared task would go to a default broker."""

    def __init__(self) -> None:
        self._app = _celerys_thread_state.current_app

    @contextmanager
    def prepare(self, job: Job | None) -> Iterator[None]:
        earlier_app = _celerys_thread_state.current_app
        _celerys_thread_state.current_app = self._app
        try:
            with _flag_per_thread:
                yield
        finally:
            _celerys_thread_state.current_app = earlier_app


def thread_setup() -> _CurrentApp:
    """Return what gives a run's threads the calling test's app."""
    return _CurrentApp()
