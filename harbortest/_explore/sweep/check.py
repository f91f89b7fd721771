"""The scenarios of ``assertSurvivesFaults``: each call of the test's function, failed in each way."""

from collections.abc import Callable, Iterable, Iterator
from itertools import zip_longest
from typing import NamedTuple

from typing_extensions import override

from ..._arguments import whole_number
from ..._run.lifecycle import check_call
from ..._tools.failures import ErrorClass
from ..account.excuses import Excuse
from ..scenario.replay import read_fault
from ..scenario.scenario import BEFORE_EFFECT, FOR_GOOD, Error, Family, Injection, Scenario
from ..scenario.ways import lost_replies_in, raises, slow_last
from ..trial.choices import NO_ERROR_APPLIES, FaultChoices, refuse_uncalled
from ..trial.explorer import Explorer, Scenarios
from ..trial.faults import TRIES_FOR_A_RARE_CALL, SeenCall
from ..trial.findings import Outcome
from ..trial.settings import Options, Test
from ..trial.trial import Trial
from .rules import RULES, UNREACHED
from .script import PlayedScript, Script, ScriptPlayer

NO_FAULT = Family("no_fault", is_alone=True)
ONE_FAULT = Family("one_fault", has_faults=True)
SEVERAL_FAULTS = Family("several_faults", has_faults=True)
OUTAGE = Family("outage", has_faults=True)

_CALLS_WITH_EVERY_KIND = 3  # Later calls from the same line are rounds of a loop, with the same error handling.
_KINDS_FOR_LATER_CALLS = (ErrorClass.TRANSIENT, ErrorClass.TIMEOUT, ErrorClass.PERMANENT)


class _Branch(NamedTuple):
    """The faults of a scenario that has been played, and those that can be added to them."""

    earlier: tuple[Injection, ...]
    next_faults: Iterable[Injection]


class SweepCheck(Explorer[PlayedScript]):
    """``assertSurvivesFaults`` describes the arguments."""

    fewest_scenarios = 2  # The first has no fault.

    def __init__(
        self,
        test: Test,
        options: Options,
        function: Callable[[], object],
        choices: FaultChoices,
        depth: int,
        outages: bool,
        inline: bool,
    ) -> None:
        super().__init__("assertSurvivesFaults", test, options)
        check_call(function, "The scenario is a function of no arguments", "a function that runs the agent and asserts")
        self.rules = [rule() for rule in RULES]
        self._script = Script(function, inline)
        self._outages = outages
        self._depth = whole_number("depth", depth, 1)
        self._choices = choices
        self._errors = choices.errors
        if self.account.max_scenarios == 1 and self.replay is None:
            raise ValueError("max_scenarios=1 allows only the pass with no fault. Raise it.")
        self._usual: PlayedScript | None = None
        self._tools_seen: set[str] = set()
        self._rare_tools: set[str] = set()
        """Those whose call a trial has left out, and a later one has made again."""

    @override
    def play(self, scenario: Scenario, trial: Trial) -> PlayedScript:
        played = ScriptPlayer(self._script, trial, self._usual).play()
        for seen in played.faults.seen:
            self._tools_seen.update(seen.call.spec.names)
        return played

    @override
    def try_once(self, scenario: Scenario, *, may_be_cut: bool = False) -> Outcome[PlayedScript]:
        """Play a scenario again while its call isn't made. A cache is blamed only if the call never comes back."""
        outcome = super().try_once(scenario)
        if not _is_only_unreached(outcome):
            return outcome
        tool = scenario.faults[0].tool
        for _ in range(TRIES_FOR_A_RARE_CALL):
            outcome = super().try_once(scenario)
            if not _is_only_unreached(outcome):
                self._rare_tools.add(tool)
                return outcome
        if tool in self._rare_tools:
            outcome.unexcused[0].excuse = Excuse.RARE_CALL
            self.account.excuse(Excuse.RARE_CALL)
        return outcome

    @override
    def read_replay(self, text: str) -> Scenario:
        if text == NO_FAULT.name:
            return Scenario(NO_FAULT)
        faults = [read_fault(token, self._errors or ()) for token in text.split("/")]
        if any(fault.visit for fault in faults):
            raise ValueError(text)
        return _with_faults(*faults)

    @override
    def search(self) -> None:
        to_replay = self.scenario_to_replay()
        first = self.try_once(Scenario(NO_FAULT))
        if not self.learn([first]):
            return
        self._usual = first.played
        if to_replay is not None:
            self.play_replay(to_replay)
            return
        self.account.count_scenario(NO_FAULT.name)
        self._note_choices(first.played)
        self.explore([self._scenarios(first.played)])
        self.settings.library_handlers.report_unreached(self.account)
        if self.has_tried_all:
            self._refuse_idle_options()

    def _note_choices(self, usual: PlayedScript) -> None:
        """Enter in the account what the options leave out."""
        self._choices.note_left_out(usual.faults.seen, self.account)
        if not self._outages:
            self.account.note("With outages=False, no tool was down for good.")

    def _refuse_idle_options(self) -> None:
        for tool in self._choices.tools or ():
            refuse_uncalled("tools", tool, self._tools_seen, "the scenario")
        if self.account.by_family.total() == 1:
            raise ValueError(NO_ERROR_APPLIES)

    def _scenarios(self, usual: PlayedScript) -> Scenarios[PlayedScript]:
        """Yield every single fault, then every pair, and so on."""
        level = [_Branch((), self._first_faults(usual))]
        for depth in range(1, self._depth + 1):
            next_level = []
            for earlier, faults in level:
                for fault in faults:
                    scenario = _with_faults(*earlier, fault)
                    outcome = yield scenario
                    for unreached in outcome.played.unreached():
                        self.account.missed(scenario.family.name, f"{unreached} was never reached")
                    if depth < self._depth and fault.moment != FOR_GOOD:  # Nothing can follow an outage.
                        next_level.append(
                            _Branch(scenario.faults, self._next_faults(outcome.played.faults.seen, fault))
                        )
            level = next_level

    def _first_faults(self, usual: PlayedScript) -> list[Injection]:
        """Fail every call once before any is failed in a second way. Outages come later, unless there is a budget."""
        singles = []
        outages = []
        for seen in self._choices.targets(usual.faults.seen):
            ways = self._ways_to_fail(seen, every_kind=seen.nth_here <= _CALLS_WITH_EVERY_KIND)
            if not ways:
                self.account.note(f"None of errors= can apply to {seen.tool}.")
            singles.append(ways)
            if self._outages and seen.nth == 1:
                outages.append(self._outages_of(seen))
        if self.account.has_budget:
            return slow_last(_one_of_each_in_turn(singles + outages))
        return slow_last(_one_of_each_in_turn(singles) + _one_of_each_in_turn(outages))

    def _next_faults(self, seen: list[SeenCall], last: Injection) -> Iterator[Injection]:
        """Yield the faults that can follow a scenario's last. Earlier calls were paired with it when they failed."""
        for index, each in enumerate(seen):
            if (each.tool, each.nth) == (last.tool, last.nth):
                for later in self._choices.targets(seen[index + 1 :]):
                    yield from self._ways_to_fail(later, every_kind=True)

    def _ways_to_fail(self, seen: SeenCall, every_kind: bool) -> list[Injection]:
        errors = self._errors_of(seen)
        if not every_kind and self._errors is None and not seen.call.spec.errors:
            errors = [error for error in errors if error in _KINDS_FOR_LATER_CALLS]
            self.account.note("The later rounds of a loop's call are failed in three ways, not in all.")
        ways = list(seen.ways_to_fail(errors))
        before = [way for way in ways if way.moment == BEFORE_EFFECT]
        likeliest = [*before[:1], *lost_replies_in(ways)[:1]]
        return list(dict.fromkeys(likeliest + ways))

    def _outages_of(self, seen: SeenCall) -> list[Injection]:
        return [seen.injection(error, FOR_GOOD) for error in self._errors_of(seen) if raises(error)]

    def _errors_of(self, seen: SeenCall) -> list[Error]:
        return self._errors or list(seen.call.spec.default_errors())


def _one_of_each_in_turn(lists: list[list[Injection]]) -> list[Injection]:
    """Return the first of each list, then the second of each, and so on."""
    return [fault for row in zip_longest(*lists) for fault in row if fault is not None]


def _is_only_unreached(outcome: Outcome[PlayedScript]) -> bool:
    return [finding.kind for finding in outcome.unexcused] == [UNREACHED]


def _with_faults(*faults: Injection) -> Scenario:
    if any(fault.moment == FOR_GOOD for fault in faults):
        return Scenario(OUTAGE, faults=faults)
    if len(faults) == 1:
        return Scenario(ONE_FAULT, faults=faults)
    return Scenario(SEVERAL_FAULTS, faults=faults)
