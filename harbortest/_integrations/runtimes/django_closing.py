"""Closes the Django connections that a test's threads have opened, so that its database can be destroyed.

A thread that the user keeps alive, such as one of a module's pool, keeps its connection as in production.
"""

import importlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

from ... import _patches
from ..._waiting.outsiders import is_idle
from .methods import wrap_method

_Connection: Any = importlib.import_module("django.db.backends.base.base").BaseDatabaseWrapper
_SyncToAsync: Any = importlib.import_module("asgiref.sync").SyncToAsync

_opened_by: dict[Any, threading.Thread] = {}


def _connect(connect: Callable[..., None], connection: Any, args: Any, kwargs: Any) -> None:
    _close_abandoned()  # Trials that start threads would soon use up the server's connections.
    connect(*args, **kwargs)
    if not connection.allow_thread_sharing and threading.current_thread() is not threading.main_thread():
        _opened_by[connection] = threading.current_thread()


def _close_those_of(is_done: Callable[[threading.Thread], bool]) -> None:
    for connection, thread in _opened_by.copy().items():
        if is_done(thread) and _opened_by.pop(connection, None) is not None:
            connection.inc_thread_sharing()
            try:
                # Not connection.close(), which refuses to run on the thread of an event loop.
                if connection.connection is not None:
                    connection._close()
                    connection.connection = None
            finally:
                connection.dec_thread_sharing()


def _close_abandoned() -> None:
    _close_those_of(lambda thread: not thread.is_alive())


def _is_a_librarys(thread: threading.Thread) -> bool:
    """Tell the threads on which async code runs sync code. No user can reach them to clean up."""
    is_asgirefs = thread in _SyncToAsync.single_thread_executor._threads
    return is_asgirefs or thread.name.startswith("asyncio_") or type(thread).__module__.startswith("anyio.")


def after_test() -> None:
    """Close the connections of the threads that have ended, and of the libraries' idle ones."""
    _close_those_of(lambda thread: not thread.is_alive() or (_is_a_librarys(thread) and is_idle(thread.ident or 0)))


def _install() -> Iterator[_patches.Patch]:
    yield wrap_method(_Connection, "connect", _connect)


patches = _patches.PatchGroup(_install)
