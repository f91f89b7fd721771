"""Runs the function that a sweep is given, once, with some faults. It records what happened, and judges nothing."""

import asyncio
import inspect
import math
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from ..._checks.failure import Failure
from ..._context.awaits import yield_to_loop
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
from ..trial.faults import FaultSchedule, SeenCall
from ..trial.trial import Hang, Trial

_MANY_ATTEMPTS = 200
_ATTEMPTS_A_USUAL_CALL = 10  # A batch of many calls may rightly retry each a few times.
_TOO_MANY_ATTEMPTS = 10_000
_LONGEST_RETRYING_SECONDS = 3600.0  # A policy that is bounded by time gives up well within this.
_MOST_LOOP_TURNS = 100  # More than a framework takes to start a call or to pass its error up.
_AFTER_RUN_SECONDS = 60.0  # Enough for a follow-up, and too little to expire what the scenario's next run relies on.
_AFTER_SCRIPT_SECONDS = 3600.0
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
        self.tasks: list[asyncio.Task[Any]] = []
        """Those that its runs started. Nobody else may look at how they end."""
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
        self._usual_calls: list[SeenCall] = [] if usual is None else usual.faults.seen
        faults = trial.scenario.faults
        # A function that runs an agent makes calls of its own to set up and to check. Those are not failed.
        self._runs_an_agent = usual is None or bool(usual.trial.scope.runs)
        self._agents_calls = trial.schedule_faults(faults if self._runs_an_agent else (), math.inf)
        self._scripts_calls = trial.schedule_faults(() if self._runs_an_agent else faults, math.inf)
        self._is_first = usual is None
        self._played = PlayedScript(trial, self._agents_calls)
        self._outage = next((each.tool for each in faults if each.moment == FOR_GOOD), None)
        self._began = trial.clock.now()
        self._waiting_for_loop = 0
        self._calls_about_to_fail = 0
        self._calls_failed = 0

    def play(self) -> PlayedScript:
        """Call the function, and let what it left behind finish."""
        trial = self._trial
        played = self._played
        trial.scope.hooks = self
        try:
            played.error = self._run_script()
            trial.settle(trial.scope.runs, 0)
            still_open = [seen.call for seen in self._agents_calls.seen if seen.call.is_open]
            trial.settle(trial.scope.runs, _AFTER_SCRIPT_SECONDS)
            played.open_after_script = still_open
        except Hang as hang:
            played.hang = hang
        if not self._runs_an_agent or (self._is_first and not trial.scope.runs):
            played.faults = self._scripts_calls
        played.events = trial.events()
        return played

    def _run_script(self) -> BaseException | None:
        """Run it beside the runs' worker, and go on on their loop if it turns out to be async."""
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
        self._played.tasks.append(task)

    def fault_for(self, call: Call) -> Fault | None:
        """Count a call and return its fault. Stop a retry that will never end."""
        is_scripts = call.origin.is_tests_own() or not self._trial.scope.runs
        schedule = self._scripts_calls if is_scripts else self._agents_calls
        fault = schedule.fault_for(call)
        attempts = schedule.counts[None, call.spec.name]
        if fault is not None and call.spec.name == self._outage and self._is_endless(attempts):
            self._played.endless_attempts = self._played.endless_attempts or attempts
            (call.run or self._trial.scope).abort(HarborError(f"{self._outage} was called {attempts:,} times."))
        return fault

    def _is_endless(self, attempts: int) -> bool:
        if attempts < _MANY_ATTEMPTS:
            return False
        if attempts < _ATTEMPTS_A_USUAL_CALL * sum(seen.tool == self._outage for seen in self._usual_calls):
            return False
        has_taken_long = self._trial.clock.now() - self._began > _LONGEST_RETRYING_SECONDS
        return has_taken_long or attempts >= _TOO_MANY_ATTEMPTS

    async def keep_in_flight(self, call: Call) -> None:
        """Let all of a run's parallel calls begin, and let one that is to fail do so while the others are open."""
        if call.fault is not None:
            self._calls_about_to_fail += 1
        failed_before = self._calls_failed
        await self._let_loop_drain()
        if call.fault is not None:
            self._calls_failed += 1
        elif self._calls_about_to_fail > failed_before:
            await self._let_loop_drain()  # Its sibling's error is on its way up.

    async def _let_loop_drain(self) -> None:
        """Yield until the only tasks that could run are those that wait here."""
        await yield_to_loop()
        ready = getattr(asyncio._get_running_loop(), "_ready", ())
        self._waiting_for_loop += 1
        try:
            for _ in range(_MOST_LOOP_TURNS):  # A task that spins would keep the loop busy for ever.
                if len(ready) < self._waiting_for_loop:
                    return
                await yield_to_loop()
        finally:
            self._waiting_for_loop -= 1

    def settle_after(self, run: RunState) -> None:
        """Let a run's leftovers finish before the script asserts, noting which calls it had abandoned."""
        trial = self._trial
        with trial.clock.unobserved():
            trial.settle([run], 0)
            # A thread's call may only have lacked a core. One that is open even now had been left waiting.
            self._played.open_after_run += [call for call in run.unfinished if call.is_open or call.spec.is_async]
            trial.settle([run], _AFTER_RUN_SECONDS)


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
