"""Makes each request a run of its caller, so that it has a deadline and what is watched during it is recorded.

The walk itself is plain blocking code, on the test's thread or, if the check is awaited, on a thread of its own.
"""

import asyncio
import contextvars
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any, Self

from ... import _integrations
from ..._context.run import RunState
from ..._errors import RunTimeoutError, Stopped
from ..._events.event import Event
from ..._identity import Identity
from ..._patches.real import real
from ..._redaction.redaction import redact, redact_text
from ..._run.deadline import Deadline
from ..._run.lifecycle import abandon, finish, new_run, perform
from ..._run.worker import UNWINDING_SECONDS, Assignment, LoopWorker
from ..._waiting import time_functions
from ..._waiting.clock import Clock
from ..trial.crashes import raise_if_it_ends_the_test
from ..trial.quiet import QuietLogs
from ..trial.settings import Test
from .streams import Arriving, StreamTaps

_BACKGROUND_SECONDS = 2.0
_LOOK_SECONDS = 0.005


@dataclass
class Reply:
    """What came of one request."""

    status: int | None
    """``None`` for a tool, and where there was no answer."""
    body: Any
    headers: dict[str, str] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    has_worked: bool = False
    """Whether it looks like a success. That guides the walk, and decides nothing."""
    is_refused: bool = False
    is_cut_short: bool = False
    is_unread: bool = False
    is_unanswered: bool = False
    """Whether it timed out or the connection failed, so that nothing is known of what the service did."""
    has_lost_its_connection: bool = False


class Runner:
    """A context manager for one walk. Its events go to a log of their own, and not to the test's."""

    def __init__(self, test: Test, loop: LoopWorker | None, timeout: float) -> None:
        self._test = test
        self._loop = loop
        self.timeout = timeout
        self.is_cancelled = False
        """Whether the test that awaits the check has been cancelled."""
        self._taps = StreamTaps()
        self._clock: Clock | None = None
        self._events_seen = 0
        self._never_settling: set[str] = set()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._scope, self._log = stack.enter_context(self._test.open_trial())
            stack.enter_context(_integrations.patches_in_place())
            stack.enter_context(self._taps)
            stack.enter_context(QuietLogs()).begin_trial(expects_errors=True)
            if self._test.runtime.is_ahead:  # The test has skipped time before, and the service has seen that.
                self._clock = stack.enter_context(self._test.runtime.using_clock(False))
                time_functions.patch_modules()
            self._closing = stack.pop_all()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._closing.close()

    def run(self, who: Identity, function: Callable[[], Any], arriving: Arriving | None = None) -> RunState:
        """Call a function, sync or async, as ``who``. A reply that seems endless as it is ``arriving`` is cut."""
        if self.is_cancelled:
            raise Stopped("The test has been cancelled.")
        run = new_run(self._scope.bus, self._test.catalog, who, None, self._test.limits)
        run.setups = self._setups
        assignment = Assignment(perform(run, lambda _: function(), None), contextvars.copy_context(), run.setups)
        deadline = Deadline(self.timeout)
        self._taps.arriving = arriving
        try:
            self._test.runtime.start(assignment, self._clock, self._loop)
            while not assignment.done.wait(deadline.next_slice()):
                is_late = deadline.has_passed(assignment.began) or self.is_cancelled
                if run.fatal or is_late or (arriving is not None and arriving.seems_endless):
                    self._give_up(run, arriving)
                    assignment.done.wait(UNWINDING_SECONDS / 10)  # So that its worker is free for the next run.
                    break
        except BaseException as error:
            abandon(run, error)
            raise
        finally:
            self._taps.arriving = None
        run.release_slow_calls()
        raise_if_it_ends_the_test(run.error)
        return run

    def use_the_tests_connections(self) -> None:
        """Note what the frameworks in use lend to a run. Call it on the test's own thread."""
        self._setups = _integrations.thread_setups()

    def _give_up(self, run: RunState, arriving: Arriving | None) -> None:
        if arriving is not None and arriving.has_begun:
            run.output = arriving.so_far()
            finish(run, None)
            run.cancel()
        else:
            abandon(run, run.fatal or RunTimeoutError(f"no answer within timeout={self.timeout:g} s"))
        if arriving is not None:
            arriving.stop()

    def settle(self, run: RunState, name: str) -> None:
        """Wait for the threads and tasks that a request has left behind.

        One that goes on for ever, as a worker does, costs each operation this wait only once.
        """
        end = real.monotonic() + _BACKGROUND_SECONDS
        while run.live_background_work():
            if name in self._never_settling or real.monotonic() > end:
                self._never_settling.add(name)
                return
            real.sleep(_LOOK_SECONDS)

    def new_events(self) -> list[Event]:
        """Return the events since the last call."""
        events = self._log[self._events_seen :]
        self._events_seen += len(events)
        return events

    def redacted(self, value: Any) -> Any:
        """Return data as the test's redactor lets it be shown."""
        return redact({"value": value}, self._scope.bus._redactor).get("value", "***")

    def redacted_text(self, text: str) -> str:
        """Do the same for prose."""
        return redact_text(text, self._scope.bus._redactor)


def recorded_outcome(run: RunState, events: list[Event]) -> Event | None:
    """Return the event that holds the snapshot of a run's output or error."""
    ends = ("run.completed", "run.failed")
    return next((event for event in reversed(events) if event._type in ends and event._run_id == run.run_id), None)


async def on_a_thread(runner: Runner, walk: Callable[[], Any]) -> Any:
    """Return what a walk does, while the test's loop stays free for the service. A cancelled walk is wound up first."""
    loop = asyncio.get_running_loop()
    was_debugging = loop.get_debug()
    loop.set_debug(False)  # unittest's debug mode takes a stack trace for each callback.
    walking = asyncio.ensure_future(asyncio.to_thread(walk))
    try:
        return await asyncio.shield(walking)
    except asyncio.CancelledError:
        runner.is_cancelled = True
        with suppress(Stopped, Exception):
            await walking
        raise
    finally:
        loop.set_debug(was_debugging)
