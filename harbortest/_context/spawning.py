"""Follows a line of work into the threads, pool jobs and tasks that it starts.

Only the kit's own tag, an ``Origin``, is carried over. Copying the whole context would repair the
user's own lost-context bugs, which production won't do.
"""

import asyncio
import inspect
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures import thread as pools
from contextlib import AbstractContextManager, suppress
from typing import Any

from .. import _patches
from .._errors import Stopped
from .awaits import Pausable, SharedTask
from .current import NOBODY, THE_TEST, current_origin, hooks_of, in_context, scope_of, this_thread, working_for
from .run import Origin, RunState
from .setups import Job, for_every_thread, prepare_all


class KitThread(threading.Thread):
    """One of the kit's own workers. It serves many runs, so it belongs to none."""


def leave_jobs_behind(run: RunState) -> None:
    """Keep the pool jobs of a stopped run from blocking exit, where pools join even daemon threads."""
    for thread in run.pool_threads.copy():
        if thread.daemon:
            with pools._global_shutdown_lock:  # submit() may not have listed it yet.
                pools._threads_queues.pop(thread, None)  # type: ignore[attr-defined]


def _starter() -> Origin:
    origin = current_origin()
    return Origin(None, scope_of(origin)) if origin is NOBODY else origin


def _carry(holder: Any, work_inside: Callable[[Callable[[], None]], None], setup: AbstractContextManager[None]) -> None:
    """Put the next call of ``holder.run`` inside its surroundings, even if the patches are gone by then."""
    work = holder.run

    def run(*args: Any) -> None:
        del holder.run
        with suppress(Stopped), setup:
            work_inside(lambda: work(*args))

    holder.run = run


def _start_thread(start: Callable[[], None], thread: Any, args: Any, kwargs: Any) -> None:
    if isinstance(thread, KitThread) or thread.ident is not None:  # The second can't start again.
        return start()
    parent = _starter()
    is_in_executor = getattr(thread, "_target", None) is pools._worker
    if is_in_executor or type(thread).__module__.startswith("anyio."):
        origin = Origin(None, parent.scope and parent.scope.test)  # Between jobs, a pool's thread is nobody's.
    else:
        origin = parent.branch()
        origin.enlist(thread)

    def work_inside(work: Callable[[], None]) -> None:
        this_thread.starter = origin
        in_context.set(origin)
        work()

    setup = prepare_all(() if is_in_executor else (*for_every_thread, *origin.setups))
    _carry(thread, work_inside, setup)
    try:
        with working_for(THE_TEST):  # It waits for the thread under locks that all pools share: no place to pause.
            return start()
    except RuntimeError:
        del thread.run
        with setup:  # Its set-ups must not go on expecting it.
            raise


def _queue_job(init: Callable[..., None], item: Any, args: Any, kwargs: Any) -> None:
    # The work item, unlike the submitted function, spans the waking of whoever awaits the result.
    init(*args, **kwargs)
    origin = _starter()
    if origin.is_test_code:
        origin = origin.branch()
    origin.enlist(item.future)

    def work_inside(work: Callable[[], None]) -> None:
        busy = set() if origin.run is None else origin.run.pool_threads
        busy.add(threading.current_thread())
        if origin.run is not None and origin.run.fatal is not None:
            leave_jobs_behind(origin.run)
        try:
            with working_for(origin):
                work()
        finally:
            busy.discard(threading.current_thread())

    _carry(item, work_inside, prepare_all((*for_every_thread, *origin.setups), Job(_submitting_pool(), item.future)))


def _submitting_pool() -> ThreadPoolExecutor | None:
    submits = (frame for frame, _ in traceback.walk_stack(sys._getframe()) if frame.f_code.co_name == "submit")
    owners = (frame.f_locals.get("self") for frame in submits)
    return next((owner for owner in owners if isinstance(owner, ThreadPoolExecutor)), None)


def _create_task(create: Callable[..., Any], loop: Any, args: Any, kwargs: Any) -> Any:
    context = kwargs.get("context")
    parent = NOBODY if context is None else context.get(in_context, NOBODY)
    if parent is NOBODY:
        parent = current_origin()
    if parent.run is None and args and asyncio.iscoroutine(args[0]) and (scope := scope_of(parent)):
        args = Pausable(args[0], SharedTask(scope.test)), *args[1:]
    if parent.run is None and not parent.is_test_code:
        return create(*args, **kwargs)
    origin, hooks = parent.branch(), hooks_of(parent)
    if origin.run and hooks and hooks.stops_at_awaits and args and inspect.iscoroutine(args[0]):
        hooks.spawns()
        args = Pausable(args[0], hooks), *args[1:]
    if context is None:
        token = in_context.set(origin)
        try:
            task = create(*args, **kwargs)
        finally:
            in_context.reset(token)
    else:
        with suppress(RuntimeError):  # The task shares the context that is running now.
            context.run(in_context.set, origin)
        task = create(*args, **kwargs)
    origin.enlist(task)
    if origin.run and hooks:
        hooks.has_started(task)
    return task


def _report_loop_error(report: Callable[..., None], loop: Any, args: Any, kwargs: Any) -> None:
    """A forgotten task's error is reported whenever it is collected, which may be during anybody's run."""
    if args and "handle" not in args[0]:
        with working_for(THE_TEST):
            return report(*args, **kwargs)
    return report(*args, **kwargs)


def install() -> Iterator[_patches.Patch]:
    """Patch the ways to start work."""
    yield _patches.wrap(threading.Thread, "start", _start_thread)
    yield _patches.wrap(pools._WorkItem, "__init__", _queue_job)
    yield _patches.wrap(asyncio.BaseEventLoop, "call_exception_handler", _report_loop_error)
    yield _patches.wrap(asyncio.BaseEventLoop, "create_task", _create_task)
    if uvloop := sys.modules.get("uvloop"):
        yield _patches.wrap(uvloop.Loop, "create_task", _create_task)
