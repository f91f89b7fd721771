"""Notices when a test's SQLAlchemy set-up, rather than its agent, would decide a verdict.

``sqlite://`` has a database for each thread, so a run on another thread is stopped. A ``StaticPool``, or a
connection that sessions are joined to, is one connection for all callers. That does no harm until one
caller uses it inside another's transaction, or is cancelled in a query, which closes it.
"""

import importlib
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from ... import _patches
from ..._context.current import current_origin, hooks_of, note_obstacle
from ..._context.hooks import Obstacle
from ..._context.run import RunState
from ..._context.spawning import KitThread
from ..._errors import HarborError
from .methods import wrap_method

_engines: Any = importlib.import_module("sqlalchemy.engine")
_pools: Any = importlib.import_module("sqlalchemy.pool")

_PER_THREAD = (
    "An in-memory SQLite engine has a separate, empty database for each thread, and harbortest runs an agent on "
    'other threads than the test\'s. Use a temporary file, as in create_engine(f"sqlite:///{folder}/test.db"), or '
    'pass poolclass=StaticPool and connect_args={"check_same_thread": False}. runOnce and assertSurvivesFaults '
    "also take inline=True."
)
_SHARED = "callers share one SQLAlchemy connection (a StaticPool, or sessions bound to a connection)"
_REMEDY = (
    "Give each session a connection of its own, as in production: bind sessions to an engine on a temporary "
    "SQLite file or a server, and empty the tables in around="
)
_CLASH = (
    f"{_SHARED}, and one used it inside another's transaction. {_REMEDY}. Or keep callers from overlapping, with "
    'families=["in_turn", "lookalike_ids"]'
)
_CLOSED_BY_CANCELLING = (
    f"{_SHARED}, which a cancelled query would close, so they were cancelled only at calls. {_REMEDY}"
)

_new_pools: weakref.WeakSet[Any] = weakref.WeakSet()
"""The pools that the test's own thread can't have used, as a run or a trial made them."""
_made_by_agents: weakref.WeakSet[Any] = weakref.WeakSet()
"""The connections that an agent has opened. If callers share one of those, they do in production too."""
_transactions: weakref.WeakKeyDictionary[Any, weakref.WeakSet[RunState]] = weakref.WeakKeyDictionary()
"""By shared connection, the runs that have a transaction open on it."""


def _make_pool(init: Callable[..., None], pool: Any, args: Any, kwargs: Any) -> None:
    init(*args, **kwargs)
    _new_pools.add(pool)


def _check_out(check_out: Callable[..., Any], engine: Any, args: Any, kwargs: Any) -> Any:
    origin = current_origin()
    if (origin.run is not None or origin.is_test_code) and _would_get_another_database(engine):
        if origin.run is not None and not origin.run.is_finished:
            origin.run.abort(HarborError(_PER_THREAD))  # An agent may catch an error, and then seem to work.
        raise HarborError(_PER_THREAD)
    return check_out(*args, **kwargs)


def _would_get_another_database(engine: Any) -> bool:
    pool = engine.pool
    if not isinstance(pool, _pools.SingletonThreadPool) or engine.url.database not in (None, "", ":memory:"):
        return False
    if hasattr(pool._conn, "current"):  # This thread has its database already.
        return False
    if pool._all_conns:  # Another thread has one, with the tables.
        return True
    # Nobody has connected yet. But the test made this engine, and would look for the rows in its own database.
    return isinstance(threading.current_thread(), KitThread) and pool not in _new_pools


def _connect(init: Callable[..., None], connection: Any, args: Any, kwargs: Any) -> None:
    if not current_origin().is_tests_own():
        _made_by_agents.add(connection)
    init(*args, **kwargs)


def _use(connection: Any, *, leaves_transaction_open: bool, is_about_to: bool = False) -> None:
    """Note that the calling run uses a connection."""
    origin = current_origin()
    run = origin.run
    if run is None or hooks_of(origin) is None:  # Callers meet only in a trial.
        return
    pool = connection.engine.pool
    is_static = isinstance(pool, _pools.StaticPool)
    if is_static:
        shared = pool  # Each of its Connection objects stands for the same real one.
    elif connection in _made_by_agents:
        return
    else:
        shared = connection
    if connection.dialect.is_async:
        note_obstacle(Obstacle.CANCEL, _CLOSED_BY_CANCELLING)
    runs = _transactions.setdefault(shared, weakref.WeakSet())
    if any(other is not run and not other.is_finished for other in runs.copy()):
        note_obstacle(Obstacle.CLASH, _CLASH)
        if is_about_to and not is_static:  # Crossed savepoints would ruin the test's own transaction.
            run.abort(HarborError(f"The run was stopped: {_CLASH}."))
    if leaves_transaction_open:
        runs.add(run)
    else:
        runs.discard(run)


def _execute(execute: Callable[..., Any], connection: Any, args: Any, kwargs: Any) -> Any:
    _use(connection, leaves_transaction_open=True, is_about_to=True)
    result = execute(*args, **kwargs)
    # SQLite begins a transaction only to write. Other drivers don't say, and begin one to read too.
    is_open = connection.closed or getattr(connection.connection.driver_connection, "in_transaction", True)
    _use(connection, leaves_transaction_open=bool(is_open))
    return result


def _end(end: Callable[..., Any], connection: Any, args: Any, kwargs: Any) -> Any:
    try:
        return end(*args, **kwargs)
    finally:
        _use(connection, leaves_transaction_open=False)


def _end_session(close: Callable[..., None], transaction: Any, args: Any, kwargs: Any) -> None:
    """A session that is joined to the test's transaction ends without a commit or a rollback."""
    if transaction.parent is not None:  # It is only a savepoint.
        close(*args, **kwargs)
        return
    connections = [entry[0] for entry in transaction._connections.values()]
    try:
        close(*args, **kwargs)
    finally:
        for connection in connections:
            _use(connection, leaves_transaction_open=False)


def _install() -> Iterator[_patches.Patch]:
    yield wrap_method(_pools.SingletonThreadPool, "__init__", _make_pool)
    yield wrap_method(_engines.Engine, "raw_connection", _check_out)
    yield wrap_method(_engines.Connection, "__init__", _connect)
    yield wrap_method(_engines.Connection, "_execute_context", _execute)
    for name in ("_commit_impl", "_rollback_impl", "close"):
        yield wrap_method(_engines.Connection, name, _end)
    if orm := sys.modules.get("sqlalchemy.orm"):
        yield wrap_method(orm.SessionTransaction, "close", _end_session)


patches = _patches.PatchGroup(_install)
