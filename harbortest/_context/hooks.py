"""What the code under test asks of an exploration as it goes."""

import asyncio
from typing import Any

from .setups import ThreadSetup
from .turns import next_turn

BEFORE, AFTER, READING = "before", "after", "reading"
"""The moments of a stop at a recorded call."""
AWAIT, SLEEP, TIMEOUT, LINE = "await", "sleep", "timeout", "line"
"""The moments of a stop at a place in the user's code."""
YIELD, TURN = "yield", "turn"
"""The moments of a stop after an item of an agent's stream, and between a conversation's turns."""


class Hooks:
    """The points at which a trial can steer the code under test. These defaults change nothing."""

    stops_at_awaits = False
    """Whether the tasks of a run are to report to :meth:`suspends` and :meth:`gate`."""

    setups: tuple[ThreadSetup, ...] = ()
    """What the threads that a run starts need, beside the frameworks' own set-ups."""

    def fault_for(self, call: Any) -> Any:
        """Learn of a recorded call, and return the fault that it is to suffer, or ``None``."""
        return None

    def stop(self, moment: str, name: str) -> None:
        """Pause this thread, if the schedule says so."""

    async def stop_async(self, moment: str, name: str) -> None:
        """Pause this task, if the schedule says so."""

    async def keep_in_flight(self, call: Any) -> None:
        """Suspend an async call that has begun, since an instant fake would never be in flight beside another."""
        await next_turn()

    def wait_for_turn(self) -> None:
        """Hold back a thread whose wait has ended, while it is another caller's turn."""

    def suspends(self, coroutine: Any, awaited: object) -> None:
        """Learn that a task has suspended."""

    def spawns(self) -> None:
        """Learn that a task is being started."""

    def has_started(self, task: asyncio.Task[Any]) -> None:
        """Learn of a task that a run has started."""

    def wakes(self, coroutine: Any) -> asyncio.Future[None] | None:
        """Learn that a task which no run started is about to resume, and return what it must wait for first."""
        return None

    def gate(self) -> asyncio.Future[None] | None:
        """Return what a task must wait for before it resumes, while it is another caller's turn."""
        return None

    def settle_after(self, run: Any) -> None:
        """Wait for the work that a finished run has left behind."""
