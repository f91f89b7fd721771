"""Plays the steps of one isolation scenario on a new agent. It records what happened, and judges nothing."""

from collections import Counter
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Any

from .._context.real import real
from .._context.run import RunState
from .._errors import InvalidAgentError
from .._identity import Identity
from .._run.lifecycle import as_agent
from .._waiting.clock import Watcher
from .aim import Aim
from .baton import Baton
from .fixtures import enter
from .scenario import BETWEEN_LINES, BORROWED_IDS, LATE, LOOKALIKE_IDS, Scenario, Step, Visit
from .tracing import LineStops
from .trial import Hang, Trial
from .visitor import Subject, Visitor
from .watchers import Duration, Turn

_LONGEST_OUTAGE = 10  # Calls: enough to use up most retry policies, and the others still get to finish.
_SETTLING_SECONDS = 3600.0
_AFTER_RELEASE_SECONDS = 60.0


class _WorkerKilled(Exception):
    """An injected fault has ended a shared worker, and a caller now waits for it in vain."""


class Meeting:
    """One trial of ``assertIsolated``. ``alone`` is how long a visit takes with nobody else there."""

    def __init__(
        self, scenario: Scenario, trial: Trial, subject: Subject, callers: Callable[[int], Identity], alone: Duration
    ) -> None:
        self.scenario, self.trial = scenario, trial
        self.aim = Aim(scenario.faults, _LONGEST_OUTAGE)
        self.baton = Baton(
            self.aim, subject.user_code, trial.surroundings.orderly_starts, at_lines=scenario.family == BETWEEN_LINES
        )
        trial.has_open_calls = self.aim.has_open_calls
        self.visitors: dict[Visit, Visitor] = {}
        self.agent: Any = None
        self.hang: str | None = None
        self.is_deadlocked = False
        self.played: list[Step] = []
        """The steps that were taken, each with the stop at which it really ended."""
        self.events_after: list[int] = []
        """How many events there were after each of them."""
        self.began_at: list[float] = []
        """When each began, on the clock."""
        self.longest_visit = Duration()
        self._subject, self._callers, self._alone = subject, callers, alone
        self._pauses_left = Counter(step.visit for step in scenario.steps if step.until)
        self._to_finish: list[Visitor] = []
        self._late_runs: list[RunState] = []

    def play(self) -> None:
        """Build the agent, take the steps, and let every visit and what it left behind finish."""
        try:
            self.agent = self.trial.hold(self._build)
            self.trial.scope.hooks, self._shared_context = self.baton, self.trial.context.copy()
            self._take_steps()
            self._finish_open_visits()
            for run in self.trial.scope.runs:
                run.release_holds()
            self.trial.settle(self.trial.scope.runs, _SETTLING_SECONDS)
        except Hang as hang:
            self.hang, self.is_deadlocked = str(hang), hang.is_deadlock
        except _WorkerKilled:
            self.trial.give_up()
        finally:
            for visitor in self.visitors.values():
                self.baton.close(visitor)

    def has_happened(self) -> bool:
        """Tell whether the code reached every stop and call that the scenario names."""
        return not self.aim.unreached() and all(
            visit in self.visitors and self.visitors[visit].has_passed(until)
            for visit, until, *_ in self.scenario.steps
            if until is not None and until.nth
        )

    def has_anyone_waited(self) -> bool:
        """Tell whether one caller had to queue behind another."""
        return any(visitor.has_waited for visitor in self.visitors.values())

    async def _build(self, stack: AsyncExitStack) -> Callable[[Any], Any]:
        agent = await enter(stack, self._subject.make_agent(), may_be_agent=True)
        if agent is None:
            raise InvalidAgentError("make_agent returned None. It must return the agent, a callable of one argument.")
        function = as_agent(agent)
        self._subject.user_code.add_package_of(function)
        return function

    def _take_steps(self) -> None:
        for step in self.scenario.steps:
            visitor = self.visitors.get(step.visit)
            self._pauses_left[step.visit] -= step.until is not None
            if visitor is not None and not visitor.is_open:
                if step.until is not None and step.until.nth:
                    return  # What follows was meant for this pause.
            elif visitor is None and step.until is None and not self._let_waiting_finish():
                continue  # It would only join the queue.
            else:
                self._take(step, visitor or self._admit(step.visit))

    def _let_waiting_finish(self) -> bool:
        """Give another turn to the visits that should have ended but had to wait. Tell whether they now have."""
        for visitor in self._to_finish.copy():
            self._take(Step(visitor.visit), visitor)
        return not self._to_finish or self._pauses_left.total() <= 0

    def _finish_open_visits(self) -> None:
        while open_visitors := [visitor for visitor in self.visitors.values() if visitor.is_open]:
            for visitor in open_visitors:
                self._take(Step(visitor.visit), visitor)

    def _admit(self, visit: Visit) -> Visitor:
        scenario, subject = self.scenario, self._subject
        visitor = Visitor(visit, self._callers(visit.caller), subject, self.trial, self.baton)
        if scenario.family == BORROWED_IDS and self.visitors:
            visitor.lender = next(iter(self.visitors.values()))
        visitor.may_refuse = scenario.family == LOOKALIKE_IDS or visitor.lender is not None
        is_probe = len(scenario.steps) == 1
        if scenario.family == BETWEEN_LINES and (is_probe or any(s.visit == visit and s.until for s in scenario.steps)):
            visitor.tracer = LineStops(
                self.baton,
                subject.user_code,
                lambda: visitor.is_open and (is_probe or visitor.target is not None or self._pauses_left[visit] > 0),
            )
        self.visitors[visit] = visitor
        return visitor

    def _start(self, visitor: Visitor) -> None:
        """Callers who follow each other share a context, as they do under a server that never resets one."""
        trial, is_async = self.trial, self._subject.is_async
        others = (each for each in self.visitors.values() if each is not visitor)
        overlaps = any(not each.assignment.done.is_set() for each in others)
        context = trial.context.copy() if overlaps else self._shared_context
        worker = None if is_async is False else trial.loop_worker
        spare = is_async is False and trial.loop_worker is not None  # A pause there would stop the fixtures' loop.
        visitor.assignment = trial.start(visitor.converse(self.agent), context, worker, hooks=self.baton, spare=spare)
        if is_async:
            trial.loop_worker = visitor.assignment.worker

    def _take(self, step: Step, visitor: Visitor) -> None:
        trial, is_new = self.trial, not hasattr(visitor, "assignment")
        if step.until is not None and visitor.has_passed(step.until):
            return
        if step.delay:
            self._let_pass(step.delay)
        began = Duration(trial.clock.now(), real.monotonic())
        self.played.append(step._replace(until=None))
        self.began_at.append(began.seconds)
        if step.cancels and visitor.runs:
            visitor.runs[-1].cancel()
        self.baton.give(visitor, step.until)
        if is_new:
            self._start(visitor)
        try:
            self._watch(visitor)
        finally:
            self.events_after.append(len(trial.log))
        self.played[-1] = step._replace(until=visitor.paused_at)
        took = Duration(trial.clock.now() - began.seconds, real.monotonic() - began.real_seconds)
        self.longest_visit = Duration(*map(max, self.longest_visit, took))
        if visitor in self._to_finish:
            self._to_finish.remove(visitor)
        if visitor.is_open and step.until is None:
            self._to_finish.append(visitor)
        self._release_slow_calls(visitor)

    def _watch(self, visitor: Visitor) -> None:
        """Wait until a visit is paused, has to wait for another, or has ended and its leftovers have stalled."""
        trial, done = self.trial, visitor.assignment.done

        def is_paused() -> bool:
            return visitor.paused_at is not None

        def is_other_paused() -> bool:
            return any(each.gates for each in self.visitors.values() if each is not visitor)

        turn = Turn(trial.clock, trial.surroundings.patience_for_turns, self._alone, is_other_paused)

        def should_leave(is_stalled: bool) -> bool:
            if is_stalled and not is_other_paused() and self._has_faulted_shared_work():
                raise _WorkerKilled
            return turn.should_leave(is_stalled)

        if not trial.watch(lambda: is_paused() or done.is_set(), turn.watcher, should_leave):
            visitor.has_waited = True
            self.baton.holder = None
            return
        visitor.has_waited |= turn.was_held_up()
        if not is_paused():
            visitor.assignment.raise_crash()
            trial.settle(visitor.runs, 0, is_paused)
            if not is_paused():
                self.baton.close(visitor)

    def _has_faulted_shared_work(self) -> bool:
        calls = (seen.call for seen in self.aim.seen if seen.call.fault is not None and seen.call.fault.raises)
        is_hit = any(call.run is None or call.origin.is_shared() or _is_in_dead_helper(call) for call in calls)
        return is_hit and not self.trial.clock.may_outsider_answer()

    def _release_slow_calls(self, visitor: Visitor) -> None:
        """Release the calls that have outlasted their run: at once, or for a late fault after the next step."""
        due, self._late_runs = self._late_runs, []
        held = [run for run in visitor.runs if run.is_finished and any(hold.is_waiting for hold in run.holds)]
        is_late = any(fault.visit == visitor.visit and fault.moment == LATE for fault in self.scenario.faults)
        (self._late_runs if is_late else due).extend(held)
        for run in due:
            run.release_holds()
        if due:
            self.trial.settle(due, _AFTER_RELEASE_SECONDS)

    def _let_pass(self, seconds: float) -> None:
        """Let time pass with every visit paused."""
        clock = self.trial.clock
        end = clock.now() + seconds

        def make_watcher() -> Watcher:
            return Watcher(lambda wait, *_: wait.deadline <= end)

        self.trial.watch(lambda: clock.now() >= end, make_watcher, lambda is_stalled: is_stalled and clock.skips)
        clock.skip(end - clock.now())


def _is_in_dead_helper(call: Any) -> bool:
    """Tell whether a call was made by a thread or task that its run started and that has since ended."""
    helpers = [reference() for origin, reference in call.run.helpers if origin is call.origin and origin.parent]
    return bool(helpers) and not any(helper in call.run.live_helpers() for helper in helpers)
