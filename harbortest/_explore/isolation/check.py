"""``assertIsolated`` from start to end: callers alone, then the families, then the smallest failure."""

from collections.abc import Callable, Iterable

from typing_extensions import override

from ..._arguments import choice, several
from ..._checks.failure import Failure
from ..._context.hooks import Obstacle
from ..._events.patterns import PatternLike, as_pattern
from ..._identity import ids_guarded_by
from ..._results.result import RunResult
from ..account.excuses import Excuse
from ..scenario.replay import Vocabulary, read_replay
from ..scenario.scenario import Cast, Family, Scenario, in_turn
from ..schedule.agent import AgentUnderTest
from ..schedule.casts import Casts
from ..schedule.first_visits import play_to_learn
from ..schedule.played import PlayedVisits
from ..schedule.player import Player
from ..schedule.shrinking import shrink
from ..schedule.working import WorkingTest
from ..trial.explorer import Explorer, Scenarios
from ..trial.findings import Finding, Outcome
from ..trial.settings import Options, Test
from ..trial.trial import Trial
from .families import FAMILIES
from .families.in_turn import ALONE, IN_TURN
from .families.plan import Plan
from .rules import RULES
from .rules.base import RuleSetting
from .rules.issued import IssuedValues


class IsolationCheck(Explorer[PlayedVisits]):
    """``assertIsolated`` describes the arguments."""

    def __init__(
        self,
        test: Test,
        options: Options,
        agent: AgentUnderTest,
        scope: str,
        ok: Callable[[RunResult], object] | None,
        identities: Iterable[object] | None,
        families: Iterable[str] | None,
        ignore: Iterable[PatternLike] | PatternLike,
    ) -> None:
        super().__init__("assertIsolated", test, options)
        scope_depth = ids_guarded_by(scope)
        self._agent = agent
        self._families = _chosen_families(families)
        self._casts = Casts(identities, scope_depth)
        self._issued = IssuedValues(scope_depth)
        ignored = [as_pattern(pattern) for pattern in several(ignore)]
        setting = RuleSetting(scope, self._casts, ignored, WorkingTest(ok), self._issued, self.account)
        self.rules = [rule(setting) for rule in RULES]
        self._obstacles: dict[Obstacle, str] = {}
        """Those of every trial so far."""
        self._refused_casts: set[Cast] = set()

    @override
    def play(self, scenario: Scenario, trial: Trial) -> PlayedVisits:
        played = Player(scenario, trial, self._agent).play()
        self._obstacles.update(trial.scope.obstacles)
        return played

    @override
    def read_replay(self, text: str) -> Scenario:
        return read_replay(
            text, Vocabulary([ALONE, *FAMILIES], self._casts, self.settings.library_handlers.all_types())
        )

    @override
    def search(self) -> None:
        alone = self._play_alone()
        if not self.learn(alone):
            return
        to_replay = self.scenario_to_replay()  # It may name an error that the visits alone have shown.
        if to_replay is not None:
            self.play_replay(to_replay)
            return
        played = [outcome.played for outcome in alone]
        plan = Plan(self.account, self.reach, self._agent, self._casts, played, self._issued, self._obstacles)
        for group in self._groups_of_families():
            self.explore(self._with_strangers(FAMILIES[family](plan)) for family in group)
        self._account_for_families()

    def _play_alone(self) -> list[Outcome[PlayedVisits]]:
        """Return the trials in which a caller was alone, up to the first that fails. The first caller comes twice."""
        outcomes: list[Outcome[PlayedVisits]] = []
        for cast in self._casts.alone:
            scenario = Scenario(ALONE, cast, in_turn(0) if outcomes else in_turn(0, 0))
            outcome = play_to_learn(scenario, self._agent, self.try_once)
            if Excuse.SHARED_ID in outcome.excuses and not outcome.unexcused:
                outcome = play_to_learn(scenario._replace(cast=cast.strangers or cast), self._agent, self.try_once)
            outcomes.append(outcome)
            if outcome.unexcused:
                break
        return outcomes

    def _groups_of_families(self) -> list[list[Family]]:
        """Faults come last, since one may open a breaker that outlives its trial. But a budget must reach them."""
        if self.account.has_budget:
            return [self._families]
        without_faults = [family for family in self._families if not family.has_faults]
        with_faults = [family for family in self._families if family.has_faults]
        return [without_faults, with_faults]

    def _with_strangers(self, scenarios: Scenarios[PlayedVisits]) -> Scenarios[PlayedVisits]:
        """A run that is refused for sharing an id shows nothing, so its scenario is tried with unshared ids."""
        try:
            scenario = next(scenarios)
            while True:
                cast = scenario.cast
                if cast.strangers is not None and cast in self._refused_casts:
                    outcome = yield scenario._replace(cast=cast.strangers)
                else:
                    outcome = yield scenario
                    if cast.strangers is not None and Excuse.SHARED_ID in outcome.excuses:
                        if scenario.is_faultless and not scenario.has_overlap and not scenario.family.borrows:
                            self._refused_casts.add(cast)  # Nothing but the ids can be the cause.
                        outcome = yield scenario._replace(cast=cast.strangers)
                scenario = scenarios.send(outcome)
        except StopIteration:
            return

    def _account_for_families(self) -> None:
        unchosen = [family.name for family in FAMILIES if family not in self._families]
        if unchosen:
            self.account.note(f"families= leaves out {', '.join(unchosen)}.")
        if self.has_tried_all and all(self.account.is_left_out(family.name) for family in self._families):
            skipped = self.account.exploration().skipped
            reasons = "".join(f" {family.name} doesn't apply: {skipped[family.name]}." for family in self._families)
            raise ValueError(f"families= leaves nothing to try.{reasons} Choose from {[f.name for f in FAMILIES]}.")

    @override
    def report(self, outcome: Outcome[PlayedVisits], finding: Finding) -> Failure:
        if self.replay is None:
            outcome, finding = self._smallest(outcome, finding)
        if reason := self._why_inconclusive(outcome, finding):
            headline = "a scenario failed, but this set-up can't show whether the agent is at fault"
            return outcome.played.describe(headline, f"{reason[0].upper()}{reason[1:]}.")
        return super().report(outcome, finding)

    def _smallest(self, outcome: Outcome[PlayedVisits], finding: Finding) -> tuple[Outcome[PlayedVisits], Finding]:
        if not finding.needs_earlier_trials:
            return shrink(outcome, finding, self.show_again, without_overlap=IN_TURN)
        if outcome.scenario.family.is_alone:  # The data came from an earlier lone caller, so let those two meet.
            both = Scenario(IN_TURN, self._casts.meeting_of(outcome.scenario.cast), in_turn(0, 1))
            return self.show_again(finding, both) or (outcome, finding)
        return outcome, finding

    def _why_inconclusive(self, outcome: Outcome[PlayedVisits], finding: Finding) -> str | None:
        """Return why the test's set-up may have caused a failure."""
        # A clash can break the runs of later trials too, but it can't put data into them.
        obstacles = self._obstacles if finding.event is None else outcome.played.trial.scope.obstacles
        if Obstacle.CLASH in obstacles:
            return obstacles[Obstacle.CLASH]
        if outcome.scenario.has_overlap:
            return obstacles.get(Obstacle.OVERLAP)
        return None


def _chosen_families(names: Iterable[str] | None) -> list[Family]:
    if names is None:
        return list(FAMILIES)
    chosen = {choice("family", name, [family.name for family in FAMILIES]) for name in several(names)}
    return [family for family in FAMILIES if family.name in chosen]
