"""A fault that one call is to suffer: when it is due, and what it does then.

It is due at one of three moments: before the tool's body, after it (a lost reply), or at a read of its stream.

A fault may instead be *delegated*. A provider's model that times out must raise its SDK's own error, so the
model runs in spite of its fault, and each HTTP request within it suffers the fault in its place. Only the first
request loses its reply. The SDK's retries fail before their effect, so the server is reached once. (In the
user's own function each retry loses its reply, since what those do to the server is the user's to answer for.) With
``after_items``, the outer stream gives that many items and then the inner one breaks. Whatever the outer call then
raises is recorded as its one simulated failure. If it makes no request, the fault never fires, and the test's
failure says why. ``cancelled``, ``cut_short``, a stream that stalls and a fault with ``error=`` are never delegated.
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
_NO_REQUEST = "its call made no request that could fail. Pass error= to have the call itself raise."


class SimulatedReply(Exception):
    """Carries a reply that stands for a fault to the call path, which returns it."""

    def __init__(self, reply: Any) -> None:
        self.reply = reply


class ActiveFault:
    """A fault on its way to one call. ``run`` is the run that waits for the call."""

    def __init__(
        self, fault: Fault, exchange: Exchange, run: RunState | None, make_error: Callable[[ErrorClass], BaseException]
    ) -> None:
        self.fault = fault
        self._exchange = exchange
        self._run = run
        self._make_error = make_error
        self.cuts = fault.error_class is ErrorClass.CUT_SHORT
        self._is_slow = fault.error_class is ErrorClass.SLOW
        self._cancels = fault.error_class is ErrorClass.CANCELLED
        # These two start as the fault has them. Delegation may change them for this one call.
        self.loses_reply = fault.lose_reply
        self._after_items: float | None = fault.after_items
        if self.cuts and fault.after_items is None:
            self._after_items = 1  # A stream that is cut short still gives something.
        can_be_delegated = fault.error is None and (fault.raises or (self._is_slow and fault.after_items is None))
        self.is_delegated = can_be_delegated and exchange.delegates(fault.error_class)
        self.has_fired = False
        self._error: BaseException | None = None
        self._outer: ActiveFault | None = None
        self._inner: list[ActiveFault] = []
        self._is_breaking = False

    @property
    def is_due_before_body(self) -> bool:
        """Whether to apply it before the tool's body runs."""
        if self.has_fired or self.is_delegated:
            return False
        return not self.loses_reply and self._after_items is None

    @property
    def is_due_after_body(self) -> bool:
        """Whether to apply it once the body has returned."""
        return self.loses_reply and not self.is_delegated and not self.cuts

    @property
    def attempts_failed(self) -> int:
        """How many attempts it has failed: those of the calls to which it was delegated, or else its own call."""
        return max(len(self._inner), 1)

    def is_due_at_read(self, items_read: int) -> bool:
        """Tell whether to apply it at a stream's next read."""
        if self.has_fired:
            return False
        if self._after_items is None:
            return not self.is_delegated  # A generator's body starts at its first read.
        return items_read >= self._after_items

    def caused(self, error: BaseException) -> bool:
        """Tell whether the error that ends the call is this fault's doing."""
        if self.has_fired and self._cancels:
            return isinstance(error, asyncio.CancelledError)
        if self.has_fired and self.is_delegated:
            return isinstance(error, Exception)
        return error is self._error

    def delegate_to(self, inner: "ActiveFault") -> None:
        """Let a call within this one suffer the fault."""
        inner._outer = self
        self._inner.append(inner)
        if self.has_fired:  # A retry must fail too.
            inner.loses_reply &= self._exchange.loses_every_reply
            inner._after_items = None
        elif self._after_items is not None:  # It is the outer stream's items that are counted.
            inner.loses_reply = False
            inner._after_items = math.inf
            if self._is_breaking:
                inner._after_items = 0

    def break_inner_streams(self) -> None:
        """Make the calls to which the fault is delegated fail at their next read."""
        self._is_breaking = True
        for inner in self._inner:
            inner._after_items = 0

    def note_fired(self) -> None:
        """Note that the fault has reached the code under test."""
        self.has_fired = True
        self.fault.has_fired = True
        if self._outer is not None:
            self._outer.note_fired()

    def explain_miss(self) -> None:
        """Say why the fault didn't fire in a call that has ended, where that isn't plain."""
        if self.has_fired:
            return
        if self.cuts:
            self.fault.obstacle = _NOTHING_TO_CUT
        elif self.is_delegated:
            self.fault.obstacle = _NO_REQUEST

    def apply(self, *, is_midway: bool = False) -> None:
        """Raise the fault, wait as a slow call, or cancel the run. A sync call goes on though it is cancelled."""
        slow_call = self._begin(is_midway)
        if slow_call and not slow_call.wait(self._longest_wait):
            self._time_out(is_midway)

    async def apply_async(self, *, is_midway: bool = False) -> None:
        """Do as :meth:`apply` does, in a task."""
        slow_call = self._begin(is_midway)
        if slow_call and not await slow_call.wait_async(self._longest_wait):
            self._time_out(is_midway)
        if self._cancels and self.has_fired:
            await let_cancellation_arrive()

    def cancel_at_next_suspension(self) -> None:
        """If the run is to be cancelled during the tool's body, arrange that. Call it just before the body."""
        if self._cancels and self.loses_reply and (loop := asyncio._get_running_loop()):
            loop.call_soon(self._begin, False)

    def error(self, error_class: ErrorClass, *, is_midway: bool) -> BaseException:
        """Return what to raise for the fault, which now counts as fired."""
        self._error = self._new_error(error_class, is_midway)
        self.note_fired()
        return self._error

    def _new_error(self, error_class: ErrorClass, is_midway: bool) -> BaseException:
        if self.fault.error is not None:  # The test's own error comes before the library's.
            return self._make_error(error_class)
        simulated = self._exchange.simulate(error_class, is_midway=is_midway)
        if isinstance(simulated, BaseException):
            return simulated
        if simulated is None or is_midway:
            return self._make_error(error_class)
        return SimulatedReply(simulated)

    def _begin(self, is_midway: bool) -> SlowCall | None:
        """Do all of the fault but the waiting. For a slow call, return what to wait for."""
        if self.fault.raises:
            raise self.error(self.fault.error_class, is_midway=is_midway)
        if self.has_fired:
            return None
        run = self._run
        if self._cancels and (run is None or run.is_finished or run.task is None):
            self.fault.obstacle = _NO_TASK
            return None
        if run is None or run.is_finished:
            self.fault.obstacle = _NO_RUN
            return None
        self.note_fired()
        if self._is_slow:
            return run.begin_slow_call()
        run.cancel()
        return None

    @property
    def _longest_wait(self) -> float:
        if self._exchange.time_limit is None:
            return LONGEST_SLOW_CALL_SECONDS
        return min(self._exchange.time_limit, LONGEST_SLOW_CALL_SECONDS)

    def _time_out(self, is_midway: bool) -> None:
        """End a slow call whose wait has run out. Unless the limit was the call's own, it then succeeds."""
        if self._longest_wait == self._exchange.time_limit:
            raise self.error(ErrorClass.TIMEOUT, is_midway=is_midway)
