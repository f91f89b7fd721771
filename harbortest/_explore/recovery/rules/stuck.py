"""Once a fault is over, nothing is stuck or poisoned: the caller's next visit and a stranger's are served as usual.

They must work, if they usually do. Until somebody has made the failed call again, they may be served with whatever the
agent kept in place of its result. So until then their answers must have the usual words, and their calls must carry
what the failed call usually gives them. The failed tool must also be called again, unless another takes its place.

Fails: a breaker that never closes, a cache that keeps "No rates just now." for an hour, or a queue that accepts jobs
when its worker has died. Passes: the same for a minute. ``within=`` says how long is too long, and the check waits.
"""

import logging
from collections.abc import Iterator
from typing import NamedTuple

from ...replies.wording import UsualAnswers, quote_words, vocabulary_of
from ...scenario.scenario import Visit
from ...trial.findings import Finding
from ...trial.logged import is_logged_at
from ..played import PlayedRecovery, name_of_visit
from ..turns import MadeCall, Turn, words_sent_by
from .base import RecoveryRule
from .endings import KEEP_THE_WORKER_ALIVE

STUCK = "stuck"
POISONED = "poisoned"
DROPPED = "dropped"

_IF_IT_TAKES_LONGER = "If the agent is meant to take longer than {:g} s to get well, raise within=."
IF_IT_IS_OPTIONAL = "If it may go on without {0} for good, pass optional=[{0!r}]."
_ON_REAL_TIME = " On real time, the check waits only for a within= of a few seconds."


class Trouble(NamedTuple):
    """How a visit that met no fault differs from the usual ones."""

    kind: str
    words: str
    error: BaseException | None = None


class NothingIsStuck(RecoveryRule):
    """Judges the visits that follow a fault, and those of a control. :mod:`..waiting` takes a second look."""

    def check(self, played: PlayedRecovery) -> Iterator[Finding]:
        """Yield a finding for each caller who wasn't served as usual."""
        scenario = played.trial.scenario
        if scenario.family.is_alone or played.was_given_up or (scenario.faults and not played.faulted_turns):
            return
        visits = list(played.visitors)
        faulted = [turn.visit for turn in played.faulted_turns]
        if faulted:
            visits = visits[visits.index(faulted[0]) :]
        in_trouble = set()
        for visit in visits:
            if visit in faulted or visit.caller in in_trouble:
                continue
            if visit in visits[-2:]:
                trouble = self.trouble_in(played, visit)
            else:  # In the middle of a row, a visit that doesn't get to its fault must at least be served.
                trouble = self._failure_in(played, visit)
            if trouble is not None:
                in_trouble.add(visit.caller)
                yield self._finding(played, visit, trouble)

    def trouble_in(self, played: PlayedRecovery, visit: Visit) -> Trouble | None:
        """Return what is wrong with a visit that met no fault."""
        if trouble := self._failure_in(played, visit):
            return trouble
        if not played.faulted_turns:
            return self._change_in(played.turns_of(visit)) or self._dropped_in(played, visit)
        faulted = played.faulted_turns[-1]
        failed = faulted.faulted_calls[0]
        if self.promises.optional_tool_of(failed.call) or self.could_not_have_noticed(faulted):
            return None
        if _was_made_again(failed, faulted, played, visit):
            return None
        turns = played.turns_of(visit)
        trouble = self._change_in(turns) or self._loss_in(turns, self.usual.counterparts(faulted, failed))
        if trouble is None and not failed.has_run_its_course:
            return self._dropped_in(played, visit)
        return trouble

    def _failure_in(self, played: PlayedRecovery, visit: Visit) -> Trouble | None:
        for turn in played.turns_of(visit):
            if not self.usually_works(turn):
                return None  # Such as a repeat that is always refused. The rest of the visit follows from that.
            if how := self.how_it_failed(turn):
                return Trouble(STUCK, how, turn.run.error)
            # An error in the log may only be about the fault. If the answer has changed too, the turn has failed.
            has_logged = any(is_logged_at(logging.ERROR, event) for event in turn.events)
            if has_logged and not self.promises.has_ok and self._change_in([turn]):
                return Trouble(STUCK, "logs an error and gets another answer than usual")
        if (error := played.visitors[visit].input_error) is not None:
            return Trouble(STUCK, "gets a reply at which make_input raises", error)
        return None

    def _change_in(self, turns: list[Turn]) -> Trouble | None:
        for turn in turns:
            if lost := self.usual.missing_from_answer(turn):
                return Trouble(POISONED, f"gets an answer that lacks {quote_words(lost)}")
        return None

    def _loss_in(self, turns: list[Turn], usual_calls: list[MadeCall]) -> Trouble | None:
        """Find a call that no longer carries what the failed call usually gives it."""
        given = {word for made in usual_calls if made.result is not None for word in vocabulary_of(made.result)}
        for turn in turns:
            for tool in dict.fromkeys(made.tool for made in turn.calls):
                usual = UsualAnswers(words_sent_by(each.calls_of(tool)) for each in self.usual.at(turn))
                missing = usual.missing_from(words_sent_by(turn.calls_of(tool)))
                if lost := [word for word in missing if word.value in given]:
                    return Trouble(POISONED, f"calls {tool} without {quote_words(lost)}")
        return None

    def _dropped_in(self, played: PlayedRecovery, visit: Visit) -> Trouble | None:
        """Find a tool that the visit usually calls, and that nobody has called since it began."""
        turns = played.turns_of(visit)
        if not turns:
            return None
        usual_tools = {tool for turn in turns for tool in self.usual.tools_of(turn)}
        dropped = self.usual.dropped_by([turns[0], *played.turns_after(turns[0])], usual_tools)
        if faults := played.trial.scenario.faults:
            dropped &= {faults[0].tool}
        if dropped:
            return Trouble(DROPPED, f"no longer leads to a call of {min(dropped)}")
        return None

    def _finding(self, played: PlayedRecovery, visit: Visit, trouble: Trouble) -> Finding:
        headline = f"the fault is over, but {name_of_visit(visit)} {trouble.words}"
        advice = advice_on_waiting(self.promises.within, played)
        if trouble.kind == DROPPED:
            advice = f"{KEEP_THE_WORKER_ALIVE} {advice}"
        if trouble.kind != STUCK and played.faulted_turns:
            tool = played.faulted_turns[-1].faulted_calls[0].tool
            if trouble.kind == POISONED:
                headline += f", and {tool} isn't tried again"
            advice += " " + IF_IT_IS_OPTIONAL.format(tool)
        finding = played.finding(trouble.kind, headline, played.evidence_of(trouble.error), advice)
        finding.parties = (played.visitors[visit].who,)
        # Without pauses the trial is played again anyway.
        scenario = played.trial.scenario
        finding.may_be_due_to_the_date = scenario.resend is not None or any(step.delay for step in scenario.steps)
        return finding


def advice_on_waiting(within: float, played: PlayedRecovery) -> str:
    """Return the remedy for an agent that only needs longer."""
    advice = _IF_IT_TAKES_LONGER.format(within)
    if not played.trial.is_virtual:
        advice += _ON_REAL_TIME
    return advice


def _was_made_again(failed: MadeCall, faulted: Turn, played: PlayedRecovery, visit: Visit) -> bool:
    """Tell whether the failed call has since been made with no fault, by the end of ``visit``."""
    visits = list(played.visitors)
    for turn in faulted, *played.turns_after(faulted):
        if turn is not faulted and visits.index(turn.visit) > visits.index(visit):
            break
        for made in turn.calls_of(failed.tool):
            if made.call.id < failed.call.id or not made.has_succeeded:
                continue
            if made.words_sent == failed.words_sent:
                return True
            # The rest of the same visit may use this line for other things.
            if turn.visit != faulted.visit and made.call.site == failed.call.site:
                return True
    return False
