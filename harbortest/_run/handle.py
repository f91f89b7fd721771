"""A run as the code under test sees it."""

from typing import Any, cast

from .._context.current import current_origin, raise_no_run
from .._context.run import RunState
from .._events.bus import EventBus
from .._identity import Identity
from .._tools.catalog import ToolCatalog


class Run:
    """One execution of an agent: its ``identity``, ``run_id``, ``bus`` and ``catalog``.

    In an ``actingAs`` block, assign ``output`` to have it recorded and checked.
    """

    output: Any = None

    def __init__(self, state: RunState) -> None:
        self.identity: Identity = state.identity
        self.run_id: str = state.run_id
        self.bus = cast("EventBus", state.bus)
        self.catalog = cast("ToolCatalog", state.catalog)

    def __repr__(self) -> str:
        return f"<Run {self.run_id!r} as {str(self.identity)!r}>"


def current_run() -> Run:
    """Return the run that the calling code works for.

    It also answers in the tasks, threads and ``ThreadPoolExecutor`` jobs that a run starts.
    """
    run: Run = (current_origin().run or raise_no_run()).handle
    return run
