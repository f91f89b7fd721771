"""Follows a line of work into the threads, pool jobs and tasks that it starts.

Only the kit's own tag, an ``Origin``, is carried over. Copying the whole context would repair the
user's own lost-context bugs, which production won't do.
"""

import asyncio
import contextvars
import inspect
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures import thread as pools
from contextlib import AbstractContextManager, contextmanager, suppress
from threading import Thread
from typing import Any, TypeVar

from .. import _patches
from .._errors import Stopped
from .current import NOBODY, THE_TEST, current_origin, hooks_of, in_context, scope_of, this_thread, working_for
from .green_threads import refuse_green_threads
from .pausable import Pausable, SharedTask
from .run import Origin, RunState
from .setups import Job, for_every_thread, prepare_all

T = TypeVar("T")

_START_THREAD = "_start_joinable_thread" if sys.version_info >= (3, 13) else "_start_new_thread"


class KitThread(Thread):
    """One of the kit's own workers. It serves many runs, so it belongs to none."""

    start = Thread.start  # A test may mock that, to keep its own code from starting threads.


def leave_jobs_behind(run: RunState) -> None:
    """Keep the pool jobs of a stopped run from blocking exit, where pools join even daemon threads."""
    for thread in run.pool_threads.copy():
        if thread.daemon:
            with pools._global_shutdown_lock:  # submit() may not have listed it yet.
                pools._threads_queues.pop(thread, None)  # type: ignore[attr-defined]


def _starter() -> Origin:
    origin = current_origin()
    if origin is NOBODY:
        return Origin(None, scope_of(origin))
    return origin


def _call_for(origin: Origin, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Call a function as ``origin``'s work, in a copy of the context.

    A finalizer can get here, in the middle of somebody's ``ContextVar.set``. Changing the same context
    then crashes Python 3.11.
    """

    def call() -> T:
        with working_for(origin):
            return function(*args, **kwargs)

    return contextvars.copy_context().run(call)


def _surround_next_run(owner: Any, surroundings: AbstractContextManager[object]) -> Callable[[], None]:
    """Put the next call of a thread's or a job's ``run`` inside ``surroundings``. Return a function that undoes this.

    It is done on the object, so it holds even if the kit's patches are gone by the time of the call.
    """
    method = owner.run
    is_own = "run" in vars(owner)  # Sentry, for one, puts its own run() on each thread.

    def undo() -> None:
        if is_own:
            owner.run = method
        else:
            del owner.run

    def surrounded(*args: Any) -> None:
        undo()
        with suppress(Stopped), surroundings:
            method(*args)

    owner.run = surrounded
    return undo


def _start_thread(start: Callable[..., Any], _: None, args: Any, kwargs: Any) -> Any:
    """Wrap the function with which ``Thread.start`` asks the system for a thread.

    ``Thread.start`` itself is patched by Sentry, OpenTelemetry and others. Down here, they have all had
    their say, whether they came before the kit or after it, and none of them can go round the kit.
    """
    thread = getattr(args[0], "__self__", None)
    if not isinstance(thread, Thread) or isinstance(thread, KitThread):
        return start(*args, **kwargs)
    parent = _starter()
    is_in_executor = getattr(thread, "_target", None) is pools._worker
    if is_in_executor or type(thread).__module__.startswith("anyio."):
        origin = Origin(None, parent.scope and parent.scope.test)  # Between jobs, a pool's thread is nobody's.
    else:
        origin = parent.branch()
        origin.note_background_work(thread)
    if is_in_executor:
        setups = prepare_all(())  # Each job brings its own.
    else:
        setups = prepare_all((*for_every_thread, *origin.setups))
    undo = _surround_next_run(thread, _as_thread_of(origin, setups))
    try:
        started = start(*args, **kwargs)
    except RuntimeError:  # The system has no thread to give.
        undo()
        with setups:  # They must not go on expecting it.
            raise
    # The starter now waits for the thread, perhaps under locks that all pools share: no place to pause it.
    has_started: Any = thread._started  # type: ignore[attr-defined]

    def wait_as_the_test() -> None:
        del has_started.wait
        _call_for(THE_TEST, has_started.wait)

    has_started.wait = wait_as_the_test
    return started


@contextmanager
def _as_thread_of(origin: Origin, setups: AbstractContextManager[None]) -> Iterator[None]:
    with setups:
        this_thread.starter = origin
        in_context.set(origin)
        yield


def _queue_job(init: Callable[..., None], item: Any, args: Any, kwargs: Any) -> None:
    # The work item, unlike the submitted function, spans the waking of whoever awaits the result.
    init(*args, **kwargs)
    origin = _starter()
    if origin.is_test_code:
        origin = origin.branch()
    origin.note_background_work(item.future)
    setups = prepare_all((*for_every_thread, *origin.setups), Job(_submitting_pool(), item.future))
    _surround_next_run(item, _as_job_of(origin, setups))


@contextmanager
def _as_job_of(origin: Origin, setups: AbstractContextManager[None]) -> Iterator[None]:
    run = origin.run
    thread = threading.current_thread()
    with setups:
        if run is not None:
            run.pool_threads.add(thread)
            if run.fatal is not None:
                leave_jobs_behind(run)
        try:
            with working_for(origin):
                yield
        finally:
            if run is not None:
                run.pool_threads.discard(thread)


def _submitting_pool() -> ThreadPoolExecutor | None:
    """A work item isn't told of its pool, which only the frame of ``submit`` shows."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_name == "submit" and isinstance(pool := frame.f_locals.get("self"), ThreadPoolExecutor):
            return pool
    return None


def _create_task(create: Callable[..., Any], loop: Any, args: Any, kwargs: Any) -> Any:
    context = kwargs.get("context")
    parent = current_origin()
    if context is not None and context.get(in_context, NOBODY) is not NOBODY:
        parent = context[in_context]
    if args:
        args = _made_pausable(args[0], parent), *args[1:]
    if parent.run is None and not parent.is_test_code:
        return create(*args, **kwargs)

    origin = parent.branch()
    if context is None:
        task = _call_for(origin, create, *args, **kwargs)  # The task copies the context as it is made.
    else:
        with suppress(RuntimeError):  # The task shares the context that is running now.
            context.run(in_context.set, origin)
        task = create(*args, **kwargs)
    origin.note_background_work(task)
    if origin.run is not None and (hooks := hooks_of(parent)):
        hooks.has_started(task)
    return task


def _made_pausable(coroutine: Any, parent: Origin) -> Any:
    """Return a new task's coroutine, wrapped if a trial may want to pause it."""
    if parent.run is None:
        if asyncio.iscoroutine(coroutine) and (scope := scope_of(parent)):
            return Pausable(coroutine, SharedTask(scope.test))
        return coroutine
    hooks = hooks_of(parent)
    if hooks is not None and hooks.stops_at_awaits and inspect.iscoroutine(coroutine):
        hooks.spawns()
        return Pausable(coroutine, hooks)
    return coroutine


def _report_loop_error(report: Callable[..., None], loop: Any, args: Any, kwargs: Any) -> None:
    """A forgotten task's error is reported whenever it is collected, which may be during anybody's run."""
    if args and "handle" not in args[0]:
        return _call_for(THE_TEST, report, *args, **kwargs)
    return report(*args, **kwargs)


def install() -> Iterator[_patches.Patch]:
    """Patch the ways to start work."""
    refuse_green_threads()
    yield _patches.wrap(threading, _START_THREAD, _start_thread)
    yield _patches.wrap(pools._WorkItem, "__init__", _queue_job)
    yield _patches.wrap(asyncio.BaseEventLoop, "call_exception_handler", _report_loop_error)
    yield _patches.wrap(asyncio.BaseEventLoop, "create_task", _create_task)
    if uvloop := sys.modules.get("uvloop"):
        yield _patches.wrap(uvloop.Loop, "create_task", _create_task)
