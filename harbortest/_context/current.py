"""Which origin, run and test the calling code belongs to.

An origin is kept in a context variable, which tasks inherit. That alone is not enough, since code may
run a job in a context that it has copied earlier or made afresh. So a thread also remembers who handed
it its present job, and who started it.
"""

import threading
from asyncio import _get_running_loop
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from .._errors import NoActiveRunError
from .hooks import Hooks, Obstacle
from .run import Origin, RunState, TestState

NOBODY = Origin(None, None)
THE_TEST = Origin(None, None, is_test_code=True)


class _ThisThread(threading.local):
    job = NOBODY
    """Who handed this thread the piece of work that it is doing."""
    starter = NOBODY
    """Who started this thread."""


this_thread = _ThisThread()
in_context: ContextVar[Origin] = ContextVar("harbortest_origin", default=NOBODY)
open_tests: list[TestState] = []


def current_origin() -> Origin:
    """Return the origin that the calling code works for."""
    origin = in_context.get()
    if origin.run is not None and not origin.run.is_finished:
        return origin
    job = this_thread.job
    if origin is NOBODY and job is NOBODY:
        return this_thread.starter
    if origin is NOBODY:
        return job
    # A context kept from a finished run doesn't make a live run's job its own. On an event loop,
    # though, it is that run's callback.
    if job.run is not None and not job.run.is_finished and _get_running_loop() is None:
        return job
    return origin


def scope_of(origin: Origin) -> TestState | None:
    """Return the open test or trial in which an origin's work takes place."""
    if origin.scope is not None and not origin.scope.test.is_closed:
        return origin.scope.test.current
    for test in open_tests[-1:]:  # A slice, since another thread may be closing it.
        return test.current
    return None


def hooks_of(origin: Origin) -> Hooks | None:
    """Return the hooks of the trial in which a line of work takes place."""
    if origin.is_left_over() or (scope := scope_of(origin)) is None:
        return None
    return scope.hooks


def note_obstacle(obstacle: Obstacle, reason: str) -> None:
    """Tell the trial in which the calling code takes place of something that it can't try."""
    if (scope := scope_of(current_origin())) is not None:
        scope.obstacles.setdefault(obstacle, reason)


@contextmanager
def in_context_of(origin: Origin) -> Iterator[None]:
    """Make a block, which may await, work for ``origin``."""
    before = in_context.get()
    in_context.set(origin)
    try:
        yield
    finally:
        if in_context.get() is origin:  # An abandoned coroutine is closed in whichever context collects it.
            in_context.set(before)


@contextmanager
def working_for(origin: Origin) -> Iterator[None]:
    """Make a block that doesn't await work for ``origin``, whatever context it then enters."""
    before = this_thread.job
    this_thread.job = origin
    try:
        with in_context_of(origin):
            yield
    finally:
        this_thread.job = before


def raise_no_run() -> RunState:
    """Explain that the calling code belongs to no run."""
    raise NoActiveRunError(
        "No run is active here. Call this from an agent that run_once is running, or inside "
        "`with self.actingAs(identity):`."
    )
