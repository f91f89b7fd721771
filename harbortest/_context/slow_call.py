"""The wait of a call that a ``slow`` fault holds back."""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import suppress

from .._patches.real import real

LONGEST_SLOW_CALL_SECONDS = 3600.0
"""Longer than any deadline that an agent puts on one call. The clock ends the call sooner if no timer is left."""
LONGEST_REAL_SECONDS = 2.0
"""Where something keeps the clock from jumping, a call is held for this long instead."""


class SlowCall:
    """Keeps one call waiting until it is released, or until its client gives up."""

    def __init__(self) -> None:
        self.is_waiting = True
        self.has_timeout = False
        """Whether the call's own client gives up on it within the hour."""
        self.began = real.monotonic()
        self._released: Future[None] = Future()
        self._released.set_running_or_notify_cancel()  # So that a cancelled waiter can't cancel it.
        self._once = threading.Lock()

    def release(self) -> None:
        """Let the call go on."""
        if self._once.acquire(blocking=False):
            self.is_waiting = False
            self._released.set_result(None)

    def wait(self, seconds: float = LONGEST_SLOW_CALL_SECONDS) -> bool:
        """Block this thread, and tell whether the call was released within ``seconds``."""
        self.has_timeout = seconds < LONGEST_SLOW_CALL_SECONDS
        with suppress(TimeoutError):
            self._released.result(seconds)
        self.is_waiting = False
        return self._released.done()

    async def wait_async(self, seconds: float = LONGEST_SLOW_CALL_SECONDS) -> bool:
        """Do as :meth:`wait` does, in a task."""
        self.has_timeout = seconds < LONGEST_SLOW_CALL_SECONDS
        try:
            await asyncio.wait([asyncio.wrap_future(self._released)], timeout=seconds)
        finally:
            self.is_waiting = False
        return self._released.done()
