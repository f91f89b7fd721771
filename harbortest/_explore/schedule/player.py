"""Plays the steps of one scenario on a new agent. It records what happened, and judges nothing."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from ..._context.run import RunState
from ..._patches.real import real
from ..._tools.call import Call
from ..scenario.scenario import LATE, Scenario, Step, Visit
from ..trial.trial import Hang, Trial
from ..trial.waits import Duration, UntilBlocked
from .agent import AgentUnderTest
from .async_mocks import pausing_at_async_mocks
from .baton import Baton
from .lines import LineStops
from .played import PlayedVisits
from .visitor import Visitor

_AFTER_RELEASE_SECONDS = 60.0  # What sleeps for longer goes on at the trial's end.


class _WorkerKilled(Exception):
    """An injected fault has ended a shared worker, and a caller now waits for it in vain."""


class _UntilBlockedOrAbandoned(UntilBlocked):
    """Also notices a caller who waits for a worker that is no more."""

    def __init__(self, played: PlayedVisits, alone: Duration, is_other_paused: Callable[[], bool]) -> None:
        super().__init__(played.trial.clock, played.trial.settings.patience, alone, is_other_paused)
        self._faults = played.faults

    def should_leave(self, is_stalled: bool) -> bool:
        if is_stalled and not self._is_other_paused() and self._has_fault_hit_shared_work():
            raise _WorkerKilled
        return super().should_leave(is_stalled)

    def _has_fault_hit_shared_work(self) -> bool:
        calls = [call for call in self._faults.failed_calls() if call.fault and call.fault.raises]
        is_hit = any(call.run is None or call.origin.is_shared() or _is_in_dead_helper(call) for call in calls)
        return is_hit and not self._clock.may_outsider_answer()


class Player:
    """The director of one trial in which callers visit an agent. A check may give it parts of its own."""

    played_class = PlayedVisits
    baton_class: type[Baton] = Baton
    visitor_class: type[Visitor] = Visitor
    longest_outage: float = 10
    """In calls: enough to use up most retry policies, and the others still get to finish."""

    def __init__(self, scenario: Scenario, trial: Trial, agent: AgentUnderTest) -> None:
        self._plan = scenario
        self._trial = trial
        self._agent = agent
        self._callers = scenario.cast.make_callers()
        self._played = self.played_class(trial, trial.schedule_faults(scenario.faults, self.longest_outage))
        self._visitors = self._played.visitors
        self._baton = self.baton_class(
            self._played.faults, agent.user_code, trial.settings.start_order, scenario.family
        )
        self._pauses_left = Counter(step.visit for step in scenario.steps if step.until)
        self._blocked: list[Visitor] = []
        """The visits that were to run to their end, but had to wait for a paused one."""
        self._late_runs: list[RunState] = []

    def play(self) -> PlayedVisits:
        """Build the agent, take the steps, and let every visit and what it left behind finish."""
        trial = self._trial
        try:
            with pausing_at_async_mocks:
                self._played.agent = trial.enter_fixture(self._agent.build)
                self._shared_context = trial.context.copy()
                trial.scope.hooks = self._baton
                self._take_steps()
                self._finish_open_visits()
                for run in trial.scope.runs:
                    run.release_slow_calls()
                trial.settle_at_the_end()
        except Hang as hang:
            self._played.hang = hang
        except _WorkerKilled:
            self._played.has_lost_a_worker = True
            trial.give_up()
        finally:
            for visitor in self._visitors.values():
                self._baton.close(visitor)
                visitor.begin_next_turn()
        self._played.events = trial.events()
        return self._played

    def _take_steps(self) -> None:
        for step in self._plan.steps:
            if step.until is not None:
                self._pauses_left[step.visit] -= 1
            visitor = self._visitors.get(step.visit)
            if visitor is None:
                if self.should_end_early():
                    return
                if step.until is not None or self._let_blocked_visits_finish():
                    self._take(step, self._admit(step.visit))
                # Otherwise it would only join the queue, where one visit already stands for it.
            elif visitor.is_open:
                self._take(step, visitor)
            elif step.until is not None and step.until.is_named:
                return  # What follows was meant for this pause. The stop shows as unreached.

    def should_end_early(self) -> bool:
        """Tell whether to leave out the visits that have not begun."""
        if not self._played.taken:
            return False  # Time may run out while the agent is built, and the rules need something to judge.
        return self._trial.may_be_cut and not self._trial.account.has_time_for(self._plan.family.name)

    def _let_blocked_visits_finish(self) -> bool:
        """Give the baton again to the visits that had to wait. Tell whether a new visit could now get anywhere."""
        for visitor in self._blocked.copy():
            self._take(Step(visitor.visit), visitor)
        return not self._blocked or self._pauses_left.total() <= 0

    def _finish_open_visits(self) -> None:
        while open_visitors := [visitor for visitor in self._visitors.values() if visitor.is_open]:
            for visitor in open_visitors:
                self._take(Step(visitor.visit), visitor)

    def _admit(self, visit: Visit) -> Visitor:
        family = self._plan.family
        visitor = self.visitor_class(visit, self._callers(visit.caller), self._agent, self._trial, self._baton)
        is_ever_paused = any(step.visit == visit and step.until for step in self._plan.steps)
        if family.stops_at_lines and (is_ever_paused or self._is_listing_lines):
            visitor.tracer = LineStops(self._baton, self._agent.user_code, partial(self._needs_lines, visitor))
        self._visitors[visit] = visitor
        return visitor

    @property
    def _is_listing_lines(self) -> bool:
        """Whether the scenario is one whole visit, which is how a family learns the agent's lines."""
        return len(self._plan.steps) == 1

    def _needs_lines(self, visitor: Visitor) -> bool:
        has_pause_to_come = visitor.target is not None or self._pauses_left[visitor.visit] > 0
        return visitor.is_open and (has_pause_to_come or self._is_listing_lines)

    def _start(self, visitor: Visitor) -> None:
        """Callers who follow each other share a context, as they do under a server that never resets one."""
        trial = self._trial
        context = self._shared_context
        if any(not other.assignment.done.is_set() for other in self._others(visitor)):
            context = trial.context.copy()
        conversation = visitor.converse(self._played.agent)
        if self._agent.is_async is False:
            # A pause on the worker that has the fixtures' loop would stop that loop too.
            spare = trial.loop_worker is not None
            visitor.assignment = trial.start(conversation, context, hooks=self._baton, spare=spare)
        else:
            visitor.assignment = trial.start(conversation, context, trial.loop_worker, hooks=self._baton)
        if self._agent.is_async:
            trial.loop_worker = visitor.assignment.worker

    def _others(self, visitor: Visitor) -> list[Visitor]:
        return [each for each in self._visitors.values() if each is not visitor]

    def _take(self, step: Step, visitor: Visitor) -> None:
        trial = self._trial
        if step.until is not None and visitor.has_reached(step.until):
            return  # It passed that stop while another of its threads was the one that paused.
        if step.delay:
            trial.let_time_pass(step.delay)
        began = Duration(trial.clock.now(), real.monotonic())
        self._played.begin_step(step, began.seconds)
        if step.cancels and visitor.runs:
            visitor.runs[-1].cancel()
        self._baton.give(visitor, step.until)
        self._note_pauses()
        if not hasattr(visitor, "assignment"):
            self._start(visitor)
        try:
            self._wait_for(visitor)
        finally:
            took = Duration(trial.clock.now() - began.seconds, real.monotonic() - began.real_seconds)
            self._played.end_step(visitor.paused_at, took)
        self._note_pauses()
        if visitor in self._blocked:
            self._blocked.remove(visitor)
        if visitor.is_open and step.until is None:
            self._blocked.append(visitor)
        self._release_slow_calls(visitor)

    def _note_pauses(self) -> None:
        self._trial.has_paused_caller = any(visitor.paused_at for visitor in self._visitors.values())

    def _wait_for(self, visitor: Visitor) -> None:
        """Wait until a visit is paused, has to wait for another, or has ended and its leftovers have stalled."""

        def is_paused() -> bool:
            return visitor.paused_at is not None

        while True:
            if not self._wait_for_turn_to_end(visitor):
                break
            if is_paused():
                return
            self.after_turn(visitor)
            if visitor.assignment.done.is_set():
                visitor.assignment.raise_crash()
                self._trial.settle(visitor.runs, 0, is_paused)
                if not is_paused():
                    self._baton.close(visitor)
                return
            self._agent.between_turns.wait(self._trial, visitor.runs, is_paused)
            if is_paused():
                return
            if self._trial.has_paused_caller and self._agent.between_turns.has_unfinished_work(visitor.runs):
                break  # That work is queued behind the other caller's.
            visitor.begin_next_turn()
        visitor.has_waited = True
        self._baton.running = None

    def after_turn(self, visitor: Visitor) -> None:
        """Learn that a turn has ended. Its visit still has the baton, and what the turn left may be at work."""

    def _wait_for_turn_to_end(self, visitor: Visitor) -> bool:
        """Wait until a visit is paused or its turn is over. Return false if it is blocked by a paused one."""
        others = self._others(visitor)

        def is_other_paused() -> bool:
            return any(other.gates for other in others)

        def is_over() -> bool:
            return visitor.paused_at is not None or visitor.is_between_turns or visitor.assignment.done.is_set()

        policy = _UntilBlockedOrAbandoned(self._played, self._agent.visit_alone, is_other_paused)
        if not self._trial.wait_until(is_over, policy):
            return False
        visitor.has_waited |= policy.was_held_up()
        return True

    def _release_slow_calls(self, visitor: Visitor) -> None:
        """Release the calls that have outlasted their run: at once, or for a late fault after the next step."""
        due = self._late_runs
        self._late_runs = []
        held = [run for run in visitor.runs if run.is_finished and any(hold.is_waiting for hold in run.slow_calls)]
        if any(fault.visit == visitor.visit and fault.moment == LATE for fault in self._plan.faults):
            self._late_runs = held
        else:
            due += held
        for run in due:
            run.release_slow_calls()
        if due:
            self._trial.settle(due, _AFTER_RELEASE_SECONDS)


def _is_in_dead_helper(call: Call) -> bool:
    """Tell whether a call was made by a thread or task that its run started and that has since ended."""
    if call.run is None or call.origin.parent is None:
        return False
    helpers = [reference() for origin, reference in call.run.background_work if origin is call.origin]
    return bool(helpers) and not any(helper in call.run.live_background_work() for helper in helpers)
