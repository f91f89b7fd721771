"""Runs the function that a sweep is given, once, with some faults. It records what happened, and judges nothing."""

import asyncio
import inspect
import math
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from ..._checks.failure import Failure
from ..._context.current import in_context_of
from ..._context.hooks import Hooks
from ..._context.run import RunState
from ..._errors import HarborError
from ..._events.event import Event
from ..._events.timeline import timeline
from ..._run.worker import Assignment, need_a_loop
from ..._tools.call import Call
from ..._tools.faults import Fault
from ..scenario.scenario import FOR_GOOD, Scenario
from ..scenario.wording import describe_call, describe_fault
from ..trial.crash_watch import CrashWatch
from ..trial.faults import FaultSchedule, SeenCall
from ..trial.in_flight import ParallelCalls, calls_left_open
from ..trial.outages import is_endless
from ..trial.trial import Hang, Trial

_AFTER_RUN_SECONDS = 60.0  # Enough for a follow-up, and too little to expire what the scenario's next run relies on.
_STILL_BUSY = "Work that a run left behind was still busy when its time was up. If it is only slow, raise timeout=."


class PlayedScript:
    """The record of one call of the test's function: what the rules read."""

    def __init__(self, trial: Trial, faults: FaultSchedule) -> None:
        self.trial = trial
        self.faults = faults
        """The calls that can be failed: the agent's, or the function's own if it runs no agent."""
        self.events: list[Event] = []
        self.error: BaseException | None = None
        """What the function raised."""
        self.hang: Hang | None = None
        self.endless_attempts = 0
        """How often a tool that was down had been called when the run was stopped, if it was."""
        self.crash_watch = CrashWatch(trial)
        self.open_after_run: list[Call] = []
        self.open_after_script: list[Call] = []

    @property
    def scenario(self) -> Scenario:
        """It has only faults, so it is as it was planned."""
        return self.trial.scenario

    def unreached(self) -> list[str]:
        """Return, in words, the faults whose call was never made."""
        return [f"the {describe_call(fault.tool, fault.nth)}" for fault in self.faults.unreached()]

    def describe(self, headline: str, evidence: str = "", advice: str = "") -> Failure:
        """Return a failure that says which faults had come, and shows the events."""
        fired = [describe_fault(fault) for fault in self.scenario.faults if self.faults.has_reached(fault)]
        if fired:
            headline += f" when the {'; then '.join(fired)}"
        elif not self.scenario.faults:
            headline += " with no fault injected"
        parts = [headline, evidence, advice]
        if self.trial.has_left_work_busy:
            parts.append(_STILL_BUSY)
        return Failure("\n\n".join(filter(None, [*parts, timeline(self.events)])), self.events)


class Script(NamedTuple):
    """The test's function, and whether it must run on the test's own thread."""

    function: Callable[[], object]
    is_inline: bool


class ScriptPlayer(Hooks):
    """The director and the hooks of one trial. ``usual`` is the trial with no fault, once there has been one."""

    def __init__(self, script: Script, trial: Trial, usual: PlayedScript | None) -> None:
        self.setups = (trial.settings.start_order,)
        self._script = script
        self._trial = trial
        self._usual_calls: list[SeenCall] = []
        if usual is not None:
            self._usual_calls = usual.faults.seen
        faults = trial.scenario.faults
        # A function that runs an agent makes calls of its own to set up and to check. Those are not failed.
        self._runs_an_agent = usual is None or bool(usual.trial.scope.runs)
        if self._runs_an_agent:
            self._agents_calls = trial.schedule_faults(faults, math.inf)
            self._scripts_calls = trial.schedule_faults((), math.inf)
        else:
            self._agents_calls = trial.schedule_faults((), math.inf)
            self._scripts_calls = trial.schedule_faults(faults, math.inf)
        self._is_first = usual is None
        self._played = PlayedScript(trial, self._agents_calls)
        self._outage = next((each.tool for each in faults if each.moment == FOR_GOOD), None)
        self._began = trial.clock.now()
        self._parallel_calls = ParallelCalls()

    def play(self) -> PlayedScript:
        """Call the function, and let what it left behind finish."""
        trial = self._trial
        played = self._played
        trial.scope.hooks = self
        try:
            with played.crash_watch:
                played.error = self._run_script()
                trial.settle(trial.scope.runs, 0)
                still_open = [seen.call for seen in self._agents_calls.seen if seen.call.is_open]
                trial.settle_at_the_end()
            played.open_after_script = still_open
        except Hang as hang:
            played.hang = hang
        if not self._runs_an_agent or (self._is_first and not trial.scope.runs):
            played.faults = self._scripts_calls
        played.events = trial.events()
        return played

    def _run_script(self) -> BaseException | None:
        """Call the function on a worker of its own. If it returns an awaitable, await that on the runs' loop."""
        trial = self._trial
        origin = trial.test_code()
        may_change_worker = not self._script.is_inline and trial.settings.loop is None
        to_await: list[Awaitable[object]] = []

        async def finish(awaitable: Awaitable[object]) -> None:
            with in_context_of(origin):
                await need_a_loop()
                _refuse_result(await awaitable)

        async def begin() -> None:
            with in_context_of(origin):
                result = self._script.function()
            if not inspect.isawaitable(result):
                _refuse_result(result)
            elif may_change_worker:
                to_await.append(result)
            else:
                await finish(result)

        context = trial.context.copy()
        if self._script.is_inline:
            return _run_inline(Assignment(begin(), context, trial.setups), trial)
        assignment = trial.start(begin(), context, trial.settings.loop, spare=True)
        trial.wait_until(assignment.done.is_set)
        if to_await:
            assignment = trial.start(finish(to_await[0]), context)
            trial.wait_until(assignment.done.is_set)
        return assignment.crash

    # What the code under test does.

    def has_started(self, task: asyncio.Task[Any]) -> None:
        """Keep it for the rule on crashes."""
        self._played.crash_watch.tasks.append(task)

    def fault_for(self, call: Call) -> Fault | None:
        """Count a call and return its fault. Stop a retry that will never end."""
        schedule = self._agents_calls
        if call.origin.is_tests_own() or not self._trial.scope.runs:
            schedule = self._scripts_calls
        fault = schedule.fault_for(call)
        attempts = schedule.counts[None, call.spec.name]
        if fault is not None and call.spec.name == self._outage and self._is_endless(attempts):
            self._played.endless_attempts = self._played.endless_attempts or attempts
            (call.run or self._trial.scope).abort(HarborError(f"{self._outage} was called {attempts:,} times."))
        return fault

    def _is_endless(self, attempts: int) -> bool:
        usual_calls = sum(seen.tool == self._outage for seen in self._usual_calls)
        return is_endless(attempts, usual_calls, self._trial.clock.now() - self._began)

    async def keep_in_flight(self, call: Call) -> None:
        """Keep a run's parallel calls open side by side."""
        await self._parallel_calls.keep_in_flight(call)

    def settle_after(self, run: RunState) -> None:
        """Let a run's leftovers finish before the script asserts, noting which calls it had abandoned."""
        trial = self._trial
        with trial.clock.unobserved():
            self._played.open_after_run += calls_left_open(trial, run)
            offset = trial.clock.offset
            trial.settle([run], _AFTER_RUN_SECONDS)
            if run.live_background_work():  # It only ticks, so nothing that follows needs the time to have passed.
                trial.clock.take_back_unread_time(offset)


def _run_inline(assignment: Assignment, trial: Trial) -> BaseException | None:
    try:
        with trial.clock.observed():
            assignment.run_inline()
    except BaseException as error:  # The rules judge it, as they do a worker's.
        return error
    return None


def _refuse_result(result: object) -> None:
    if inspect.isgenerator(result) or inspect.isasyncgen(result):
        raise TypeError("The scenario is a generator, so none of it ran. Remove its yield.")
    if result is False:
        raise TypeError("The scenario returned False, but what it returns is not checked. Assert instead.")
