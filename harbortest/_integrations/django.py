"""Lends a run's threads those of the test's database connections that the test needs them to use.

On any other database each thread has a connection of its own, as in production. A lent connection is
used in turn, and no caller is paused inside a transaction on it. An agent that keeps state on it,
such as its tenant's schema, can't overlap with another caller at all.
"""

import asyncio
import importlib
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from .. import _patches
from .._context.current import current_origin, note_obstacle
from .._context.obstacles import Obstacle
from .._context.setups import Job

T = TypeVar("T")

_db: Any = importlib.import_module("django.db")
_settings: Any = importlib.import_module("django.conf").settings
_transaction: Any = importlib.import_module("django.db.transaction")
_Connection: Any = importlib.import_module("django.db.backends.base.base").BaseDatabaseWrapper

_PATIENCE_SECONDS = 5.0  # Far longer than a test's transaction takes, and well within a run's deadline.

_REMEDY = "Use TransactionTestCase, outside assertNumQueries and with a database that is not in memory"
_IN_TRANSACTION = f"callers share the test's connection, so none is paused inside its own atomic(). {_REMEDY}"
_HAS_STATE = "share the test's connection and the agent {}. " + _REMEDY


class _Loan:
    """Connections that several threads use in turn, since overlapping savepoints undo each other's rows."""

    def __init__(self, connections: dict[str, Any], *, is_in_transaction: bool = False) -> None:
        self.connections, self.is_in_transaction = connections, is_in_transaction
        self.turn = threading.Semaphore()

    def prepare(self, job: Job | None) -> Any:
        """Threads started inside a transaction take turns among themselves, as it may wait for them."""
        nearest = _here.inner or _here.loan
        return (nearest if nearest and nearest.connections == self.connections else self).lend()

    @contextmanager
    def lend(self) -> Iterator[None]:
        """Make these the calling thread's connections, for a block."""
        with _redirections, ExitStack() as stack:
            for connection in self.connections.values():
                connection.inc_thread_sharing()
                stack.callback(connection.dec_thread_sharing)
            before, _here.loan = _here.loan, self
            stack.callback(setattr, _here, "loan", before)
            yield


class _Borrower(threading.local):
    loan: _Loan | None = None
    inner: _Loan | None = None
    """While this thread has the turn, the loan for the threads that it starts."""

    def __init__(self) -> None:
        self.blocks: list[tuple[Any, ExitStack]] = []


_here = _Borrower()


def _is_lent(connection: Any) -> bool:
    return _here.loan is not None and connection in _here.loan.connections.values()


@contextmanager
def _turn(connection: Any) -> Iterator[None]:
    loan = _here.loan
    if loan is None or _here.inner is not None or not _is_lent(connection):
        yield
        return
    # The holder may be waiting for this thread, which on separate connections is no deadlock.
    has_turn = loan.turn.acquire(timeout=_PATIENCE_SECONDS)
    inner = _here.inner = _Loan(loan.connections, is_in_transaction=True)
    try:
        yield
    finally:
        _here.inner, inner.is_in_transaction = None, False
        if has_turn:
            loan.turn.release()


def _look_up(look_up: Callable[..., Any], handler: Any, args: Any, kwargs: Any) -> Any:
    loan = _here.loan
    return (loan and handler is _db.connections and loan.connections.get(*args)) or look_up(*args)


def _close(close: Callable[[], None], connection: Any, args: Any, kwargs: Any) -> None:
    if not _is_lent(connection):
        close()


def _execute(execute: Callable[..., Any], cursor: Any, args: Any, kwargs: Any) -> Any:
    with _turn(cursor.db):
        return execute(*args, **kwargs)


def _query(execute: Callable[..., Any], compiler: Any, args: Any, kwargs: Any) -> Any:
    with _turn(compiler.connection):
        return execute(*args, **kwargs)


def _begin(enter: Callable[[], None], block: Any, args: Any, kwargs: Any) -> None:
    with ExitStack() as stack:
        stack.enter_context(_turn(_transaction.get_connection(block.using)))
        enter()
        if _here.loan is not None:
            _here.blocks.append((block, stack.pop_all()))


def _end(leave: Callable[..., Any], block: Any, args: Any, kwargs: Any) -> Any:
    is_ours = _here.blocks and _here.blocks[-1][0] is block
    with _here.blocks.pop()[1] if is_ours else ExitStack():
        return leave(*args, **kwargs)


def _note_state(connection: Any, how: str) -> None:
    if _is_lent(connection) and (run := current_origin().run) is not None:
        note_obstacle(Obstacle.OVERLAP, f"callers can't overlap, as they {_HAS_STATE.format(how)}")
        if threading.current_thread() in run.pool_threads:
            note_obstacle(Obstacle.POOL_STATE, f"a pool's threads keep no tenant, as they {_HAS_STATE.format(how)}")


def _calling_module() -> str:
    return str(sys._getframe(2).f_globals.get("__name__"))


def _noting_attributes(patch: _patches.Patch) -> Callable[[Any, str, Any], None]:
    def set_attribute(connection: Any, name: str, value: Any) -> None:
        # Django's own backends keep their books there. Anybody may set an attribute through its proxy.
        writer = _calling_module()
        if writer == "django.utils.connection" or not writer.startswith("django."):
            _note_state(connection, f"keeps state on it (connection.{name})")
        patch.original(connection, name, value)

    return set_attribute


def _noting_raw_sql(patch: _patches.Patch) -> Callable[[Any], Any]:
    """Any statement can call a function that changes a setting or takes a lock. SQLite has neither."""

    def cursor(connection: Any) -> Any:
        if connection.vendor != "sqlite" and not _calling_module().startswith("django."):
            _note_state(connection, "runs SQL of its own, which may leave a setting or a lock on it")
        return patch.original(connection)

    return cursor


def _redirect() -> Iterator[_patches.Patch]:
    yield _patches.replace(_Connection, "__setattr__", _noting_attributes)
    yield _patches.replace(_Connection, "cursor", _noting_raw_sql)
    for module, owner, name, wrapper in (
        ("utils", "ConnectionHandler", "__getitem__", _look_up),
        ("backends.base.base", "BaseDatabaseWrapper", "close", _close),
        ("backends.utils", "CursorWrapper", "_execute_with_wrappers", _execute),
        ("models.sql.compiler", "SQLCompiler", "execute_sql", _query),  # These two also fetch the rows.
        ("models.sql.compiler", "SQLInsertCompiler", "execute_sql", _query),
        ("transaction", "Atomic", "__enter__", _begin),
        ("transaction", "Atomic", "__exit__", _end),
    ):
        yield _patches.wrap(getattr(importlib.import_module(f"django.db.{module}"), owner), name, wrapper)


_redirections = _patches.PatchGroup(_redirect)


def _as_the_test(work: Callable[[], T]) -> T:
    """Call ``work`` where the test's connections are. Django hides them from an event loop."""
    loop = asyncio._get_running_loop()
    if loop is None:
        return work()
    to_sync = importlib.import_module("asgiref.sync").AsyncToSync
    executor = getattr(to_sync.executors, "current", None) or to_sync.loop_thread_executors.get(loop)
    if executor is not None and _here.loan is None:  # An async test method, whose own thread waits for jobs.
        result: T = executor.submit(work).result()
        return result
    asyncio._set_running_loop(None)
    try:
        return work()
    finally:
        asyncio._set_running_loop(loop)


def _must_be_lent(connection: Any) -> bool:
    """Tell whether the test would miss something if a run had a connection of its own."""
    holds_transaction = connection.in_atomic_block or (connection.connection is not None and not connection.autocommit)
    is_in_memory = connection.vendor == "sqlite" and connection.is_in_memory_db()
    is_observed = connection.force_debug_cursor or connection.execute_wrappers  # As by assertNumQueries.
    # A test case forbids a database by replacing this method. Another connection could reach the real data.
    is_forbidden = type(connection.connect).__name__ == "_DatabaseFailure"
    return bool(holds_transaction or is_in_memory or is_observed or is_forbidden)


def thread_setup() -> _Loan | None:
    """Return the loan of the connections that the calling test needs to lend, if there are any."""
    if not _settings.configured:
        return None
    loan = _here.inner or _here.loan
    borrowed = loan.connections if loan else {}
    own = _as_the_test(lambda: _db.connections.all(initialized_only=True))
    connections = {each.alias: each for each in own if _must_be_lent(each)} | borrowed
    return loan if connections == borrowed else _Loan(connections)


@contextmanager
def around_trial() -> Iterator[None]:
    """Roll back what a trial writes to each database that the test holds in a transaction."""
    loan, savepoints = thread_setup(), ExitStack()
    if loan is None:
        yield
        return

    def begin() -> None:
        for alias, connection in loan.connections.items():
            if connection.in_atomic_block:
                block = _transaction.atomic(alias)
                block._from_testcase = True  # Or the agent's atomic(durable=True) would be refused.
                savepoints.enter_context(block)
                savepoints.callback(connection.set_rollback, True)

    try:
        _as_the_test(begin)
        yield
    finally:
        _as_the_test(savepoints.close)


def may_pause() -> bool:
    """Refuse inside a caller's own ``atomic()``, where the other caller's rows would join its savepoint."""
    is_in_transaction = _here.inner is not None or (_here.loan is not None and _here.loan.is_in_transaction)
    if is_in_transaction:
        note_obstacle(Obstacle.PAUSE, _IN_TRANSACTION)
    return not is_in_transaction
