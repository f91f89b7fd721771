"""One test's bus, catalog, injector, log and watches."""

import inspect
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Self, TypeVar

from typing_extensions import override

from . import _integrations
from ._arguments import several
from ._assertions import Assertions
from ._checks.failure import Failure, tools_in
from ._context.current import open_tests
from ._context.run import Limits, TestState
from ._context.sites import describe_site
from ._errors import HarborError, ToolNotFoundError, did_you_mean
from ._events.bus import EventBus
from ._events.event import Event
from ._events.patterns import Pattern
from ._events.recording import recording
from ._events.timeline import timeline
from ._explore.routes.assertions import WalkAssertions
from ._explore.trial.settings import Test
from ._http.watching import watch_http
from ._identity import IdentityLike, as_identity
from ._redaction.redaction import Redactor
from ._results.asserting import report
from ._results.log import EventLog
from ._results.result import RunResult, method_typed_by_agent
from ._run.handle import Run
from ._run.lifecycle import check_part, new_run
from ._run.once import RunStack, acting, open_bus, run_on_this_loop, run_on_worker
from ._run.runtime import Runtime
from ._tools.catalog import FaultInjector, ToolCatalog, simulate_failure
from ._tools.counting import check_countable
from ._tools.failures import ErrorClass, ErrorSource
from ._tools.faults import Fault, FaultPlan
from ._tools.spec import check_arguments
from ._tools.watch import Watches, WatchOptions

T = TypeVar("T")


class Harness(Assertions, WalkAssertions):
    """A context manager that owns one test's ``bus``, ``catalog``, ``injector``, ``event_log`` and watches.

    Leaving it without an error fails the test if anything ran and a required fault never fired.

    :param redactor: For the bus; so is ``event_types``.
    :param catalog: The tools to start with. The ``catalog`` attribute is a fault-injecting proxy of it.
    :param limits: For each run.
    """

    def __init__(
        self,
        *,
        redactor: Redactor | None = None,
        catalog: ToolCatalog | None = None,
        event_types: Iterable[str] | None = None,
        limits: Limits | None = None,
    ) -> None:
        check_part("catalog", catalog, ToolCatalog)
        check_part("limits", limits, Limits)
        self.bus = open_bus(redactor, event_types)
        self.injector = FaultInjector(ToolCatalog() if catalog is None else catalog)
        self.catalog = self.injector.catalog
        self.event_log = EventLog(self.bus.subscribe(admin=True))
        self._limits = limits
        self._test = test = TestState(self.bus, self.injector._plan)
        self._watches = Watches(self._test)
        self._runtime = Runtime(self._test, lambda: test.current.active_runs)
        self._to_await: list[tuple[Coroutine[Any, Any, Any], str]] = []
        self._is_open = False
        self._open_late: Callable[[], object] = bool

    def __enter__(self) -> Self:
        if self._is_open or self._test.is_closed:
            raise HarborError("A Harness serves one test. Make a new one.")
        recording.__enter__()
        open_tests.append(self._test)
        self._is_open = True
        return self

    def __exit__(self, kind: type[BaseException] | None, *exc_info: object) -> None:
        __tracebackhide__ = True
        if self._is_open:
            self._is_open = False
            try:
                self._runtime.close()
            finally:
                self._test.is_closed = True
                open_tests.remove(self._test)
                self._watches.undo()
                recording.__exit__()
                self.bus.close()
            forgotten = [pair for pair in self._to_await if inspect.getcoroutinestate(pair[0]) == inspect.CORO_CREATED]
            for coroutine, _ in forgotten:
                coroutine.close()
            if kind is None and forgotten:
                call = forgotten[0][1]
                report(Failure(f"{call} never ran: put `await` before it.", []), None, self._fail)
            if kind is None and self._test.is_used and (unfired := self._test.plan.unfired()):
                report(self._describe_unfired(unfired), None, self._fail)

    def watch(
        self,
        *targets: object,
        name: str | None = None,
        kind: str = "tool",
        errors: Mapping[Any, ErrorSource] | None = None,
        hide: Iterable[str] = (),
    ) -> None:
        """Record the calls of your own functions until the test ends, and let them be made to fail.

        It works however the code reached them. Under decorators it watches the innermost function,
        so a retry decorator sees an injected fault.

        :param targets: Functions, methods (a bound one: that instance only), mocks, dotted paths (needed
            for C functions), or a supported framework's agents, tools, models, clients and servers.
        :param name: Replaces ``__name__``.
        :param kind: ``"model"`` gives ``model.*`` events.
        :param errors: Which exception the target really raises for each :class:`ErrorClass`.
        :param hide: The names of arguments to leave out of events.
        """
        self._require_open()
        flat = [each for target in targets for each in (target if isinstance(target, list | tuple) else [target])]
        if not flat:
            raise TypeError("watch() needs something to watch, such as watch(backend.refund).")
        options, kept = WatchOptions(name, kind, errors, several(hide)), self._watches.checkpoint()
        try:
            for target in flat:
                _integrations.watch(target, self._watches, options)
            check_arguments(self._watches.specs(kept), options.hide)
        except BaseException:
            self._watches.undo(kept)
            raise

    def watch_http(self, **routes: str | Sequence[str]) -> None:
        """Record every outgoing HTTP request until the test ends, and let it be made to fail.

        It covers httpx, httpx2, requests, urllib3, aiohttp and ``urllib.request``, whoever made the client.

        :param routes: For each name, a part of a URL or a list of them, as in ``payments="/v1/charges"``.
            The route ``model`` gives ``model.*`` events. Any other request is named ``"http"``.
        """
        self._require_open()
        watch_http(self._watches, routes)

    def simulate_failure(
        self,
        tool: str,
        error_class: ErrorClass | str = "transient",
        n: int | None = 1,
        *,
        when: Callable[[dict[str, Any]], object] | None = None,
        skip: int = 0,
        lose_reply: bool = False,
        after_items: int | None = None,
        error: ErrorSource | None = None,
        required: bool = True,
    ) -> None:
        """Do as :func:`simulate_failure` does, for this test's catalog and watches."""
        self._require_open()
        simulate_failure(
            self.injector,
            tool,
            error_class,
            n,
            when=when,
            skip=skip,
            lose_reply=lose_reply,
            after_items=after_items,
            error=error,
            required=required,
        )

    @method_typed_by_agent
    def run_once(
        self,
        agent: Any,
        input: object = None,
        *,
        identity: IdentityLike | None = None,
        run_id: str | None = None,
        timeout: float | None = 30.0,
        check: bool = True,
        inline: bool = False,
        virtual_time: bool = False,
        limits: Limits | None = None,
    ) -> RunResult:
        """Do as :func:`run_once` does, with this test's bus, catalog and limits.

        A test's runs share one worker thread and one event loop, as a server's requests do.
        """
        stack = self._stack(identity, run_id, limits)
        return run_on_worker(stack, self._runtime, agent, input, timeout, check, inline, virtual_time)

    @method_typed_by_agent
    def run_once_async(
        self,
        agent: Any,
        input: object = None,
        *,
        identity: IdentityLike | None = None,
        run_id: str | None = None,
        timeout: float | None = 30.0,
        check: bool = True,
        limits: Limits | None = None,
    ) -> Coroutine[Any, Any, RunResult]:
        """Do as :func:`run_once_async` does, with this test's bus, catalog and limits. Await the result."""
        stack = self._stack(identity, run_id, limits)

        async def run() -> RunResult:
            with self._runtime.showing_time():
                return await run_on_this_loop(stack, agent, input, timeout, check)

        return self._must_be_awaited(run(), "runOnceAsync")

    def acting_as(self, identity: IdentityLike) -> AbstractContextManager[Run]:
        """Make a ``with`` block of an existing test a run. Assign ``run.output`` to have that checked too."""
        self._require_open()
        return acting(new_run(self.bus, self.catalog, as_identity(identity), None, self._limits), self._runtime)

    def _require_open(self) -> None:
        if not self._is_open and not self._open_late():
            raise HarborError("The Harness is not open. Use it within its test, inside `with Harness() as harness:`.")

    def _stack(self, identity: IdentityLike | None, run_id: str | None, limits: Limits | None) -> RunStack:
        self._require_open()
        return RunStack(self.bus, None, self.catalog, identity, run_id, limits or self._limits)

    @override
    def _must_be_awaited(self, coroutine: Coroutine[Any, Any, T], call: str) -> Coroutine[Any, Any, T]:
        self._require_open()
        self._to_await.append((coroutine, call))
        return coroutine

    @override
    def _check_pattern(self, pattern: Pattern, events: list[Event]) -> None:
        if not pattern.is_call:
            self.bus._check_type(pattern.name)
        tool = pattern.tool
        if tool is None or any(map(pattern.matches, events)):
            return
        specs = [*self._watches.specs(), *(tool._spec for tool in self.catalog.list())]
        named = [spec for spec in specs if tool in spec.names]
        if not named and not any(event._data.get("tool") == tool for event in events):
            hint = did_you_mean(tool, {spec.name for spec in specs}) or " Watch or register it first."
            raise ToolNotFoundError(f"This test has no tool named {tool!r}, so no call of it could be counted.{hint}")
        check_countable(self._watches, tool, events)
        check_arguments(named, pattern.fields if pattern.is_call else ())

    def _describe_unfired(self, faults: list[Fault]) -> Failure:
        events = self.event_log.all()
        called = tools_in(events)
        lines = []
        for fault in faults:
            why = fault.obstacle or "no call of it fitted the fault's turn and options. Was it planned before the run?"
            if fault.tool not in called:
                hint = did_you_mean(fault.tool, called) or " Is it watched or registered?"
                why = f"no call of it was recorded.{hint}"
            lines.append(f"the {fault.error_class} failure planned for {fault.tool!r} never fired: {why}")
            if fault.site is not None:
                lines.append(f"  planned at {describe_site(fault.site)}")
        lines.append("Pass required=False for a fault that need not fire.")
        return Failure("\n".join([*lines, "", timeline(events)]), events)

    @override
    def _lend(self) -> Test:
        self._require_open()
        return Test(self._runtime, self.catalog, self._limits, self._open_trial, self._watches)

    @contextmanager
    def _open_trial(self) -> Iterator[tuple[TestState, EventLog]]:
        """Give a trial a fresh bus, log and fault plan, and undo what it registers or watches."""
        outer = self._test.current, self.bus, self.injector._plan, self.event_log
        outer_bus = self.bus
        tools = self.catalog._tools
        registered = set(tools)
        watched = self._watches.checkpoint()
        bus = open_bus(self.bus._redactor, self.bus._types)
        plan = FaultPlan()
        state = TestState(bus, plan, self._test)
        self._test.is_used = True
        subscription = bus.subscribe(admin=True)
        self._move_to(state, bus, plan, EventLog(subscription))
        try:
            with subscription._also_from(outer_bus):  # An agent may hold on to the test's own bus.
                yield state, self.event_log
        finally:
            bus.close()
            self._move_to(*outer)
            self._watches.undo(watched)
            for name in tools.keys() - registered:
                del tools[name]

    def _move_to(self, state: TestState, bus: EventBus, plan: FaultPlan, log: EventLog) -> None:
        self._test.current = state
        self.bus = bus
        self.injector._plan = plan
        self.event_log = log
