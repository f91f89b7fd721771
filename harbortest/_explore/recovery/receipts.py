"""Tells whether an answer was only a receipt: one that is given before the work, and so can't know how that ends.

A 202 says so itself. Otherwise the failed call must end after the answer. A quick fake on a thread may end before an
answer that never waited for it, so the visit is played once more with that call held back.
"""

from collections.abc import Callable
from http import HTTPStatus

from ..._tools.failures import ErrorClass
from ..scenario.scenario import Injection, Scenario
from ..schedule.working import status_of_run
from ..trial.findings import Outcome
from .played import PlayedRecovery


class Receipts:
    """It lasts for one check."""

    def __init__(self) -> None:
        self._is_unawaited: dict[Injection, bool] = {}
        """By the fault that holds a call back, whether the answer came all the same."""

    def was_given_in(self, played: PlayedRecovery) -> bool:
        """Tell whether the faulted turn's answer is known to be a receipt."""
        if status_of_run(played.faulted_turns[0].run) == HTTPStatus.ACCEPTED or _has_answered_first(played):
            return True
        return self._is_unawaited.get(_holding_back(played), False)

    def find_out(self, played: PlayedRecovery, play: Callable[[Scenario], Outcome[PlayedRecovery]]) -> None:
        """Play the faulted visit with its failed call held back, unless that has been tried."""
        fault = _holding_back(played)
        if fault not in self._is_unawaited:
            probe = play(played.until(played.faulted_turns[0].visit)._replace(faults=(fault,))).played
            self._is_unawaited[fault] = probe.faulted_turn is not None and _has_answered_first(probe)


def _holding_back(played: PlayedRecovery) -> Injection:
    turn = played.faulted_turns[0]
    return turn.faulted_calls[0].seen.injection(ErrorClass.SLOW)._replace(visit=turn.visit)


def _has_answered_first(played: PlayedRecovery) -> bool:
    turn = played.faulted_turns[0]
    call = turn.faulted_calls[0].call
    if call in played.made_after_the_reply:
        return True
    has_answered = False
    for event in played.events:
        if has_answered and event._data.get("call_id") == call.id:
            return True
        has_answered |= event._type == "run.completed" and event._run_id == turn.run.run_id
    return False
