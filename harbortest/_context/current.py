"""Which strand, run and test the calling code belongs to."""

import threading
from asyncio import _get_running_loop
from contextvars import ContextVar

from .._errors import NoActiveRunError
from .run import Run, Stage, Strand

NOBODY = Strand(None, None)


class _ThisThread(threading.local):
    job = NOBODY
    """Who handed this thread the piece of work that it is doing."""
    starter = NOBODY
    """Who started this thread."""


this_thread = _ThisThread()
in_context: ContextVar[Strand] = ContextVar("harbortest_strand", default=NOBODY)
open_tests: list[Stage] = []


def current_strand() -> Strand:
    """Return the strand that the calling code works for."""
    strand = in_context.get()
    if strand.run is not None and not strand.run._is_finished:
        return strand
    job = this_thread.job
    if strand is NOBODY:
        return this_thread.starter if job is NOBODY else job
    # A context kept from a finished run doesn't make a live run's job its own. On an event loop,
    # though, it is that run's callback.
    if job.run is not None and not job.run._is_finished and _get_running_loop() is None:
        return job
    return strand


def stage_of(strand: Strand) -> Stage | None:
    """Return the open test or trial in which a strand's work takes place."""
    if strand.stage is not None and not strand.stage.test.is_closed:
        return strand.stage.test.current
    for test in open_tests[-1:]:  # A slice, since another thread may be closing it.
        return test.current
    return None


def current_run() -> Run:
    """Return the run that the calling code works for.

    It also answers in the tasks, threads and ``ThreadPoolExecutor`` jobs that a run starts.
    """
    return current_strand().run or raise_no_run()


def raise_no_run() -> Run:
    """Explain that the calling code belongs to no run."""
    raise NoActiveRunError(
        "No run is active here. Call this from an agent that run_once is running, or inside "
        "`with self.actingAs(identity):`."
    )
