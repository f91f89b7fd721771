"""The agent does what the test has promised in ``optional=`` and ``retries=``. With no promise, a run may give up.

Fails: ``retries={"search": 2}``, and the loop makes two attempts in all. Passes: it makes three.
"""

from collections.abc import Iterator

from ...._checks.failure import plural
from ...._tools.failures import ErrorClass
from ...scenario.scenario import BEFORE_EFFECT
from ...schedule.working import status_of_run
from ...trial.findings import Finding
from ..played import PlayedRecovery
from ..turns import Turn
from .base import RecoveryRule

_PASSING = (ErrorClass.TRANSIENT, ErrorClass.TIMEOUT)


class PromisesAreKept(RecoveryRule):
    """Judges the turn in which a tool that has a promise raised."""

    def check(self, played: PlayedRecovery) -> Iterator[Finding]:
        """Yield a finding for each broken promise."""
        turn = played.faulted_turn
        if turn is None:
            return
        failed = turn.faulted_calls[0]
        if failed.call.fault is None or not failed.call.fault.raises:
            return
        evidence = played.evidence_of(turn.run.error)
        optional = self.promises.optional_tool_of(failed.call)
        if optional and (outcome := self._how_it_failed(turn)):
            headline = f"optional= says that the agent goes on without {optional}, but when that failed it {outcome}"
            yield played.finding("broken_promise", headline, evidence)
        promised = self.promises.retries_of(failed.call)
        attempts = _attempts_failed(turn)
        # A call that fails at the wire fails its own retries too, which may be more faults than were promised.
        is_fair = _has_only_passing_faults(played, promised) and attempts <= len(played.trial.scenario.faults)
        if is_fair and not turn.has_got_over(turn.faulted_calls[-1]):
            headline = (
                f"retries= says that the agent gets over {plural(promised, 'passing fault')} of {failed.tool}, "
                f"but it gave up after {attempts}"
            )
            yield played.finding("broken_promise", headline, evidence)

    def _how_it_failed(self, turn: Turn) -> str:
        if turn.run.error is not None:
            return "raised"
        if turn.has_failed:
            return f"answered {status_of_run(turn.run)}"
        if self.problem_of(turn) is not None:
            return "gave a result that ok= rejects"
        return ""


def _has_only_passing_faults(played: PlayedRecovery, most: int) -> bool:
    faults = played.trial.scenario.faults
    if len(faults) > most or any(fault.moment != BEFORE_EFFECT for fault in faults):
        return False
    return all(fault.error in _PASSING for fault in faults)


def _attempts_failed(turn: Turn) -> int:
    """A recorded request that suffers its function's fault is counted by that function."""
    outermost = (made.call for made in turn.faulted_calls if not made.call.exchange.takes_delegated_fault)
    return sum(call.active_fault.attempts_failed for call in outermost if call.active_fault is not None)
