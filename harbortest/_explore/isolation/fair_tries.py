"""Plays a scenario again where the way in which the search is run, and not the agent, may have made a run fail.

Under a budget, scenarios with faults are mixed with the others, so a circuit breaker in a module may still be open
when one with no fault begins. A lone caller then comes until it has closed.

Most visits leave before the end of a long conversation. A service may mind that, as one does that has a few seats and
frees each at the goodbye. Once whole conversations have worked where short ones didn't, all are played whole. But a
failure that also needs an overlap is a race, which a whole conversation may hide by deleting what it has made.
"""

from collections.abc import Callable

from ..account.account import Account
from ..scenario.scenario import A, Scenario, Step
from ..schedule.played import PlayedVisits
from ..schedule.working import has_failed
from ..trial.findings import Outcome
from .families.in_turn import IN_TURN
from .rules.conversations import CONVERSATION
from .rules.losses import LOST
from .rules.recovering import WAITS

_Outcome = Outcome[PlayedVisits]
_Play = Callable[[Scenario], _Outcome]
_AFTER_A_REFUSAL = (LOST, CONVERSATION)


class FairTries:
    """``alone`` is a trial in which a caller was alone. ``play_aside`` plays a scenario outside the search."""

    def __init__(self, alone: PlayedVisits, play_aside: _Play, account: Account) -> None:
        self._alone = alone
        self._play_aside = play_aside
        self._account = account
        self._follows_a_fault = False
        self._needs_whole_conversations = False

    def play(self, scenario: Scenario, play: _Play) -> _Outcome:
        """Return the outcome by which a scenario is to be judged."""
        if self._needs_whole_conversations:
            scenario = scenario._replace(lengths=())
        outcome = play(scenario)
        if not scenario.is_faultless:
            self._follows_a_fault = True
            return outcome
        if self._follows_a_fault and self._seems_out_of_service(outcome):
            waited = self._wait_for_service()
            if waited is not None and (waited or outcome.unexcused):
                outcome = play(scenario)
        self._follows_a_fault = False
        if scenario.lengths and outcome.unexcused and _has_only_failed_runs(outcome):
            whole = play(scenario._replace(lengths=()))
            was_cut = len(whole.played.visitors) < len(outcome.played.visitors)
            if not was_cut and not _fail_alike(whole, outcome) and self._fails_with_no_overlap(scenario, outcome):
                self._needs_whole_conversations = True
                self._account.note("A visit that left early made a run fail, so the later scenarios play every turn.")
                return whole
        return outcome

    def _fails_with_no_overlap(self, scenario: Scenario, outcome: _Outcome) -> bool:
        """Play the same visits in turn. A paused visit has kept its seat too, so then all of them leave early."""
        if not scenario.has_overlap:
            return True
        in_turn = scenario._replace(steps=tuple(map(Step, scenario.visits)))
        shortest = min(turns for _, turns in scenario.lengths)
        all_early = in_turn._replace(lengths=tuple((visit, shortest) for visit in scenario.visits))
        return any(_fail_alike(self._play_aside(each), outcome) for each in (in_turn, all_early))

    def _seems_out_of_service(self, outcome: _Outcome) -> bool:
        """A breaker may also answer with an apology, and then only the missing calls show that it is open."""
        if not _has_only_failed_runs(outcome):
            return False
        has_no_calls = bool(self._alone.faults.seen) and not outcome.played.faults.seen
        return has_no_calls or bool(outcome.unexcused) or any(map(has_failed, outcome.played.trial.scope.runs))

    def _wait_for_service(self) -> float | None:
        """Return the wait after which a lone caller is served, or ``None`` if they never are."""
        waits = [0.0]
        if self._alone.trial.is_virtual:
            waits += WAITS
        for seconds in waits:
            lone_visit = Scenario(IN_TURN, self._alone.scenario.cast, (Step(A, delay=seconds),))
            outcome = self._play_aside(lone_visit)
            if not outcome.unexcused and not self._seems_out_of_service(outcome):
                return seconds
        return None


def _has_only_failed_runs(outcome: _Outcome) -> bool:
    """Tell whether all that was found is what any refusal leads to. A leak stands, whatever came before it."""
    return all(finding.may_be_due_to_the_date or finding.kind in _AFTER_A_REFUSAL for finding in outcome.unexcused)


def _fail_alike(one: _Outcome, other: _Outcome) -> bool:
    kinds = {finding.kind for finding in one.unexcused}
    return any(finding.kind in kinds for finding in other.unexcused)
