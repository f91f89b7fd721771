"""A damaged answer says so. If it has no word that the usual answers lack, no client can tell that it is damaged.

Fails: a model's stream breaks, and the reply is the usual one with its end missing. So does a retry that streams again
what the user has seen. Passes: any new word, flag or ``None``, or a closing event that is left out.

What a broken stream has delivered may also show in a later answer: in a job that is "done" with half of its text, or
in front of the next answer, from a buffer that nobody emptied.
"""

from collections.abc import Iterator

from ...replies.facts import Fact, Facts
from ...replies.wording import quote_words, vocabulary_of
from ...trial.findings import Finding
from ..played import PlayedRecovery
from ..turns import MadeCall, Turn
from ..usual import answers_of
from .base import RecoveryRule

_START_OVER = "Hold the pieces back until the call has ended, or tell the client to start over."
_DROP_THE_PIECES = (
    "Drop the pieces when a stream fails, or collect each answer in a buffer of its own. If they are meant to show, "
    'pass known=["left_over/*"].'
)
_SAY_SO = "Raise, or add something that says so. If the answer is good without {0}, pass optional=[{0!r}]."


class DamageIsAdmitted(RecoveryRule):
    """Looks at an answer that differs from the usual ones only by having more or fewer of their words."""

    def check(self, played: PlayedRecovery) -> Iterator[Finding]:
        """Yield a finding if the answer repeats a call's words, or has lost a model's."""
        turn = played.faulted_turn
        if turn is None or self.could_not_have_noticed(turn):
            return
        yield from self._check_answer(played, turn, turn)
        if turn.faulted_calls[0].call.items:
            yield from self._check_results_read_later(played, turn)
            yield from self._check_for_left_overs(played, turn)

    def _check_results_read_later(self, played: PlayedRecovery, faulted: Turn) -> Iterator[Finding]:
        """If nothing in the whole visit tells of the failure, judge each answer that shows a part of the stream."""
        failed = faulted.faulted_calls[0]
        rest = played.rest_of_visit(faulted)
        if not self.usual.is_answered_as_usual(faulted) or any(self._has_news(later, failed) for later in rest):
            return
        delivered = _vocabulary([failed])
        for later in rest:
            if any(word.value in delivered for word in later.words):
                yield from self._check_answer(played, later, faulted)

    def _check_for_left_overs(self, played: PlayedRecovery, faulted: Turn) -> Iterator[Finding]:
        failed = faulted.faulted_calls[0]
        for later in played.turns_after(faulted):
            if left_over := self._left_over_words(later, failed):
                headline = f"a later answer has in it what the broken stream of {failed.tool} had delivered"
                evidence = played.trial.safe(f"It has {quote_words(left_over)} more often than usual.")
                yield played.finding("left_over", headline, evidence, _DROP_THE_PIECES)

    def _has_news(self, turn: Turn, failed: MadeCall) -> bool:
        return not self.usual.says_nothing_new(turn, self._parted_at_the_break(turn, failed))

    def _left_over_words(self, turn: Turn, failed: MadeCall) -> list[Fact]:
        """A transcript may rightly keep the broken answer. It then repeats other words too, such as the question."""
        if failed.tool not in turn.tools or self._has_news(turn, failed):
            return []
        repeated = answers_of(self.usual.at(turn)).repeated_in(self._parted_at_the_break(turn, failed))
        if {word.value for word in repeated} <= _vocabulary([failed]):
            return repeated
        return []

    def _check_answer(self, played: PlayedRecovery, turn: Turn, faulted: Turn) -> Iterator[Finding]:
        failed = faulted.faulted_calls[0]
        words = self._parted_at_the_break(turn, failed)
        if self.usual.is_answered_as_usual(turn) or not self.usual.says_nothing_new(turn, words):
            return
        if repeated := self._repeated_words(turn, words, faulted):
            headline = "the user gets a part of the answer twice, and nothing in it says so"
            evidence = played.trial.safe(f"It has {quote_words(repeated)} more often than usual.")
            yield played.finding("damaged_answer", headline, evidence, _START_OVER)
        elif lost := self._lost_words(turn, words, faulted):
            headline = f"the user gets an answer with words of {failed.tool} missing, and nothing in it says so"
            evidence = played.trial.safe(f"It lacks {quote_words(lost)}.")
            yield played.finding("damaged_answer", headline, evidence, _SAY_SO.format(failed.tool))

    def _parted_at_the_break(self, turn: Turn, failed: MadeCall) -> Facts:
        """Return an answer's words, without the new one that a stream's break has made.

        A stream that breaks within a word leaves ``Nev``. One that starts again after it gives ``NevNever``.
        """
        if not failed.call.items or not self.usual.like(turn):
            return turn.words
        usual = answers_of(self.usual.like(turn))
        delivered = _vocabulary([failed])
        words = turn.words.copy()
        for new in usual.new_in(turn.words):
            whole_words = [word for word in usual.answers[0] if word.field == new.field]
            for whole in whole_words:
                if new.value.endswith(whole.value) and new.value.removesuffix(whole.value) in delivered:
                    words[whole] += 1 + words.pop(new)  # Once for the piece before it.
                    break
                if new.value in delivered and whole.value.startswith(new.value):
                    del words[new]
                    break
        return words

    def _repeated_words(self, turn: Turn, words: Facts, faulted: Turn) -> list[Fact]:
        repeated = answers_of(self.usual.like(turn)).repeated_in(words)
        if not repeated:
            return []
        results = _vocabulary(faulted.calls)
        return [word for word in repeated if word.value in results]

    def _lost_words(self, turn: Turn, words: Facts, faulted: Turn) -> list[Fact]:
        """An agent may leave a plain tool's part out, so only a model's words or a stream's count."""
        failed = faulted.faulted_calls[0]
        usual_calls = self.usual.counterparts(faulted, failed)
        is_wording = failed.call.spec.kind == "model" or any(made.call.items for made in usual_calls)
        if not is_wording or self.promises.optional_tool_of(failed.call):
            return []
        missing = answers_of(self.usual.like(turn)).missing_from(words)
        own_words = _vocabulary(usual_calls)
        lost = [word for word in missing if word not in words]
        # The numbers of the pieces that never came go with them, and no client knows how many there were to be.
        fields = {word.field for word in words}
        lost = [word for word in lost if word.value in own_words or not (word.value.isdigit() and word.field in fields)]
        if not all(word.value in own_words for word in lost):
            return []
        # Another model may have stood in, and have been briefer.
        later = faulted.calls[faulted.calls.index(failed) + 1 :]
        stand_ins = [made for made in later if _is_a_models_answer(made) and not self.usual.counterparts(faulted, made)]
        if stand_ins and _vocabulary(stand_ins).isdisjoint(word.value for word in lost):
            return []
        return lost


def _is_a_models_answer(made: MadeCall) -> bool:
    return made.has_succeeded and (made.call.spec.kind == "model" or bool(made.call.items))


def _vocabulary(calls: list[MadeCall]) -> set[str]:
    return {word for made in calls if made.result is not None for word in vocabulary_of(made.result)}
