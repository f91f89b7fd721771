"""Runs a coroutine on a thread, with an event loop only if the coroutine turns out to need one.

So one ``async def`` serves sync and async agents alike, and a sync agent never sees a loop.
"""

import asyncio
import math
import threading
import types
from collections.abc import Callable, Coroutine, Generator, Sequence
from contextlib import suppress
from contextvars import Context
from typing import Any, TypeAlias, cast

from .. import _integrations
from .._context.current import current_origin, in_context
from .._context.real import real
from .._context.run import Origin, RunState
from .._context.spawning import Escort, escorted
from .._errors import InvalidAgentError, Stopped
from .clock import Signal
from .deadline import SLICE_SECONDS, Deadline
from .stillness import supervisors

Work: TypeAlias = Coroutine[Any, Any, None]

SLICES = (SLICE_SECONDS, SLICE_SECONDS)
"""How long to wait before the first look at a worker, and between later ones."""
_UNWINDING_SECONDS = 1.0


async def need_a_loop() -> None:
    """Go on as a task of an event loop. :func:`drive` starts one at the first suspension."""
    await asyncio.sleep(0)


def drive(work: Work, context: Context) -> None:
    """Run ``work`` to its end on the calling thread."""
    try:
        context.run(work.send, None)
        if asyncio._get_running_loop() is not None:
            problem = "inline=True can't run an async agent inside an event loop. Use `await run_once_async(...)`."
            context.run(work.throw, InvalidAgentError(problem))
    except StopIteration:
        return
    loop = asyncio.new_event_loop()
    try:
        # Not loop.create_task: this is the work itself, not something that it started.
        loop.run_until_complete(asyncio.Task(_then_clean_up(work), loop=loop, context=context))
    finally:
        loop.close()


async def _then_clean_up(work: Work) -> None:
    """Do as ``asyncio.run`` does at its end, but never wait long for what the agent left behind."""
    loop: Any = asyncio.get_running_loop()
    try:
        await _resume(work)
    finally:
        if left := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in left:
                task.cancel()
            await asyncio.wait(left, timeout=_UNWINDING_SECONDS)
        if loop._asyncgens:
            await loop.shutdown_asyncgens()
        run = current_origin().run
        if (pool := loop._default_executor) and not (run and run.in_flight):
            pool.shutdown(wait=False)
            for thread in pool._threads:
                thread.join(SLICE_SECONDS)


@types.coroutine
def _resume(work: Work) -> Generator[Any, None, None]:
    """Let a coroutine that has already begun be awaited, in a way that shows in the task's stack."""
    yield from work.__await__()


async def put_down(tasks: "list[asyncio.Task[Any]]", run: RunState) -> None:
    """End an abandoned run's tasks that swallow cancellation. The caller's loop would wait for them as it closes."""
    await asyncio.wait(tasks[:1], timeout=SLICE_SECONDS)
    if cancelled := [task for task in tasks if task.cancelling()]:
        context = Context()
        context.run(in_context.set, Origin(run, run.scope))
        for task in (await asyncio.wait(cancelled, timeout=_UNWINDING_SECONDS))[1]:
            with suppress(Exception, Stopped):
                context.run(cast("Work", task.get_coro()).close)
            task.cancel()
        await asyncio.wait([asyncio.gather(*cancelled, return_exceptions=True)], timeout=_UNWINDING_SECONDS)


def framework_escorts() -> list[Escort]:
    """Return what the frameworks in use need on a run's threads, such as the test's connections."""
    return [escort for make in _integrations.provided("escort") if (escort := make()) is not None]


class _Unawaited(threading.Event):
    """Lets ``Thread.start`` return at once. Waking the starter, only for it to wait again, is a tenth of a trial."""

    def wait(self, timeout: float | None = None) -> bool:
        return True


class Worker:
    """A fresh daemon thread, so that a hung agent can be left behind and doesn't block exit."""

    def __init__(
        self, work: Callable[[], None], escorts: Sequence[Escort] = (), kind: type[threading.Thread] = threading.Thread
    ) -> None:
        self._done = Signal()
        self._began = math.inf  # On a busy machine, a new thread may wait long for a core.
        self._crash: BaseException | None = None
        self.thread = kind(target=self._main, args=(work, escorts), name="harbortest", daemon=True)
        vars(self.thread)["_started"] = _Unawaited()
        self.thread.start()

    @property
    def is_done(self) -> bool:
        """Whether the work has ended."""
        return self._done.is_over()

    def _main(self, work: Callable[[], None], escorts: Sequence[Escort]) -> None:
        self._began = real.monotonic()
        try:
            if escorts:
                with escorted(escorts):
                    work()
            else:
                work()
        except BaseException as error:
            self._crash = error
        finally:
            self._done.release()

    def wait(self, timeout: float, should_give_up: Callable[[], object], slices: tuple[float, float] = SLICES) -> bool:
        """Wait for the work to end and tell whether it did. Whatever it raised is raised here."""
        deadline, every = Deadline(timeout), slices[0]
        supervisors.add(me := threading.current_thread())
        try:
            while not self._done.wait(deadline.next_slice(every)):
                if should_give_up() or deadline.has_passed(self._began):
                    return False
                every = slices[1]
        finally:
            supervisors.discard(me)
        self.thread.join()
        if self._crash is not None:
            raise self._crash
        return True
