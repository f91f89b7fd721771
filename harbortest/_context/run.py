"""A run, the test around it, and the hooks through which an exploration steers it."""

import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

from .._arguments import whole_number
from .._errors import LimitExceededError, Stopped
from .._identity import Identity
from .sites import Site

if TYPE_CHECKING:
    import asyncio
    import weakref

    from .._events.bus import EventBus
    from .._tools.call import Call
    from .._tools.catalog import ToolCatalog
    from .._tools.faults import Fault, FaultPlan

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


class Hooks:
    """What the call path asks of an exploration. These defaults change nothing."""

    def fault_for(self, call: "Call") -> "Fault | None":
        """Learn of a call, and return how it should fail."""
        return None

    def stop(self, moment: str, name: str) -> None:
        """Pause this thread, if the schedule says so."""

    async def stop_async(self, moment: str, name: str) -> None:
        """Pause this task, if the schedule says so."""


class Haltable:
    """Work that the kit can give up on."""

    _fatal: BaseException | None = None
    _halts = 0

    def _halt(self, error: BaseException | None = None) -> NoReturn:
        """Unwind the calling code. Whoever waits for it raises the first ``error`` given."""
        if self._fatal is None:
            self._fatal = error
        self._halts += 1
        if self._halts > _MOST_SWALLOWED_STOPS and threading.current_thread().daemon:
            threading.Event().wait()  # It swallows even Stopped, and would spin until exit.
        raise Stopped("harbortest has stopped this run")


class Stage(Haltable):
    """The surroundings of one test, or of one trial of an exploration within it."""

    def __init__(self, bus: "EventBus", plan: "FaultPlan", test: "Stage | None" = None) -> None:
        self.bus = bus
        self.plan = plan
        self.test = test or self
        self.current = self
        self.hooks: Hooks | None = None
        self.runs: list[Run] = []
        self.is_used = False
        self.is_closed = False
        self.skipped_seconds = 0.0


class Run(Haltable):
    """One execution of an agent: its ``identity``, ``run_id``, ``bus`` and ``catalog``.

    In an ``actingAs`` block, assign ``output`` to have it recorded and checked.
    """

    output: Any = None
    _error: BaseException | None = None
    _lent: tuple[Any, ...] = ()
    """Escorts for the threads that it starts, where it runs on the test's own thread or loop."""
    _strand: "Strand | None" = None
    _site: Site | None = None
    _thread: threading.Thread | None = None
    _task: "asyncio.Task[Any] | None" = None

    def __init__(
        self,
        identity: Identity,
        run_id: str,
        bus: "EventBus",
        catalog: "ToolCatalog",
        limits: Limits,
        stage: Stage | None,
    ) -> None:
        self.identity = identity
        self.run_id = run_id
        self.bus = bus
        self.catalog = catalog
        self._limits = limits
        self._is_finished, self._fatal = False, None  # Read at each event, which is faster from the instance.
        self._stage = stage
        self._hooks = stage.hooks if stage else None
        self._events_left = limits.events
        self._calls_left = limits.calls
        self._in_flight: dict[int, Call] = {}
        self._pool_threads: set[threading.Thread] = set()
        self._helpers: list[tuple[Strand, weakref.ref[Any]]] = []

    def __repr__(self) -> str:
        return f"<Run {self.run_id!r} as {str(self.identity)!r}>"

    def _count_event(self) -> None:
        self._events_left -= 1
        if self._events_left < 0 or self._fatal is not None:
            self._exceed("events", "events")

    def _exceed(self, limit: str, unit: str) -> NoReturn:
        allowed = getattr(self._limits, limit)
        self._halt(
            LimitExceededError(
                f"The run went past its limit of {allowed:,} {unit}. Look for a loop that never ends, "
                f"or pass limits=Limits({limit}={max(allowed, 1) * 10:_}) if it needs more."
            )
        )


class Strand:
    """A line of work: a run's own code, or a thread or task that was started from another strand."""

    __slots__ = ("has_outlived_run", "parent", "run", "stage")

    def __init__(self, run: Run | None, stage: Stage | None, parent: "Strand | None" = None) -> None:
        self.run = run
        self.stage = stage
        self.parent = parent
        self.has_outlived_run = parent is not None and run is not None and run._is_finished

    def is_shared(self) -> bool:
        """Tell whether this is a shared worker, or was started by one, and so may serve any caller."""
        strand: Strand | None = self
        while strand is not None and not strand.has_outlived_run:
            strand = strand.parent
        return strand is not None

    def is_left_over(self) -> bool:
        """Tell whether this belongs to a test that has ended."""
        if self.stage is not None:
            return self.stage.test.is_closed
        return self.run is not None and self.run._is_finished
