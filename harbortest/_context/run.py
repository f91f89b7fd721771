"""The state of a run, of the test around it, and of each line of work within it.

The bus, the catalog, the fault plan and calls belong to higher layers. They are only carried here.
"""

import asyncio
import threading
import weakref
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn

from .._arguments import whole_number
from .._errors import LimitExceededError, Stopped
from .._identity import Identity
from .holding import LONGEST_REAL_SECONDS, Hold
from .hooks import Hooks
from .obstacles import Obstacle
from .real import real
from .setups import ThreadSetup
from .sites import Site

_MOST_SWALLOWED_STOPS = 10_000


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


class Haltable:
    """Work that the kit can give up on."""

    fatal: BaseException | None = None
    """Why the kit gave up on it."""
    halts = 0

    def halt(self, error: BaseException | None = None) -> NoReturn:
        """Unwind the calling code. Whoever waits for it raises the first ``error`` given."""
        if self.fatal is None:
            self.fatal = error
        self.halts += 1
        if self.halts > _MOST_SWALLOWED_STOPS and threading.current_thread().daemon:
            threading.Event().wait()  # It swallows even Stopped, and would spin until exit.
        raise Stopped("harbortest has stopped this run")


class TestScope(Haltable):
    """The surroundings of one test, or of one trial of an exploration within it."""

    def __init__(self, bus: Any, plan: Any, test: "TestScope | None" = None) -> None:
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


class RunState(Haltable):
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
    thread: threading.Thread | None = None
    task: asyncio.Task[Any] | None = None
    is_async = False
    is_virtual = False
    """Whether its sleeps are skipped."""
    is_observed = True
    """False once it has been followed onto an event loop that the clock can't see into."""
    is_finished = False

    def __init__(
        self, identity: Identity, run_id: str, bus: Any, catalog: Any, limits: Limits, scope: TestScope | None
    ) -> None:
        self.identity = identity
        self.run_id = run_id
        self.bus = bus
        self.catalog = catalog
        self.limits = limits
        self.scope = scope
        self.in_flight: dict[int, Any] = {}
        """Its open calls, by their ids."""
        self.holds: list[Hold] = []
        self.pool_threads: set[threading.Thread] = set()
        self.helpers: list[tuple[Origin, weakref.ref[Any]]] = []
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
        self.halt(
            LimitExceededError(
                f"The run went past its limit of {allowed:,} {unit}. Look for a loop that never ends, "
                f"or pass limits=Limits({limit}={max(allowed, 1) * 10:_}) if it needs more."
            )
        )

    def hold(self) -> Hold:
        """Return the wait for a slow call of this run. Whoever started the run releases it after the run's end."""
        self.holds.append(Hold())
        return self.holds[-1]

    def release_holds(self) -> None:
        """Let its slow calls go on."""
        for hold in self.holds:
            hold.release()

    def release_overdue_holds(self) -> None:
        """Let the slow calls go on whose hour the clock has been unable to skip."""
        for hold in self.holds:
            if self.is_virtual and real.monotonic() - hold.began > LONGEST_REAL_SECONDS:
                hold.release()

    def live_helpers(self) -> list[Any]:
        """Return the threads, tasks and futures that it started and that have not ended."""
        helpers = (reference() for _, reference in self.helpers.copy())
        return [
            each
            for each in helpers
            if each is not None and (each.is_alive() if isinstance(each, threading.Thread) else not each.done())
        ]

    def cancel(self) -> None:
        """Cancel an async run's task, as a server does when the client goes away. Any thread may call it."""
        if self.task is not None:
            loop = self.task.get_loop()
            if asyncio._get_running_loop() is loop:
                self.task.cancel()
            else:
                with suppress(RuntimeError):  # Its loop has just closed.
                    loop.call_soon_threadsafe(self.task.cancel)


class Origin:
    """A line of work: a run's own code, or a thread or task that another line of work started."""

    def __init__(
        self,
        run: RunState | None,
        scope: TestScope | None,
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
        self._runs_before = scope.test.runs_begun if scope else 0

    def branch(self) -> "Origin":
        """Return the origin of a thread or task that this one starts."""
        child = Origin(self.run, self.scope, self.setups, is_test_code=self.is_tests_own())
        child.parent = self
        child.has_outlived_run = self.run is not None and self.run.is_finished
        return child

    def enlist(self, helper: object) -> None:
        """Note the thread, task or future in which this line of work goes on."""
        if self.run is not None and not self.run.is_finished:
            self.run.helpers.append((self, weakref.ref(helper)))

    def is_tests_own(self) -> bool:
        """Tell whether this is the test at work. What it has left running, such as a server, is until a run begins."""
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
