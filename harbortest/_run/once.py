"""Runs one agent once."""

import asyncio
import contextvars
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any
from unittest import SkipTest

from .._arguments import seconds
from .._context.current import in_context, this_thread
from .._context.run import Limits, Origin, RunState
from .._context.sites import calling_site
from .._context.spawning import SelfTagging, escorted
from .._errors import BusClosedError, RunTimeoutError, StackConstructionError, Stopped
from .._events.bus import EventBus
from .._events.recording import recording
from .._events.redaction import Redactor, redact_text
from .._events.text import printable_lines
from .._events.timeline import name_of, timeline
from .._identity import IdentityLike
from .._results.log import EventLog
from .._results.result import RunResult, typed_by_agent
from .._tools.catalog import ToolCatalog
from .clock import Clock, clocks
from .deadline import Deadline, whereabouts
from .handle import Run
from .lifecycle import abandon, as_agent, begin, check_part, finish, new_run, perform
from .outputs import drain_output_here
from .worker import Worker, drive, framework_escorts, put_down

_NOTE = "harbortest: the run's events"
_NOTHING = nullcontext()


class ClosedBusGivenError(BusClosedError, StackConstructionError):
    """A run was given a bus that is already closed."""


def open_bus(redactor: Redactor | None, event_types: Any = None) -> EventBus:
    """Return a new bus, or say which of its parts is at fault."""
    try:
        return EventBus(redactor=redactor, event_types=event_types)
    except TypeError as error:
        raise StackConstructionError(f"Can't build the bus with that redactor. {error}") from None


class _Stack:
    """One run's bus, catalog and log, open for a ``with`` block."""

    def __init__(self, bus: EventBus | None, redactor: Redactor | None, catalog: ToolCatalog | None, *who: Any) -> None:
        check_part("bus", bus, EventBus)
        check_part("catalog", catalog, ToolCatalog)
        if bus is not None and bus._is_closed:
            raise ClosedBusGivenError(
                "The bus is closed, so the run can't be recorded. Pass an open EventBus, or none."
            )
        self._owns_bus = bus is None
        self.run = new_run(bus or open_bus(redactor), ToolCatalog() if catalog is None else catalog, *who)

    def __enter__(self) -> RunState:
        self._subscription = self.run.bus.subscribe(admin=True)
        self._log = EventLog(self._subscription)
        recording.__enter__()
        return self.run

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None and self.run.origin is not None:
            abandon(self.run, error)  # Ctrl-C, or the test's task was cancelled.
        recording.__exit__()
        (self.run.bus if self._owns_bus else self._subscription).close()

    def time_out(self, timeout: float) -> None:
        """Give up on the agent, saying where it is unless a limit is the cause."""
        run = self.run
        abandon(run, run.fatal or RunTimeoutError(describe_hang(run, timeout)))

    def result(self, check: bool) -> RunResult:
        """Return the outcome, or raise it."""
        run, error = self.run, self.run.error
        if error is None:
            return RunResult(run, self._log)
        is_ordinary = isinstance(error, Exception | asyncio.CancelledError) and not isinstance(error, SkipTest)
        if is_ordinary and not check and run.fatal is None:
            return RunResult(run, self._log)
        if is_ordinary:
            events = timeline(self._log.recorded_events(run.run_id))
            if isinstance(error, RunTimeoutError) and error is run.fatal:
                error = RunTimeoutError(f"{error}\n\nIts events:\n{events}")
            else:  # The same exception object may be raised by many runs.
                notes = [note for note in getattr(error, "__notes__", ()) if not str(note).startswith(_NOTE)]
                vars(error)["__notes__"] = [*notes, f"{_NOTE}\n{events}"]
        raise error


def _new_clock(run: RunState) -> AbstractContextManager[Clock]:
    from .virtual_time import new_clock  # Few tests need it, and all pay for imports.

    return new_clock(run.scope)


def describe_hang(run: RunState, timeout: float) -> str:
    """Say where an agent is that has passed its deadline."""
    stack = printable_lines(redact_text(whereabouts(run), run.bus._redactor))
    advice = "" if run.thread and run.thread.ident in clocks else ", or skip its sleeps with virtual_time=True"
    return (
        f"The run of {name_of(run.identity)} didn't finish within {timeout:g} s. If it is only slow, raise "
        f"timeout={advice}. The agent is at:\n{stack}"
    )


@typed_by_agent
def run_once(
    agent: Any,
    input: object = None,
    *,
    identity: IdentityLike | None = None,
    run_id: str | None = None,
    bus: EventBus | None = None,
    redactor: Redactor | None = None,
    catalog: ToolCatalog | None = None,
    timeout: float | None = 30.0,
    check: bool = True,
    inline: bool = False,
    virtual_time: bool = False,
    limits: Limits | None = None,
) -> RunResult:
    """Run ``agent(input)`` on a fresh worker thread, in a copy of this context, and record it.

    It is safe to call from many threads at once.

    :param agent: A callable of one argument, or an object with such a ``run`` method. An awaitable
        that it returns is awaited, and a generator is drained into a list.
    :param identity: Whose run it is. The default has ``"harbortest"`` for each id.
    :param run_id: The default is a new ULID.
    :param bus: A bus to use and leave open. Without one, the run has its own, with ``redactor``.
    :param catalog: The tools that :func:`call_tool` reaches.
    :param timeout: Real seconds before :class:`RunTimeoutError`, which ``check`` doesn't hold back.
        The count pauses at a debugger's prompt.
    :param check: Raise the agent's exception, with the timeline as a note. If false, return it.
    :param inline: Use the calling thread, for thread-bound resources. ``timeout`` then does nothing.
    :param virtual_time: Skip the run's sleeps and timeouts, and move its clocks to match.
    :param limits: Replaces the default :class:`Limits`.
    """
    function, limit = as_agent(agent), seconds("timeout", timeout)
    stack = _Stack(bus, redactor, catalog, identity, run_id, limits)
    context = contextvars.copy_context()

    def work() -> None:
        # So that even a task with an empty context finds its run.
        before, this_thread.starter = this_thread.starter, Origin(run, run.scope)
        try:
            drive(perform(run, function, input), context)
        finally:
            this_thread.starter = before

    needs_clock = virtual_time and threading.get_ident() not in clocks
    with stack as run, _new_clock(run) if needs_clock else _NOTHING as clock:
        escorts = framework_escorts()
        run.is_virtual = virtual_time or threading.get_ident() in clocks
        if clock is not None:
            escorts.append(clock)
        if inline:
            with escorted(escorts) if escorts else _NOTHING:
                work()
        elif not Worker(work, escorts, SelfTagging).wait(limit, lambda: run.fatal):
            stack.time_out(limit)
        run.release_holds()
    return stack.result(check)


@typed_by_agent
async def run_once_async(
    agent: Any,
    input: object = None,
    *,
    identity: IdentityLike | None = None,
    run_id: str | None = None,
    bus: EventBus | None = None,
    redactor: Redactor | None = None,
    catalog: ToolCatalog | None = None,
    timeout: float | None = 30.0,
    check: bool = True,
    limits: Limits | None = None,
) -> RunResult:
    """Do as :func:`run_once` does, but as a task of the caller's event loop.

    The deadline can't interrupt an agent that blocks the loop.
    """
    function, limit = as_agent(agent), seconds("timeout", timeout)
    stack = _Stack(bus, redactor, catalog, identity, run_id, limits)
    with stack as run:
        run.lent = tuple(framework_escorts())
        # A task of its own keeps the deadline outside an agent that swallows cancellation.
        task = asyncio.Task(perform(run, function, input))
        deadline = Deadline(limit)
        is_in_trial = threading.get_ident() in clocks  # The loop's timers are virtual; the trial has a deadline.
        while not (await asyncio.wait([task], timeout=None if is_in_trial else deadline.next_slice()))[0]:
            if run.fatal or deadline.has_passed():
                helpers = [helper for _, reference in run.helpers if isinstance(helper := reference(), asyncio.Task)]
                stack.time_out(limit)
                await put_down([task, *(each for each in helpers if each.get_loop() is task.get_loop())], run)
                break
        else:
            task.result()
    return stack.result(check)


@contextmanager
def acting(run: RunState) -> Iterator[Run]:
    """Make a block of the calling code into ``run``."""
    before = in_context.get()
    in_context.set(begin(run, None, calling_site(1)))
    run.thread = threading.current_thread()
    run.lent = tuple(framework_escorts())
    try:
        try:
            yield run.handle
        finally:
            run.output = run.handle.output
        drain_output_here(run)
    except Stopped as stopped:
        finish(run, stopped)
        if run.fatal is None:
            raise
    except BaseException as error:
        finish(run, error)
        raise
    finally:
        in_context.set(before)  # Not a reset: a fixture may end the block in another context.
        finish(run, None)
    if run.fatal is not None:
        raise run.fatal
