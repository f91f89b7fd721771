"""Lends the test's database connections to a run's threads, so that they share its transaction."""

import asyncio
import importlib
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from .. import _patches
from .._context.setups import Job

T = TypeVar("T")

_db: Any = importlib.import_module("django.db")
_settings: Any = importlib.import_module("django.conf").settings
_transaction: Any = importlib.import_module("django.db.transaction")

_PATIENCE_SECONDS = 5.0


class _Loan:
    """Connections that several threads use in turn, since overlapping savepoints undo each other's rows."""

    def __init__(self, connections: dict[str, Any], *, is_in_transaction: bool = False) -> None:
        self.connections, self.is_in_transaction = connections, is_in_transaction
        self.turn = threading.Semaphore()

    def prepare(self, job: Job | None) -> Any:
        """Threads started inside a transaction take turns among themselves, as it may wait for them."""
        return (_here.inner or _here.loan or self).lend()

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


@contextmanager
def _turn() -> Iterator[None]:
    loan = _here.loan
    if loan is None or _here.inner is not None:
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
    if _here.loan is None or connection not in _here.loan.connections.values():
        close()


def _query(execute: Callable[..., Any], instance: Any, args: Any, kwargs: Any) -> Any:
    with _turn():
        return execute(*args, **kwargs)


def _begin(enter: Callable[[], None], block: Any, args: Any, kwargs: Any) -> None:
    with ExitStack() as stack:
        stack.enter_context(_turn())
        enter()
        if _here.loan is not None:
            _here.blocks.append((block, stack.pop_all()))


def _end(leave: Callable[..., Any], block: Any, args: Any, kwargs: Any) -> Any:
    is_ours = _here.blocks and _here.blocks[-1][0] is block
    with _here.blocks.pop()[1] if is_ours else ExitStack():
        return leave(*args, **kwargs)


def _redirect() -> Iterator[_patches.Patch]:
    for module, owner, name, wrapper in (
        ("utils", "ConnectionHandler", "__getitem__", _look_up),
        ("backends.base.base", "BaseDatabaseWrapper", "close", _close),
        ("backends.utils", "CursorWrapper", "_execute_with_wrappers", _query),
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
    executor = getattr(importlib.import_module("asgiref.sync").AsyncToSync.executors, "current", None)
    if executor is not None and _here.loan is None:  # An async test method, whose own thread waits for jobs.
        result: T = executor.submit(work).result()
        return result
    asyncio._set_running_loop(None)
    try:
        return work()
    finally:
        asyncio._set_running_loop(loop)


def thread_setup() -> _Loan | None:
    """Return the loan of the calling test's connections, if it has any."""
    if _here.loan is not None or not _settings.configured:
        return _here.inner or _here.loan
    connections = _as_the_test(lambda: _db.connections.all(initialized_only=True))
    return _Loan({each.alias: each for each in connections}) if connections else None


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
    return _here.inner is None and not (_here.loan and _here.loan.is_in_transaction)
