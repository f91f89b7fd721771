"""Takes a second look at the conversation that met a fault, where a scenario leaves in doubt whether it can go on.

The visit is played again, and its faulted turn is sent twice whatever its answer. If the rest isn't served,
``within`` is let pass before the repeat. If it still isn't, a control sends the same turn twice with no fault. What is
refused there too is a duplicate or, if only after the pause, a session that has expired.

A repeat is also judged by its effects, whether the scenario or a second look has sent it. If it has done over what the
failed turn had done, the control shows whether the service takes any repeat for a new request.
"""

from typing import TypeAlias

from ..._tools.failures import ErrorClass
from ..account.excuses import Excuse
from ..scenario.scenario import Resend, Scenario
from ..trial.findings import Finding, Outcome
from .played import PlayedRecovery
from .rules.conversations import ConversationGoesOn
from .rules.false_success import NoFalseSuccess
from .rules.repeated_effects import NoEffectIsRepeated
from .turns import Turn
from .waiting import CONTROL, Waiting

_Outcome: TypeAlias = Outcome[PlayedRecovery]

_NOTHING_FOLLOWS = (
    "A failed request was refused when it was sent again, as a duplicate is, and no later one showed whether its "
    "conversation can go on. To see that, end the conversation with another such request."
)


class Resending:
    """It lasts for one check."""

    def __init__(self, rule: ConversationGoesOn, repeats: NoEffectIsRepeated, successes: NoFalseSuccess) -> None:
        self._rule = rule
        self._repeats = repeats
        self._successes = successes
        self._account = rule.account
        self._reactions_seen: set[object] = set()
        self._controls: dict[Resend | None, PlayedRecovery] = {}

    def look_again(self, outcome: _Outcome, waiting: Waiting) -> _Outcome:
        """Return the outcome of a visit that couldn't go on or safely repeat its turn, or else ``outcome``."""
        played = outcome.played
        faulted = played.faulted_turn
        if faulted is None or outcome.unexcused:
            return outcome
        at_once = played.until(faulted.visit)._replace(resend=Resend(faulted.visit, faulted.number))
        if findings := self._effects_redone(played, at_once, waiting):
            return Outcome(played, findings)
        if not self._is_in_doubt(played, faulted):
            return outcome
        look = outcome
        if not _has_gone_on_after_a_repeat(played, faulted):
            look = waiting.play_until_reached(at_once, PlayedRecovery.has_resent_the_faulted_turn)
        if look.played.was_given_up and not waiting.play(_control_of(at_once)).played.was_given_up:
            return look
        if look.played.has_resent_the_faulted_turn():
            findings = [
                *self._effects_redone(look.played, at_once, waiting),
                *self._successes.check_repeat(look.played),
            ]
            if findings:
                return Outcome(look.played, findings)
        if not self._rule.unserved_turns(look.played):
            return outcome
        control = self._controls.get(at_once.resend)
        if control is not None and not self._beyond_control(look.played, control):
            return self._excused(outcome, Excuse.DUPLICATE)

        later = at_once._replace(resend=Resend(faulted.visit, faulted.number, waiting.pause))
        verdict = self._judge_after_a_pause(at_once, later, waiting)
        if isinstance(verdict, Excuse):
            return self._excused(outcome, verdict)
        return verdict

    def _effects_redone(self, played: PlayedRecovery, at_once: Scenario, waiting: Waiting) -> list[Finding]:
        if not self._repeats.redone_by_the_repeat(played):
            return []
        if not played.sent_again:  # The repeat is the caller's next visit, which the usual trials have too.
            return list(self._repeats.check_repeat(played, self._rule.usual.trials[0]))
        control = self._control(at_once, waiting)
        if control is None:
            return []
        return list(self._repeats.check_repeat(played, control))

    def _judge_after_a_pause(self, at_once: Scenario, later: Scenario, waiting: Waiting) -> _Outcome | Excuse:
        """Play ``later``. Return its outcome if that is a failure, and otherwise why it is none."""
        look = waiting.play_until_reached(later, PlayedRecovery.has_resent_the_faulted_turn)
        if look.played.was_given_up:
            return look
        if not look.played.has_resent_the_faulted_turn():
            return Excuse.NOT_REPEATABLE
        if not self._rule.unserved_turns(look.played):
            return Excuse.WELL_IN_TIME
        for scenario, excuse in (at_once, Excuse.DUPLICATE), (later, Excuse.FAILS_ANYWAY):
            control = self._control(scenario, waiting)
            if control is None:
                return Excuse.FAILS_ANYWAY
            unserved = self._beyond_control(look.played, control)
            if not unserved:
                return excuse
        is_only_a_missing_call = not any(map(self._rule.problem_of, unserved))
        if is_only_a_missing_call and waiting.replay_without(self._has_unserved_turn, look) is not None:
            return Excuse.RARE_CALL
        # The other rules have judged the scenario itself. Here they could only blame the kit's own repeat.
        return Outcome(look.played, [self._rule.finding(look.played, unserved[0])])

    def _has_unserved_turn(self, outcome: _Outcome) -> bool:
        return bool(self._rule.unserved_turns(outcome.played))

    def _is_in_doubt(self, played: PlayedRecovery, faulted: Turn) -> bool:
        """Tell whether a later turn wasn't served, or nothing has shown that the failed call can be made again.

        In the second case, one look is enough for each way in which the agent takes that call's faults, and one more
        for a fault that comes after an effect.
        """
        if self._rule.unserved_turns(played):
            return True
        failed = faulted.faulted_calls[0]
        if self._rule.could_not_have_noticed(faulted) or played.has_made_call_before(faulted):
            return False
        if faulted.has_got_over(failed):
            return False
        if (repeat := played.repeat_of(faulted)) is not None:
            # A next visit may be refused as usual, as a second sign-up is, though the first never had its effect.
            return repeat.has_failed and faulted.has_failed and self._rule.lacks_an_effect(faulted)
        if failed.has_succeeded and self._rule.usual.is_answered_as_usual(faulted):
            return False  # It was only slow.
        if any(failed.tool in turn.tools for turn in played.rest_of_visit(faulted)):
            return False
        is_cancelled = failed.suffers(ErrorClass.CANCELLED)
        place = failed.tool, failed.call.site
        reactions: set[object] = {(place, is_cancelled, bool(failed.call.items), frozenset(faulted.words))}
        if self._repeats.has_acted(faulted) and self._rule.may_be_sent_again(faulted):
            reactions.add(place)
        is_new = not reactions <= self._reactions_seen
        self._reactions_seen |= reactions
        return is_new

    def _control(self, scenario: Scenario, waiting: Waiting) -> PlayedRecovery | None:
        """Return the same visits with no fault, or ``None`` if they fail even before the repeat."""
        resend = scenario.resend
        assert resend is not None
        if resend not in self._controls:
            control = waiting.play(_control_of(scenario)).played
            before = filter(self._rule.usually_works, control.turns_of(resend.visit)[: resend.turn])
            if control.sent_again and not any(map(self._rule.problem_of, before)):
                self._controls[resend] = control
        return self._controls.get(resend)

    def _beyond_control(self, played: PlayedRecovery, control: PlayedRecovery) -> list[Turn]:
        """Return the turns that weren't served after the fault, and that the control doesn't explain."""
        faulted = played.faulted_turns[0]
        in_control = {turn.number: turn for turn in control.turns_of(faulted.visit)}  # A repeat replaces its original.

        def is_explained(turn: Turn) -> bool:
            other = in_control.get(turn.number)
            if other is None:
                return False
            is_plain = turn.has_failed or self._rule.is_plainly_failed(faulted)
            if turn.is_sent_again and is_plain and self._rule.lacks_an_effect(faulted):
                return False  # What never happened has no duplicate.
            if self._rule.problem_of(turn) is not None:
                return self._rule.problem_of(other) is not None  # An answer that is only replayed is no refusal.
            return self._rule.is_unserved(control, other, faulted.faulted_calls[0])

        return [turn for turn in self._rule.unserved_turns(played) if not is_explained(turn)]

    def _excused(self, outcome: _Outcome, excuse: Excuse) -> _Outcome:
        """The excuse goes on the scenario's own outcome, which is what the account reads."""
        finding = outcome.played.finding("unserved", "a later turn wasn't served")
        finding.excuse = excuse
        outcome.findings.append(finding)
        self._account.excuse(excuse)
        if excuse is Excuse.DUPLICATE:
            self._account.note(_NOTHING_FOLLOWS)
        return outcome


def _control_of(scenario: Scenario) -> Scenario:
    return scenario._replace(family=CONTROL, faults=())


def _has_gone_on_after_a_repeat(played: PlayedRecovery, faulted: Turn) -> bool:
    """Tell whether a scenario's own visit was already what a second look with no pause would be."""
    return bool(played.sent_again) and played.turns_of(faulted.visit)[-1].run.error is None
