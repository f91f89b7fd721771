"""``assertIsolated`` from start to end: callers alone, then the families, then the smallest failure."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from typing_extensions import override

from ..._arguments import choice, several
from ..._checks.failure import Failure
from ..._context.hooks import Obstacle
from ..._events.patterns import PatternLike, as_pattern
from ..._identity import SCOPES, ids_guarded_by
from ..._results.result import RunResult
from ..account.excuses import Excuse
from ..scenario.replay import Vocabulary, read_replay
from ..scenario.scenario import Cast, Family, Scenario, in_turn
from ..schedule.agent import AgentUnderTest
from ..schedule.casts import Casts
from ..schedule.first_visits import play_to_learn
from ..schedule.pairs.early_reads import EarlyReadPlayer
from ..schedule.pairs.player import PairPlayer
from ..schedule.pairs.shrinking import shrink_pair
from ..schedule.played import PlayedVisits
from ..schedule.player import Player
from ..schedule.shrinking import shrink
from ..schedule.visitor import Visitor
from ..schedule.working import WorkingTest, has_failed
from ..trial.explorer import Explorer, Scenarios
from ..trial.findings import Finding, Outcome
from ..trial.settings import Options, Test
from ..trial.trial import Trial
from .fair_tries import FairTries
from .families import FAMILIES
from .families.in_turn import ALONE, IN_TURN
from .families.plan import Plan
from .rules import RULES
from .rules.base import RuleSetting
from .rules.comparisons import LIMIT_WINDOWS, spaced_out
from .rules.issued import IssuedValues
from .rules.reads import Reads
from .rules.recovering import WAITS, has_recovered, later_tries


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
        self._reads = Reads()
        self._working = WorkingTest(ok)
        self._scope_depth = scope_depth
        self._lone_visitors: list[Visitor] = []
        setting = RuleSetting(scope, self._casts, ignored, self._working, self._issued, self._reads, self.account)
        self.rules = [rule(setting) for rule in RULES]
        self._obstacles: dict[Obstacle, str] = {}
        """Those of every trial so far."""
        self._refused_casts: set[Cast] = set()

    @override
    def play(self, scenario: Scenario, trial: Trial) -> PlayedVisits:
        if scenario.is_paired:
            player = EarlyReadPlayer if scenario.reads_early else PairPlayer
            played = player(scenario, trial, self._agent, self._lone_visitors, self._scope_depth).play()
        else:
            played = Player(scenario, trial, self._agent).play()
        self._obstacles.update(trial.scope.obstacles)
        return played

    @override
    def try_scenario(self, scenario: Scenario, may_be_cut: bool) -> Outcome[PlayedVisits]:
        return self._fair_tries.play(scenario, partial(self._try_within_limits, may_be_cut=may_be_cut))

    def _try_within_limits(self, scenario: Scenario, may_be_cut: bool) -> Outcome[PlayedVisits]:
        """A run that a rate limit has refused shows nothing, so its scenario is judged with time between the visits."""
        outcome = self.try_once(scenario, may_be_cut=may_be_cut)
        for seconds in LIMIT_WINDOWS:
            if Excuse.RATE_LIMIT in outcome.excuses and not outcome.unexcused and self.settings.is_virtual:
                outcome = self.try_once(spaced_out(scenario, seconds), may_be_cut=may_be_cut)
        return outcome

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
        played = [outcome.played for outcome in alone]
        self._reads.learn(played)
        self._lone_visitors = [visitor for each in played for visitor in each.visitors.values()]
        to_replay = self.scenario_to_replay()  # It may name an error that the visits alone have shown.
        if to_replay is not None:
            self.play_replay(to_replay)
            return
        self._fair_tries = FairTries(played[-1], self.try_once, self.account)
        plan = Plan(
            self.account, self.reach, self._agent, self._casts, played, self._issued, self._reads, self._obstacles
        )
        for group in self._groups_of_families():
            self.explore(self._with_strangers(self._with_later_tries(FAMILIES[family](plan))) for family in group)
        self._account_for_families()

    def _play_alone(self) -> list[Outcome[PlayedVisits]]:
        """Return the trials in which a caller was alone, up to the first that fails. The first caller comes twice."""
        outcomes = [self._play_first_caller()]
        for cast in self._casts.alone[1:]:
            if outcomes[-1].unexcused:
                break
            scenario = Scenario(ALONE, cast, in_turn(0))
            outcome = play_to_learn(scenario, self._agent, self.try_once)
            if Excuse.SHARED_ID in outcome.excuses and not outcome.unexcused:
                outcome = play_to_learn(scenario._replace(cast=cast.strangers or cast), self._agent, self.try_once)
            outcomes.append(outcome)
        return outcomes

    def _play_first_caller(self) -> Outcome[PlayedVisits]:
        """These two visits also show which ids the product has."""
        cast = self._casts.alone[0]
        who = cast.make_callers()(0)
        scenario = Scenario(ALONE, replace(cast, make_callers=lambda: lambda caller: who), in_turn(0, 0))
        id_reads = self._agent.id_reads
        with id_reads.watching(who):
            outcome = play_to_learn(scenario, self._agent, self.try_once)
        if outcome.unexcused and self.settings.is_virtual and _is_refused_only_on_return(outcome.played):
            spaced = play_to_learn(spaced_out(scenario, LIMIT_WINDOWS[0]), self._agent, self.try_once)
            if not spaced.unexcused:  # Two whole conversations were too many for a rate limit.
                outcome = spaced
        for visitor in outcome.played.visitors.values():
            id_reads.note_requests(visitor.requests)
        if id_reads.unread and not self._casts.are_given:
            self._casts.leave_out(id_reads.unread)
            names = " or ".join(SCOPES[place] for place in id_reads.unread)
            self.account.note(f"Nothing reads a caller's {names}, so no two callers differ only in that.")
        return outcome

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

    def _with_later_tries(self, scenarios: Scenarios[PlayedVisits]) -> Scenarios[PlayedVisits]:
        """If callers still fail after a fault, see whether they are served again once time has passed."""
        try:
            scenario = next(scenarios)
            while True:
                outcome = yield scenario
                if not scenario.is_faultless:
                    yield from self._later_tries(outcome.played)
                scenario = scenarios.send(outcome)
        except StopIteration:
            return

    def _later_tries(self, played: PlayedVisits) -> Scenarios[PlayedVisits]:
        for seconds in WAITS:
            scenario = later_tries(played, self._working, seconds)
            if scenario is None:
                return
            if not self.settings.is_virtual:
                self.account.narrowed(scenario.family.name, "on real time, nobody waits to be served after a fault")
                return
            if has_recovered((yield scenario).played, self._working):
                return

    def _account_for_families(self) -> None:
        unchosen = [family.name for family in FAMILIES if family not in self._families]
        if unchosen:
            self.account.note(f"families= leaves out {', '.join(unchosen)}.")
        if any(family.borrows and self.account.by_family[family.name] for family in self._families):
            return  # Even with nothing to swap, its callers have gone turn by turn.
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
        if outcome.scenario.is_paired and not finding.needs_earlier_trials:
            return shrink_pair(outcome, finding, self.show_again, IN_TURN)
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


def _is_refused_only_on_return(played: PlayedVisits) -> bool:
    refused = [visit for visit, visitor in played.visitors.items() if any(map(has_failed, visitor.runs))]
    return [visit.number for visit in refused] == [2]


def _chosen_families(names: Iterable[str] | None) -> list[Family]:
    if names is None:
        return list(FAMILIES)
    chosen = {choice("family", name, [family.name for family in FAMILIES]) for name in several(names)}
    return [family for family in FAMILIES if family.name in chosen]
