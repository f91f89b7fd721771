"""Reads what a run gives back: its output, lazy parts included, and what it wrote into its input."""

from collections.abc import Awaitable, Callable
from typing import Any

from .._context.run import RunState
from .._events.snapshot import snapshot


def record_input(run: RunState, input: object) -> object:
    """Return a snapshot of a run's input, and keep both so that a change to it shows at the end."""
    run.given = input, snapshot(input)
    return run.given[1]


async def drain_output(run: RunState, enter_loop: Callable[[], Awaitable[None]]) -> None:
    """Read the lazy parts of ``run.output``. ``enter_loop`` is awaited before the first async one."""


def drain_output_here(run: RunState) -> None:
    """Read those lazy parts of ``run.output`` that need no event loop."""


def record_outcome(run: RunState, error: BaseException | None) -> dict[str, Any]:
    """Return the payload of a run's last event."""
    data = {}
    if error is None or run.output is not None:
        data["output"] = snapshot(run.output, run)
    if error is not None:
        data["error"] = snapshot(error, run)
    return data
