"""What a check is given, and what all of its trials share."""

from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass, field
from typing import NamedTuple

from ..._arguments import seconds
from ..._context.run import Limits, TestState
from ..._http.functions import RequestingFunctions
from ..._results.log import EventLog
from ..._run.lifecycle import check_call
from ..._run.runtime import Runtime
from ..._run.worker import LoopWorker
from ..._tools.catalog import ToolCatalog
from ..._tools.watch import Watches
from ..._waiting.loops import can_observe
from ..._waiting.start_order import StartOrder
from ..account.account import Account
from .handlers import LibraryHandlers
from .quiet import QuietLogs
from .waits import Patience


class Test(NamedTuple):
    """What a harness lends to a check."""

    runtime: Runtime
    catalog: ToolCatalog
    limits: Limits | None
    open_trial: Callable[[], AbstractContextManager[tuple[TestState, EventLog]]]
    """Gives a trial a fresh bus, log and fault plan."""
    watches: Watches


@dataclass(frozen=True)
class Options:
    """The keywords that every check takes. ``assertIsolated`` describes them."""

    around: Callable[[], object] | None
    max_scenarios: int | None
    max_seconds: float | None
    virtual_time: bool
    timeout: float | None
    known: Iterable[str] | None
    replay: str | None

    def __post_init__(self) -> None:
        if self.around is not None:
            is_a_manager = isinstance(self.around, AbstractContextManager | AbstractAsyncContextManager)
            if is_a_manager or not callable(self.around):
                raise TypeError("around makes a new context manager for each trial: pass the function, not its result.")
            check_call(self.around, "around takes no arguments", "lambda: fresh_database(url)")
        if self.replay is not None and not isinstance(self.replay, str):
            raise TypeError(f"replay is the string that a failure gives, not {self.replay!r}.")
        seconds("timeout", self.timeout)


@dataclass
class TrialSettings:
    """What all trials of one check share."""

    test: Test
    options: Options
    account: Account
    loop: LoopWorker | None = None
    """The test's own loop, if the check is awaited."""
    is_cancelled: bool = False
    """Whether the test that awaits the check has been cancelled."""
    is_cold: bool = True
    """Whether no trial has ended yet, so that imports and caches may make this one slow."""
    start_order: StartOrder = field(default_factory=StartOrder)
    patience: Patience = field(default_factory=Patience)
    quiet_logs: QuietLogs = field(default_factory=QuietLogs)
    library_handlers: LibraryHandlers = field(default_factory=LibraryHandlers)
    requesting_functions: RequestingFunctions = field(init=False)

    def __post_init__(self) -> None:
        self.requesting_functions = RequestingFunctions(self.test.watches)

    @property
    def timeout(self) -> float:
        """The real seconds that each run may take."""
        return seconds("timeout", self.options.timeout)

    @property
    def is_virtual(self) -> bool:
        """Whether sleeps are skipped. They can't be on a loop that the clock can't see into."""
        return self.options.virtual_time and (self.loop is None or can_observe(self.loop.loop))
