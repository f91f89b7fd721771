"""The workers and the clock that a test's runs share, as a server's requests share theirs.

Runs that follow each other get the same worker, and so the same thread-locals and event loop. A run
that overlaps another, or follows one that hung, gets the next. ``_lock`` guards the lists of workers
and the opening of the clock; the clock's own lock may be taken under it.
"""

import asyncio
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

from .. import _integrations
from .._context.green_threads import refuse_green_threads
from .._context.run import RunState, TestState
from .._context.slow_call import SlowCall
from .._waiting import loops, time_functions
from .._waiting.clock import Clock, clocks
from .._waiting.observing import observing
from .worker import UNWINDING_SECONDS, Assignment, LoopWorker, Worker


def _free_worker(workers: list[Worker]) -> Worker:
    for worker in workers:
        if worker.is_free():
            return worker
    workers.append(Worker())
    return workers[-1]


class Runtime:
    """Belongs to one test, or to one standalone run."""

    def __init__(self, test: TestState | None, active_runs: Callable[[], Iterable[RunState]]) -> None:
        self._test = test
        self._active_runs = active_runs
        self._lock = threading.Lock()
        self._clock: Clock | None = None
        self._for_runs: list[Worker] = []
        self._spares: list[Worker] = []
        self._loop_workers: list[LoopWorker] = []
        self._closing = ExitStack()

    @property
    def is_ahead(self) -> bool:
        """Whether time has been skipped, so that later runs need the clock too."""
        return self._clock is not None or (self._test is not None and self._test.skipped_seconds > 0)

    def start(
        self,
        assignment: Assignment,
        clock: Clock | None,
        worker: Worker | LoopWorker | None = None,
        spare: bool = False,
    ) -> Assignment:
        """Hand work to ``worker``, or to the first that is free. ``spare`` keeps it off the runs' workers."""
        refuse_green_threads()  # The test may have patched them since it began.
        with self._lock:
            if worker is None:
                worker = _free_worker(self._spares if spare else self._for_runs)
            assignment.worker = worker
            if clock is not None:
                clock.add_member(worker.thread.ident or 0)
            worker.assign(assignment)
        return assignment

    def worker_for_this_loop(self) -> LoopWorker:
        """Return the running loop as a worker. What is left on it is kept until the test ends."""
        self._loop_workers.append(LoopWorker())
        return self._loop_workers[-1]

    @contextmanager
    def using_clock(self, skips: bool | None) -> Iterator[Clock]:
        """Span a run or a trial on the clock, which starts where the test's last one ended."""
        clock = self.open_clock()
        try:
            with clock.in_use(skips):
                yield clock
        finally:
            if self._test is not None:
                self._test.skipped_seconds = max(self._test.skipped_seconds, clock.offset)

    def open_clock(self) -> Clock:
        """Return the clock. Its patches stay until :meth:`close`."""
        with self._lock:
            if self._clock is None:
                clock = Clock(self._slow_calls)
                self._closing.callback(loops.return_timers, clock)
                self._closing.enter_context(observing)
                self._closing.callback(clock.close)
                self._clock = clock  # Not sooner: if the patches are refused, the next run must ask again.
        if self._test is not None:
            self._clock.skip(self._test.skipped_seconds - self._clock.offset)
        return self._clock

    @contextmanager
    def showing_time(self) -> Iterator[None]:
        """Let a run on the calling thread see the time that earlier runs have skipped."""
        me = threading.get_ident()
        loop = asyncio._get_running_loop()
        if not self.is_ahead or me in clocks or (loop is not None and not loops.can_observe(loop)):
            yield
            return
        clocks[me] = clock = self.open_clock()
        time_functions.patch_modules()
        loops.note_loop(loop, clock)
        try:
            yield
        finally:
            if loop is None:  # A loop's timers are on that time now, so its thread keeps it.
                clocks.pop(me, None)

    def close(self) -> None:
        """End the workers, which cancel what is left on their loops, and return every thread to real time."""
        workers = [*self._for_runs, *self._spares]
        self._for_runs = []
        self._spares = []
        with self._closing, ExitStack() as stack:
            clock = None
            if self._clock is not None:  # Clean-ups may sleep.
                clock = stack.enter_context(self.using_clock(skips=True))
            for loop_worker in reversed(self._loop_workers):
                loop_worker.close()
            for worker in workers:
                if clock is not None and worker.is_free():
                    clock.add_member(worker.thread.ident or 0)
                worker.assign(None)
            for worker in filter(Worker.is_free, workers):
                worker.thread.join(UNWINDING_SECONDS)
        _integrations.after_test()

    def _slow_calls(self) -> list[SlowCall]:
        return [call for run in self._active_runs() for call in run.slow_calls if call.is_waiting]
