"""A harness's assertions. Test runners hide these frames, so a failure points at the user's line."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterable, Mapping
from types import ModuleType
from typing import Any, NoReturn, TypeVar

from ._checks.canaries import canary
from ._checks.failure import Failure, Log, all_events
from ._checks.leak_report import check_no_leaks
from ._checks.sequence import check_count, check_sequence
from ._events.event import Event
from ._events.patterns import Entry, Pattern, PatternLike, as_pattern
from ._explore.account.exploration import Exploration
from ._explore.isolation.check import IsolationCheck
from ._explore.recovery.check import RecoveryCheck
from ._explore.recovery.promises import Promises
from ._explore.schedule.agent import AgentUnderTest
from ._explore.sweep.check import SweepCheck
from ._explore.trial.choices import FaultChoices
from ._explore.trial.explorer import Explorer
from ._explore.trial.settings import Options, Test
from ._identity import Identity, IdentityLike
from ._results.asserting import raise_assertion, report
from ._results.log import EventLog
from ._results.result import RunResult
from ._tools.failures import ErrorClass

T = TypeVar("T")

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
    def _lend(self) -> Test:
        """Return this test's surroundings, for an exploration."""

    @abstractmethod
    def _must_be_awaited(self, coroutine: Coroutine[Any, Any, T], call: str) -> Coroutine[Any, Any, T]:
        """Return ``coroutine``, and fail the test if it ends with that never started."""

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

    def assert_no_leaks(
        self,
        log: Log | None = None,
        *,
        scope: str = "session",
        private: Mapping[Any, Iterable[object]] | None = None,
        ignore: Iterable[PatternLike] | PatternLike = (),
        msg: object = None,
    ) -> None:
        """Do as :func:`assert_no_leaks` does, by default on the whole test's log."""
        checked = self.event_log if log is None else log
        report(check_no_leaks(checked, scope=scope, private=private, ignore=ignore), msg, self._fail)

    def assert_isolated(
        self,
        make_agent: Callable[[], Any],
        make_input: Callable[[Identity], object] = canary,
        *,
        scope: str = "session",
        ok: Callable[[RunResult], object] | None = None,
        identities: Iterable[IdentityLike] | None = None,
        families: Iterable[str] | None = None,
        ignore: Iterable[PatternLike] | PatternLike = (),
        packages: Iterable[ModuleType | str] = (),
        around: Callable[[], Any] | None = None,
        max_scenarios: int | None = None,
        max_seconds: float | None = None,
        virtual_time: bool = True,
        timeout: float | None = 30.0,
        known: Iterable[str] | None = None,
        replay: str | None = None,
        msg: object = None,
    ) -> Exploration:
        """Fail if one caller's data can reach another, however callers meet in the agent.

        It also fails if the agent hangs, if a run doesn't work though no fault was injected, or if a
        caller alone never shows a canary.

        :param make_agent: Builds a new agent for each scenario. It may also yield the agent and then
            tear down, or return a context manager that gives it, sync or async.
        :param make_input: Gives a caller's input, with its :func:`canary` where private data goes. A
            generator function is a conversation: it yields each turn's input, and is sent the output.
        :param scope: The boundary, as for :func:`find_leaks`; so is ``ignore``.
        :param ok: Tells from a :class:`RunResult` whether a run worked. By default it has if it didn't
            raise, gave no HTTP status of 400 or more, and logged nothing at ERROR or above.
        :param identities: Callers to use in place of fresh ones, in each ordered pair that crosses ``scope``.
        :param families: Some of ``"in_turn"``, ``"interleaved"``, ``"between_lines"``, ``"lookalike_ids"``,
            ``"borrowed_ids"``, ``"lost_data"``, ``"same_question"``, ``"after_fault"`` and ``"cancelled"``.
            The default is all.
        :param packages: Installed modules, or their names, in whose code callers are paused too.
        :param around: Makes a context manager, sync or async, for each scenario to run in.
        :param max_scenarios: A budget. By default every scenario runs.
        :param max_seconds: A budget in real time. The scenario under way ends early, and no other begins.
        :param virtual_time: Whether sleeps are skipped.
        :param timeout: Real seconds for each run.
        :param known: The keys of failures that may occur, in which ``*`` stands for any text. With it, even if
            it is empty, the check goes on after a failure and lists each distinct one.
        :param replay: Run only the scenario that a failure named.
        """
        options = Options(around, max_scenarios, max_seconds, virtual_time, timeout, known, replay)
        agent = AgentUnderTest(make_agent, make_input, packages)
        check = IsolationCheck(self._lend(), options, agent, scope, ok, identities, families, ignore)
        return self._conclude(check.run(), msg)

    def assert_isolated_async(
        self,
        make_agent: Callable[[], Any],
        make_input: Callable[[Identity], object] = canary,
        *,
        scope: str = "session",
        ok: Callable[[RunResult], object] | None = None,
        identities: Iterable[IdentityLike] | None = None,
        families: Iterable[str] | None = None,
        ignore: Iterable[PatternLike] | PatternLike = (),
        packages: Iterable[ModuleType | str] = (),
        around: Callable[[], Any] | None = None,
        max_scenarios: int | None = None,
        max_seconds: float | None = None,
        virtual_time: bool = True,
        timeout: float | None = 30.0,
        known: Iterable[str] | None = None,
        replay: str | None = None,
        msg: object = None,
    ) -> Coroutine[Any, Any, Exploration]:
        """Do as ``assertIsolated`` does, on the test's own event loop, where its fixtures live. Await the result."""
        options = Options(around, max_scenarios, max_seconds, virtual_time, timeout, known, replay)
        agent = AgentUnderTest(make_agent, make_input, packages)
        check = IsolationCheck(self._lend(), options, agent, scope, ok, identities, families, ignore)
        return self._must_be_awaited(self._on_this_loop(check, msg), "assertIsolatedAsync")

    def assert_recovers(
        self,
        make_agent: Callable[[], Any],
        make_input: Callable[[Identity], object] = canary,
        *,
        effects: Iterable[str] | Mapping[str, str | None] = (),
        optional: Iterable[str] = (),
        retries: Mapping[str, int] | None = None,
        succeeded: Callable[[RunResult], object] | None = None,
        ok: Callable[[RunResult], object] | None = None,
        within: float = 300,
        tools: Iterable[str] | None = None,
        errors: Iterable[ErrorClass | str | type[BaseException]] | None = None,
        identities: Iterable[IdentityLike] | None = None,
        around: Callable[[], Any] | None = None,
        max_scenarios: int | None = None,
        max_seconds: float | None = None,
        virtual_time: bool = True,
        timeout: float | None = 30.0,
        known: Iterable[str] | None = None,
        replay: str | None = None,
        msg: object = None,
    ) -> Exploration:
        """Fail each of the agent's calls in each way, and judge how it recovers. There is no assertion to write.

        It fails if a fault makes the agent crash, hang, stay broken, repeat an effect, claim a success that it
        didn't have, give a damaged answer without saying so, or break its history. ``make_agent``, ``make_input``,
        ``ok``, ``identities`` and the keywords from ``around`` on are those of ``assertIsolated``.

        :param effects: The tools or routes that change the world. A mapping gives the name of each one's
            idempotency key: an argument, header or body field. ``Idempotency-Key`` needs no naming.
        :param optional: The tools without which the agent goes on. A run must work when one of them fails, and
            may then answer as usual.
        :param retries: For each tool, how many lost connections in a row the agent gets over within a run.
        :param succeeded: Tells from a :class:`RunResult` whether its answer claims success. By default it does if
            it is the usual answer.
        :param within: The seconds after a fault by which the agent is well again.
        :param tools: The names of the tools to fail. The default is all.
        :param errors: Error classes or exception types, in place of each tool's own or the defaults.
        """
        options = Options(around, max_scenarios, max_seconds, virtual_time, timeout, known, replay)
        agent = AgentUnderTest(make_agent, make_input)
        promises = Promises(effects, optional, retries, succeeded, ok, within)
        check = RecoveryCheck(self._lend(), options, agent, promises, FaultChoices(tools, errors), identities)
        return self._conclude(check.run(), msg)

    def assert_recovers_async(
        self,
        make_agent: Callable[[], Any],
        make_input: Callable[[Identity], object] = canary,
        *,
        effects: Iterable[str] | Mapping[str, str | None] = (),
        optional: Iterable[str] = (),
        retries: Mapping[str, int] | None = None,
        succeeded: Callable[[RunResult], object] | None = None,
        ok: Callable[[RunResult], object] | None = None,
        within: float = 300,
        tools: Iterable[str] | None = None,
        errors: Iterable[ErrorClass | str | type[BaseException]] | None = None,
        identities: Iterable[IdentityLike] | None = None,
        around: Callable[[], Any] | None = None,
        max_scenarios: int | None = None,
        max_seconds: float | None = None,
        virtual_time: bool = True,
        timeout: float | None = 30.0,
        known: Iterable[str] | None = None,
        replay: str | None = None,
        msg: object = None,
    ) -> Coroutine[Any, Any, Exploration]:
        """Do as ``assertRecovers`` does, on the test's own event loop. Await the result."""
        options = Options(around, max_scenarios, max_seconds, virtual_time, timeout, known, replay)
        agent = AgentUnderTest(make_agent, make_input)
        promises = Promises(effects, optional, retries, succeeded, ok, within)
        check = RecoveryCheck(self._lend(), options, agent, promises, FaultChoices(tools, errors), identities)
        return self._must_be_awaited(self._on_this_loop(check, msg), "assertRecoversAsync")

    def assert_survives_faults(
        self,
        scenario: Callable[[], object],
        *,
        tools: Iterable[str] | None = None,
        errors: Iterable[ErrorClass | str | type[BaseException]] | None = None,
        depth: int = 1,
        outages: bool = True,
        inline: bool = False,
        around: Callable[[], Any] | None = None,
        max_scenarios: int | None = None,
        max_seconds: float | None = None,
        virtual_time: bool = True,
        timeout: float | None = 30.0,
        known: Iterable[str] | None = None,
        replay: str | None = None,
        msg: object = None,
    ) -> Exploration:
        """Call ``scenario()`` with no fault, then once for each way that each of its agent's calls can fail.

        It fails if ``scenario`` raises or hangs, if anything crashes, if a run retries without end or leaves calls
        in flight, or if a call can't be failed because it is never made again. The keywords from ``around`` on
        are those of ``assertIsolated``.

        :param scenario: Sets up, runs the agent with ``check=False`` and asserts what must hold. It may
            be async.
        :param tools: The names of the tools to fail. The default is all.
        :param errors: Error classes or exception types, in place of each tool's own or the defaults.
            Pass :class:`ErrorClass` itself for all classes.
        :param depth: How many faults to combine in one trial.
        :param outages: Whether each tool also fails for good.
        :param inline: Call ``scenario`` on this thread rather than a worker, for thread-bound resources.
            Only its runs' own deadlines can then end a hang.
        """
        options = Options(around, max_scenarios, max_seconds, virtual_time, timeout, known, replay)
        check = SweepCheck(self._lend(), options, scenario, FaultChoices(tools, errors), depth, outages, inline)
        return self._conclude(check.run(), msg)

    def assert_survives_faults_async(
        self,
        scenario: Callable[[], object],
        *,
        tools: Iterable[str] | None = None,
        errors: Iterable[ErrorClass | str | type[BaseException]] | None = None,
        depth: int = 1,
        outages: bool = True,
        around: Callable[[], Any] | None = None,
        max_scenarios: int | None = None,
        max_seconds: float | None = None,
        virtual_time: bool = True,
        timeout: float | None = 30.0,
        known: Iterable[str] | None = None,
        replay: str | None = None,
        msg: object = None,
    ) -> Coroutine[Any, Any, Exploration]:
        """Do as ``assertSurvivesFaults`` does, on the test's own event loop. Await the result."""
        options = Options(around, max_scenarios, max_seconds, virtual_time, timeout, known, replay)
        check = SweepCheck(self._lend(), options, scenario, FaultChoices(tools, errors), depth, outages, inline=False)
        return self._must_be_awaited(self._on_this_loop(check, msg), "assertSurvivesFaultsAsync")

    async def _on_this_loop(self, check: Explorer[Any], msg: object) -> Exploration:
        return self._conclude(await check.run_on_this_loop(), msg)

    def _conclude(self, outcome: Exploration | Failure, msg: object) -> Exploration:
        if isinstance(outcome, Failure):
            report(outcome, msg, self._fail)
        assert isinstance(outcome, Exploration)
        return outcome
