"""How the lower layers reach the trial that is under way, which they can't import.

They ask it, through :class:`Hooks`, whether to pause or to fail. They tell it, with an :class:`Obstacle`,
of what the test's own set-up keeps it from trying.
"""

import asyncio
from enum import Enum, auto
from typing import Any

from .awaits import yield_to_loop
from .setups import ThreadSetup

# The moments at which a caller can be paused. At a recorded call:
BEFORE = "before"
AFTER = "after"
READING = "reading"
# At a place in the user's code:
AWAIT = "await"
SLEEP = "sleep"
TIMEOUT = "timeout"
LINE = "line"
# After an item of the agent's own stream, and between the turns of a conversation:
YIELD = "yield"
TURN = "turn"


class Obstacle(Enum):
    """What a test's set-up, such as one database connection for all callers, keeps a check from trying.

    An integration notes one on the trial in which it shows, with a reason that gives the remedy.
    """

    PAUSE = auto()
    """A caller couldn't be paused at some point. Its other stops were tried."""
    CANCEL = auto()
    """A caller can be cancelled at its recorded calls only."""
    OVERLAP = auto()
    """Callers can't overlap at all."""
    POOL_STATE = auto()
    """What one caller leaves on a pool's thread can't be seen by the next."""
    CLASH = auto()
    """Two callers have met on something that each would have to itself in production."""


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
        await yield_to_loop()

    def wait_while_paused(self) -> None:
        """Hold back a thread whose wait has ended, while its caller is paused."""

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
        """Return what a task must wait for before it resumes, while its caller is paused."""
        return None

    def settle_after(self, run: Any) -> None:
        """Wait for the work that a finished run has left behind."""
