"""A run that answers as usual has had its usual effects, and has sent them all that it usually does.

Fails: ``book`` raises, and the reply is still "Booked." So does a failed read that counts as an empty list, which the
next write then stores. Passes: "Please try again.", or a queue that makes the booking later.

The same holds of a request that failed and is sent again. It fails if it was marked as seen before its effect.

An answer that only accepts a job claims nothing, if the conversation goes on to read that the job has failed.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from ...replies.facts import Facts
from ...replies.wording import UsualAnswers, quote_words
from ...scenario.scenario import Scenario
from ...schedule.working import ask
from ...trial.findings import Finding, Outcome
from ..effects import Effect, required_effects
from ..played import PlayedRecovery
from ..receipts import Receipts
from ..turns import Turn, words_sent_by
from ..usual import answers_of
from .base import RecoveryRule

FALSE_SUCCESS = "false_success"

_IF_BY_DESIGN = "Tell the user that it failed. If the agent may go on without {0}, pass optional=[{0!r}]."
_ONE_KEY_EACH = "That key has had its effect, so this call has none. Keep a key only for a retry of the same request."
_IF_IT_IS_A_JOB = "If a later request tells how the job ended, have the conversation ask, and stop at a failure."
_MARK_IT_AFTERWARDS = (
    "Mark a request as done only once {0} has succeeded. If the agent may go on without it, pass optional=[{0!r}]."
)


class NoFalseSuccess(RecoveryRule):
    """Compares the effects of a turn that claims success with the usual ones."""

    _effects: Sequence[Effect] = ()
    _receipts: Receipts

    def learn(self, usual: list[PlayedRecovery]) -> None:
        """Try ``succeeded`` where it must hold, so that a mistake in it is raised and doesn't turn this rule off."""
        promises = self.promises
        self._receipts = Receipts()
        self._effects = required_effects(promises, self.usual)
        if promises.succeeded is None:
            return
        if not self._effects:
            raise ValueError("succeeded= is compared with what took effect. Name those tools in effects=.")
        acting = [turn for turn in self.usual.turns if any(effect.count(turn) for effect in self._effects)]
        if not any(ask(promises.succeeded, "succeeded", turn.result()) for turn in acting if not turn.has_failed):
            self.account.narrowed("the rule on false success", "succeeded= accepts no run that had no fault")

    def check(self, played: PlayedRecovery) -> Iterator[Finding]:
        """Yield a finding for each effect that is missing, or was sent less."""
        turn = played.faulted_turn
        if turn is None or not self._effects or self.could_not_have_noticed(turn):
            return
        if not self._claims_success(turn):
            yield from self.check_repeat(played)
        elif not (self._is_told_later(played, turn) and self._receipts.was_given_in(played)):
            yield from self._check_turn(played, turn)
        yield from self._check_for_spent_keys(played, turn)

    def turns_out_to_be_a_receipt(
        self, outcome: Outcome[PlayedRecovery], play: Callable[[Scenario], Outcome[PlayedRecovery]]
    ) -> bool:
        """Take a second look at a false success that a later answer takes back. If it is none, judge it anew."""
        played = outcome.played
        turn = played.faulted_turn
        if turn is None or not any(finding.kind == FALSE_SUCCESS for finding in outcome.unexcused):
            return False
        if self._receipts.was_given_in(played) or not self._is_told_later(played, turn):
            return False
        self._receipts.find_out(played, play)
        return self._receipts.was_given_in(played)

    def _is_told_later(self, played: PlayedRecovery, turn: Turn) -> bool:
        """Tell whether the rest of the visit never says what it always does, such as "sent", and has other news."""
        usual = UsualAnswers(
            _words_in(trial.rest_of_visit(each))
            for trial in self.usual.trials
            for each in trial.turns
            if each in self.usual.like(turn)
        )
        rest = played.rest_of_visit(turn)
        if not usual.missing_from(_words_in(rest)):
            return False
        # What a client asks about again and again, until it gives up, is "running" and no outcome.
        answers = [each.words for each in rest]
        outcomes = [each for each in rest if answers.count(each.words) == 1]
        known = answers_of(self.usual.turns)
        return any(each.has_failed or known.new_in(each.words) for each in outcomes)

    def check_repeat(self, played: PlayedRecovery) -> Iterator[Finding]:
        """Yield a finding for each effect that is still missing when the repeat of a failed request claims success."""
        turn = played.faulted_turn
        if turn is None or not self._effects or self.could_not_have_noticed(turn) or self._claims_success(turn):
            return
        repeat = played.repeat_of(turn)
        if repeat is None or not self.may_be_sent_again(turn) or not self._claims_success(repeat):
            return
        # "Signed up, but no mail was sent" may truly be followed by "Already signed up", though not by "Mail sent".
        if not self.is_plainly_failed(turn) and not self._claims_success(replace(repeat, visit=turn.visit)):
            return
        for effect in self._effects:
            if _is_missing_after_a_repeat(effect, turn, repeat, played):
                headline = f"the request was sent again and answered as usual, but {effect.tool} is still missing"
                yield played.finding(FALSE_SUCCESS, headline, advice=_MARK_IT_AFTERWARDS.format(effect.tool))

    def _check_turn(self, played: PlayedRecovery, turn: Turn) -> Iterator[Finding]:
        failed = turn.faulted_calls[0]
        for effect in self._effects:
            if _is_missing(effect, turn, played):
                count = effect.count(turn)
                what = f"took effect {count} of its usual {min(effect.usual_counts(turn))} times"
                if not count:
                    what = "never took effect"
                headline = f"the agent answered as if all was well, but {effect.tool} {what}"
                advice = _IF_BY_DESIGN.format(effect.tool)
                if self._receipts.was_given_in(played):
                    advice += " " + _IF_IT_IS_A_JOB
                yield played.finding(FALSE_SUCCESS, headline, advice=advice)
            elif not self.promises.optional_tool_of(failed.call) and (lost := self._words_not_sent(effect, turn)):
                headline = f"the agent answered as if all was well, but {effect.tool} was sent less than usual"
                evidence = played.trial.safe(f"Its arguments lack {lost}, and have nothing in their place.")
                yield played.finding(FALSE_SUCCESS, headline, evidence, _IF_BY_DESIGN.format(failed.tool))

    def _check_for_spent_keys(self, played: PlayedRecovery, turn: Turn) -> Iterator[Finding]:
        """A key that is kept for a retry must not go to the next request, which a backend would take for the retry."""
        for later in played.rest_of_visit(turn):
            if later.input == turn.input or not self.usual.like(later):
                continue
            for effect in self._effects:
                if not effect.has_spent_key(later, turn) or not self._claims_success(later):
                    continue
                usual = min(effect.added_by(each, first) for first, each in self._usual_pairs(turn, later))
                if effect.added_by(later, turn) < usual:  # If not, it has only made the retry beside its own work.
                    headline = f"a later request was answered as usual, but gave {effect.tool} the failed one's key"
                    yield played.finding(FALSE_SUCCESS, headline, advice=_ONE_KEY_EACH)

    def _usual_pairs(self, turn: Turn, later: Turn) -> Iterator[tuple[Turn, Turn]]:
        """Yield the turns that stand where these two do, in each usual visit."""
        return zip(self.usual.like(turn), self.usual.like(later), strict=False)

    def _claims_success(self, turn: Turn) -> bool:
        if self.promises.succeeded is None:
            return self.usual.is_answered_as_usual(turn)
        if turn.has_failed:
            return False
        try:
            return ask(self.promises.succeeded, "succeeded", turn.result())
        except Exception:  # It has worked on the usual answers, so this one lacks what it looks for.
            return False

    def _words_not_sent(self, effect: Effect, turn: Turn) -> str:
        usual = UsualAnswers(words_sent_by(effect.calls_that_took_effect(each)) for each in self.usual.like(turn))
        sent = words_sent_by(effect.calls_that_took_effect(turn))
        if not effect.count(turn) or usual.new_in(sent):
            return ""
        return quote_words(usual.missing_from(sent))


def _words_in(turns: list[Turn]) -> Facts:
    """Count each word once, since a client may poll any number of times."""
    return Counter({word: 1 for turn in turns for word in turn.words})


def _is_missing(effect: Effect, turn: Turn, played: PlayedRecovery) -> bool:
    """Tell whether an effect happened less often than usual, and wasn't made up for later in the trial."""
    return effect.shortfall(turn) > _made_up_after(effect, turn, played)


def _is_missing_after_a_repeat(effect: Effect, turn: Turn, repeat: Turn, played: PlayedRecovery) -> bool:
    """Tell whether a request and its repeat together have had less effect than the request usually has."""
    return effect.shortfall(turn) - effect.count(repeat) > _made_up_after(effect, repeat, played)


def _made_up_after(effect: Effect, turn: Turn, played: PlayedRecovery) -> int:
    later = played.turns_after(turn)
    return sum(max(effect.count(each) - max(effect.usual_counts(each), default=0), 0) for each in later)
