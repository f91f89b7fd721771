"""The state of a run, of the test around it, and of each line of work within it.

The bus, the catalog, the fault plan and calls belong to higher layers. They are only carried here, and
protocols say what may be asked of them.
"""

import asyncio
import threading
import weakref
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from threading import Thread
from typing import Any, NoReturn, Protocol, TypeAlias

from .._arguments import whole_number
from .._errors import LimitExceededError, Stopped
from .._identity import Identity
from .._patches.real import real
from .hooks import Hooks, Obstacle
from .setups import ThreadSetup
from .sites import Site
from .slow_call import LONGEST_REAL_SECONDS, SlowCall

_MOST_SWALLOWED_ABORTS = 10_000


@dataclass(frozen=True)
class Limits:
    """What one run may do before it is stopped with :class:`LimitExceededError`.

    ``events`` also counts the items of streams. ``depth`` bounds how deeply a payload is nested,
    and how deeply recorded calls are nested in each other.
    """

    events: int = 1_000_000
    calls: int = 100_000
    depth: int = 200

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            whole_number(f"Limits.{name}", value)


DEFAULT_LIMITS = Limits()


BackgroundWork: TypeAlias = Thread | asyncio.Future[Any] | Future[Any]
"""A thread, a task or a pool job that a run has started."""


class Bus(Protocol):
    """An ``EventBus``, as far as a run needs one."""

    @property
    def _is_closed(self) -> bool: ...

    @property
    def _sequence(self) -> int: ...

    @property
    def _types(self) -> object: ...

    @property
    def _redactor(self) -> Any: ...

    def _check_type(self, type: Any, /) -> str: ...

    def _deliver(
        self,
        type: str,
        data: dict[str, Any],
        identity: Identity | None,
        run_id: str | None,
        origin: "Origin",
        site: Site | None,
    ) -> Any: ...


class Plan(Protocol):
    """A ``FaultPlan``: the faults that a test has asked for."""

    def unfired(self) -> list[Any]:
        """Return the required faults that no call has suffered."""


class Catalog(Protocol):
    """A ``ToolCatalog``."""

    def _plans(self) -> Sequence[Any]: ...

    def _find(self, name: str) -> tuple[Any, Sequence[Any]]: ...


class Abortable:
    """Work that the kit can give up on."""

    fatal: BaseException | None = None
    """Why the kit gave up on it."""
    times_aborted = 0

    def abort(self, error: BaseException | None = None) -> NoReturn:
        """Unwind the calling code. Whoever waits for it raises the first ``error`` given."""
        if self.fatal is None:
            self.fatal = error
        self.times_aborted += 1
        if self.times_aborted > _MOST_SWALLOWED_ABORTS and threading.current_thread().daemon:
            threading.Event().wait()  # It swallows even Stopped, and would spin until exit.
        raise Stopped("harbortest has stopped this run")


class TestState(Abortable):
    """The surroundings of one test, or of one trial of an exploration within it."""

    def __init__(self, bus: Bus, plan: Plan, test: "TestState | None" = None) -> None:
        self.bus = bus
        self.plan = plan
        self.test = test or self
        self.current = self
        """Of a test: the trial that is open, or else the test itself."""
        self.hooks: Hooks | None = None
        self.runs: list[RunState] = []
        """Of a trial: every run that has begun in it."""
        self.active_runs: tuple[RunState, ...] = ()
        self.runs_begun = 0
        self.is_used = False
        self.is_closed = False
        self.skipped_seconds = 0.0
        """Of a test: how far its virtual time is ahead."""
        self.canaries: set[Identity] = set()
        """Whom canaries have been made for."""
        self.obstacles: dict[Obstacle, str] = {}
        self.logged_errors: dict[object, BaseException] = {}
        """Of a trial: by its event, the exception of each log record. An event holds only a snapshot."""
        self._lock = threading.Lock()

    def note_begun(self, run: "RunState") -> None:
        """Count a run as under way."""
        with self._lock:
            self.is_used = True
            self.test.runs_begun += 1
            self.active_runs += (run,)
            if self is not self.test:
                self.runs.append(run)

    def note_ended(self, run: "RunState") -> None:
        """Count a run as over."""
        with self._lock:
            self.active_runs = tuple(each for each in self.active_runs if each is not run)


class RunState(Abortable):
    """All that the kit knows of one run. Users see only its ``handle``, a :class:`Run`."""

    handle: Any = None
    given: tuple[Any, Any] = (None, None)
    """Its input, and a snapshot of that from before the run."""
    output: Any = None
    error: BaseException | None = None
    setups: tuple[ThreadSetup, ...] = ()
    """What the threads that it starts need."""
    origin: "Origin | None" = None
    site: Site | None = None
    thread: Thread | None = None
    task: asyncio.Task[Any] | None = None
    is_async = False
    is_virtual = False
    """Whether its sleeps are skipped."""
    is_observed = True
    """False once it has been followed onto an event loop that the clock can't see into."""
    is_finished = False

    def __init__(
        self, identity: Identity, run_id: str, bus: Bus, catalog: Catalog, limits: Limits, scope: TestState | None
    ) -> None:
        self.identity = identity
        self.run_id = run_id
        self.bus = bus
        self.catalog = catalog
        self.limits = limits
        self.scope = scope
        self.in_flight: dict[int, Any] = {}
        """Its open calls, by their ids."""
        self.slow_calls: list[SlowCall] = []
        self.pool_threads: set[Thread] = set()
        self.background_work: list[tuple[Origin, weakref.ref[BackgroundWork]]] = []
        """The threads, tasks and pool jobs' futures that it has started."""
        self.unfinished: list[Any] = []
        """The calls that were open when it ended."""
        self._events_left = limits.events
        self._calls_left = limits.calls

    def count_event(self, count: int = 1) -> None:
        """Count events against the limit. It also unwinds a run that the kit has given up on."""
        self._events_left -= count
        if self._events_left < 0 or self.fatal is not None:
            self.exceed("events", "events")

    def count_call(self) -> None:
        """Count a call, with the event for its outcome, which must be recorded whatever happens."""
        self._calls_left -= 1
        if self._calls_left < 0:
            self.exceed("calls", "calls")
        self.count_event(2)

    def exceed(self, limit: str, unit: str) -> NoReturn:
        """Stop the run for going past one of its limits."""
        allowed = getattr(self.limits, limit)
        self.abort(
            LimitExceededError(
                f"The run went past its limit of {allowed:,} {unit}. Look for a loop that never ends, "
                f"or pass limits=Limits({limit}={max(allowed, 1) * 10:_}) if it needs more."
            )
        )

    def begin_slow_call(self) -> SlowCall:
        """Return the wait for a slow call of this run. Whoever started the run releases it after the run's end."""
        self.slow_calls.append(SlowCall())
        return self.slow_calls[-1]

    def release_slow_calls(self) -> None:
        """Let its slow calls go on."""
        for call in self.slow_calls:
            call.release()

    def release_overdue_slow_calls(self) -> None:
        """Let the slow calls go on that have waited long in real time, because the clock can't jump."""
        for call in self.slow_calls:
            if self.is_virtual and real.monotonic() - call.began > LONGEST_REAL_SECONDS:
                call.release()

    def live_background_work(self) -> list[BackgroundWork]:
        """Return the threads, tasks and pool jobs that it started and that have not ended."""
        started = (reference() for _, reference in self.background_work.copy())
        return [work for work in started if work is not None and _is_live(work)]

    def cancel(self) -> None:
        """Cancel an async run's task, as a server does when the client goes away. Any thread may call it."""
        if self.task is None:
            return
        loop = self.task.get_loop()
        if asyncio._get_running_loop() is loop:
            self.task.cancel()
        else:
            with suppress(RuntimeError):  # Its loop has just closed.
                loop.call_soon_threadsafe(self.task.cancel)


def _is_live(work: BackgroundWork) -> bool:
    if isinstance(work, Thread):
        return work.is_alive()
    return not work.done()


class Origin:
    """A line of work: a run's own code, or a thread or task that another line of work started."""

    def __init__(
        self,
        run: RunState | None,
        scope: TestState | None,
        setups: tuple[ThreadSetup, ...] = (),
        *,
        is_test_code: bool = False,
    ) -> None:
        self.run = run
        self.scope = scope
        self.setups = setups
        self.is_test_code = is_test_code
        """Whether it is a piece of the test's own code, such as ``make_agent``, or was started by one."""
        self.parent: Origin | None = None
        self.has_outlived_run = False
        """Whether it was still at work when its run ended, as a worker that the first request starts is."""
        self._runs_before = scope.test.runs_begun if scope else 0

    def branch(self) -> "Origin":
        """Return the origin of a thread or task that this one starts."""
        child = Origin(self.run, self.scope, self.setups, is_test_code=self.is_tests_own())
        child.parent = self
        child.has_outlived_run = self.run is not None and self.run.is_finished
        return child

    def note_background_work(self, work: BackgroundWork) -> None:
        """Note the thread, task or future in which this line of work goes on."""
        if self.run is not None and not self.run.is_finished:
            self.run.background_work.append((self, weakref.ref(work)))

    def is_tests_own(self) -> bool:
        """Tell whether this is the test at work.

        What the test has started, such as a server, counts as the test only until the next run begins.
        From then on it may be working for that run.
        """
        if self.parent is None or self.scope is None:
            return self.is_test_code
        return self.is_test_code and self.scope.test.runs_begun == self._runs_before

    def is_shared(self) -> bool:
        """Tell whether this is a shared worker, or was started by one, and so may serve any caller."""
        origin: Origin | None = self
        while origin is not None and not origin.has_outlived_run:
            origin = origin.parent
        return origin is not None

    def is_left_over(self) -> bool:
        """Tell whether this belongs to a test that has ended."""
        if self.scope is not None:
            return self.scope.test.is_closed
        return self.run is not None and self.run.is_finished
