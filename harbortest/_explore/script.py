"""Runs the function that a sweep is given, once, with some faults, and judges what it did."""

import asyncio
import inspect
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from .._checks.failure import Failure
from .._context.current import in_context_of
from .._context.hooks import Hooks
from .._context.run import RunState
from .._context.turns import next_turn
from .._errors import HarborError
from .._events.text import printable
from .._events.timeline import timeline
from .._run.worker import Assignment, need_a_loop
from .._tools.call import Call
from .._tools.failures import ErrorClass
from .._tools.faults import Fault
from .aim import Aim, SeenCall
from .explorer import Outcome
from .scenario import FOR_GOOD, Scenario
from .trial import Hang, Trial, is_crash, raise_if_it_ends_the_test
from .words import describe_call, describe_fault

_MANY_ATTEMPTS = 200
_ATTEMPTS_A_USUAL_CALL = 10  # A batch of many calls may rightly retry each a few times.
_TOO_MANY_ATTEMPTS = 10_000
_LONGEST_RETRYING_SECONDS = 3600.0  # A policy that is bounded by time gives up well within this.
_MOST_TURNS = 100  # Of the loop: more than a framework takes to start a call or to pass its error up.
_AFTER_RUN_SECONDS = 60.0  # Enough for a follow-up, and too little to expire what the scenario's next run relies on.
_AFTER_SCRIPT_SECONDS = 3600.0

_MAY_GIVE_UP = "If the agent may give up, run it with check=False. If the tool can't raise this, list its errors=."
_MAY_NOT_FIRE = "Pass required=False for a fault that need not fire."


@dataclass
class Pass(Outcome):
    """The outcome of one pass through the script."""

    seen: list[SeenCall]


@dataclass
class _Usual:
    """What the pass with no fault showed."""

    starts_runs: bool
    calls: list[SeenCall]
    background_tools: set[str]
    """The tools whose calls outlast their run by design."""


class Script:
    """The user's function, and whether it must run on the test's own thread."""

    def __init__(self, function: Callable[[], object], is_inline: bool) -> None:
        self.function, self.is_inline = function, is_inline
        self.usual: _Usual | None = None

    def play(self, scenario: Scenario, trial: Trial) -> Pass:
        """Pass through the script once. The first pass has no fault."""
        return _Pass(self, scenario, trial).play()


class _Pass(Hooks):
    def __init__(self, script: Script, scenario: Scenario, trial: Trial) -> None:
        self._script, self._scenario, self._trial, self._usual = script, scenario, trial, script.usual
        has_own_calls_failed = self._usual is not None and not self._usual.starts_runs
        self._agents_aim = Aim(() if has_own_calls_failed else scenario.faults, math.inf)
        self._scripts_aim = Aim(scenario.faults if has_own_calls_failed else (), math.inf)
        self._outage = next((each.tool for each in scenario.faults if each.moment == FOR_GOOD), None)
        self.setups = (trial.surroundings.orderly_starts,)
        self._began = trial.clock.now()
        self._endless_attempts = self._draining = self._failing_calls = self._failed_calls = 0
        self._left_in_flight: list[Call] = []
        self._error: BaseException | None = None
        self._tasks: list[Any] = []

    def has_started(self, task: asyncio.Task[Any]) -> None:
        """Keep it, since nobody else may look at how it ends."""
        self._tasks.append(task)

    def fault_for(self, call: Call) -> Fault | None:
        """Count a call and return its fault. Stop a retry that will never end."""
        is_scripts = call.origin.is_tests_own() or not self._trial.scope.runs
        aim = self._scripts_aim if is_scripts else self._agents_aim
        fault = aim.fault_for(call)
        attempts = aim.counts[None, call.spec.name]
        if fault is not None and call.spec.name == self._outage and self._is_endless(attempts):
            self._endless_attempts = self._endless_attempts or attempts
            (call.run or self._trial.scope).halt(HarborError(f"{self._outage} was called {attempts:,} times."))
        return fault

    async def keep_in_flight(self, call: Call) -> None:
        """Let all of a run's parallel calls begin, and let one that is to fail do so while the others are open."""
        self._failing_calls += call.fault is not None
        before = self._failed_calls
        await self._let_loop_drain()
        if call.fault is not None:
            self._failed_calls += 1
        elif self._failing_calls > before:
            await self._let_loop_drain()

    async def _let_loop_drain(self) -> None:
        """Yield until the only tasks that could run are those that wait here."""
        await next_turn()
        ready = getattr(asyncio._get_running_loop(), "_ready", ())
        self._draining += 1
        try:
            for _ in range(_MOST_TURNS):
                if len(ready) < self._draining:
                    return
                await next_turn()
        finally:
            self._draining -= 1

    def _is_endless(self, attempts: int) -> bool:
        if attempts < _MANY_ATTEMPTS or self._usual is None:
            return False
        usual = sum(each.call.spec.name == self._outage for each in self._usual.calls)
        has_taken_long = self._trial.clock.now() - self._began > _LONGEST_RETRYING_SECONDS
        return attempts >= usual * _ATTEMPTS_A_USUAL_CALL and (has_taken_long or attempts >= _TOO_MANY_ATTEMPTS)

    def settle_after(self, run: RunState) -> None:
        """Let a run's leftovers finish before the script asserts, noting which calls it had abandoned."""
        trial = self._trial
        with trial.clock.unobserved():
            trial.settle([run], 0)
            # A thread's call may only have lacked a core. One that is open even now had been left waiting.
            self._left_in_flight += [call for call in run.unfinished if call.is_open or call.spec.is_async]
            trial.settle([run], _AFTER_RUN_SECONDS)

    def play(self) -> Pass:
        trial, hang = self._trial, None
        trial.scope.hooks = self
        try:
            self._run_script()
            trial.settle(trial.scope.runs, 0)
            still_open = [seen.call for seen in self._agents_aim.seen if seen.call.is_open]
            trial.settle(trial.scope.runs, _AFTER_SCRIPT_SECONDS)
        except Hang as error:
            hang, still_open = str(error), []
        starts_runs = self._usual.starts_runs if self._usual else bool(trial.scope.runs)
        aim = self._agents_aim if starts_runs else self._scripts_aim
        if self._usual is None:
            background = {each.call.spec.name for each in aim.seen if each.call.outlasted_run or each.call.is_open}
            self._script.usual = _Usual(starts_runs, aim.seen, background)
        problem = self._judge(aim, hang, still_open)
        return Pass(
            self._scenario,
            problem and self._describe(*problem),
            has_happened=not aim.unreached(),
            runs=len(trial.scope.runs),
            calls=len(aim.seen),
            excused=sum(run.error is not None for run in trial.scope.runs),
            seen=aim.seen.copy(),
        )

    def _run_script(self) -> None:
        """Run it beside the runs' worker, and go on on their loop if it turns out to be async."""
        trial, origin = self._trial, self._trial.test_code()
        pending: list[Awaitable[object]] = []
        is_split = not self._script.is_inline and trial.surroundings.loop is None

        async def finish(awaitable: Awaitable[object]) -> None:
            with in_context_of(origin):
                await need_a_loop()
                _refuse_result(await awaitable)

        async def begin() -> None:
            with in_context_of(origin):
                result = self._script.function()
            if not inspect.isawaitable(result):
                _refuse_result(result)
            elif is_split:
                pending.append(result)
            else:
                await finish(result)

        context = trial.context.copy()
        if self._script.is_inline:
            self._error = _run_inline(Assignment(begin(), context, trial.setups), trial)
            return
        assignment = trial.start(begin(), context, trial.surroundings.loop, spare=True)
        trial.watch(assignment.done.is_set)
        if pending:
            assignment = trial.start(finish(pending[0]), context)
            trial.watch(assignment.done.is_set)
        self._error = assignment.crash

    def _judge(self, aim: Aim, hang: str | None, still_open: list[Call]) -> tuple[str, str] | None:
        """Return what the scenario did wrong, and the evidence."""
        trial, faults = self._trial, self._scenario.faults
        if self._endless_attempts:
            attempts = f"called {printable(str(self._outage))} {self._endless_attempts:,} times without giving up"
            return attempts, "Bound the retries. If they are meant to go on for ever, pass outages=False."
        if hang:
            return "hung", hang
        injected = [each.call.error for each in aim.seen if each.call.fault is not None]
        for error in (self._error, *(run.error for run in trial.scope.runs)):
            raise_if_it_ends_the_test(error)
        if self._error is not None:
            advice = f"\n\n{_MAY_GIVE_UP}" if self._error in injected else ""
            return "failed", trial.describe_error(self._error) + advice
        for run in trial.scope.runs:
            if run.error is not None and (run.fatal or not faults):
                return "had a run that failed", trial.describe_error(run.error)
            if run.error is not None and is_crash(run.error) and run.error not in injected:
                advice = "check=False lets a run give up, but this is a crash. To give up, raise another exception."
                return "had a run that crashed", f"{trial.describe_error(run.error)}\n\n{advice}"
        for task in self._tasks:
            if task._log_traceback and is_crash(lost := task.exception()) and lost not in injected:
                return "had a task that crashed, and that nobody awaited", trial.describe_error(lost)
        if names := self._abandoned_tools(still_open):
            return f"left {printable(names)} in flight", "Cancel and await, or wait for, every call that was started."
        if not faults and not aim.seen:
            return "made no recorded call", "So there is nothing to fail. Watch its tools, or register and call them."
        if not faults and (unfired := trial.scope.plan.unfired()):
            return f"planned a failure of {printable(unfired[0].tool)} that never fired", _MAY_NOT_FIRE
        return self._missing_call(aim)

    def _abandoned_tools(self, still_open: list[Call]) -> str:
        by_design = self._usual.background_tools if self._usual else None
        after_faults = [] if by_design is None else [c for c in self._left_in_flight if c.spec.name not in by_design]
        return ", ".join(dict.fromkeys(call.spec.name for call in (*after_faults, *still_open) if _does_work(call)))

    def _missing_call(self, aim: Aim) -> tuple[str, str] | None:
        """A call of the pass with no fault must recur, or its fault was never tried."""
        for fault in self._scenario.faults[:1]:
            usual = [each for each in self._usual.calls if each.call.spec.name == fault.tool] if self._usual else []
            is_runs_own = len(usual) >= fault.nth and not usual[fault.nth - 1].call.origin.is_shared()
            if fault in aim.unreached() and is_runs_own:
                return (
                    f"didn't make the {describe_call(fault.tool, fault.nth)} again, so it couldn't be failed",
                    "Something outlives a trial, such as a warm cache or an open circuit breaker. Reset it in the "
                    "scenario or in around=. To leave the tool out, list the others in tools=.",
                )
        return None

    def _describe(self, problem: str, evidence: str) -> Failure:
        events, faults = self._trial.events(), self._scenario.faults
        fired = [each for each in faults if each not in (*self._agents_aim.unreached(), *self._scripts_aim.unreached())]
        when = f" when the {'; then '.join(map(describe_fault, fired))}" if fired else ""
        headline = f"the scenario {problem}{when if faults else ' with no fault injected'}"
        return Failure("\n\n".join(filter(None, [headline, evidence, timeline(events)])), events)


def _run_inline(assignment: Assignment, trial: Trial) -> BaseException | None:
    try:
        with trial.clock.observed():
            assignment.run_inline()
    except BaseException as error:
        return error
    return None


def _refuse_result(result: Any) -> None:
    if inspect.isgenerator(result) or inspect.isasyncgen(result):
        raise TypeError("The scenario is a generator, so none of it ran. Remove its yield.")
    if result is False:
        raise TypeError("The scenario returned False, but what it returns is not checked. Assert instead.")


def _does_work(call: Call) -> bool:
    """Tell whether a call that nobody waits for can still have an effect that the agent doesn't know of."""
    was_held = call.fault is not None and call.fault.error_class is ErrorClass.SLOW
    is_unread_stream = call.items is not None
    return not (was_held or is_unread_stream or isinstance(call.error, asyncio.CancelledError))
