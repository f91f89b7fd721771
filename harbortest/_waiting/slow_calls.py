"""When the call that a ``slow`` fault holds back has been slow enough.

It must outlast every deadline that the code has put on it, and time should move no further than that:
a throttle or a cache in a module keeps its timestamps for the next test, which starts from real time.

So the call ends once the timers that were pending when it began have fired. With
``asyncio.wait_for(call(), 30)`` time moves by 30 seconds, and with no deadline it doesn't move at all.
A run may also keep a deadline by polling, with one short sleep after another. The timers that a run
sets later therefore count too, for a few minutes. Those of a background ticker don't.
"""

import math

from .._context.slow_call import LONGEST_SLOW_CALL_SECONDS, SlowCall
from .threads import Timer, Wait

_POLLING_SECONDS = 300.0  # A heartbeat looks just like a deadline that is kept by polling, and it never ends.
_CLOCK_RESOLUTION = 0.05  # An event loop reads another clock than the kit, and on Windows a coarser one.


class SlowCallTimers:
    """The timers that one slow call has to outlast. Make it before the clock's first jump during the call."""

    def __init__(self, call: SlowCall, offset: float, waits: list[Wait]) -> None:
        self.latest_end = call.began + offset + LONGEST_SLOW_CALL_SECONDS
        """When the call would end by itself, on the clock. Later timers can't be outlasted, so they are ignored."""
        deadlines = (timer.deadline for timer in self._within_reach(waits))
        self._last_at_first = max(deadlines, default=-math.inf)

    def are_over(self, waits: list[Wait]) -> bool:
        """Tell whether the call has outlasted them all."""
        return not any(map(self._counts, self._within_reach(waits)))

    def _within_reach(self, waits: list[Wait]) -> list[Timer]:
        end = self.latest_end - _CLOCK_RESOLUTION
        return [timer for wait in waits for timer in wait.timers() if timer.deadline < end]

    def _counts(self, timer: Timer) -> bool:
        if timer.deadline <= self._last_at_first + _CLOCK_RESOLUTION:
            return True
        if timer.origin is None or timer.origin.run is None or timer.origin.run.is_finished:
            return False
        return timer.deadline <= self._last_at_first + _POLLING_SECONDS
