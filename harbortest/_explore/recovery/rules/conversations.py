"""The conversation that met a fault can go on. A new visit may open a new thread, and so never meets the damaged one.

Fails: a thread is marked busy, an error skips the line that frees it, and each later message to it gets a 409. So does
a document that stays "indexing", and can be neither indexed again nor read. Passes: the thread is freed in
``finally``, or its lease ends. So does a service that refuses the failed request as a duplicate and serves the next.
"""

from collections.abc import Iterator, Sequence

from ...scenario.wording import describe_request
from ...trial.findings import Finding, Shrinking
from ..effects import Effect, required_effects
from ..played import PlayedRecovery
from ..turns import MadeCall, Turn
from .base import RecoveryRule
from .stuck import IF_IT_IS_OPTIONAL, advice_on_waiting

UNUSABLE = "unusable"

_FREE_IT = "Whatever marks a thread or request as busy or as seen must be undone on every path, a cancellation's too."
_IF_ONLY_THE_REPEAT = "If only the repeat is refused, end the conversation with another such request, to show that."
_IF_IT_IS_CLOSED = f'If a failure is meant to close it for good, pass known=["{UNUSABLE}/*"].'


class ConversationGoesOn(RecoveryRule):
    """Judges a visit whose faulted turn was sent again. :mod:`..resending` plays those, and their controls."""

    _effects: Sequence[Effect] = ()

    def learn(self, usual: list[PlayedRecovery]) -> None:
        """Learn the effects that a turn must have."""
        self._effects = required_effects(self.promises, self.usual)

    def check(self, played: PlayedRecovery) -> Iterator[Finding]:
        """Yield a finding for the first turn that wasn't served."""
        if played.has_resent_the_faulted_turn() and (unserved := self.unserved_turns(played)):
            yield self.finding(played, unserved[0])

    def unserved_turns(self, played: PlayedRecovery) -> list[Turn]:
        """Return the turns, after the faulted one in its visit, that should have been served and weren't."""
        faulted = played.faulted_turn
        if faulted is None or self.could_not_have_noticed(faulted):
            return []
        failed = faulted.faulted_calls[0]
        usual_tools = self.usual.tools_of(faulted)
        unserved: list[Turn] = []
        is_made_good = False
        is_kept_from_it = False
        for turn in played.rest_of_visit(faulted):
            if self.is_unserved(played, turn, failed):
                if turn.is_sent_again:
                    is_kept_from_it = not self.usual.is_answered_as_usual(turn)
                # A turn of another kind may only lack what the failed one would have made. That is no fault of the
                # service's, unless the client has since made it, or has been kept from making it.
                if is_made_good or is_kept_from_it or failed.tool in self.usual.tools_of(turn):
                    unserved.append(turn)
            elif turn.is_sent_again:
                is_made_good = turn.has_a_result_of(failed.tool)
            elif not is_made_good:
                # A request that gets further than a refused one shows that the conversation is open.
                reached = usual_tools & turn.tools
                unserved = [each for each in unserved if reached <= each.tools]
                is_kept_from_it &= bool(unserved)
        if all(turn.is_sent_again for turn in unserved) and played.has_made_call_before(faulted):
            return []  # The earlier turn's scenario says more, since other requests follow its repeat.
        return unserved

    def is_unserved(self, played: PlayedRecovery, turn: Turn, failed: MadeCall) -> bool:
        """Tell whether a turn failed though it usually works, or left out calls that it usually makes."""
        if not self.usually_works(turn):
            return False
        if self.problem_of(turn) is not None:
            return True
        usual_tools = self.usual.tools_of(turn)
        left_out = usual_tools - turn.tools
        if not left_out or self.promises.optional_tool_of(failed.call):
            return False
        if self.usual.missing_from_answer(turn):  # Such as "Still working on your last message."
            return failed.tool in left_out or left_out == usual_tools
        rest = [turn, *played.rest_of_visit(turn)]
        return not failed.has_run_its_course and failed.tool in self.usual.dropped_by(rest, left_out)

    def lacks_an_effect(self, turn: Turn) -> bool:
        """Tell whether one of the effects that the test has named happened less often than usual in a turn."""
        return any(effect.shortfall(turn) > 0 for effect in self._effects)

    def finding(self, played: PlayedRecovery, turn: Turn) -> Finding:
        """Return the finding for one of :meth:`unserved_turns`."""
        request = describe_request(turn.number)
        advice = [_FREE_IT, advice_on_waiting(self.promises.within, played), _IF_IT_IS_CLOSED]
        if turn.is_sent_again:
            request += ", sent again,"
        if self.unserved_turns(played)[-1].is_sent_again:
            advice.insert(1, _IF_ONLY_THE_REPEAT)
        how = self.how_it_failed(turn)
        if not how:
            how = f"leads to no call of {', '.join(sorted(self.usual.tools_of(turn) - turn.tools))}"
            advice.append(IF_IT_IS_OPTIONAL.format(played.faulted_turns[0].faulted_calls[0].tool))
        headline = f"the fault is over, but the conversation that met it can't go on: its {request} {how}"
        finding = played.finding(UNUSABLE, headline, played.evidence_of(turn.run.error), " ".join(advice))
        finding.shrinking = Shrinking.NEVER  # It has no visit to spare.
        resend = played.trial.scenario.resend  # With no pause, the visit is played again anyway.
        finding.may_be_due_to_the_date = resend is not None and resend.delay > 0 and turn.has_failed
        return finding
