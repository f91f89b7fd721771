"""Runs one agent once."""

import asyncio
import contextvars
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, cast
from unittest import SkipTest

from .. import _integrations
from .._arguments import seconds
from .._context.current import hooks_of, in_context
from .._context.green_threads import refuse_green_threads
from .._context.hooks import Hooks
from .._context.run import Limits, Origin, RunState
from .._context.sites import calling_site
from .._errors import BusClosedError, RunTimeoutError, StackConstructionError, Stopped
from .._events.bus import EventBus
from .._events.recording import recording
from .._events.text import printable_lines
from .._events.timeline import name_of, timeline
from .._identity import IdentityLike
from .._redaction.redaction import Redactor, redact_text
from .._results.log import EventLog
from .._results.result import RunResult, typed_by_agent
from .._tools.catalog import ToolCatalog
from .._waiting import time_functions
from .._waiting.clock import Clock, observing_clock
from .deadline import SLICE_SECONDS, Deadline, whereabouts
from .handle import Run
from .lifecycle import abandon, as_agent, begin, check_part, finish, new_run, perform
from .outputs import drain_output_here
from .runtime import Runtime
from .worker import UNWINDING_SECONDS, Assignment, Work

_NOTE = "harbortest: the run's events"


class ClosedBusGivenError(BusClosedError, StackConstructionError):
    """A run was given a bus that is already closed."""


def open_bus(redactor: Redactor | None, event_types: Any = None) -> EventBus:
    """Return a new bus, or say which of its parts is at fault."""
    try:
        return EventBus(redactor=redactor, event_types=event_types)
    except TypeError as error:
        raise StackConstructionError(f"Can't build the bus with that redactor. {error}") from None


class RunStack:
    """One run's bus, catalog and log, open for a ``with`` block."""

    def __init__(
        self,
        bus: EventBus | None,
        redactor: Redactor | None,
        catalog: ToolCatalog | None,
        identity: IdentityLike | None,
        run_id: str | None,
        limits: Limits | None,
    ) -> None:
        check_part("bus", bus, EventBus)
        check_part("catalog", catalog, ToolCatalog)
        if bus is not None and bus._is_closed:
            raise ClosedBusGivenError(
                "The bus is closed, so the run can't be recorded. Pass an open EventBus, or none."
            )
        self._owns_bus = bus is None
        self._bus = bus or open_bus(redactor)
        if catalog is None:
            catalog = ToolCatalog()
        self.run = new_run(self._bus, catalog, identity, run_id, limits)

    def __enter__(self) -> RunState:
        self._subscription = self._bus.subscribe(admin=True)
        self._log = EventLog(self._subscription)
        recording.__enter__()
        return self.run

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.abandon_on_error(kind, error, traceback)
        recording.__exit__()
        if self._owns_bus:
            self._bus.close()
        else:
            self._subscription.close()

    def abandon_on_error(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Stop the agent after Ctrl-C, or once the test's task is cancelled."""
        if error is not None and self.run.origin is not None:
            abandon(self.run, error)

    def time_out(self, timeout: float) -> None:
        """Give up on the agent, saying where it is unless a limit is the cause."""
        run = self.run
        abandon(run, run.fatal or RunTimeoutError(describe_hang(run, timeout)))

    def result(self, check: bool) -> RunResult:
        """Return the outcome, or raise it."""
        run = self.run
        error = run.error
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


def describe_hang(run: RunState, timeout: float) -> str:
    """Say where an agent is that has passed its deadline."""
    stack = printable_lines(redact_text(whereabouts(run), run.bus._redactor))
    advice = ""
    if not run.is_observed:
        advice = ", or serve with uvicorn's loop=\"asyncio\", since sleeps on uvloop can't be skipped"
    elif not run.is_virtual:
        advice = ", or skip its sleeps with virtual_time=True"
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
    """Run ``agent(input)`` on a worker thread of its own, in a copy of this context, and record it.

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
    stack = RunStack(bus, redactor, catalog, identity, run_id, limits)
    return run_on_worker(stack, None, agent, input, timeout, check, inline, virtual_time)


def run_on_worker(
    stack: RunStack,
    runtime: Runtime | None,
    agent: Any,
    input: object,
    timeout: float | None,
    check: bool,
    inline: bool,
    virtual_time: bool,
) -> RunResult:
    """Do the work of ``run_once``, on a test's runtime or on one of its own."""
    refuse_green_threads()  # The test may have patched them since it began.
    function = as_agent(agent)
    limit = seconds("timeout", timeout)
    with stack as run, _integrations.patches_in_place(), ExitStack() as surroundings:
        if runtime is None:
            runtime = Runtime(run.scope and run.scope.test, lambda: [run])
            surroundings.callback(runtime.close)
        clock = _enter_clock(run, runtime, virtual_time, surroundings)
        surroundings.push(stack.abandon_on_error)  # Or closing the runtime would end the run as if all were well.
        run.setups = _integrations.thread_setups()
        setups = list(run.setups)
        if inline and clock is not None:
            setups.append(clock)  # It makes the calling thread a member, as Runtime.start does for a worker.
        assignment = Assignment(perform(run, function, input), contextvars.copy_context(), setups)
        if inline:
            assignment.run_inline()
        elif _wait_for(runtime.start(assignment, clock), run, limit):
            assignment.raise_crash()
        else:
            stack.time_out(limit)
            if run.task is not None:
                assignment.done.wait(UNWINDING_SECONDS / 10)  # So that its worker is free for the next run.
        run.release_slow_calls()
        if hooks := _hooks_to_settle(run):
            hooks.settle_after(run)
    return stack.result(check)


def _enter_clock(run: RunState, runtime: Runtime, virtual_time: bool, surroundings: ExitStack) -> Clock | None:
    """Return the clock for a run, if it needs one. A run within virtual time is on it too."""
    clock = observing_clock()
    if clock is not None and clock.skips:
        run.is_virtual = True
        return clock
    if not virtual_time and not runtime.is_ahead:
        return None
    run.is_virtual = virtual_time
    clock = surroundings.enter_context(runtime.using_clock(virtual_time))
    time_functions.patch_modules()
    return clock


def _wait_for(assignment: Assignment, run: RunState, limit: float) -> bool:
    deadline = Deadline(limit)
    while not assignment.done.wait(deadline.next_slice()):
        if run.fatal or deadline.has_passed(assignment.began):
            return False
        run.release_overdue_slow_calls()
    return True


def _hooks_to_settle(run: RunState) -> Hooks | None:
    """Return the hooks of the run's trial, if the run has left work behind for that trial to wait for."""
    has_work_left = run.fatal is None and (run.unfinished or run.live_background_work())
    if not has_work_left or run.scope is None:
        return None
    return hooks_of(Origin(None, run.scope))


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
    return await run_on_this_loop(
        RunStack(bus, redactor, catalog, identity, run_id, limits), agent, input, timeout, check
    )


async def run_on_this_loop(stack: RunStack, agent: Any, input: object, timeout: float | None, check: bool) -> RunResult:
    """Do the work of ``run_once_async``."""
    function = as_agent(agent)
    limit = seconds("timeout", timeout)
    with stack as run, _integrations.patches_in_place():
        clock = observing_clock()  # Then the loop's timers are not real, and a trial keeps the deadline.
        run.setups = _integrations.thread_setups()
        run.is_virtual = clock is not None and clock.skips
        # A task of its own keeps the deadline outside an agent that swallows cancellation.
        task = asyncio.Task(perform(run, function, input))
        if clock is not None:
            await asyncio.wait([task])
        if await _wait_for_task(task, run, limit):
            task.result()
        else:
            started = [work for work in run.live_background_work() if isinstance(work, asyncio.Task)]
            stack.time_out(limit)
            await _end_stubborn_tasks(task, [each for each in started if each.get_loop() is task.get_loop()], run)
        run.release_slow_calls()
        if hooks := _hooks_to_settle(run):
            await asyncio.to_thread(hooks.settle_after, run)
    return stack.result(check)


async def _wait_for_task(task: asyncio.Task[None], run: RunState, limit: float) -> bool:
    """Tell whether a run's task ended before its deadline or one of its limits."""
    deadline = Deadline(limit)
    while not task.done():
        await asyncio.wait([task], timeout=deadline.next_slice())
        if not task.done() and (run.fatal or deadline.has_passed()):
            return False
    return True


async def _end_stubborn_tasks(own: asyncio.Task[None], started: list[asyncio.Task[Any]], run: RunState) -> None:
    """End an abandoned run's tasks that swallow cancellation. The caller's loop would wait for them as it closes."""
    await asyncio.wait([own], timeout=SLICE_SECONDS)  # So that its cancellation reaches the tasks that it awaits.
    cancelled = [task for task in (own, *started) if task.cancelling()]
    if not cancelled:
        return
    _, stubborn = await asyncio.wait(cancelled, timeout=UNWINDING_SECONDS)
    context = contextvars.Context()
    context.run(in_context.set, Origin(run, run.scope))  # Their clean-ups are still the run's doing.
    for task in stubborn:
        with suppress(Exception, Stopped):
            context.run(cast("Work", task.get_coro()).close)
        task.cancel()
    await asyncio.wait([asyncio.gather(*cancelled, return_exceptions=True)], timeout=UNWINDING_SECONDS)


@contextmanager
def acting(run: RunState, runtime: Runtime) -> Iterator[Run]:
    """Make a block of the calling code into ``run``."""
    before = in_context.get()
    run.setups = _integrations.thread_setups()
    run.thread = threading.current_thread()
    in_context.set(begin(run, None, calling_site(1)))
    try:
        try:
            with runtime.showing_time(), _integrations.patches_in_place():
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
        run.release_slow_calls()
    if run.fatal is not None:
        raise run.fatal
