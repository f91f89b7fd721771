"""The scenarios of ``assertSurvivesFaults``: each call of the user's script, failed in each way."""

import math
from collections.abc import Callable, Iterable, Iterator

from .._arguments import several, whole_number
from .._checks.failure import Failure
from .._errors import ToolNotFoundError, did_you_mean
from .._run.lifecycle import check_call
from .._tools.failures import RAISING_ERRORS, ErrorClass, as_error_class, as_error_source
from .aim import SeenCall, effects
from .explorer import Exploration, Explorer, Family, with_replay
from .replay import NO_FAULT
from .scenario import BEFORE_EFFECT, FOR_GOOD, LOST, Error, Injection, Scenario
from .script import Pass, Script

_CALLS_WITH_EVERY_KIND = 3  # Later calls from the same line are rounds of a loop, with the same error handling.
_KINDS_FOR_LATER_CALLS = (ErrorClass.TRANSIENT, ErrorClass.TIMEOUT, ErrorClass.PERMANENT)


class Sweep:
    """``assertSurvivesFaults`` describes the arguments."""

    def __init__(
        self,
        explorer: Explorer[Pass],
        function: Callable[[], object],
        tools: Iterable[str] | None,
        errors: Iterable[object] | None,
        depth: int,
        outages: bool,
        inline: bool,
    ) -> None:
        check_call(function, "The scenario is a function of no arguments", "a function that runs the agent and asserts")
        self.explorer, self._outages = explorer, outages
        self._depth = whole_number("depth", depth, 1)
        self._tools = None if tools is None else [getattr(tool, "__name__", tool) for tool in several(tools)]
        chosen = list(ErrorClass) if errors is ErrorClass else errors
        self._errors = None if chosen is None else [_as_error(error) for error in several(chosen)]
        if self._tools == [] or self._errors == []:
            raise ValueError("With no tools or no errors there is nothing to inject. Pass None for all of them.")
        if explorer.budget == 1 and explorer.replay is None:
            raise ValueError("max_scenarios=1 allows only the pass with no fault. Raise it.")
        self._tools_seen: set[str] = set()
        explorer.play = Script(function, inline).play

    def explore(self) -> Exploration | Failure:
        """Run the sweep."""
        explorer = self.explorer
        replayed = explorer.replayed(_checked, self._errors or ())
        if replayed is None:
            failed = explorer.explore([self._scenarios()])
        else:
            fault_free = explorer.try_once(_scenario())
            failed = fault_free if fault_free.failure else explorer.explore([replayed])
        if failed is not None and failed.failure is not None:
            return with_replay(failed.failure, failed.scenario)
        report = explorer.report()
        if explorer.replay is None and report.scenarios < explorer.budget:
            self._refuse_idle_options(report)
        return report

    def _refuse_idle_options(self, report: Exploration) -> None:
        for tool in self._tools or ():
            if tool not in self._tools_seen:
                hint = did_you_mean(tool, self._tools_seen)
                raise ToolNotFoundError(f"tools= names {tool!r}, which the scenario never called.{hint}")
        if report.scenarios == 1:
            raise ValueError(
                "None of errors= can apply to the scenario's calls, so nothing was failed. 'slow' needs a run on "
                "virtual time, 'cancelled' an async run, and 'cut_short' a stream, text or bytes."
            )

    def _scenarios(self) -> Family[Pass]:
        fault_free = yield _scenario()
        level = [(fault_free, self._first_faults(fault_free))]
        for _ in range(self._depth):
            earlier, level = level, []
            for parent, faults in earlier:
                for fault in faults:
                    outcome = yield _scenario(*parent.scenario.faults, fault)
                    self.explorer.is_complete &= outcome.has_happened
                    self._note_tools(outcome.seen)
                    if fault.moment != FOR_GOOD:
                        level.append((outcome, self._next_faults(outcome)))

    def _first_faults(self, fault_free: Pass) -> Iterator[Injection]:
        """Fail every call once before any is failed in a second way. Outages come later, unless there is a budget."""
        self._note_tools(fault_free.seen)
        targets = self._targets(fault_free.seen)
        lists = [self._ways_to_fail(each, each.nth_here <= _CALLS_WITH_EVERY_KIND) for each in targets]
        if self._outages:
            lists += [self._outages_of(each) for each in targets if each.nth == 1]
        ranked = [(rank, fault) for faults in lists for rank, fault in enumerate(faults)]
        has_budget = self.explorer.budget < math.inf

        def order(pair: tuple[int, Injection]) -> tuple[bool, bool, int]:
            # A slow call moves the clock on by an hour, which may expire what the test has set up.
            rank, fault = pair
            return fault.error is ErrorClass.SLOW, fault.moment == FOR_GOOD and not has_budget, rank

        return (fault for _, fault in sorted(ranked, key=order))

    def _next_faults(self, parent: Pass) -> Iterator[Injection]:
        """Yield the faults that can follow a scenario's last. Earlier calls were paired in their own turn."""
        places = [(each.call.spec.name, each.nth) for each in parent.seen]
        last = parent.scenario.faults[-1][:2]
        later = parent.seen[places.index(last) + 1 :] if last in places else []
        for each in self._targets(later):
            yield from self._ways_to_fail(each, every_kind=True)

    def _ways_to_fail(self, seen: SeenCall, every_kind: bool) -> list[Injection]:
        errors = self._errors_of(seen)
        if not every_kind and self._errors is None and not seen.call.spec.errors:
            errors = [error for error in errors if error in _KINDS_FOR_LATER_CALLS]
        ways = list(seen.ways_to_fail(errors))
        # A timeout is how a lost reply usually shows, so it makes the clearest failure of that kind.
        lost = [way for way in ways if way.moment == LOST]
        clearest = next((way for way in lost if way.error is ErrorClass.TIMEOUT), None)
        before = [way for way in ways if way.moment == BEFORE_EFFECT]
        return list(dict.fromkeys([*before[:1], *([clearest] if clearest else lost[:1]), *ways]))

    def _outages_of(self, seen: SeenCall) -> list[Injection]:
        raising = (each for each in self._errors_of(seen) if each in RAISING_ERRORS or isinstance(each, type))
        return [seen.injection(error, FOR_GOOD) for error in raising]

    def _errors_of(self, seen: SeenCall) -> list[Error]:
        return self._errors or list(seen.call.spec.default_errors())

    def _targets(self, seen: list[SeenCall]) -> list[SeenCall]:
        if self._tools is None:
            return effects(seen)
        return [each for each in seen if set(each.call.spec.names) & set(self._tools)]

    def _note_tools(self, seen: list[SeenCall]) -> None:
        self._tools_seen.update(*(each.call.spec.names for each in seen))


def _scenario(*faults: Injection) -> Scenario:
    if any(fault.moment == FOR_GOOD for fault in faults):
        return Scenario("outage", faults=faults)
    return Scenario({0: NO_FAULT, 1: "one_fault"}.get(len(faults), "several_faults"), faults=faults)


def _checked(scenario: Scenario) -> Scenario:
    if scenario.cast or scenario.steps or any(fault.visit for fault in scenario.faults):
        raise ValueError(scenario)
    return _scenario(*scenario.faults)


def _as_error(error: object) -> Error:
    if isinstance(error, type) and issubclass(error, BaseException):
        as_error_source(error)
        return error
    if isinstance(error, BaseException):
        raise TypeError(
            f"errors takes error classes and exception types: pass {type(error).__name__}, not an instance."
        )
    return as_error_class(error)
