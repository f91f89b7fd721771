"""A harness's assertions. Test runners hide these frames, so a failure points at the user's line."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NoReturn

from typing_extensions import Unpack

from ._arguments import several
from ._checks.canaries import canary
from ._checks.failure import Failure, Log, all_events
from ._checks.leak_report import check_no_leaks
from ._checks.leaks import LeakOptions
from ._checks.sequence import check_count, check_sequence
from ._events.event import Event
from ._events.patterns import Entry, Pattern, PatternLike, as_pattern
from ._explore.options import Exploration, ExploreOptions, Setting
from ._identity import Identity, IdentityLike
from ._results.asserting import raise_assertion, report
from ._results.log import EventLog
from ._results.result import RunResult
from ._tools.failures import ErrorClass

if TYPE_CHECKING:
    from ._explore.isolation import Isolation
    from ._explore.sweep import Sweep

__unittest = True
__tracebackhide__ = True


class Assertions(ABC):
    """The assertions of :class:`Harness`. Each also takes ``msg``, as ``unittest``'s do."""

    event_log: EventLog
    _fail: Callable[[str, object], NoReturn] = staticmethod(raise_assertion)

    @abstractmethod
    def _check_pattern(self, pattern: Pattern, events: list[Event]) -> None:
        """Refuse a pattern that names what this test doesn't have."""

    @abstractmethod
    def _open_trial(self) -> AbstractContextManager[Setting]:
        """Lend this test's surroundings to one trial."""

    def assert_sequence(self, log: Log, want: Iterable[Entry], msg: object = None) -> None:
        """Do as :func:`assert_sequence` does."""
        report(check_sequence(log, want), msg, self._fail)

    def assert_event_count(self, log: Log, pattern: PatternLike, count: int, msg: object = None) -> None:
        """Do as :func:`assert_event_count` does, but refuse a tool that this test doesn't know.

        So a misspelt name can't pass as a count of zero.
        """
        events = log if isinstance(log, RunResult) else all_events(log)
        self._check_pattern(as_pattern(pattern), all_events(events))
        report(check_count(events, pattern, count), msg, self._fail)

    def assert_no_leaks(self, log: Log | None = None, *, msg: object = None, **options: Unpack[LeakOptions]) -> None:
        """Do as :func:`assert_no_leaks` does, by default on the whole test's log."""
        report(check_no_leaks(self.event_log if log is None else log, **options), msg, self._fail)

    def assert_isolated(
        self,
        make_agent: Callable[[], Any],
        make_input: Callable[[Identity], object] = canary,
        *,
        scope: str = "session",
        identities: Iterable[IdentityLike] | None = None,
        families: Iterable[str] | None = None,
        ignore: Iterable[PatternLike] | PatternLike = (),
        msg: object = None,
        **options: Unpack[ExploreOptions],
    ) -> Exploration:
        """Fail if one caller's data can reach another, however two callers meet in the agent.

        It also fails if the agent hangs, raises with no fault injected, or never shows a canary.

        :param make_agent: Builds a new agent for each scenario.
        :param make_input: Gives a caller's input, with its :func:`canary` where private data goes.
        :param scope: The boundary, as for :func:`find_leaks`; so is ``ignore``.
        :param identities: Callers to use in place of fresh ones, in each ordered pair that crosses ``scope``.
        :param families: Some of ``"in_turn"``, ``"interleaved"``, ``"after_fault"``, ``"between_lines"``
            and ``"lookalike_ids"``. The default is all.
        :keyword around: Makes a context manager for each trial to run in.
        :keyword max_scenarios: The budget. The default is 1,000.
        :keyword virtual_time: Whether sleeps are skipped. The default is true.
        :keyword timeout: Real seconds for each trial. The default is 30.
        :keyword replay: Run only the scenario that a failure named.
        """
        from ._explore.isolation import Isolation  # Most tests don't explore, and all pay for imports.
        from ._explore.meetings import Subject

        subject = Subject(make_agent, make_input, {"scope": scope, "ignore": several(ignore)})
        return self._explore(Isolation(subject, identities, families), options, msg)

    def assert_survives_faults(
        self,
        scenario: Callable[[], object],
        *,
        tools: Iterable[str] | None = None,
        errors: Iterable[ErrorClass | str | type[BaseException]] | None = None,
        depth: int = 1,
        outages: bool = True,
        inline: bool = False,
        msg: object = None,
        **options: Unpack[ExploreOptions],
    ) -> Exploration:
        """Call ``scenario()`` with no fault, then once for each way that each of its calls can fail.

        It fails if ``scenario`` raises, hangs, calls a failing tool 200 times, or leaves calls in
        flight. The other keywords are those of ``assertIsolated``.

        :param scenario: Sets up, runs the agent with ``check=False`` and asserts what must hold. It may
            be async.
        :param tools: The names of the tools to fail. The default is all.
        :param errors: Error classes or exception types, in place of each tool's own or the default four.
        :param depth: How many faults to combine in one trial.
        :param outages: Whether each tool also fails for good.
        :param inline: Call ``scenario`` on this thread rather than a worker, for thread-bound resources.
            Only its runs' own deadlines can then end a hang.
        """
        from ._explore.sweep import Script, Sweep

        return self._explore(Sweep(Script(scenario, inline), tools, errors, depth, outages), options, msg)

    def _explore(self, plan: "Isolation | Sweep", options: ExploreOptions, msg: object) -> Exploration:
        from ._explore.trials import Explorer

        outcome = plan.explore(Explorer(self._open_trial, **options))
        if isinstance(outcome, Failure):
            report(outcome, msg, self._fail)
        assert isinstance(outcome, Exploration)
        return outcome
