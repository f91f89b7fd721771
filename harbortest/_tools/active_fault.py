"""One call's share of a fault: when it lands, and what it does then.

A fault comes first (before the tool's body), takes the reply, or is due at a stream's read.
"""

import asyncio
import math
from collections.abc import Callable
from typing import Any

from .._context.awaits import let_cancellation_arrive
from .._context.run import RunState
from .._context.slow_call import LONGEST_SLOW_CALL_SECONDS, SlowCall
from .exchange import Exchange
from .failures import ErrorClass
from .faults import Fault

_NO_RUN = "its call was made outside any run, and a slow call is held until its run ends."
_NO_TASK = "its call was not made in an async run, and no other can be cancelled."
_NOTHING_TO_CUT = "its call gave no text, bytes or further item of a stream, so there was nothing to cut."
_NO_HEIR = "its call made no request that could fail. Pass error= to have the call itself raise."


class SimulatedReply(Exception):
    """Carries a reply that stands for a fault to the call path, which returns it."""

    def __init__(self, reply: Any) -> None:
        self.reply = reply


class ActiveFault:
    """A fault on its way to one call. ``run`` is the run that waits for the call."""

    def __init__(
        self, fault: Fault, exchange: Exchange, run: RunState | None, make_error: Callable[[ErrorClass], BaseException]
    ) -> None:
        self.fault, self._exchange, self._run, self._make_error = fault, exchange, run, make_error
        self.cuts = fault.error_class is ErrorClass.CUT_SHORT
        self._is_slow = fault.error_class is ErrorClass.SLOW
        self._cancels = fault.error_class is ErrorClass.CANCELLED
        self.loses_reply = fault.lose_reply
        self._after_items: float | None = 1 if self.cuts and fault.after_items is None else fault.after_items
        can_be_inherited = fault.raises or (self._is_slow and fault.after_items is None)
        self.is_delegated = can_be_inherited and fault.error is None and exchange.delegates(fault.error_class)
        self.has_fired = False
        self._error: BaseException | None = None
        self._giver: ActiveFault | None = None
        self._heirs: list[ActiveFault] = []
        self._is_breaking = False

    @property
    def comes_first(self) -> bool:
        """Whether it is to land before the tool's body."""
        return not (self.has_fired or self.is_delegated or self.loses_reply) and self._after_items is None

    @property
    def takes_reply(self) -> bool:
        """Whether it is to land once the body has returned."""
        return self.loses_reply and not (self.is_delegated or self.cuts)

    def is_due(self, items_read: int) -> bool:
        """Tell whether it is to land at a stream's next read."""
        if self.has_fired or (self.is_delegated and self._after_items is None):
            return False
        return items_read >= (self._after_items or 0)

    def caused(self, error: BaseException) -> bool:
        """Tell whether the error that ends the call is this fault's doing."""
        if self.has_fired and self._cancels:
            return isinstance(error, asyncio.CancelledError)
        if self.has_fired and self.is_delegated:
            return isinstance(error, Exception)
        return error is self._error

    def hand_to(self, heir: "ActiveFault") -> None:
        """Let a call within this one suffer the fault."""
        heir._giver = self
        if self._after_items is not None:
            heir.loses_reply = False
            heir._after_items = 0 if self._is_breaking else math.inf
        if self.has_fired:  # A retry must fail too, and must not reach the server again.
            heir.loses_reply, heir._after_items = False, None
        self._heirs.append(heir)

    def break_inner_streams(self) -> None:
        """Make the calls that inherited the fault fail at their next read."""
        self._is_breaking = True
        for heir in self._heirs:
            heir._after_items = 0

    def fire(self) -> None:
        """Note that the fault has reached the code under test."""
        self.has_fired = self.fault.has_fired = True
        if self._giver is not None:
            self._giver.fire()

    def explain_miss(self) -> None:
        """Say why the fault didn't land on a call that has ended, where that isn't plain."""
        if not self.has_fired and (self.cuts or self.is_delegated):
            self.fault.obstacle = _NOTHING_TO_CUT if self.cuts else _NO_HEIR

    def land(self, *, is_midway: bool = False) -> None:
        """Raise the fault, wait as a slow call, or cancel the run. A sync call goes on though it is cancelled."""
        hold = self._begin(is_midway)
        if hold and not hold.wait(self._patience):
            self._time_out(is_midway)

    async def land_async(self, *, is_midway: bool = False) -> None:
        """Do as :meth:`land` does, in a task."""
        hold = self._begin(is_midway)
        if hold and not await hold.wait_async(self._patience):
            self._time_out(is_midway)
        if self._cancels and self.has_fired:
            await let_cancellation_arrive()

    def cancel_at_next_suspension(self) -> None:
        """If the run is to be cancelled during the tool's body, arrange that. Call it just before the body."""
        if self._cancels and self.loses_reply and (loop := asyncio._get_running_loop()):
            loop.call_soon(self._begin, False)

    def error(self, error_class: ErrorClass, *, is_midway: bool) -> BaseException:
        """Return what to raise for the fault, which now counts as fired."""
        made = self._exchange.simulate(error_class, is_midway=is_midway) if self.fault.error is None else None
        if not isinstance(made, BaseException):
            made = self._make_error(error_class) if made is None or is_midway else SimulatedReply(made)
        self._error = made
        self.fire()
        return self._error

    def _begin(self, is_midway: bool) -> SlowCall | None:
        run = self._run
        if self.fault.raises:
            raise self.error(self.fault.error_class, is_midway=is_midway)
        if self.has_fired:
            return None
        if run is None or run.is_finished or (self._cancels and run.task is None):
            self.fault.obstacle = _NO_TASK if self._cancels else _NO_RUN
            return None
        self.fire()
        if self._is_slow:
            return run.begin_slow_call()
        run.cancel()
        return None

    @property
    def _patience(self) -> float:
        limit = self._exchange.time_limit
        return LONGEST_SLOW_CALL_SECONDS if limit is None else min(limit, LONGEST_SLOW_CALL_SECONDS)

    def _time_out(self, is_midway: bool) -> None:
        if self._patience == self._exchange.time_limit:
            raise self.error(ErrorClass.TIMEOUT, is_midway=is_midway)
