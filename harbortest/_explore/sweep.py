"""Fails each call of a scenario in each way, and sees whether the scenario still holds."""

import asyncio
import inspect
import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from .._arguments import several, whole_number
from .._checks.failure import Failure
from .._context.current import in_context
from .._context.hooks import Hooks
from .._context.run import Origin
from .._errors import HarborError, ToolNotFoundError, did_you_mean
from .._events.text import printable
from .._events.timeline import timeline
from .._run.lifecycle import check_call
from .._run.worker import Work, need_a_loop
from .._tools.call import Call
from .._tools.failures import ErrorClass, as_error_class, as_error_source
from .._tools.faults import Fault
from .injections import FOR_GOOD, LOST, Aim, Error, Injection, SeenCall, parse_injection
from .options import Exploration
from .trials import Explorer, Scenario, Trial, failure_of, raise_if_it_ends_the_test

_MOST_ATTEMPTS = 200
_ATTEMPTS_A_USUAL_CALL = 10  # A batch of many calls may rightly retry each a few times.
_NO_FAULT = "no_fault"


class Script(NamedTuple):
    """The user's scenario, and whether it must run on the test's own thread."""

    function: Callable[[], object]
    is_inline: bool


class _Faulted(Scenario, Hooks):
    """One pass through the user's scenario, with some faults."""

    def __init__(self, script: Script, *injections: Injection, usual_calls: int = 0) -> None:
        self._script, self.injections = script, injections
        self._most_attempts = max(_MOST_ATTEMPTS, usual_calls * _ATTEMPTS_A_USUAL_CALL)
        self.aim = Aim(injections, math.inf)
        self._outage = next((each.tool for each in injections if each.moment == FOR_GOOD), None)
        self.family = (
            "outage" if self._outage else {0: _NO_FAULT, 1: "one_fault"}.get(len(injections), "several_faults")
        )
        self._error: BaseException | None = None
        self._left_in_flight: list[str] = []

    def tokens(self) -> list[str]:
        return [injection.token() for injection in self.injections] or [_NO_FAULT]

    def has_happened(self) -> bool:
        return self.aim.has_hit()

    def fault_for(self, call: Call) -> Fault | None:
        fault = self.aim.fault_for(call)
        if self._is_retrying_for_ever():
            (call.run or self._scope).halt(HarborError(f"{self._outage} was called {self._most_attempts} times."))
        return fault

    def _is_retrying_for_ever(self) -> bool:
        return self._outage is not None and self.aim.counts[self._outage] >= self._most_attempts

    async def _perform(self) -> None:
        in_context.set(Origin(None, self._scope))
        try:
            outcome = self._script.function()
            if inspect.isawaitable(outcome):
                await need_a_loop()
                await outcome
            elif inspect.isgenerator(outcome) or inspect.isasyncgen(outcome):
                raise TypeError("The scenario is a generator, so none of it ran. Remove its yield.")
        except BaseException as error:
            self._error = error
        self._left_in_flight = [seen.call.spec.name for seen in self.aim.seen if _is_left_in_flight(seen.call)]

    def run(self, trial: Trial) -> Failure | None:
        self._scope = trial.scope
        trial.scope.hooks = self
        play: Callable[[Work], str | None] = trial.play_inline if self._script.is_inline else trial.play
        hang = play(self._perform())
        problem = self._judge(trial, hang)
        if problem is None:
            return None
        events = trial.events()
        how = "; then ".join(injection.words() for injection in self.injections)
        when = f"when the {how}" if how else "with no fault injected"
        return failure_of(f"the scenario {problem[0]} {when}", "", problem[1], timeline(events), events)

    def _judge(self, trial: Trial, hang: str | None) -> tuple[str, str] | None:
        """Return what the scenario did wrong, and the evidence."""
        if self._is_retrying_for_ever():
            return (
                f"called {printable(str(self._outage))} {self._most_attempts} times without giving up",
                "Bound the retries.",
            )
        if hang:
            return "hung", hang
        failed_runs = [run.error for run in trial.scope.runs if not self.injections or run.fatal]
        if error := self._error or next(filter(None, failed_runs), None):
            raise_if_it_ends_the_test(error)
            return "failed" if self._error else "had a run that failed", trial.describe_error(error)
        if self._left_in_flight:
            names = printable(", ".join(dict.fromkeys(self._left_in_flight)))
            return f"left {names} in flight", "Cancel and await, or wait for, every call that was started."
        if not self.injections and not self.aim.seen:
            return "made no recorded call", "So there is nothing to fail. Watch its tools, or register and call them."
        if not self.injections and (unfired := trial.scope.plan.unfired()):
            return f"planned a failure of {printable(unfired[0].tool)} that never fired", ""
        return None


def _is_left_in_flight(call: Call) -> bool:
    if call.is_open:
        return call.items is None  # A stream that nobody reads does no work.
    return call.outlasted_run and isinstance(call.error, asyncio.CancelledError)


class Sweep:
    """The scenarios of ``assertSurvivesFaults``, which describes the arguments."""

    def __init__(
        self,
        script: Script,
        tools: Iterable[str] | None,
        errors: Iterable[object] | None,
        depth: int,
        outages: bool,
    ) -> None:
        check_call(
            script.function, "The scenario is a function of no arguments", "a function that runs the agent and asserts"
        )
        self._script, self._outages = script, outages
        self._depth = whole_number("depth", depth, 1)
        self._tools = None if tools is None else [getattr(tool, "__name__", tool) for tool in several(tools)]
        self._errors = None if errors is None else [_as_error(error) for error in several(errors)]
        if self._tools == [] or self._errors == []:
            raise ValueError("With no tools or no errors there is nothing to inject. Pass None for all of them.")
        self._tools_seen: set[str] = set()

    def explore(self, explorer: Explorer) -> Exploration | Failure:
        """Run the sweep."""
        outcome = explorer.explore([self._scenarios()], self._parse)
        if isinstance(outcome, Exploration) and not explorer.is_replaying:
            for tool in self._tools or ():
                if tool not in self._tools_seen and outcome.complete:
                    hint = did_you_mean(tool, self._tools_seen)
                    raise ToolNotFoundError(f"tools= names {tool!r}, which the scenario never called.{hint}")
            if outcome.scenarios == 1:
                raise ValueError("max_scenarios=1 allows only the pass with no fault. Raise it.")
        return outcome

    def _parse(self, tokens: list[str]) -> Scenario:
        injections = [parse_injection(token, self._errors or ()) for token in tokens if token != _NO_FAULT]
        return _Faulted(self._script, *injections)

    def _scenarios(self) -> Iterator[Scenario]:
        level = [_Faulted(self._script)]
        yield level[0]
        for depth in range(1, self._depth + 1):
            earlier, level = level, []
            for parent in earlier:
                for injection in self._next_injections(parent):
                    level.append(_Faulted(self._script, *parent.injections, injection))
                    yield level[-1]
            if depth == 1 and self._outages:
                yield from self._each_outage(earlier[0])
        for parent in level:
            self._targets(parent.aim.seen)

    def _each_outage(self, fault_free: _Faulted) -> Iterator[Scenario]:
        for nth, call in self._targets(fault_free.aim.seen):
            if nth == 1:
                for error in self._errors_of(call):
                    yield _Faulted(
                        self._script,
                        Injection(call.spec.name, 1, error, FOR_GOOD),
                        usual_calls=fault_free.aim.counts[call.spec.name],
                    )

    def _next_injections(self, parent: _Faulted) -> Iterator[Injection]:
        """Yield the faults that can follow a scenario's last. Earlier calls were paired in their own turn."""
        seen = parent.aim.seen
        if parent.injections:
            places = [(each.call.spec.name, each.nth) for each in seen]
            last = parent.injections[-1][:2]
            seen = seen[places.index(last) + 1 :] if last in places else []
        for each in self._targets(seen):
            for moment in each.moments:
                # A timeout is how a lost reply usually shows, so it makes the clearest first failure.
                usual = ErrorClass.TIMEOUT if moment == LOST else None
                for error in sorted(self._errors_of(each.call), key=lambda error: error is not usual):
                    yield Injection(each.call.spec.name, each.nth, error, moment)

    def _targets(self, seen: list[SeenCall]) -> list[SeenCall]:
        self._tools_seen.update(*(each.call.spec.names for each in seen))
        return [each for each in seen if self._tools is None or set(each.call.spec.names) & set(self._tools)]

    def _errors_of(self, call: Call) -> Iterable[Error]:
        return self._errors or call.spec.errors or list(ErrorClass)[:4]


def _as_error(error: object) -> Error:
    if isinstance(error, type) and issubclass(error, BaseException):
        as_error_source(error)
        return error
    if isinstance(error, BaseException):
        raise TypeError(
            f"errors takes error classes and exception types: pass {type(error).__name__}, not an instance."
        )
    return as_error_class(error)
