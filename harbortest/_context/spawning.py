"""Follows a run into the threads, pool jobs and tasks that it starts.

Only the kit's own tag is carried over. Copying the whole context would repair the user's own
lost-context bugs, which production won't do.
"""

import asyncio
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from concurrent.futures import thread as pools
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import Any, NamedTuple, Protocol

from .. import _patches
from .._errors import Stopped
from .current import NOBODY, current_origin, in_context, scope_of, this_thread
from .run import Origin, RunState


class Job(NamedTuple):
    """A piece of work queued on a pool."""

    pool: ThreadPoolExecutor
    future: Future[Any]


class Escort(Protocol):
    """Something that goes with a thread into every thread and pool job that it starts."""

    def escort(self, job: Job | None) -> AbstractContextManager[object]:
        """Prepare on the starting thread. The result is entered on the thread that does the work."""


class SelfTagging(threading.Thread):
    """A run's worker. It sets its own origin, so it needs following only from within other work."""


class _Escorts(threading.local):
    here: Sequence[Escort] = ()


_escorts = _Escorts()


def escorted(escorts: Sequence[Escort]) -> AbstractContextManager[None]:
    """Give the calling thread more escorts, for a block."""
    return _accompany([*_escorts.here, *escorts], [escort.escort(None) for escort in escorts])


@contextmanager
def _accompany(escorts: Sequence[Escort], prepared: list[AbstractContextManager[object]]) -> Iterator[None]:
    before, _escorts.here = _escorts.here, escorts
    try:
        with ExitStack() as stack:
            for manager in prepared:
                stack.enter_context(manager)
            yield
    finally:
        _escorts.here = before


def _origin() -> Origin:
    origin = current_origin()
    return Origin(None, scope_of(origin)) if origin is NOBODY else origin


def _branch(parent: Origin) -> Origin:
    return Origin(parent.run, parent.scope, parent)


def _enlist(origin: Origin, helper: object) -> None:
    if origin.run is not None and not origin.run.is_finished:
        origin.run.helpers.append((origin, weakref.ref(helper)))


def _carry(holder: Any, origin: Origin, role: str, escort: AbstractContextManager[None] | None) -> None:
    """Make the next call of ``holder.run`` work for ``origin``, even if the patches are gone by then."""
    work = holder.run

    def run(*args: Any) -> None:
        del holder.run
        before, token = getattr(this_thread, role), in_context.set(origin)
        setattr(this_thread, role, origin)
        busy = origin.run.pool_threads if origin.run is not None and role == "job" else set()
        busy.add(thread := threading.current_thread())
        if origin.run is not None and origin.run.fatal is not None:
            leave_jobs_behind(origin.run)
        try:
            if escort is None:
                work(*args)
            else:
                with escort:
                    work(*args)
        except Stopped:
            pass
        finally:
            busy.discard(thread)
            setattr(this_thread, role, before)
            in_context.reset(token)

    holder.run = run


def leave_jobs_behind(run: RunState) -> None:
    """Keep the pool jobs of a stopped run from blocking exit, where pools join even daemon threads."""
    for thread in run.pool_threads.copy():
        if thread.daemon:
            with pools._global_shutdown_lock:  # submit() may not have listed it yet.
                pools._threads_queues.pop(thread, None)  # type: ignore[attr-defined]


def _escorts_here() -> Sequence[Escort]:
    return _escorts.here or (run.lent if (run := current_origin().run) else ())


def _prepare_escorts(job: Job | None) -> AbstractContextManager[None]:
    escorts = _escorts_here()
    return _accompany(escorts, [escort.escort(job) for escort in escorts])


def _start_thread(start: Callable[[Any], None], thread: Any) -> None:
    if type(thread) is SelfTagging and not _escorts.here and current_origin().run is None:
        return start(thread)
    if thread.ident is not None:  # It can't start again.
        return start(thread)
    origin, escort = _branch(_origin()), None
    if getattr(thread, "_target", None) is pools._worker:
        origin.has_outlived_run = True  # Between jobs, a pool's thread is nobody's.
    else:
        _enlist(origin, thread)
        escort = _prepare_escorts(None) if _escorts_here() else None
    _carry(thread, origin, "starter", escort)
    try:
        return start(thread)
    except RuntimeError:
        del thread.run
        with escort or nullcontext():  # Its escorts must not go on expecting it.
            raise


def _queue_job(init: Callable[..., None], item: Any, /, *args: Any, **kwargs: Any) -> None:
    # The work item, unlike the submitted function, spans the waking of whoever awaits the result.
    init(item, *args, **kwargs)
    escort = _prepare_escorts(Job(_submitting_pool(), item.future)) if _escorts_here() else None
    _carry(item, _origin(), "job", escort)


def _submitting_pool() -> ThreadPoolExecutor:
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()) if frame.f_globals is vars(pools))
    pool: ThreadPoolExecutor = next(frame for frame in frames if frame.f_code.co_name == "submit").f_locals["self"]
    return pool


def _create_task(create: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    context = kwargs.get("context")
    parent = in_context.get() if context is None else context.get(in_context, NOBODY)
    if parent.run is None:
        return create(*args, **kwargs)
    origin = _branch(parent)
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
    _enlist(origin, task)
    return task


DETOURS = [
    _patches.Detour(threading.Thread.start, _start_thread),
    _patches.Detour(pools._WorkItem.__init__, _queue_job),
    _patches.Detour(asyncio.BaseEventLoop.create_task, _create_task),
]
"""The patches that tag new threads, jobs and tasks."""
