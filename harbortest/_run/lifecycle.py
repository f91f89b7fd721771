"""A run from its first event to its last."""

import asyncio
import inspect
import threading
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import suppress
from threading import Thread
from typing import Any

from ulid import ULID

from .._context.awaits import yield_to_loop
from .._context.current import NOBODY, current_origin, hooks_of, in_context_of, open_tests, scope_of, working_for
from .._context.hooks import YIELD
from .._context.run import DEFAULT_LIMITS, Bus, Limits, Origin, RunState
from .._context.sites import Site, defining_site
from .._context.spawning import leave_jobs_behind
from .._errors import InvalidAgentError, StackConstructionError, Stopped
from .._events.bus import raise_closed
from .._identity import DEFAULT_IDENTITY, IdentityLike, as_identity
from .._patches.real import real
from .._snapshot.snapshot import snapshot
from .._tools.catalog import ToolCatalog
from .._tools.streams import AsyncStream, Stream
from .._waiting.blocking import is_waiting
from .handle import Run
from .outputs import drain_output, record_input, record_outcome
from .worker import need_a_loop

_ENDING_SECONDS = 0.05  # For a thread that has handed in its result to end, on a busy machine.
_ENDING_POLL_SECONDS = 0.0002
_CLOSING_ITERATIONS = 20  # Each level of nested streams takes an iteration or two of the loop to close.
_finishing = threading.Lock()


def check_part(name: str, value: object, kind: type) -> None:
    """Refuse a part of the stack that is of the wrong kind."""
    if value is not None and not isinstance(value, kind):
        raise StackConstructionError(f"{name} must be an instance of {kind.__name__}, not {type(value).__name__}.")


def new_run(
    bus: Bus,
    catalog: ToolCatalog,
    identity: IdentityLike | None = None,
    run_id: str | None = None,
    limits: Limits | None = None,
) -> RunState:
    """Return a run that has not begun, in the test or trial that is open."""
    check_part("limits", limits, Limits)
    if run_id is not None and not str(run_id).strip():
        raise ValueError("run_id is empty. Leave it out to get a fresh one.")
    who = DEFAULT_IDENTITY if identity is None else as_identity(identity)
    name = str(ULID() if run_id is None else run_id)
    scope = scope_of(current_origin())
    if scope is not None and scope.bus is not bus:  # Several tests may be open.
        scope = next((test.current for test in open_tests.copy() if test.current.bus is bus), scope)
    run = RunState(who, name, bus, catalog, limits or DEFAULT_LIMITS, scope)
    run.handle = Run(run)
    return run


def as_agent(agent: Any) -> Callable[[Any], Any]:
    """Return the function of one argument that ``agent`` is or has."""
    # A mock has every attribute, so a callable's run method counts only if its class defines it.
    kind = agent if isinstance(agent, type) else type(agent)
    may_have_run = not callable(agent) or hasattr(kind, "run")
    function = agent
    if may_have_run and callable(getattr(agent, "run", None)):
        function = agent.run
    if inspect.iscoroutine(agent):
        agent.close()
        raise InvalidAgentError("Pass the async function itself as the agent, not the result of calling it.")
    if isinstance(agent, type) and function is not agent and not inspect.ismethod(function):
        raise InvalidAgentError(f"{agent.__name__} is a class. Pass an instance of it as the agent.")
    if not callable(function):
        raise InvalidAgentError(
            f"An agent is a callable of one argument, or an object with such a run method, not {type(agent).__name__}. "
            "Wrap any other entry point in a lambda: lambda text: app.invoke(text)."
        )
    check_call(function, "An agent takes one argument, the input", "lambda text: agent(tenant, text)", None)
    checked: Callable[[Any], Any] = function
    return checked


def check_call(function: Any, rule: str, example: str, *args: object) -> None:
    """Refuse a function that can't be called with ``args``."""
    if not callable(function):
        raise InvalidAgentError(f"{rule}, but this {type(function).__name__} isn't callable. Pass, say, {example}.")
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except (TypeError, ValueError):  # It doesn't say what it takes.
        return
    try:
        signature.bind(*args)
    except TypeError as error:
        name = getattr(function, "__qualname__", type(function).__name__)
        raise InvalidAgentError(f"{rule}, but {name} doesn't: {error}. Pass, say, {example}.") from None


def begin(run: RunState, input: object, site: Site | None) -> Origin:
    """Record a run's start, and return the origin for its own code."""
    setups = run.setups
    if run.scope is not None and run.scope.hooks is not None:
        setups = (*run.scope.hooks.setups, *setups)
    origin = run.origin = Origin(run, run.scope, setups)
    run.site = site
    if run.scope is not None:
        run.scope.note_begun(run)
    _publish(run, "run.started", {"input": record_input(run, input)})
    return origin


def finish(run: RunState, error: BaseException | None) -> None:
    """Record a run's outcome, unless it has one. What the kit stopped it for comes before ``error``."""
    if run.is_finished:
        return
    data: dict[str, Any] = {}
    with suppress(Stopped):
        data = record_outcome(run, error)
    if run.fatal is not None:
        error = run.fatal
        data = {"error": snapshot(error)}
        leave_jobs_behind(run)
    unfinished = list(run.in_flight.copy().values())
    data["unfinished"] = [call.spec.name for call in unfinished]
    with _finishing:
        if run.is_finished:  # The thread that keeps its deadline has got here first.
            return
        run.error = error
        run.unfinished = unfinished
        run.is_finished = True
    _mark_shared_workers(run)
    try:
        _publish(run, "run.completed" if error is None else "run.failed", data)
    finally:
        if run.scope is not None:
            run.scope.note_ended(run)
        run.origin = run.thread = None


def _publish(run: RunState, type: str, data: dict[str, Any]) -> None:
    event = run.bus._deliver(type, data, run.identity, run.run_id, run.origin or NOBODY, run.site)
    if event is None and run.fatal is None:  # A run that was given up on may outlive its bus.
        raise_closed()


def _mark_shared_workers(run: RunState) -> None:
    """Note which of a run's threads and tasks outlive it, and so may go on to serve anybody."""
    end = real.monotonic() + _ENDING_SECONDS
    for origin, reference in run.background_work:
        work = reference()
        if isinstance(work, Thread):
            while work.is_alive() and not is_waiting(work.ident or 0) and real.monotonic() < end:
                real.sleep(_ENDING_POLL_SECONDS)
            origin.has_outlived_run = work.is_alive()
        elif isinstance(work, asyncio.Task):
            while _is_mid_step_elsewhere(work) and real.monotonic() < end:
                real.sleep(_ENDING_POLL_SECONDS)
            origin.has_outlived_run = not work.done() and not work.cancelling()


def _is_mid_step_elsewhere(task: asyncio.Task[Any]) -> bool:
    """A test client's task hands in the response in its last step, on another thread."""
    return task.get_loop() is not asyncio._get_running_loop() and getattr(task.get_coro(), "cr_running", False)


def abandon(run: RunState, error: BaseException) -> None:
    """End a run from outside. Its agent is cancelled, or stopped at its next call of the kit."""
    if not run.is_finished:
        run.fatal = run.fatal or error
        finish(run, error)
        run.release_slow_calls()
        run.cancel()


async def perform(run: RunState, agent: Callable[[Any], Any], input: object) -> None:
    """Run an agent of any kind as ``run``. The outcome is left on ``run``, not raised."""
    origin = begin(run, input, defining_site(agent))
    run.thread = threading.current_thread()
    with in_context_of(origin):
        try:
            with working_for(origin):
                output = agent(input)
            run.output = output = await _await_if_async(run, output)  # drain_output counts its holders.
            await drain_output(run, lambda: _enter_loop(run))
        except BaseException as error:
            finish(run, error)
        else:
            finish(run, None)


async def _enter_loop(run: RunState) -> None:
    await need_a_loop()
    run.task = asyncio.current_task()


async def _await_if_async(run: RunState, output: Any) -> Any:
    """Await what an agent returned, and drain it if it is a stream."""
    if isinstance(output, AsyncGenerator | AsyncStream) or inspect.isawaitable(output):
        try:
            await need_a_loop()
        except BaseException as error:
            if hasattr(output, "close"):  # Or Python would warn that it was never awaited.
                output.close()
            run.fatal = run.fatal or error  # Not the agent's doing, so check=False must not hide it.
            raise
        run.task = asyncio.current_task()
        run.is_async = True
        try:
            output = await _await_and_drain(run, output)
            if run.task is not None and run.task.cancelling():
                await yield_to_loop()  # Cancelled during a sync call, it may not have suspended since.
            return output
        finally:
            await _let_dropped_streams_close(run)
    return await _await_and_drain(run, output)


async def _let_dropped_streams_close(run: RunState) -> None:
    """The loop closes an async generator a moment after a ``break`` drops it. Such a call isn't unfinished."""
    for _ in range(_CLOSING_ITERATIONS):
        if run.is_finished or all(call.items is None for call in run.in_flight.copy().values()):
            return
        await yield_to_loop()


async def _await_and_drain(run: RunState, output: Any) -> Any:
    awaited = None
    while inspect.isawaitable(output) and output is not awaited:  # Some clients' await gives the client.
        awaited = output
        output = await awaited
    if isinstance(output, Generator | Stream):
        run.output = []
        for item in output:
            run.count_event()
            run.output.append(item)
    elif isinstance(output, AsyncGenerator | AsyncStream):
        run.output = []
        async for item in output:
            run.count_event()
            run.output.append(item)
            if hooks := hooks_of(current_origin()):  # A server sends each item on, and others run meanwhile.
                await hooks.stop_async(YIELD, "")
    else:
        return output
    return run.output
