"""With no fault, every run works and some call is recorded. Otherwise there is nothing to fail or to compare with.

Fails: the test's key is refused, so every request gets a 401. Passes: a sign-up gets a 409 when it is repeated.
"""

from collections.abc import Iterator
from http import HTTPStatus

from ...._checks.failure import Failure
from ...account.excuses import Excuse
from ...scenario.scenario import Visit, letter_of
from ...schedule.working import status_of_run
from ...trial.crashes import raise_if_it_ends_the_test
from ...trial.findings import Finding
from ..played import PlayedRecovery
from ..turns import Turn
from .base import RecoveryRule

_IF_BY_DESIGN = "If this is by design, say which results count as working: ok=lambda result: ..."
_NOTHING_TO_FAIL = "So there is nothing to fail. Watch its tools with watch or watchHttp, or register and call them."


class UsualRunsWork(RecoveryRule):
    """Judges the first trials, and counts the runs that a fault excuses in the others."""

    def learn(self, usual: list[PlayedRecovery]) -> Failure | None:
        """Refuse an agent that makes no recorded call."""
        if not self.usual.calls:
            return usual[0].describe("the agent made no recorded call", advice=_NOTHING_TO_FAIL)
        if not all(turn.is_readable for turn in self.usual.turns):
            self.account.narrowed("the rules on answers", "an answer holds an object that can't be read as data")
        return None

    def check(self, played: PlayedRecovery) -> Iterator[Finding]:
        """Yield a finding for each run that didn't work, and for each conversation that raised."""
        for visitor in played.visitors.values():
            raise_if_it_ends_the_test(visitor.input_error)
        if played.was_given_up:
            return
        if played.trial.scenario.family.is_alone:
            for visit in played.visitors:
                yield from self._check_usual_visit(played, visit)
        for faulted in played.faulted_turns:
            for turn in played.turns_of(faulted.visit):
                if turn.has_failed:
                    yield _excused(played, Excuse.FAULT)
            if played.visitors[faulted.visit].input_error is not None:
                yield _excused(played, Excuse.CONVERSATION_ENDED)

    def _check_usual_visit(self, played: PlayedRecovery, visit: Visit) -> Iterator[Finding]:
        was_refused = False
        for turn in played.turns_of(visit):
            problem = self.promises.working.problem_of(turn.run, turn.events)
            if problem is None:
                continue
            evidence = played.evidence_of(turn.run.error)
            headline = f"the agent {problem.words}, in {letter_of(visit.caller)}'s run"
            finding = played.finding(problem.kind, headline, evidence, _IF_BY_DESIGN)
            if _is_refused_repeat(turn):
                finding.excuse = Excuse.REPEATED
                was_refused = True
            yield finding
        if (error := played.visitors[visit].input_error) is not None:
            finding = played.finding("make_input", "make_input raised", played.trial.describe_error(error))
            if was_refused:
                finding.excuse = Excuse.CONVERSATION_ENDED
            else:
                finding.error = error
            yield finding


def _is_refused_repeat(turn: Turn) -> bool:
    is_refusal = HTTPStatus.BAD_REQUEST <= status_of_run(turn.run) < HTTPStatus.INTERNAL_SERVER_ERROR
    return is_refusal and turn.visit.number > 1


def _excused(played: PlayedRecovery, excuse: Excuse) -> Finding:
    finding = played.finding("gave_up", "the agent gave up")
    finding.excuse = excuse
    return finding
