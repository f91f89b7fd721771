"""The loop that both explorations share: their options, their budget, replay, and what a pass reports."""

import contextvars
import math
import sys
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

from .._arguments import seconds, whole_number
from .._checks.failure import Failure
from .._run.lifecycle import check_call
from .._run.worker import LoopWorker
from .._waiting import time_functions
from .garbage import collecting_seldom
from .progress import Progress
from .replay import read_replay, write_replay
from .scenario import Error, Scenario
from .trial import Surroundings, Test, Trial


@dataclass(frozen=True)
class Exploration:
    """What a passing exploration tried."""

    scenarios: int
    """How many scenarios ran."""
    by_family: dict[str, int]
    """How many of them each family had."""
    skipped: dict[str, str]
    """The families that had no place to act, each with the reason. After ``in part:``, the family still ran."""
    complete: bool
    """False if ``max_scenarios`` cut the search short, or if a trial never got to a pause or a fault of its own."""
    runs: int
    """How many times the agent ran."""
    calls: int
    """How many recorded calls those runs made."""
    excused: int
    """How many runs failed in a way that is allowed, such as after an injected fault."""


@dataclass
class Outcome:
    """What one trial showed."""

    scenario: Scenario
    """As it was played: each step names the stop at which it ended."""
    failure: Failure | None
    has_happened: bool
    """Whether the code reached every stop and fault that the scenario names."""
    runs: int
    calls: int
    excused: int


Result = TypeVar("Result", bound=Outcome)
Family: TypeAlias = Generator[Scenario, Result, None]
"""Yields scenarios, and is sent the outcome of each."""


class Explorer(Generic[Result]):
    """Plays scenarios until one fails or the budget is spent."""

    play: Callable[[Scenario, Trial], Result]
    """Set by the exploration that this serves."""
    review: Callable[[Result], Result] | None = None
    """Its second look at a failure, once the trial is over."""

    def __init__(
        self,
        test: Test,
        loop: LoopWorker | None,
        around: Callable[[], Any] | None,
        max_scenarios: int | None,
        virtual_time: bool,
        timeout: float | None,
        replay: str | None,
    ) -> None:
        if around is not None:
            if isinstance(around, AbstractContextManager | AbstractAsyncContextManager) or not callable(around):
                raise TypeError("around makes a new context manager for each trial: pass the function, not its result.")
            check_call(around, "around takes no arguments", "lambda: fresh_database(url)")
        if replay is not None and not isinstance(replay, str):
            raise TypeError(f"replay is the string that a failure gives, not {replay!r}.")
        self.budget = math.inf if max_scenarios is None else whole_number("max_scenarios", max_scenarios, 1)
        self.replay = replay
        self.surroundings = Surroundings(test, loop, around, virtual_time, seconds("timeout", timeout))
        self.skipped: dict[str, str] = {}
        self.is_complete = True
        self._last = math.inf
        self._by_family: Counter[str] = Counter()
        self._runs = self._calls = self._excused = 0
        test.runtime.open_clock()
        time_functions.cover()

    def try_once(self, scenario: Scenario) -> Result:
        """Play a scenario in a trial of its own, outside the budget."""

        def in_a_trial() -> Result:
            with Trial(self.surroundings) as trial:
                outcome = self.play(scenario, trial)
                trial.is_spoilt |= outcome.failure is not None or not scenario.is_faultless
                self.is_complete &= trial.has_settled
                return outcome

        outcome = contextvars.copy_context().run(in_a_trial)
        if outcome.failure is not None and self.review is not None:
            outcome = self.review(outcome)
        self._runs += outcome.runs
        self._calls += outcome.calls
        self._excused += outcome.excused
        return outcome

    def explore(self, families: Iterable[Family[Result]]) -> Result | None:
        """Take a scenario from each family in turn, and return the first outcome that is a failure."""
        queue: deque[tuple[Family[Result], Any]] = deque((family, None) for family in families)
        with Progress(sys.stderr) as progress, collecting_seldom():
            while queue:
                family, last = queue.popleft()
                try:
                    scenario = family.send(last)
                except StopIteration:
                    continue
                if self._by_family.total() >= min(self.budget, self._last):
                    self.is_complete = False
                    return None
                outcome = self.try_once(scenario)
                if outcome.failure is not None:
                    return outcome
                self._by_family[scenario.family] += 1
                progress.show(self._by_family.total(), scenario.family)
                queue.append((family, outcome))
        return None

    def replayed(self, check: Callable[[Scenario], Scenario], errors: Iterable[Error] = ()) -> Family[Result] | None:
        """Return the one scenario that is to run, if there is one. ``check`` refuses another exploration's."""
        if self.replay is None:
            return None
        try:
            replay = read_replay(self.replay, errors)
            if isinstance(replay, int):
                self._last = replay
                return None
            scenario = check(replay)
        except (ValueError, LookupError):
            problem = "names no scenario of this check, with these options and this version of harbortest"
            raise self._bad_replay(problem) from None

        def family() -> Family[Result]:
            outcome = yield scenario
            if not outcome.has_happened:
                raise self._bad_replay("no longer fits the code, which never got to where it says")

        return family()

    def report(self) -> Exploration:
        """Return what has been tried."""
        counts = self._by_family
        return Exploration(
            counts.total(), dict(counts), self.skipped, self.is_complete, self._runs, self._calls, self._excused
        )

    def _bad_replay(self, problem: str) -> ValueError:
        return ValueError(f"replay={self.replay!r} {problem}. Remove replay= to explore afresh.")


def with_replay(failure: Failure, replay: Scenario | int) -> Failure:
    """Return a failure that ends by saying how to run it again."""
    what = "only this scenario" if isinstance(replay, Scenario) else "it again, after the scenarios that it depends on"
    return failure._replace(text=f'{failure.text}\n\nTo run {what}, pass replay="{write_replay(replay)}"')
