"""The wait of a call that a ``slow`` fault holds back."""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import suppress

from .real import real

LONGEST_HOLD_SECONDS = 3600.0
"""Longer than any deadline that an agent puts on one call."""
LONGEST_REAL_SECONDS = 2.0
"""Where something keeps the clock from jumping, a call is held for this long instead."""


class Hold:
    """Keeps one call waiting until it is released, or until an hour of virtual time has passed."""

    def __init__(self) -> None:
        self.is_waiting = True
        self.began = real.monotonic()
        self._released: Future[None] = Future()
        self._released.set_running_or_notify_cancel()  # So that a cancelled waiter can't cancel it.
        self._once = threading.Lock()

    def release(self) -> None:
        """Let the call go on."""
        if self._once.acquire(blocking=False):
            self._released.set_result(None)

    def wait(self, seconds: float = LONGEST_HOLD_SECONDS) -> bool:
        """Block this thread, and tell whether the call was released within ``seconds``."""
        with suppress(TimeoutError):
            self._released.result(seconds)
        self.is_waiting = False
        return self._released.done()

    async def wait_async(self, seconds: float = LONGEST_HOLD_SECONDS) -> bool:
        """Do as :meth:`wait` does, in a task."""
        try:
            await asyncio.wait([asyncio.wrap_future(self._released)], timeout=seconds)
        finally:
            self.is_waiting = False
        return self._released.done()
