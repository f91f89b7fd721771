"""Runs coroutines on a thread, with an event loop only once one of them turns out to need it.

So one ``async def`` serves sync and async agents alike, and a sync agent never sees a running loop.

A worker is *idle* (its loop, if it has one, runs what earlier work left behind), *in sync code* (its
loop is stopped), or *running tasks*. Other threads only queue assignments and read ``is_done``; all
else belongs to the worker's thread, so there is no lock.
"""

import asyncio
import math
import sys
import threading
import types
from collections.abc import Coroutine, Generator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from contextvars import Context
from queue import SimpleQueue
from typing import Any, TypeAlias

from .._context.hooks import Hooks
from .._context.pausable import Pausable
from .._context.setups import ThreadSetup, prepare_all
from .._context.spawning import KitThread
from .._errors import InvalidAgentError
from .._patches.real import real
from .._waiting.clock import Signal, observing_clock
from .._waiting.loops import can_observe
from .interrupter import Interrupter
from .windows_loop import LoopWithSubprocesses

Work: TypeAlias = Coroutine[Any, Any, None]

UNWINDING_SECONDS = 1.0
"""How long cancelled work gets to clean up before it is left behind."""


@types.coroutine
def need_a_loop() -> Generator[None, None, None]:
    """Go on as a task of an event loop. Work is made into a task at its first suspension."""
    yield


class Assignment:
    """A coroutine that has been handed to a worker."""

    began = math.inf
    """In real time. On a busy machine, a new thread may wait long for a core."""
    crash: BaseException | None = None
    is_open_fixture = False
    """Whether it only holds a fixture open, and so leaves its worker free for other work."""
    worker: "Worker | LoopWorker"

    def __init__(
        self, work: Work, context: Context, setups: Sequence[ThreadSetup] = (), hooks: Hooks | None = None
    ) -> None:
        self.context = context
        self.surroundings: AbstractContextManager[None] = prepare_all(setups)
        self.done = Signal()
        self.task: asyncio.Task[None] | None = None
        self._hooks = hooks
        self._steps = self._keep_crash(work)

    def start_here(self) -> bool:
        """Run it until it needs a loop, and tell whether it does."""
        self.began = real.monotonic()
        try:
            self.context.run(self._steps.send, None)
        except StopIteration:
            return False
        return True

    def go_on_as_task(self, loop: asyncio.AbstractEventLoop) -> asyncio.Task[None]:
        """Hand the rest of it to a loop."""
        steps: Work = self._steps
        if self._hooks is not None:
            steps = Pausable(steps, self._hooks)
        # Not loop.create_task: this is the work itself, not something that it started.
        self.task = asyncio.Task(steps, loop=loop, context=self.context)
        return self.task

    def run_inline(self) -> None:
        """Run it to its end on the calling thread, with a loop of its own if it needs one."""
        with self.surroundings:
            if self.start_here():
                self._finish_on_a_new_loop()
        self.raise_crash()

    def _finish_on_a_new_loop(self) -> None:
        if asyncio._get_running_loop() is None:
            with asyncio.Runner(loop_factory=_new_loop) as runner:
                runner.get_loop().run_until_complete(self.go_on_as_task(runner.get_loop()))
        else:
            problem = "inline=True can't run an async agent inside an event loop. Use `await run_once_async(...)`."
            with suppress(StopIteration):
                self.context.run(self._steps.throw, InvalidAgentError(problem))

    def cancel(self) -> None:
        """Cancel its task, if it has one. Any thread may call it, once the work has been given up."""
        if self.task is None or self.done.is_set():
            return
        with suppress(RuntimeError):  # Its loop has just closed.
            self.task.get_loop().call_soon_threadsafe(self.task.cancel)
        if isinstance(self.worker, LoopWorker):
            self.worker.interrupt()

    def raise_crash(self) -> None:
        """Raise whatever the work raised."""
        if self.crash is not None:
            raise self.crash

    async def _keep_crash(self, work: Work) -> None:
        try:
            await work
        except BaseException as error:
            self.crash = error


def _new_loop() -> asyncio.AbstractEventLoop:
    """Return the policy's loop, unless a clock needs one that it can see into."""
    loop = asyncio.new_event_loop()
    if observing_clock() is None or can_observe(loop):
        return loop
    loop.close()
    if sys.platform == "win32":
        return LoopWithSubprocesses()
    return asyncio.SelectorEventLoop()


class Worker:
    """A daemon thread, so that a hung agent can be left behind and doesn't block exit."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[Assignment | None] = SimpleQueue()
        self._assignments: set[Assignment] = set()
        """Those that are queued or under way."""
        self._under_way: set[Assignment] = set()
        self._surroundings = ExitStack()
        self._runner = asyncio.Runner(loop_factory=_new_loop)
        self._loop: asyncio.AbstractEventLoop | None = None
        self._is_assigned: asyncio.Future[None] | None = None
        """What the loop runs until. ``loop.stop()`` would also end a run of the loop that the agent has nested."""
        self._left_behind: set[asyncio.Task[Any]] = set()  # Or they would be collected, with a warning.
        self.thread = KitThread(target=self._serve, name="harbortest", daemon=True)
        clock = observing_clock()
        # The clock doesn't know of this thread yet, so it would skip time while the caller waits for it to start.
        with nullcontext() if clock is None else clock.unobserved():
            self.thread.start()

    def is_free(self) -> bool:
        """Tell whether it could begin new work at once."""
        return all(each.is_open_fixture for each in self._assignments.copy())

    def assign(self, assignment: Assignment | None) -> None:
        """Queue work, or ``None`` for the worker to cancel what is left on its loop and end."""
        if assignment is not None:
            self._assignments.add(assignment)
        self._queue.put(assignment)
        if (loop := self._loop) is not None:
            with suppress(RuntimeError):  # It has just closed.
                loop.call_soon_threadsafe(self._notice_assignment, context=Context())

    def _notice_assignment(self) -> None:
        if self._queue.empty():
            return
        # Under nest_asyncio a task may be running the loop itself, and won't return here until it is done.
        # Another caller's task would start inside that run in production too.
        may_be_nested = hasattr(self._loop, "_nest_patched") and any(
            not each.is_open_fixture for each in self._under_way
        )
        if may_be_nested:
            assignment = self._queue.get()
            if assignment is not None:
                self._begin(assignment)
                return
            self._queue.put(None)
        if self._is_assigned is not None and not self._is_assigned.done():
            self._is_assigned.set_result(None)

    def _serve(self) -> None:
        try:
            while self._begin_next():
                pass
        finally:
            self._runner.close()

    def _begin_next(self) -> bool:
        while self._loop is not None and self._queue.empty():
            self._is_assigned = self._loop.create_future()
            try:
                self._loop.run_until_complete(self._is_assigned)
            except (SystemExit, KeyboardInterrupt, RuntimeError):  # A task may exit, or stop the loop.
                if self._loop.is_closed():
                    raise
        assignment = self._queue.get()
        if assignment is None:
            return False
        self._begin(assignment)
        return True

    def _begin(self, assignment: Assignment) -> None:
        if not self._under_way:  # Overlapping tasks share a thread, and so the first one's surroundings.
            self._surroundings.enter_context(assignment.surroundings)
        self._under_way.add(assignment)
        if assignment.start_here():
            self._loop = self._runner.get_loop()
            assignment.go_on_as_task(self._loop).add_done_callback(lambda _: self._end(assignment), context=Context())
        else:
            self._end(assignment)

    def _end(self, assignment: Assignment) -> None:
        self._under_way.remove(assignment)
        if not self._under_way:
            self._surroundings.close()
        if self._loop is not None:
            self._left_behind = asyncio.all_tasks(self._loop)
        self._assignments.remove(assignment)
        assignment.done.set()


class LoopWorker:
    """The test's own running loop, as a place to run work."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.thread = threading.current_thread()
        self._left_behind: set[asyncio.Task[Any]] = set()
        self._interrupter = Interrupter()

    def interrupt(self) -> None:
        """Stop work that the kit has given up on, if it blocks the loop. The test could not go on otherwise."""
        if threading.current_thread() is self.thread:
            return
        # A signal could fall anywhere, so a loop that still answers is left to cancel its tasks in good order.
        has_answered = Signal()
        with suppress(RuntimeError):  # It has just closed.
            self.loop.call_soon_threadsafe(has_answered.set, context=Context())
            if not has_answered.wait(UNWINDING_SECONDS):
                self._interrupter.interrupt()

    def close(self) -> None:
        """Undo what :meth:`interrupt` needs."""
        self._interrupter.release()

    def assign(self, assignment: Assignment) -> None:
        """Make work a task of the loop."""
        self.loop.call_soon_threadsafe(self._begin, assignment, context=Context())

    def _begin(self, assignment: Assignment) -> None:
        assignment.began = real.monotonic()
        assignment.go_on_as_task(self.loop).add_done_callback(lambda _: self._end(assignment), context=Context())

    def _end(self, assignment: Assignment) -> None:
        self._left_behind = asyncio.all_tasks(self.loop)
        assignment.done.set()
