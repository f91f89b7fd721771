"""One scenario's surroundings while it runs, and the waits of the thread that directs it.

The director is the test's thread or, for a check that is awaited, a thread of its own. It is a member
of the clock, so time can jump only while it is in :meth:`Trial.wait_until`. It takes no lock but the
clock's, and runs none of the code under test.
"""

import asyncio
import contextvars
import math
import traceback
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractContextManager, AsyncExitStack, ExitStack
from functools import partial
from typing import Any, Self

from ... import _integrations
from ..._context.current import in_context_of
from ..._context.hooks import Hooks
from ..._context.run import Origin, RunState
from ..._context.setups import ThreadSetup
from ..._errors import RunTimeoutError, Stopped
from ..._events.event import AUDIT, Event
from ..._events.text import printable_lines, shorten
from ..._patches.real import real
from ..._redaction.redaction import redact_text
from ..._run.deadline import Deadline, format_frames, stack_of, whereabouts
from ..._run.lifecycle import abandon
from ..._run.once import describe_hang
from ..._run.worker import UNWINDING_SECONDS, Assignment, LoopWorker, Work, Worker
from ..._tools.failures import SimulatedFailure
from ..._waiting.clock import DirectorWait
from ..scenario.scenario import Injection, Scenario
from .crashes import raise_if_it_ends_the_test, with_causes
from .faults import FaultSchedule
from .fixtures import Fixture, enter
from .leftovers import Leftovers
from .settings import TrialSettings
from .waits import UntilSettled, UntilTime, WaitPolicy

_LONGEST_ERROR = 3000
_DEADLOCK_SECONDS = 2.0  # A thread that Python doesn't know of, such as a C library's, gets this long to answer.
_STALLED_LOOK_SECONDS = 0.001
_LAST_SETTLING_SECONDS = 3600.0  # A later timer is no work of a request's, but an expiry or a nightly job.
_EXTENSIONS_WHEN_COLD = 3  # A loop that never ends also records events, so the first trial can't go on for ever.
_STILL_BUSY = "some was still busy when its time was up, so what it did later is unseen. If it ends, raise timeout="
_SHARED_WORK_STILL_BUSY = (
    "A thread or task that no run started was still busy after the runs, so what it did later is unseen. "
    "It is given a tenth of timeout=."
)


class Hang(Exception):
    """The code under test will not end by itself. The message says where it is."""

    def __init__(self, message: str, is_deadlock: bool) -> None:
        super().__init__(message)
        self.is_deadlock = is_deadlock


def _never() -> bool:
    return False


class Trial:
    """A context manager. Inside it the test's ``around`` is entered, and the clock is running.

    ``may_be_cut`` says that it may leave out its later visits once ``max_seconds`` has passed.
    """

    def __init__(self, settings: TrialSettings, scenario: Scenario, *, may_be_cut: bool = False) -> None:
        self.may_be_cut = may_be_cut
        self.settings = settings
        self.account = settings.account
        self.scenario = scenario
        """As it was planned."""
        self.is_virtual = settings.is_virtual
        self.setups: tuple[ThreadSetup, ...] = ()
        self.loop_worker: Worker | LoopWorker | None = settings.loop
        """Where its async fixtures live."""
        self.has_paused_caller = False
        """Whether some caller is paused. A job may then never end, since it may be waiting for that caller's lock."""
        self.has_left_work_busy = False
        """Whether it has stopped waiting for work that a run left behind."""
        self.tear_down_errors: list[BaseException] = []
        """What its fixtures raised as they were torn down. Whoever opened the trial judges them."""
        self.unrecorded_logs = ""
        """What was kept off the terminal and is in no event."""
        self._schedules: list[FaultSchedule] = []
        self._assignments: list[Assignment] = []
        self._extensions_left = _EXTENSIONS_WHEN_COLD if settings.is_cold else 0

    # Setting up and tearing down.

    def __enter__(self) -> Self:
        test = self.settings.test
        self.settings.quiet_logs.begin_trial(expects_errors=not self.scenario.is_faultless)
        with ExitStack() as self._stack:
            self.scope, self.log = self._stack.enter_context(test.open_trial())
            self._stack.enter_context(_integrations.patches_in_place())
            self.context = contextvars.copy_context()
            # None: the test's own loop makes and enters them all.
            async_arounds = self._enter_sync_arounds() if self.settings.loop is None else None
            # A trial on real time has no say, so that a run within it may still ask for virtual time.
            self.clock = self._stack.enter_context(test.runtime.using_clock(self.is_virtual or None))
            self._stack.enter_context(self.clock.unobserved())
            if async_arounds is None:
                self.enter_fixture(self._enter_all_arounds)
            elif async_arounds:
                self.enter_fixture(partial(_enter_each, async_arounds))
            opened = self._stack.pop_all()
        self._stack = opened
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.scope.hooks = None
        self.settings.is_cold = False
        self._stack.close()
        self.unrecorded_logs = self.settings.quiet_logs.unrecorded()

    def _make_arounds(self) -> Iterable[Any]:
        around = self.settings.options.around
        makers = _integrations.trial_fixtures() if around is None else [around]
        return (make() for make in makers)

    def _enter_sync_arounds(self) -> list[Any]:
        """Enter on the test's own thread what can be, since its connections live there. Return the rest."""
        rest = []
        with in_context_of(self.test_code()):
            for made in self._make_arounds():
                if hasattr(made, "__enter__"):
                    made.__enter__()
                    self._stack.callback(self._leave_sync_around, made)
                else:
                    rest.append(made)
        self.context = contextvars.copy_context()
        self.setups = _integrations.thread_setups()
        return rest

    def _leave_sync_around(self, around: AbstractContextManager[object]) -> None:
        try:
            around.__exit__(None, None, None)
        except Exception as error:
            raise_if_it_ends_the_test(error)
            self.tear_down_errors.append(error)

    async def _enter_all_arounds(self, stack: AsyncExitStack) -> None:
        await _enter_each(self._make_arounds(), stack)
        self.setups = _integrations.thread_setups()

    def enter_fixture(self, build: Callable[[AsyncExitStack], Awaitable[Any]]) -> Any:
        """Build a fixture on a worker, keep it up until the trial ends, and return its value."""
        fixture = Fixture(build, self.test_code())
        assignment = self.start(fixture.set_up(), self.context.copy(), self.settings.loop)
        self.wait_until(lambda: assignment.done.is_set() or (fixture.context is not None and fixture.is_async))
        assignment.raise_crash()
        assert fixture.context is not None
        self.context = fixture.context
        assignment.is_open_fixture = True
        if fixture.is_async:
            self.loop_worker = assignment.worker
        self._stack.callback(self._tear_down, fixture, assignment)
        return fixture.value

    def _tear_down(self, fixture: Fixture, assignment: Assignment) -> None:
        if fixture.is_async:
            assignment.is_open_fixture = False
            fixture.release()
        else:
            assignment = self.start(fixture.tear_down(), assignment.context)
        if self.scope.fatal is not None or self.settings.is_cancelled:
            # The trial was given up, which is reported. What hung in it may now hang the tear-down too.
            assignment.done.wait(UNWINDING_SECONDS)
            return
        try:
            self.wait_until(assignment.done.is_set)
        except Hang as hang:
            self.tear_down_errors.append(RunTimeoutError(f"Tearing down a trial hung. {hang}"))
            return
        if assignment.crash is not None:
            self.tear_down_errors.append(assignment.crash)

    # Starting work.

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
        return self.settings.test.runtime.start(assignment, self.clock, worker, spare)

    def schedule_faults(self, faults: Iterable[Injection], longest_outage: float) -> FaultSchedule:
        """Return a schedule whose calls count as this trial's."""
        settings = self.settings
        self._schedules.append(
            FaultSchedule(faults, longest_outage, settings.requesting_functions, settings.library_handlers)
        )
        return self._schedules[-1]

    # Waiting.

    def wait_until(self, is_over: Callable[[], bool], policy: WaitPolicy | None = None) -> bool:
        """Let the others run until ``is_over()``. Return false if the policy left first.

        It raises :class:`Hang` on a deadlock, or when ``timeout`` passes with no new run beginning.
        """
        policy = policy or WaitPolicy()
        deadline = Deadline(self.settings.timeout)
        runs_before = len(self.scope.runs)
        events_before = len(self.log)
        stuck_since = math.inf
        while not is_over():
            director_wait = policy.next_wait()
            director_wait.is_over = is_over
            self.clock.wait(director_wait, real_seconds=deadline.next_slice(director_wait.slice_seconds))
            if is_over():
                break
            if policy.should_leave(director_wait.is_stalled):
                return False
            if self.settings.is_cancelled:
                self.give_up()
                raise Stopped("the check was cancelled")
            stuck_since = self._check_for_deadlock(director_wait, stuck_since)
            has_new_run = runs_before != len(self.scope.runs)
            if has_new_run or deadline.has_passed():
                if not has_new_run:
                    self._extend_or_give_up(has_new_events=events_before != len(self.log))
                deadline = Deadline(self.settings.timeout)
                runs_before = len(self.scope.runs)
                events_before = len(self.log)
            if director_wait.is_stalled:
                real.sleep(_STALLED_LOOK_SECONDS)
            for run in self.scope.active_runs:
                run.release_overdue_slow_calls()
            self.account.show_progress(self.scenario.family.name)
        return True

    def _check_for_deadlock(self, director_wait: DirectorWait, stuck_since: float) -> float:
        """Return since when nothing has been able to move, and raise if that is too long."""
        if not director_wait.is_stalled or self.clock.may_outsider_answer():
            return math.inf
        if real.monotonic() - stuck_since > _DEADLOCK_SECONDS:
            raise self._hang(is_deadlock=True)
        return min(stuck_since, real.monotonic())

    def _extend_or_give_up(self, has_new_events: bool) -> None:
        """A first run fills caches and opens connections, so it gets more time while it makes progress."""
        if not has_new_events or not self._extensions_left:
            raise self._hang(is_deadlock=False)
        self._extensions_left -= 1

    def settle(self, runs: list[RunState], seconds: float, is_over: Callable[[], bool] = _never) -> UntilSettled:
        """Let the work that ``runs`` left behind go on until it waits, skipping up to ``seconds`` of its sleeps."""
        calls = [call for schedule in self._schedules for call in schedule.open_calls()]
        leftovers = Leftovers(runs, calls, self.has_paused_caller)
        policy = UntilSettled(self.clock, seconds, leftovers, self.settings.patience, self.settings.timeout)
        self.wait_until(is_over, policy)
        if not policy.has_run_out or not seconds:  # With no seconds to skip, a later wait follows.
            return policy
        if leftovers.alive():
            self.has_left_work_busy = True
            self.account.missed("work that a run left behind", _STILL_BUSY)
        else:
            self.account.note(_SHARED_WORK_STILL_BUSY)
        return policy

    def settle_at_the_end(self) -> None:
        """Let all that the runs left go on for up to an hour. The skipped time stays only if code has read it."""
        offset = self.clock.offset
        self.settle(self.scope.runs, _LAST_SETTLING_SECONDS)
        self.clock.take_back_unread_time(offset)

    def let_time_pass(self, seconds: float) -> None:
        """Let timers fire for that long, while nobody has the baton."""
        end = self.clock.now() + seconds
        self.wait_until(lambda: self.clock.now() >= end, UntilTime(self.clock, end, self.settings.patience))
        self.clock.skip(end - self.clock.now())

    def give_up(self) -> None:
        """Stop every run that is under way, and whatever else calls the kit."""
        self.scope.fatal = self.scope.fatal or RunTimeoutError("The trial was given up.")
        for run in self.scope.runs:
            abandon(run, self.scope.fatal)
        for assignment in self._busy_assignments():
            assignment.cancel()

    def _busy_assignments(self) -> list[Assignment]:
        return [each for each in self._assignments if not each.done.is_set() and not each.is_open_fixture]

    def _hang(self, is_deadlock: bool) -> Hang:
        runs = self.scope.active_runs
        timeout = self.settings.timeout
        places = [whereabouts(run) for run in runs]
        if not places:  # Then it is the test's own code that hangs.
            places = [stack_of(each.task or each.worker.thread) for each in self._busy_assignments()]
        where = self.safe("\nand at:\n".join(places))
        if is_deadlock:
            text = f"Every thread waits, and nothing is left to wake one. It is at:\n{where}"
        elif runs:
            text = "\n\n".join(describe_hang(run, timeout) for run in runs)
        else:
            text = f"It didn't finish within {timeout:g} s. If it is only slow, raise timeout=. It is at:\n{where}"
        self.give_up()
        return Hang(text, is_deadlock)

    # What happened.

    def events(self) -> list[Event]:
        """Return what happened, without the kit's own subscriptions."""
        return [event for event in self.log if event.type != AUDIT]

    def is_injected(self, error: BaseException | None) -> bool:
        """Tell whether an error is the very one that a fault made a call raise."""
        if isinstance(error, SimulatedFailure):
            return True
        calls = (call for schedule in self._schedules for call in schedule.failed_calls())
        return error is not None and any(call.error is error for call in calls)

    def follows_from_a_fault(self, error: BaseException) -> bool:
        """Tell whether an error only passes on an injected one, or a cancellation."""
        return any(self.is_injected(each) or isinstance(each, asyncio.CancelledError) for each in with_causes(error))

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


async def _enter_each(arounds: Iterable[Any], stack: AsyncExitStack) -> None:
    for made in arounds:
        await enter(stack, made)
