"""In the turn that met a fault, an effect happens at most as often as usual, or once if it usually doesn't.

Fails: a refund goes through, its reply is lost, and the retry has a new idempotency key. That retry may also come in a
later turn, on top of that turn's own work, as when an outbox is flushed.
Passes: the key is made once, before the first attempt.

The retry may be the client's too. A service that acts only once on a request which is sent twice has promised that a
repeat is safe, and must keep that promise when the first attempt has failed. To any other, a repeat is a new request.
"""

from collections.abc import Iterator, Sequence

from ...trial.findings import Finding
from ..clean_up import calls_that_stand
from ..effects import Effect
from ..played import PlayedRecovery
from ..turns import Turn
from .base import RecoveryRule

_REPLY_WAS_LOST = (
    "A call may have taken effect though it failed. Make one idempotency key for all attempts, or don't retry."
)
_STARTED_OVER = (
    "{tool} had succeeded, and was called again after {failed} failed. Go on from the failed call, or make one "
    "idempotency key for all attempts."
)
_NAME_THE_KEY = (
    "If the calls have such a key under another name, or {tool} is safe to repeat, name an argument, header or field "
    "that a retry keeps: effects={{{tool!r}: 'the name'}}."
)
_BUT_NOT_USUALLY = "With no fault, this request has its effect only once when it is sent twice."
_IF_IT_WAS_UNDONE = "Do the same if the failed request had undone it, with a call that is given no id from its result."


class NoEffectIsRepeated(RecoveryRule):
    """Counts each effect. If the test names none, it notes the calls that would have failed as effects."""

    _effects: Sequence[Effect] = ()

    def learn(self, usual: list[PlayedRecovery]) -> None:
        """Refuse a key that no call has, since calls without it would all count as different."""
        self._effects = [Effect(tool, key, self.usual) for tool, key in self.promises.effects.items()]
        for effect in self._effects:
            key = self.promises.effects[effect.tool]
            calls = (made for turn in self.usual.turns for made in turn.calls_of(effect.tool))
            if key is not None and not any(map(effect.key_of, calls)):
                raise ValueError(
                    f"effects= says that {key!r} is the key of {effect.tool}, but no call of that has an argument, "
                    "header or body field of this name with a value."
                )

    def check(self, played: PlayedRecovery) -> Iterator[Finding]:
        """Yield a finding for each effect that happened too often."""
        turn = played.faulted_turn
        if turn is None:
            return
        if not self._effects:
            self._note_repeats(turn)
        for effect in self._effects:
            if _is_repeated(effect, turn):
                usual = max(effect.usual_counts(turn), default=0)
                headline = f"{effect.tool} took effect {effect.count(turn)} times in one turn, where {usual} is usual"
                yield played.finding("repeated_effect", headline, advice=_advice_on(effect, turn))
            elif self._is_repeated_later(effect, turn, played):
                headline = f"{effect.tool} took effect though its reply was lost, and a later turn did it over again"
                yield played.finding("repeated_effect", headline, advice=_advice_on(effect, turn))

    def has_acted(self, turn: Turn) -> bool:
        """Tell whether a turn has had one of the effects."""
        return any(effect.count(turn) for effect in self._effects)

    def redone_by_the_repeat(self, played: PlayedRecovery) -> list[Effect]:
        """Return the effects that the faulted turn and its repeat together have had more often than one turn does."""
        turn = played.faulted_turn
        if turn is None or not self.may_be_sent_again(turn) or (repeat := played.repeat_of(turn)) is None:
            return []
        redone = []
        for effect in self._effects:
            count = effect.count_in(calls_that_stand(effect, turn, repeat, self.usual)) + effect.added_by(repeat, turn)
            if count > max([1, *effect.usual_counts(turn)]):
                redone.append(effect)
        return redone

    def check_repeat(self, played: PlayedRecovery, control: PlayedRecovery) -> Iterator[Finding]:
        """Yield a finding for each of those that the same repeat doesn't have in ``control``, which had no fault."""
        faulted = played.faulted_turns[0]
        first = next((turn for turn in control.turns_of(faulted.visit) if turn.number == faulted.number), None)
        if first is None or (repeat := control.repeat_of(first)) is None:
            return
        for effect in self.redone_by_the_repeat(played):
            if effect.count(first) and not effect.added_by(repeat, first):
                headline = f"{effect.tool} took effect in a request that failed, and again when that was repeated"
                advice = f"{_advice_on(effect, faulted)} {_IF_IT_WAS_UNDONE}"
                yield played.finding("repeated_effect", headline, _BUT_NOT_USUALLY, advice)

    def _is_repeated_later(self, effect: Effect, turn: Turn, played: PlayedRecovery) -> bool:
        """A later turn may have its own effects, and those that the faulted one never got to."""
        done = effect.calls_that_took_effect(turn)
        unconfirmed = [made.words_sent for made in done if not made.has_succeeded]
        if not unconfirmed:
            return False

        def count_alike(other: Turn) -> int:
            """A call with other words, such as an alert about the failure, is no repeat."""
            alike = [made for made in effect.calls_that_took_effect(other) if made.words_sent in unconfirmed]
            return effect.count_in(alike, after=done)

        extra = 0
        for later in played.turns_after(turn):
            own = max(map(count_alike, self.usual.at(later)), default=0)
            extra += max(count_alike(later) - own, 0)
        never_got_to = max(effect.usual_counts(turn), default=0) - effect.count(turn)
        return extra > max(never_got_to, 0)

    def _note_repeats(self, turn: Turn) -> None:
        call = turn.faulted_calls[0].call
        if call.fault is None or not call.fault.lose_reply or call.spec.kind == "model":
            return
        if _is_repeated(Effect(call.spec.name, None, self.usual), turn):
            self.account.note(
                f"{call.spec.name} was repeated after a lost reply. If it changes the world, name it in effects=."
            )


def _advice_on(effect: Effect, turn: Turn) -> str:
    """A framework that runs a whole task again repeats an effect that has never failed."""
    failed = turn.faulted_calls[0]
    earlier = turn.calls[: turn.calls.index(failed)]
    calls = turn.calls_of(effect.tool)
    cause = _REPLY_WAS_LOST
    has_failed_itself = any(each.call.fault is not None for made in calls for each in (made, *made.inner))
    if not has_failed_itself and any(made in earlier for made in calls):
        cause = _STARTED_OVER.format(tool=effect.tool, failed=failed.tool)
    return f"{cause} {_NAME_THE_KEY.format(tool=effect.tool)}"


def _is_repeated(effect: Effect, turn: Turn) -> bool:
    return effect.count(turn) > max([1, *effect.usual_counts(turn)])
