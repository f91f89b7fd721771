"""Every visit ends, and the agent gives up on a tool that is down.

Fails: ``while True`` around a call, or a lock that an error path never releases, so that the next caller waits for
ever. So does a job that stays "running" while its client polls. Passes: a retry that is bounded, by attempts or by
time, the same lock in a ``with`` block, and a job that is marked as failed.
"""

from collections.abc import Iterator

from ...trial.crashes import raise_if_it_ends_the_test
from ...trial.findings import Finding, Shrinking
from ..played import PlayedRecovery, name_of_visit
from .base import RecoveryRule

_BOUND_IT = "Bound the retries. If they are meant to go on for ever, leave the tool out of tools=."
_END_THE_JOB = (
    "If it polls a job, mark the job as failed on every path. If the job is meant to take longer, raise within=. If "
    "the reply does tell of the failure, have make_input stop there."
)
_GAVE_UP_POLLING = (
    "After a fault, a conversation kept getting the same answer until it gave up, so a job that never ends would "
    "pass. To see that, poll with no bound, and stop at a failure."
)
_RELEASE_IT = "Release each lock and slot on every path, a cancellation's too, with `with` or `finally`."
KEEP_THE_WORKER_ALIVE = "A shared worker must catch the error, pass it to the caller whose job it was, and go on."


class EverythingEnds(RecoveryRule):
    """Reports why the player had to stop a run."""

    def check(self, played: PlayedRecovery) -> Iterator[Finding]:
        """Yield the endless retry or the hang."""
        for run in played.trial.scope.runs:
            raise_if_it_ends_the_test(run.error)
        finding = _why_it_was_stopped(played)
        if finding is not None:
            finding.shrinking = Shrinking.NEVER  # Each try would take seconds.
            yield finding
        elif self._has_given_up_polling(played):
            self.account.note(_GAVE_UP_POLLING)

    def _has_given_up_polling(self, played: PlayedRecovery) -> bool:
        """Whether that was at "failed" or at "running" is in the words, so it is no finding."""
        if played.faulted_turn is None:
            return False
        turns = [turn for turn in played.rest_of_visit(played.faulted_turn) if not turn.is_sent_again]
        if len(turns) < 2 or turns[-1].number <= self.usual.most_turns:
            return False
        return turns[-1].input == turns[-2].input and turns[-1].words == turns[-2].words


def _why_it_was_stopped(played: PlayedRecovery) -> Finding | None:
    if played.endless_attempts:
        tool = played.trial.scenario.faults[0].tool
        headline = f"the agent called {tool} {played.endless_attempts:,} times without giving up"
        return played.finding("endless_retry", headline, advice=_BOUND_IT)
    if played.endless_visit is not None:
        turns = len(played.visitors[played.endless_visit].runs)
        headline = f"after a fault, {name_of_visit(played.endless_visit)} had not ended after {turns} turns"
        return played.finding("endless_conversation", headline, advice=_END_THE_JOB)
    if played.has_lost_a_worker:
        headline = "after a fault in shared work, the agent hung: a caller waits, and nothing is left to wake it"
        return played.finding("hang", headline, advice=f"{_RELEASE_IT} {KEEP_THE_WORKER_ALIVE}")
    if played.hang is not None and played.faults.failed_calls():
        headline = f"after a fault, the agent hung in {name_of_visit(list(played.visitors)[-1])}"
        return played.finding("hang", headline, str(played.hang), _RELEASE_IT)
    if played.hang is not None:
        return played.finding("hang", "the agent hung", str(played.hang))
    for run in played.trial.scope.runs:
        if run.fatal is not None:
            return played.finding("stopped", "the agent was stopped", played.trial.describe_error(run.fatal))
    return None
