"""Plays a scenario again where time, chance or a quota may explain what it showed.

Visits first follow each other with no pause, so healthy code pays nothing and the clock stays near the truth. Only if
the agent then seems stuck, or keeps a row's faults from being reached, is ``within`` let pass between them. If it is
stuck even so, a control makes the same visits with no fault. What fails there too is a quota or a token that ran out.
"""

from collections.abc import Callable
from http import HTTPStatus
from typing import TypeAlias

from ..account.excuses import Excuse
from ..scenario.scenario import A, Family, Scenario
from ..schedule.working import status_of_run
from ..trial.faults import TRIES_FOR_A_RARE_CALL
from ..trial.findings import Finding, Outcome
from .played import PlayedRecovery, has_faults_in_a_row
from .rules.stuck import DROPPED, POISONED, STUCK, NothingIsStuck

_Outcome: TypeAlias = Outcome[PlayedRecovery]

CONTROL = Family("control")
_LONGEST_REAL_PAUSE = 5.0
_CONFIRMATIONS = 8  # A call that every usual visit has made is hardly missing by chance so often in a row.
_OUTLIVES_THE_AGENT = (
    "A new agent isn't well either, so the trouble is in a module or a store that outlives it. If that is a quota "
    "which has run out, reset it in around=."
)


def pause_for(within: float, is_virtual: bool) -> float:
    """Return how long to wait for the agent to get well. If that is not at all, a failure says so."""
    if is_virtual or within <= _LONGEST_REAL_PAUSE:
        return within
    return 0


def _has_met_a_fault(played: PlayedRecovery) -> bool:
    return bool(played.faulted_turns)


class Waiting:
    """``play`` plays a scenario once."""

    def __init__(self, play: Callable[[Scenario], _Outcome], rule: NothingIsStuck, pause: float) -> None:
        self.play = play
        self.pause = pause
        self._rule = rule

    def play_patiently(self, scenario: Scenario) -> _Outcome:
        """Return the outcome by which a scenario with faults is to be judged."""
        outcome = self.play_until_reached(scenario)
        if not outcome.played.faulted_turns or len(_troubles(outcome)) < len(outcome.unexcused):
            return outcome
        is_held_off = has_faults_in_a_row(scenario.faults) and not outcome.has_happened
        if self.pause and (_troubles(outcome) or is_held_off):
            first, *later = scenario.steps
            steps = (first, *(step._replace(delay=self.pause) for step in later))
            paused = self.play_until_reached(scenario._replace(steps=steps))
            if not paused.played.faulted_turns and not paused.unexcused:
                self._judge_unrepeatable(outcome, paused)
                return outcome
            if _troubles(outcome) and not paused.unexcused:
                self._rule.account.excuse(Excuse.WELL_IN_TIME)
            outcome = paused
        if _has_only_dropped_a_call(outcome):
            outcome = self.replay_without(_troubles, outcome) or outcome
        if _troubles(outcome):
            self._compare_with_control(outcome)
        if Excuse.FAILS_ANYWAY in outcome.excuses and has_faults_in_a_row(scenario.faults) and scenario.lengths:
            # The row's visits left early, and it may be the open conversations that the service minds.
            return self.play_patiently(scenario._replace(lengths=()))
        return outcome

    def play_until_reached(
        self, scenario: Scenario, is_reached: Callable[[PlayedRecovery], bool] = _has_met_a_fault
    ) -> _Outcome:
        """Play a scenario again while its call isn't made: it may be rare, or a module's breaker may be open."""
        outcome = self.play(scenario)
        for attempt in range(TRIES_FOR_A_RARE_CALL):
            if is_reached(outcome.played) or outcome.unexcused:
                break
            if not self._rule.account.has_time_for(scenario.family.name):
                break
            first, *later = scenario.steps
            if attempt == 1:
                first = first._replace(delay=self.pause)
            outcome = self.play(scenario._replace(steps=(first, *later)))
        return outcome

    def replay_without(self, has_trouble: Callable[[_Outcome], object], outcome: _Outcome) -> _Outcome | None:
        """Return a replay of a scenario that lacks its trouble, if one comes soon. A call may be missing by chance."""
        for _ in range(_CONFIRMATIONS):
            again = self.play(outcome.played.trial.scenario)
            if again.played.faulted_turns and not has_trouble(again):
                return again
        return None

    def _compare_with_control(self, outcome: _Outcome) -> None:
        played = outcome.played
        # A visit that a fault cut short leaves as early, in case a conversation that is left open uses something up.
        lengths = dict(played.trial.scenario.lengths)
        for turn in played.faulted_turns:
            lengths[turn.visit] = played.turns_of(turn.visit)[-1].number
        control = self.play(Scenario(CONTROL, played.scenario.cast, played.scenario.steps, (), (*lengths.items(),)))
        in_control = {_what_and_where(finding, control) for finding in _troubles(control)}
        for finding in _troubles(outcome):
            if _what_and_where(finding, outcome) in in_control:
                self._excuse_unless_it_lasts(finding, control, Excuse.FAILS_ANYWAY)

    def _judge_unrepeatable(self, outcome: _Outcome, later: _Outcome) -> None:
        """The fault can't be reached again, so no pause can be tried. The later trial still shows how things are."""
        for finding in _troubles(outcome):
            self._excuse_unless_it_lasts(finding, later, Excuse.NOT_REPEATABLE)

    def _excuse_unless_it_lasts(self, finding: Finding, later: _Outcome, excuse: Excuse) -> None:
        """If even a new agent's first visit is in trouble, no later scenario could show anything."""
        is_limited = any(status_of_run(turn.run) == HTTPStatus.TOO_MANY_REQUESTS for turn in later.played.turns_of(A))
        if is_limited or self._rule.trouble_in(later.played, A) is None:
            finding.excuse = excuse
            self._rule.account.excuse(excuse)
        else:
            finding.failure = finding.failure._replace(text=f"{finding.failure.text}\n{_OUTLIVES_THE_AGENT}")


def _troubles(outcome: _Outcome) -> list[Finding]:
    return [finding for finding in outcome.unexcused if finding.kind in (STUCK, POISONED, DROPPED)]


def _has_only_dropped_a_call(outcome: _Outcome) -> bool:
    return {finding.kind for finding in outcome.unexcused} == {DROPPED}


def _what_and_where(finding: Finding, outcome: _Outcome) -> tuple[str, str]:
    who = finding.parties[0]
    assert who is not None
    return finding.kind, outcome.played.letters[who]
