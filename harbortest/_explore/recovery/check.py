"""``assertRecovers`` from start to end: trials with no fault, then single faults, then faults in a row."""

from collections.abc import Iterable
from functools import partial
from typing import TypeVar

from typing_extensions import override

from ..._checks.failure import Failure
from ..._identity import SCOPES
from ..scenario.replay import Vocabulary, read_replay
from ..scenario.scenario import Scenario, in_turn
from ..schedule.agent import AgentUnderTest
from ..schedule.casts import Casts
from ..schedule.first_visits import play_to_learn
from ..schedule.outline import Outline
from ..trial.choices import NO_ERROR_APPLIES, FaultChoices, refuse_uncalled
from ..trial.explorer import Explorer
from ..trial.faults import SeenCall
from ..trial.findings import Finding, Outcome, Shrinking
from ..trial.settings import Options, Test
from ..trial.trial import Trial
from .families import FAMILIES, NO_FAULT, Plan
from .played import PlayedRecovery, has_faults_in_a_row
from .player import RecoveryPlayer
from .promises import Promises
from .resending import Resending
from .rules import RULES
from .rules.conversations import ConversationGoesOn
from .rules.false_success import NoFalseSuccess
from .rules.repeated_effects import NoEffectIsRepeated
from .rules.stuck import NothingIsStuck
from .targets import always_called, first_from_each_line, reads_of_earlier_visits, targets_in
from .usual import Usual
from .waiting import Waiting, pause_for

_Rule = TypeVar("_Rule")

_USUAL_TRIALS = 3  # What is the same in all of them is taken to be the same always.
_SOME_ROUNDS_ONLY = "A call that is repeated is failed only in its first, second and last round, and after an effect."


class RecoveryCheck(Explorer[PlayedRecovery]):
    """``assertRecovers`` describes the arguments."""

    def __init__(
        self,
        test: Test,
        options: Options,
        agent: AgentUnderTest,
        promises: Promises,
        choices: FaultChoices,
        identities: Iterable[object] | None,
    ) -> None:
        super().__init__("assertRecovers", test, options)
        self._agent = agent
        self._promises = promises
        self._choices = choices
        self.settings.requesting_functions.keeps_requests_of = promises.effects
        widest = Casts(identities, len(SCOPES)).boundaries[0]
        self._cast = widest.strangers or widest
        self._usual = Usual()
        self._pause = pause_for(promises.within, self.settings.is_virtual)
        self.rules = [rule(promises, self._usual, self.account, choices.errors) for rule in RULES]
        self._stuck_rule = self._rule_of(NothingIsStuck)
        self._success_rule = self._rule_of(NoFalseSuccess)
        self._resending = Resending(
            self._rule_of(ConversationGoesOn), self._rule_of(NoEffectIsRepeated), self._success_rule
        )

    def _rule_of(self, kind: type[_Rule]) -> _Rule:
        (rule,) = (rule for rule in self.rules if isinstance(rule, kind))
        return rule

    @override
    def play(self, scenario: Scenario, trial: Trial) -> PlayedRecovery:
        return RecoveryPlayer(scenario, trial, self._agent, self._usual, self._pause).play()

    @override
    def try_once(self, scenario: Scenario, *, may_be_cut: bool = False) -> Outcome[PlayedRecovery]:
        if scenario.is_faultless:
            return super().try_once(scenario)
        play = partial(super().try_once, may_be_cut=may_be_cut and has_faults_in_a_row(scenario.faults))
        waiting = Waiting(play, self._stuck_rule, self._pause)
        outcome = waiting.play_patiently(scenario)
        if self._success_rule.turns_out_to_be_a_receipt(outcome, play):
            outcome = waiting.play_patiently(scenario)
        return self._resending.look_again(outcome, waiting)

    @override
    def read_replay(self, text: str) -> Scenario:
        return read_replay(text, Vocabulary(FAMILIES, [self._cast], self._choices.errors or ()))

    @override
    def search(self) -> None:
        to_replay = self.scenario_to_replay()
        outline = self._learn_what_is_usual()
        if outline is None:
            return
        if to_replay is not None:
            self.play_replay(to_replay)
            return
        self._choices.note_left_out([made.seen for made in self._usual.calls], self.account)
        self._explore(Plan(self._cast, outline, self._choices, self._promises, self.account))
        self.settings.library_handlers.report_unreached(self.account)
        if self.has_tried_all and not self.account.by_family.total():
            raise ValueError(NO_ERROR_APPLIES)

    def _learn_what_is_usual(self) -> Outline | None:
        """Play the trials with no fault, with as many turns as later visits will have. Return ``None`` if one fails."""
        whole = Scenario(NO_FAULT, self._cast, in_turn(0, 0, 1))
        outcomes = [play_to_learn(whole, self._agent, self.try_once)]
        if outcomes[0].unexcused:
            self.learn(outcomes)
            return None
        outline = Outline(outcomes[0].played)
        if outline.short < outline.turns:
            short = self.try_once(outline.shortened(whole))
            if short.unexcused:  # The service needs each conversation to be finished.
                outline.short = outline.turns
            else:
                outcomes = [short]
                self.account.note(f"Visits leave after {outline.short} turns, since the later ones do nothing new.")
        while len(outcomes) < _USUAL_TRIALS and not outcomes[-1].unexcused:
            outcomes.append(play_to_learn(outline.shortened(whole), self._agent, self.try_once))
        if not outcomes[-1].unexcused:
            self._usual.learn([outcome.played for outcome in outcomes], outline.turns)
            self._refuse_uncalled_tools()
        if not self.learn(outcomes):
            return None
        return outline

    def _refuse_uncalled_tools(self) -> None:
        called = {name for made in self._usual.calls for name in made.call.spec.names}
        chosen = [("tools", tool) for tool in self._choices.tools or ()]
        for option, tool in *self._promises.named_tools(), *chosen:
            if called:  # If not, a rule says that nothing is recorded.
                refuse_uncalled(option, tool, called, "the agent, with no fault,")

    def _explore(self, plan: Plan) -> None:
        targets = targets_in(self._usual, self._calls_to_fail, self._promises.effects)
        retried = [target for target in targets_in(self._usual, self._calls_with_retries, ()) if target.round == 1]
        if any(target.round > 1 for target in targets):
            self.account.note(_SOME_ROUNDS_ONLY)
        if self._choices.errors is None:
            self.reach.expect_faults(always_called(self._usual, targets), "leave it out of tools=")
        self.explore([*map(plan.faults_of, targets), *map(plan.retries_of, retried)])
        self.explore(plan.second_round_of(target) for target in targets if target.round == 2)
        if self._promises.effects:
            self.explore(map(plan.failed_read_of, reads_of_earlier_visits(self._usual, targets)))
        self.explore(map(plan.rows_of, first_from_each_line(targets)))

    def _calls_to_fail(self, calls: list[SeenCall]) -> list[SeenCall]:
        """A framework's own memory is failed only if the test has said something of it."""
        chosen = {seen.call.id for seen in self._choices.targets(calls)}
        if self._choices.tools is None:
            named = {tool for _, tool in self._promises.named_tools()}
            chosen.update(seen.call.id for seen in calls if seen.call.spec.kind == "memory" and seen.tool in named)
        return [seen for seen in calls if seen.call.id in chosen]

    def _calls_with_retries(self, calls: list[SeenCall]) -> list[SeenCall]:
        if self._choices.tools is not None:
            calls = self._choices.targets(calls)
        return [seen for seen in calls if self._promises.retries_of(seen.call)]

    @override
    def report(self, outcome: Outcome[PlayedRecovery], finding: Finding) -> Failure:
        if self.replay is None and finding.shrinking is not Shrinking.NEVER and outcome.played.faulted_turns:
            smaller = _smaller(outcome.played)
            if smaller.visits != outcome.scenario.visits:
                outcome, finding = self.show_again(finding, smaller) or (outcome, finding)
        return super().report(outcome, finding)


def _smaller(played: PlayedRecovery) -> Scenario:
    """Return the one smaller scenario that is worth a try. Most failures show in the visit that met the fault."""
    if has_faults_in_a_row(played.trial.scenario.faults):
        return _without_unreached(played)
    return played.until(played.faulted_turns[0].visit)


def _without_unreached(played: PlayedRecovery) -> Scenario:
    """Return a row without the visits, at its end, whose fault the agent was too stuck to reach."""
    scenario = played.trial.scenario
    last = played.faulted_turns[-1].visit
    count = scenario.visits.index(last) + 1
    steps = in_turn(*(visit.caller for visit in scenario.visits[:count]), 0, 1)
    kept = scenario.visits[:count]
    lengths = dict(scenario.lengths)
    originals = [*kept, *scenario.visits[-2:]]
    return scenario._replace(
        steps=steps,
        faults=tuple(fault for fault in scenario.faults if fault.visit in kept),
        lengths=tuple((new.visit, lengths[old]) for new, old in zip(steps, originals, strict=True) if old in lengths),
    )
