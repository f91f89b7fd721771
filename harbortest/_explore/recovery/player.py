"""Plays one trial of ``assertRecovers``. Visits follow each other, and a fault lasts for one turn."""

import asyncio
import math
from collections.abc import Callable
from typing import Any

from typing_extensions import override

from ..._context.replies import is_after_the_reply
from ..._errors import HarborError
from ..._tools.call import Call
from ..._tools.failures import ErrorClass
from ..._tools.faults import Fault
from ..scenario.scenario import Resend, Scenario, Stop
from ..schedule.agent import AgentUnderTest
from ..schedule.baton import Baton, VisitState
from ..schedule.player import Player
from ..schedule.visitor import Visitor
from ..schedule.working import has_failed
from ..trial.in_flight import ParallelCalls, calls_left_open
from ..trial.outages import is_endless
from ..trial.trial import Trial
from .played import PlayedRecovery, has_faults_in_a_row
from .usual import Usual

_AFTER_A_FAULT_SECONDS = 30.0  # As long as any turn's work is waited for: enough for a retry in the background.
_PATIENT_TURNS = 50  # A conversation gets so many more turns than usual, then ``within`` seconds, then as many again.


class _Baton(Baton):
    """Visits are never paused here. It only stops a retry that will never end, and keeps what the rules need."""

    stops_at_awaits = False
    played: PlayedRecovery
    usual: Usual

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.attempts = 0
        """How many calls of the latest turn have been given a fault."""
        self._first_attempt_at = 0.0
        self._parallel_calls = ParallelCalls()

    @override
    def give(self, visit: VisitState, until: Stop | None) -> None:
        self.attempts = 0
        super().give(visit, until)

    @override
    def close(self, visit: VisitState) -> None:
        super().close(visit)
        self.running = visit  # What is done before the next visit begins is still for this one.

    @override
    def fault_for(self, call: Call) -> Fault | None:
        fault = super().fault_for(call)
        if fault is not None:
            self._count_attempt(call)
            if is_after_the_reply.get():
                self.played.made_after_the_reply.add(call)
            if fault.after_items and fault.error_class is ErrorClass.TRANSIENT:
                # Other errors come after one item. But a provider's first items hold no text for a client to see.
                fault.after_items = max(self.usual.stream_lengths.get(call.spec.name, 0) // 2, 1)
        return fault

    def _count_attempt(self, call: Call) -> None:
        trial = self.played.trial
        if not self.attempts:
            self._first_attempt_at = trial.clock.now()
        self.attempts += 1
        waiting = trial.scope.active_runs  # A queue may retry for ever, as long as no caller waits for that.
        seconds = trial.clock.now() - self._first_attempt_at
        if waiting and is_endless(self.attempts, self.usual.calls_in_a_visit, seconds):
            self.played.endless_attempts = self.played.endless_attempts or self.attempts
            (call.run or trial.scope).abort(HarborError(f"{call.spec.name} was called {self.attempts:,} times."))

    @override
    def has_started(self, task: asyncio.Task[Any]) -> None:
        self.played.crash_watch.tasks.append(task)

    @override
    async def keep_in_flight(self, call: Call) -> None:
        await self._parallel_calls.keep_in_flight(call)


class _Visitor(Visitor):
    """Sends a turn once more if a fault has made it fail. Otherwise nobody would read the thread that it damaged."""

    _baton: _Baton

    @override
    async def take_turn(self, agent: Callable[[Any], Any], input: Any) -> bool:
        goes_on = await super().take_turn(agent, input)
        if self._baton.attempts:
            _forget_cancellation()
        if self.extra_turns >= 2 * _PATIENT_TURNS:
            self._baton.played.endless_visit = self.visit
            return False
        is_planned = self.planned_resend is not None
        if self.runs[-1].fatal or not (is_planned or self._has_failed_in_a_conversation()):
            return goes_on
        if not await self._wait_for_next_turn():
            return False
        if self._length is not None:
            self._length += 1
        goes_on = await super().take_turn(agent, input)
        self._baton.played.sent_again.add(self.runs[-1])
        if is_planned:  # Even if the repeat raised, the next request may show that the conversation is open.
            return len(self.runs) != self._length and not self.runs[-1].fatal
        return goes_on

    @property
    def planned_resend(self) -> Resend | None:
        """The scenario's, if it is for the turn that has just ended."""
        resend = self._trial.scenario.resend
        if resend is not None and (resend.visit, resend.turn) == (self.visit, len(self.runs)):
            return resend
        return None

    @property
    def extra_turns(self) -> int:
        """How many more turns it has had than the longest visit with no fault."""
        if not self._trial.scenario.faults:
            return 0
        return len(self.runs) - self._baton.usual.most_turns

    def _has_failed_in_a_conversation(self) -> bool:
        if not self._agent.is_conversation or has_faults_in_a_row(self._trial.scenario.faults):
            return False
        return bool(self._baton.attempts) and has_failed(self.runs[-1])


def _forget_cancellation() -> None:
    """A server's next request has a task of its own, which nobody has cancelled."""
    if asyncio._get_running_loop() is not None and (task := asyncio.current_task()) is not None:
        while task.cancelling():
            task.uncancel()


class RecoveryPlayer(Player):
    """The director of one trial."""

    played_class = PlayedRecovery
    baton_class = _Baton
    visitor_class = _Visitor
    longest_outage = math.inf
    _baton: _Baton
    _played: PlayedRecovery

    def __init__(self, scenario: Scenario, trial: Trial, agent: AgentUnderTest, usual: Usual, pause: float) -> None:
        super().__init__(scenario, trial, agent)
        self._baton.played = self._played
        self._baton.usual = usual
        self._pause = pause

    @override
    def play(self) -> PlayedRecovery:
        with self._played.crash_watch:
            super().play()
        return self._played

    @override
    def after_turn(self, visitor: Visitor) -> None:
        """Let the turn's work end while the visit still has the baton, and then lift its fault."""
        if not visitor.runs:
            return
        trial = self._trial
        run = visitor.runs[-1]
        if run not in self._played.left_open:
            self._played.left_open[run] = calls_left_open(trial, run)
        self._wait_for_background_calls(visitor)
        if self._baton.attempts:
            run.release_slow_calls()
            trial.settle(visitor.runs, _AFTER_A_FAULT_SECONDS)
            self._played.faults.lift(visitor.visit)
            self._baton.attempts = 0
        assert isinstance(visitor, _Visitor)
        if seconds := self._pause_after_turn(visitor):
            trial.let_time_pass(seconds)

    def _wait_for_background_calls(self, visitor: Visitor) -> None:
        """A call that is to fail must do so before the next turn, or that turn would show nothing of the recovery."""
        has_ended = visitor.assignment.done.is_set()
        if has_ended or self._has_fault_to_come(visitor):
            self._agent.between_turns.wait(self._trial, visitor.runs, _never)
        if has_ended and self._has_fault_to_come(visitor):  # Its worker may wake only every few seconds.
            self._trial.settle(visitor.runs, _AFTER_A_FAULT_SECONDS, lambda: not self._has_fault_to_come(visitor))

    def _pause_after_turn(self, visitor: _Visitor) -> float:
        if visitor.planned_resend is not None:
            return visitor.planned_resend.delay
        if visitor.extra_turns == _PATIENT_TURNS:
            return self._pause  # A client that polls would have let it pass between its requests.
        return 0

    def _has_fault_to_come(self, visitor: Visitor) -> bool:
        return any(fault.visit == visitor.visit for fault in self._played.faults.unreached())

    @override
    def should_end_early(self) -> bool:
        """Later visits show nothing if the first fault was never reached, or if a run had to be stopped."""
        faults = self._plan.faults
        if faults and faults[0].visit in self._visitors and not self._played.faults.has_reached(faults[0]):
            return True
        if self._played.was_given_up or self._played.endless_visit is not None:
            return True
        if not faults or not self._visitors:
            return False  # A budget cuts neither a trial with no fault nor a first visit.
        return super().should_end_early()


def _never() -> bool:
    return False
