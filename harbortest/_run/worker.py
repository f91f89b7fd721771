"""Runs a coroutine on a thread, with an event loop only if the coroutine turns out to need one.

So one ``async def`` serves sync and async agents alike, and a sync agent never sees a loop.
"""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Sequence
from contextlib import nullcontext
from contextvars import Context
from typing import Any, TypeAlias

from .. import _integrations
from .._context.current import current_strand
from .._context.spawning import Escort, escorted
from .._errors import InvalidAgentError
from .clock import Signal
from .deadline import SLICE_SECONDS, Deadline

Work: TypeAlias = Coroutine[Any, Any, None]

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
        await _Resumed(work)
    finally:
        if left := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in left:
                task.cancel()
            await asyncio.wait(left, timeout=_UNWINDING_SECONDS)
        if loop._asyncgens:
            await loop.shutdown_asyncgens()
        run = current_strand().run
        if (pool := loop._default_executor) and not (run and run._in_flight):
            pool.shutdown(wait=False)
            for thread in pool._threads:
                thread.join(SLICE_SECONDS)


class _Resumed:
    """Lets a coroutine that has already begun be awaited."""

    def __init__(self, work: Work) -> None:
        self.send, self.throw, self.close = work.send, work.throw, work.close

    def __await__(self) -> Any:
        return self

    def __next__(self) -> Any:
        return self.send(None)


def framework_escorts() -> list[Escort]:
    """Return what the frameworks in use need on a run's threads, such as the test's connections."""
    return [escort for make in _integrations.provided("escort") if (escort := make()) is not None]


class Worker:
    """A fresh daemon thread, so that a hung agent can be left behind and doesn't block exit."""

    def __init__(self, work: Callable[[], None], escorts: Sequence[Escort] = ()) -> None:
        self._done = Signal()
        self._crash: BaseException | None = None
        self.thread = threading.Thread(target=self._main, args=(work, escorts), name="harbortest", daemon=True)
        self.thread.start()

    def _main(self, work: Callable[[], None], escorts: Sequence[Escort]) -> None:
        try:
            with escorted(escorts) if escorts else nullcontext():
                work()
        except BaseException as error:
            self._crash = error
        finally:
            self._done.release()

    def wait(self, timeout: float, should_give_up: Callable[[], object], every: float = SLICE_SECONDS) -> bool:
        """Wait for the work to end and tell whether it did. Whatever it raised is raised here."""
        deadline = Deadline(timeout)
        while not self._done.wait(deadline.next_slice(every)):
            if should_give_up() or deadline.has_passed():
                return False
        self.thread.join()
        if self._crash is not None:
            raise self._crash
        return True
