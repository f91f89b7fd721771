"""One scenario's surroundings while it runs, and the waits of the thread that directs it.

The director is the test's thread or, for a check that is awaited, a thread of its own. It is a member
of the clock, so time can jump only while it waits in :meth:`Trial.watch`. It takes no lock but the
clock's, and runs none of the code under test.
"""

import contextvars
import math
import traceback
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, AsyncExitStack, ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self
from unittest import SkipTest

from .. import _integrations
from .._context.current import in_context_of
from .._context.hooks import Hooks
from .._context.real import real
from .._context.run import Limits, Origin, RunState, TestScope
from .._context.setups import ThreadSetup
from .._errors import RunTimeoutError, Stopped
from .._events.event import AUDIT, Event
from .._events.redaction import redact_text
from .._events.text import printable_lines, shorten
from .._results.log import EventLog
from .._run.deadline import Deadline, format_frames, stack_of, whereabouts
from .._run.lifecycle import abandon
from .._run.once import describe_hang
from .._run.runtime import Runtime, following_frameworks, framework_setups
from .._run.worker import UNWINDING_SECONDS, Assignment, LoopWorker, Work, Worker
from .._tools.catalog import ToolCatalog
from .._waiting.clock import Watcher
from .._waiting.loops import can_observe
from .._waiting.orderly import OrderlyStarts
from .fixtures import Fixture, enter
from .watchers import Patience, Settling

_LONGEST_ERROR = 3000
_DEADLOCK_SECONDS = 2.0  # A thread that Python doesn't know of, such as a C library's, gets this long to answer.
_STALLED_LOOK_SECONDS = 0.001


class Test(NamedTuple):
    """What a harness lends to an exploration."""

    runtime: Runtime
    catalog: ToolCatalog
    limits: Limits | None
    open_trial: Callable[[], AbstractContextManager[tuple[TestScope, EventLog]]]
    """Gives a trial a fresh bus, log and fault plan."""


@dataclass
class Surroundings:
    """What all trials of one exploration share."""

    test: Test
    loop: LoopWorker | None
    """The test's own loop, if the check is awaited."""
    around: Callable[[], Any] | None
    wants_virtual_time: bool
    timeout: float
    is_cancelled: bool = False
    orderly_starts: OrderlyStarts = field(default_factory=OrderlyStarts)
    patience_for_leftovers: Patience = field(default_factory=Patience)
    patience_for_turns: Patience = field(default_factory=Patience)

    @property
    def is_virtual(self) -> bool:
        """Whether sleeps are skipped. They can't be on a loop that the clock can't see into."""
        return self.wants_virtual_time and (self.loop is None or can_observe(self.loop.loop))


class Hang(Exception):
    """The code under test will not end by itself. The message says where it is."""

    def __init__(self, message: str, is_deadlock: bool) -> None:
        super().__init__(message)
        self.is_deadlock = is_deadlock


class _Held(NamedTuple):
    fixture: Fixture
    assignment: Assignment


class Trial:
    """A context manager. Inside it the test's ``around`` is entered, and the clock is running."""

    def __init__(self, surroundings: Surroundings) -> None:
        self.surroundings = surroundings
        self.is_virtual = surroundings.is_virtual
        self.is_spoilt = False
        """Whether it has failed or has been made to, so that errors in tearing it down are only consequences."""
        self.has_settled = True
        """False if work that a run left behind was still busy at the end."""
        self.has_open_calls: Callable[[], bool] = bool
        """Tells whether a recorded call is under way, which shared work may be making."""
        self.setups: tuple[ThreadSetup, ...] = ()
        self.loop_worker: Worker | LoopWorker | None = surroundings.loop
        """Where its async fixtures live."""
        self._assignments: list[Assignment] = []

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            test = self.surroundings.test
            self.scope, self.log = stack.enter_context(test.open_trial())
            stack.enter_context(following_frameworks())
            self.context = contextvars.copy_context()
            self._stack = stack
            pending = self._enter_sync_arounds() if self.surroundings.loop is None else None
            self.clock = stack.enter_context(test.runtime.period(self.is_virtual or None))
            stack.enter_context(self.clock.unobserved())
            stack.push(self._note_failure)
            if pending is None or pending:
                self.hold(lambda held: self._enter_arounds(held, pending))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exc_info: Any) -> None:
        self._note_failure(*exc_info)
        self.scope.hooks = None
        self._stack.close()

    def _note_failure(self, kind: object, *_: object) -> None:
        self.is_spoilt |= kind is not None

    def _arounds(self) -> list[Callable[[], Any]]:
        around = self.surroundings.around
        return _integrations.provided("around_trial") if around is None else [around]

    def _enter_sync_arounds(self) -> list[Any]:
        """Enter on the test's own thread what can be, since its connections live there. Return the rest."""
        pending = []
        with in_context_of(self.test_code()):
            for made in (around() for around in self._arounds()):
                if hasattr(made, "__enter__"):
                    self._stack.enter_context(made)
                else:
                    pending.append(made)
        self.context, self.setups = contextvars.copy_context(), framework_setups()
        return pending

    async def _enter_arounds(self, stack: AsyncExitStack, pending: list[Any] | None) -> None:
        for made in (around() for around in self._arounds()) if pending is None else pending:
            await enter(stack, made)
        if pending is None:
            self.setups = framework_setups()

    def test_code(self) -> Origin:
        """Return the origin for a piece of the test's own code."""
        return Origin(None, self.scope, self.setups, is_test_code=True)

    def start(
        self,
        work: Work,
        context: contextvars.Context,
        worker: Worker | LoopWorker | None = None,
        *,
        hooks: Hooks | None = None,
        spare: bool = False,
    ) -> Assignment:
        """Hand work to ``worker``, or to the first that is free."""
        assignment = Assignment(work, context, self.setups, hooks)
        self._assignments.append(assignment)
        return self.surroundings.test.runtime.start(assignment, self.clock, worker, spare)

    def hold(self, build: Callable[[AsyncExitStack], Awaitable[Any]]) -> Any:
        """Build a fixture on a worker, keep it up until the trial ends, and return its value."""
        fixture = Fixture(build, self.test_code())
        assignment = self.start(fixture.set_up(), self.context.copy(), self.surroundings.loop)
        self.watch(lambda: assignment.done.is_set() or (fixture.context is not None and fixture.is_async))
        assignment.raise_crash()
        assert fixture.context is not None
        self.context, assignment.is_resting = fixture.context, True
        if fixture.is_async:
            self.loop_worker = assignment.worker
        self._stack.callback(self._tear_down, _Held(fixture, assignment))
        return fixture.value

    def _tear_down(self, held: _Held) -> None:
        fixture, assignment = held
        if fixture.is_async:
            assignment.is_resting = False
            fixture.release()
        else:
            assignment = self.start(fixture.tear_down(), assignment.context)
        if self.scope.fatal is not None or self.surroundings.is_cancelled:
            assignment.done.wait(UNWINDING_SECONDS)
            return
        try:
            self.watch(assignment.done.is_set)
        except Hang as hang:
            raise RunTimeoutError(f"Tearing down a trial hung. {hang}") from None
        if not self.is_spoilt:
            assignment.raise_crash()

    def watch(
        self,
        is_over: Callable[[], bool],
        make_watcher: Callable[[], Watcher] = Watcher,
        should_leave: Callable[[bool], bool] = lambda is_stalled: False,
    ) -> bool:
        """Let the others run until ``is_over()``. Return false if ``should_leave(is_stalled)`` came first.

        It raises :class:`Hang` on a deadlock, or when ``timeout`` passes with no new run beginning.
        """
        deadline, runs, stuck_since = Deadline(self.surroundings.timeout), len(self.scope.runs), math.inf
        while not is_over():
            watcher = make_watcher()
            watcher.is_ready = lambda watcher=watcher: watcher.is_stalled or is_over()  # type: ignore[misc]
            self.clock.wait(watcher, real_seconds=deadline.next_slice(watcher.slice_seconds))
            if is_over():
                break
            if should_leave(watcher.is_stalled):
                return False
            if self.surroundings.is_cancelled:
                self.give_up()
                raise Stopped("the check was cancelled")
            is_stuck = watcher.is_stalled and not self.clock.may_outsider_answer()
            stuck_since = min(stuck_since, real.monotonic()) if is_stuck else math.inf
            if real.monotonic() - stuck_since > _DEADLOCK_SECONDS:
                raise self._hang(is_deadlock=True)
            if runs != len(self.scope.runs):
                deadline, runs = Deadline(self.surroundings.timeout), len(self.scope.runs)
            elif deadline.has_passed():
                raise self._hang(is_deadlock=False)
            if watcher.is_stalled:
                real.sleep(_STALLED_LOOK_SECONDS)
            for run in self.scope.active_runs:
                run.release_overdue_holds()
        return True

    def settle(self, runs: list[RunState], seconds: float, is_over: Callable[[], bool] = bool) -> None:
        """Let the work that ``runs`` left behind go on until it waits, skipping up to ``seconds`` of its sleeps."""
        patience = self.surroundings.patience_for_leftovers
        has_helpers = self.has_open_calls() or any(run.live_helpers() for run in runs)
        settling = Settling(self.clock, seconds, has_helpers, patience, self.surroundings.timeout)

        def should_leave(is_stalled: bool) -> bool:
            is_hidden = any(not run.is_observed and run.live_helpers() for run in runs)
            return settling.should_leave(is_stalled and not is_hidden)

        if not self.watch(is_over, settling.watcher, should_leave) and settling.has_run_out:
            self.has_settled &= not seconds or not any(run.live_helpers() for run in runs)

    def give_up(self) -> None:
        """Stop every run that is under way, and whatever else calls the kit."""
        self.scope.fatal = self.scope.fatal or RunTimeoutError("The trial was given up.")
        self.is_spoilt = True
        for run in self.scope.runs:
            abandon(run, self.scope.fatal)
        for assignment in self._assignments:
            if assignment.task is not None and not assignment.is_resting and not assignment.done.is_set():
                assignment.task.get_loop().call_soon_threadsafe(assignment.task.cancel)

    def _hang(self, is_deadlock: bool) -> Hang:
        runs, timeout = self.scope.active_runs, self.surroundings.timeout
        busy = [each for each in self._assignments if not each.done.is_set() and not each.is_resting]
        places = [whereabouts(run) for run in runs] or [stack_of(each.task or each.worker.thread) for each in busy]
        where = self.safe("\nand at:\n".join(places))
        if is_deadlock:
            text = f"Every thread waits, and nothing is left to wake one. It is at:\n{where}"
        elif runs:
            text = "\n\n".join(describe_hang(run, timeout) for run in runs)
        else:
            text = f"It didn't finish within {timeout:g} s. If it is only slow, raise timeout=. It is at:\n{where}"
        self.give_up()
        return Hang(text, is_deadlock)

    def events(self) -> list[Event]:
        """Return what happened, without the kit's own subscriptions."""
        return [event for event in self.log if event.type != AUDIT]

    def safe(self, text: str) -> str:
        """Make text that quotes the user's code or data fit for a message."""
        return printable_lines(redact_text(text, self.scope.bus._redactor))

    def describe_error(self, error: BaseException) -> str:
        """Return an exception with the user's part of its traceback."""
        frames = [entry for entry in traceback.walk_tb(error.__traceback__) if "__unittest" not in entry[0].f_globals]
        words = traceback.TracebackException(type(error), error, None, compact=True)
        words.__notes__ = None  # The timeline follows anyway.
        message = shorten(self.safe("".join(words.format_exception_only()).rstrip()), _LONGEST_ERROR)
        return f"{self.safe(format_frames(frames))}\n{message}".lstrip("\n")


def raise_if_it_ends_the_test(error: BaseException | None) -> None:
    """Let a skip, Ctrl-C or an exit through, as ``run_once`` does. ``Skipped`` is pytest's."""
    if error and (isinstance(error, SkipTest | KeyboardInterrupt | SystemExit) or type(error).__name__ == "Skipped"):
        raise error


def is_crash(error: BaseException | None) -> bool:
    """Tell whether an error is a slip in the code, rather than a way of giving up or of refusing."""
    if isinstance(error, BaseExceptionGroup):
        return any(map(is_crash, error.exceptions))
    return isinstance(error, NameError | AttributeError | TypeError | AssertionError)
