"""No call goes on once the run that met a fault has ended, unless it does so with no fault too.

Fails: ``gather`` raises for one call while its sibling still makes a payment. Passes: a ``TaskGroup``. So does a call
that a cancelled run shields, or an alert that only a fault sets off.
"""

from collections.abc import Collection, Iterator

from ...._tools.failures import ErrorClass
from ...trial.findings import Finding
from ...trial.in_flight import WAIT_FOR_EVERY_CALL, may_have_an_effect
from ..played import PlayedRecovery
from .base import RecoveryRule


class NothingIsLeftInFlight(RecoveryRule):
    """Reports the calls that a run usually waits for, and this time didn't."""

    _awaited_tools: Collection[str] = ()

    def learn(self, usual: list[PlayedRecovery]) -> None:
        """Learn the tools whose calls always end before their run does."""
        calls = [made.call for made in self.usual.calls]
        background = {call.spec.name for call in calls if call.outlasted_run or call.is_open}
        self._awaited_tools = {call.spec.name for call in calls} - background

    def check(self, played: PlayedRecovery) -> Iterator[Finding]:
        """Yield the abandoned calls, as one finding."""
        turn = played.faulted_turn
        if turn is None or turn.faulted_calls[0].suffers(ErrorClass.CANCELLED):
            return
        abandoned = (call.spec.name for call in played.left_open.get(turn.run, ()) if may_have_an_effect(call))
        if tools := ", ".join(tool for tool in dict.fromkeys(abandoned) if tool in self._awaited_tools):
            headline = f"after a fault, the run ended with {tools} still in flight, so nobody learns what that did"
            yield played.finding("in_flight", headline, advice=WAIT_FOR_EVERY_CALL)
