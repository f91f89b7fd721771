"""What it takes to notice that a run has walked away from a call."""

import asyncio

from ..._context.awaits import yield_to_loop
from ..._context.run import RunState
from ..._tools.call import Call
from ..._tools.failures import ErrorClass
from .trial import Trial

WAIT_FOR_EVERY_CALL = "Cancel and await, or wait for, every call that was started."

_MOST_LOOP_TURNS = 100  # More than a framework takes to start a call or to pass its error up.


class ParallelCalls:
    """Keeps one trial's async calls open side by side, as real ones are. An instant fake never would be."""

    def __init__(self) -> None:
        self._waiting_for_loop = 0
        self._about_to_fail = 0
        self._failed = 0

    async def keep_in_flight(self, call: Call) -> None:
        """Let all of a run's parallel calls begin, and let one that is to fail do so while the others are open."""
        if call.fault is not None:
            self._about_to_fail += 1
        failed_before = self._failed
        await self._let_loop_drain()
        if call.fault is not None:
            self._failed += 1
        elif self._about_to_fail > failed_before:
            await self._let_loop_drain()  # Its sibling's error is on its way up.

    async def _let_loop_drain(self) -> None:
        """Yield until the only tasks that could run are those that wait here."""
        await yield_to_loop()
        ready = getattr(asyncio._get_running_loop(), "_ready", ())
        self._waiting_for_loop += 1
        try:
            for _ in range(_MOST_LOOP_TURNS):  # A task that spins would keep the loop busy for ever.
                if len(ready) < self._waiting_for_loop:
                    return
                await yield_to_loop()
        finally:
            self._waiting_for_loop -= 1


def calls_left_open(trial: Trial, run: RunState) -> list[Call]:
    """Return the calls that a run, which has just ended, didn't wait for."""
    trial.settle([run], 0)
    # A thread's call may only have lacked a core. One that is open even now had been left waiting.
    return [call for call in run.unfinished if call.is_open or call.spec.is_async]


def may_have_an_effect(call: Call) -> bool:
    """Tell whether a call that nobody waits for can still have an effect that the agent doesn't know of."""
    was_held = call.fault is not None and call.fault.error_class is ErrorClass.SLOW
    is_unread_stream = call.items is not None
    return not (was_held or is_unread_stream or isinstance(call.error, asyncio.CancelledError))
