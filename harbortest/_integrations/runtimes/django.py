"""Shares the test's database connections with a run's threads, where the test needs that.

Django gives each thread a connection of its own, and so does the kit wherever it can. But a ``TestCase`` keeps
its rows in an open transaction, which only its own connection can see. So that connection is shared, with
three rules that stand in for the isolation that separate connections would have:

- One thread uses it at a time, for a whole query or a whole ``atomic()`` block. Savepoints that overlapped
  would undo each other's rows.
- No caller is paused inside a transaction on it.
- An agent that keeps state on it, such as its tenant's schema, can't overlap with another caller at all.
"""

import asyncio
import importlib
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, TypeVar

from ... import _patches
from ..._context.current import current_origin, note_obstacle
from ..._context.hooks import Obstacle
from ..._context.setups import Job
from ..._libraries import Library
from .methods import wrap_method

T = TypeVar("T")

_DJANGO = Library("django", "django", instead="keep the agent away from Django's database")
_DJANGO.require()
_connections = _DJANGO.load("db:connections")
_settings = _DJANGO.load("conf:settings")
_transaction = _DJANGO.load("db.transaction")
_Connection = _DJANGO.load("db.backends.base.base:BaseDatabaseWrapper")
_CACHE_TABLES = [_DJANGO.load(f"core.cache.backends.locmem:{name}") for name in ("_caches", "_expire_info")]
"""The values and the expiry times of the local-memory caches. Each maps a cache's name to a dict by key."""

_LONGEST_WAIT_SECONDS = 5.0  # Far longer than a test's transaction takes, and well within a run's deadline.

_REMEDY = "Use TransactionTestCase, outside assertNumQueries and with a database that is not in memory"
_IN_TRANSACTION = f"callers share the test's connection, so none is paused inside its own atomic(). {_REMEDY}"
_HAS_STATE = "share the test's connection and the agent {}. " + _REMEDY


class _SharedConnections:
    """Connections, by alias, that several threads use one at a time."""

    def __init__(self, by_alias: dict[str, Any], *, is_in_transaction: bool = False) -> None:
        self.by_alias = by_alias
        self.is_in_transaction = is_in_transaction
        self.lock = threading.Semaphore()

    def prepare(self, job: Job | None) -> AbstractContextManager[None]:
        """Give a new thread these connections. One that is started inside a transaction joins that transaction."""
        nearest = _this_thread.for_children or _this_thread.shared
        if nearest is not None and nearest.by_alias == self.by_alias:
            return nearest.use_on_this_thread()
        return self.use_on_this_thread()

    @contextmanager
    def use_on_this_thread(self) -> Iterator[None]:
        """Make these the calling thread's connections, for a block."""
        with _redirections, ExitStack() as stack:
            for connection in self.by_alias.values():
                connection.inc_thread_sharing()
                stack.callback(connection.dec_thread_sharing)
            stack.callback(setattr, _this_thread, "shared", _this_thread.shared)
            _this_thread.shared = self
            yield


class _ThisThread(threading.local):
    shared: _SharedConnections | None = None
    for_children: _SharedConnections | None = None
    """Set while this thread has the lock. It may wait for the threads that it starts, so they get another lock."""

    def __init__(self) -> None:
        self.open_blocks: list[tuple[object, ExitStack]] = []
        """Each ``atomic()`` block that it is inside, with what releases the lock when the block ends."""


_this_thread = _ThisThread()


def _is_shared(connection: object) -> bool:
    shared = _this_thread.shared
    return shared is not None and connection in shared.by_alias.values()


@contextmanager
def _exclusive_use(connection: object) -> Iterator[None]:
    shared = _this_thread.shared
    has_it_already = _this_thread.for_children is not None
    if shared is None or has_it_already or not _is_shared(connection):
        yield
        return
    # The thread that has the lock may be waiting for this one. On separate connections that is no deadlock,
    # so after a while this thread goes ahead without the lock.
    has_lock = shared.lock.acquire(timeout=_LONGEST_WAIT_SECONDS)
    for_children = _SharedConnections(shared.by_alias, is_in_transaction=True)
    _this_thread.for_children = for_children
    try:
        yield
    finally:
        _this_thread.for_children = None
        for_children.is_in_transaction = False
        if has_lock:
            shared.lock.release()


def _look_up(look_up: Callable[[str], object], handler: object, args: Any, kwargs: Any) -> object:
    [alias] = args
    shared = _this_thread.shared
    if shared is not None and handler is _connections and alias in shared.by_alias:
        return shared.by_alias[alias]
    return look_up(alias)


def _close(close: Callable[[], None], connection: object, args: Any, kwargs: Any) -> None:
    if not _is_shared(connection):  # Django closes a connection after each request, but the test still needs it.
        close()


def _execute(execute: Callable[..., object], cursor: Any, args: Any, kwargs: Any) -> object:
    with _exclusive_use(cursor.db):
        return execute(*args, **kwargs)


def _query(execute: Callable[..., object], compiler: Any, args: Any, kwargs: Any) -> object:
    with _exclusive_use(compiler.connection):
        return execute(*args, **kwargs)


def _enter_atomic(enter: Callable[[], None], block: Any, args: Any, kwargs: Any) -> None:
    with ExitStack() as stack:
        stack.enter_context(_exclusive_use(_transaction.get_connection(block.using)))
        enter()
        if _this_thread.shared is not None:
            _this_thread.open_blocks.append((block, stack.pop_all()))


def _leave_atomic(leave: Callable[..., object], block: object, args: Any, kwargs: Any) -> object:
    open_blocks = _this_thread.open_blocks
    if not open_blocks or open_blocks[-1][0] is not block:  # It was entered before the connection was shared.
        return leave(*args, **kwargs)
    _, release_lock = open_blocks.pop()
    with release_lock:
        return leave(*args, **kwargs)


def _note_state(connection: object, how: str) -> None:
    run = current_origin().run
    if run is None or not _is_shared(connection):
        return
    note_obstacle(Obstacle.OVERLAP, f"callers can't overlap, as they {_HAS_STATE.format(how)}")
    if threading.current_thread() in run.pool_threads:
        note_obstacle(Obstacle.POOL_STATE, f"a pool's threads keep no tenant, as they {_HAS_STATE.format(how)}")


def _calling_module() -> str:
    """Return the module that called the function which calls this."""
    return str(sys._getframe(2).f_globals.get("__name__"))


# The next two are plain functions and not wrappers, so that their caller is always one frame up.
def _noting_attributes(patch: _patches.Patch) -> Callable[[object, str, object], None]:
    def set_attribute(connection: object, name: str, value: object) -> None:
        # What Django's backends set is their own bookkeeping. Its proxy, though, sets what anybody asks it to.
        writer = _calling_module()
        if writer == "django.utils.connection" or not writer.startswith("django."):
            _note_state(connection, f"keeps state on it (connection.{name})")
        patch.original(connection, name, value)

    return set_attribute


def _noting_raw_sql(patch: _patches.Patch) -> Callable[[Any], object]:
    """Any statement can call a function that changes a setting or takes a lock. SQLite has neither."""

    def cursor(connection: Any) -> object:
        if connection.vendor != "sqlite" and not _calling_module().startswith("django."):
            _note_state(connection, "runs SQL of its own, which may leave a setting or a lock on it")
        if not hasattr(type(patch.original), "__get__"):  # A mock doesn't bind as a method.
            return patch.original()
        return patch.original(connection)

    return cursor


_WRAPPERS: dict[str, _patches.Wrapper] = {
    "db.utils:ConnectionHandler.__getitem__": _look_up,
    "db.backends.base.base:BaseDatabaseWrapper.close": _close,
    "db.backends.utils:CursorWrapper._execute_with_wrappers": _execute,
    # These two also fetch the rows, which must happen before another thread's query.
    "db.models.sql.compiler:SQLCompiler.execute_sql": _query,
    "db.models.sql.compiler:SQLInsertCompiler.execute_sql": _query,
    "db.transaction:Atomic.__enter__": _enter_atomic,
    "db.transaction:Atomic.__exit__": _leave_atomic,
}
for _path in _WRAPPERS:
    _DJANGO.load(_path)  # A missing name must show now, and not on a run's thread.


def _redirect() -> Iterator[_patches.Patch]:
    yield _patches.replace(_Connection, "__setattr__", _noting_attributes)
    yield _patches.replace(_Connection, "cursor", _noting_raw_sql)
    for path, wrapper in _WRAPPERS.items():
        owner, _, name = path.rpartition(".")
        yield wrap_method(_DJANGO.load(owner), name, wrapper)


_redirections = _patches.PatchGroup(_redirect)


def _as_the_test(work: Callable[[], T]) -> T:
    """Call ``work`` where the test's connections are. Django hides them from an event loop."""
    loop = asyncio._get_running_loop()
    if loop is None:
        return work()
    to_sync = importlib.import_module("asgiref.sync").AsyncToSync
    executor = getattr(to_sync.executors, "current", None) or to_sync.loop_thread_executors.get(loop)
    if executor is not None and _this_thread.shared is None:  # An async test method, whose own thread waits for jobs.
        result: T = executor.submit(work).result()
        return result
    asyncio._set_running_loop(None)
    try:
        return work()
    finally:
        asyncio._set_running_loop(loop)


def _must_be_shared(connection: Any) -> bool:
    """Tell whether the test would miss something if a run had a connection of its own."""
    has_transaction = connection.in_atomic_block or (connection.connection is not None and not connection.autocommit)
    is_in_memory = connection.vendor == "sqlite" and connection.is_in_memory_db()
    is_observed = connection.force_debug_cursor or connection.execute_wrappers  # As by assertNumQueries.
    # A test case forbids a database by replacing this method. Another connection could reach the real data.
    is_forbidden = type(connection.connect).__name__ == "_DatabaseFailure"
    return bool(has_transaction or is_in_memory or is_observed or is_forbidden)


def thread_setup() -> _SharedConnections | None:
    """Return the connections that the calling test must share with its runs, if there are any."""
    if not _settings.configured:
        return None
    in_use = _as_the_test(lambda: _connections.all(initialized_only=True))
    by_alias = {connection.alias: connection for connection in in_use if _must_be_shared(connection)}
    already_shared = _this_thread.for_children or _this_thread.shared
    if already_shared is not None:  # A run inside a run must use the same lock.
        by_alias.update(already_shared.by_alias)
        if by_alias == already_shared.by_alias:
            return already_shared
    if not by_alias:
        return None
    return _SharedConnections(by_alias)


@contextmanager
def _restoring_caches() -> Iterator[None]:
    """Undo a block's writes to the local-memory caches.

    After a rollback SQLite gives out the same primary keys again. An entry that is correctly keyed by one of them
    would then reach the next trial's caller, and look like a leak.
    """
    copies = [{name: entries.copy() for name, entries in table.items()} for table in _CACHE_TABLES]
    try:
        yield
    finally:
        for table, copy in zip(_CACHE_TABLES, copies, strict=True):
            for name, entries in table.items():
                entries.clear()
                entries.update(copy.get(name, {}))


@contextmanager
def around_trial() -> Iterator[None]:
    """Roll back what a trial writes to each database that the test holds in a transaction, and to the caches."""
    shared = thread_setup()
    if shared is None:
        yield
        return
    savepoints = ExitStack()

    def begin() -> None:
        if any(connection.in_atomic_block for connection in shared.by_alias.values()):
            savepoints.enter_context(_restoring_caches())
        for alias, connection in shared.by_alias.items():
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
    shared = _this_thread.shared
    is_in_parents_transaction = shared is not None and shared.is_in_transaction
    if _this_thread.for_children is not None or is_in_parents_transaction:
        note_obstacle(Obstacle.PAUSE, _IN_TRANSACTION)
        return False
    return True
