"""Passes a baton between two callers, so that one runs while the other is paused at a chosen stop."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from .. import _integrations
from .._context.hooks import Hooks
from .._context.real import real
from .._events.text import printable
from .._run.clock import Clock, Signal
from .injections import ordinal
from .stalls import Stalls

LINE = "line"

_MOST_STOPS = 5000
_SHORTEST_WAIT_SECONDS = 0.0008
_LONGEST_TURN_SECONDS = 2.0


class Stop(NamedTuple):
    """The ``nth`` time that a caller gets to a place. It means the same in each trial, unlike a count."""

    moment: str
    name: str
    nth: int

    def token(self) -> str:
        """Return its part of a replay string."""
        return f"{self.moment}:{self.name}#{self.nth}"

    def words(self) -> str:
        """Return it as ``before get_order``."""
        where = {LINE: "before", "reading": "while reading"}.get(self.moment, self.moment)
        return f"{where} {printable(self.name)}{f' (the {ordinal(self.nth)} time)' if self.nth > 1 else ''}"


def parse_stop(token: str) -> Stop:
    """Read what :meth:`Stop.token` wrote."""
    moment, place = token.split(":", 1)
    name, nth = place.rsplit("#", 1)
    return Stop(moment, name, int(nth))


class Caller(Hooks):
    """One side of a schedule. It takes stops either at calls or at lines."""

    def __init__(self, scheduler: "Scheduler", pause_at: Stop | None, at_lines: bool) -> None:
        self._scheduler, self.pause_at, self._at_lines = scheduler, pause_at, at_lines
        self._visits: dict[tuple[str, str], int] = {}
        self.stops: list[Stop] = []
        self.steps = 0
        self.wakers: list[Callable[[], None]] = []
        self.thread: int | None = None
        self.has_paused = self.is_done = False
        self.has_waited = False
        """Whether the baton was taken from it because it had stalled."""
        self.has_idled = False
        """Whether it spent time off the CPU while the other was paused, perhaps in a wait too short to see."""
        self._idle_since: float | None = None

    def start_turn(self) -> None:
        """Note that the calling thread runs this caller from now on."""
        self.thread = self.thread or threading.get_ident()
        if self.thread == threading.get_ident() and self._scheduler.other(self).has_paused:
            self._idle_since = self._idle_seconds()

    def end_turn(self) -> None:
        """Note that the calling thread is about to give up the baton."""
        if self.thread == threading.get_ident() and self._idle_since is not None:
            is_other_paused = not self._scheduler.other(self).is_done
            self.has_idled |= is_other_paused and self._idle_seconds() - self._idle_since >= _SHORTEST_WAIT_SECONDS
            self._idle_since = None

    def _idle_seconds(self) -> float:
        clock = self._scheduler.clock
        return real.monotonic() + (clock.offset if clock else 0) - time.thread_time()

    def stop(self, moment: str, name: str) -> None:
        """Pause this thread if the baton is to pass. Pausing a loop's thread would pause both callers."""
        if (moment == LINE) is self._at_lines and asyncio._get_running_loop() is None and self._arrive(moment, name):
            signal = Signal()
            if self._scheduler.park(self, signal.release):
                signal.wait()
            self.start_turn()

    async def stop_async(self, moment: str, name: str) -> None:
        """Pause this task if the baton is to pass."""
        if not self._at_lines and self._arrive(moment, name):
            resumed = asyncio.Event()
            if self._scheduler.park(self, partial(_call_soon, asyncio.get_running_loop(), resumed.set)):
                await resumed.wait()
            self.start_turn()

    def _arrive(self, moment: str, name: str) -> bool:
        """Note a stop, and tell whether this caller must give way at it."""
        scheduler = self._scheduler
        if self.is_done or not all(may_pause() for may_pause in scheduler.vetoes):
            return False
        with scheduler.lock:
            self.steps += 1
            nth = self._visits[moment, name] = self._visits.get((moment, name), 0) + 1
            if not self.has_waited and len(self.stops) < _MOST_STOPS:
                self.stops.append(Stop(moment, name, nth))
            if self.pause_at == (moment, name, nth):
                self.has_paused = True
                self.end_turn()
                scheduler.pass_baton(self)
                return True
            return self.has_waited and scheduler.holder is not self


def _call_soon(loop: asyncio.AbstractEventLoop, callback: Callable[[], None]) -> None:
    with suppress(RuntimeError):  # The loop has closed.
        loop.call_soon_threadsafe(callback)


class Scheduler:
    """A runs to its stop, B to its own or to its end, A finishes, B finishes."""

    def __init__(self, pauses: tuple[Stop | None, Stop | None], at_lines: bool, clock: Clock | None) -> None:
        self.lock, self._starting = threading.RLock(), threading.Lock()
        self.vetoes = _integrations.provided("may_pause")
        self.a, self.b = (Caller(self, pause, at_lines) for pause in pauses)
        self.holder = self.a
        self.needs_stops = True
        self.start_b: Callable[[], None] | None = None
        self.clock = clock
        if clock is not None:
            clock.is_shared = pauses[0] is not None
        self._stalls = Stalls(clock)
        self._turn_began = 0.0

    def other(self, caller: Caller) -> Caller:
        """Return the caller that ``caller`` takes turns with."""
        return self.b if caller is self.a else self.a

    def pass_baton(self, giver: Caller) -> None:
        """Let the other caller go on, unless it has finished."""
        with self.lock:
            taker = self.other(giver)
            if taker.is_done:
                return
            self.holder, self._turn_began = taker, real.monotonic()
            while taker.wakers:
                taker.wakers.pop(0)()
            self._hold_clock()

    def _start_b_after(self, caller: Caller) -> None:
        if caller is self.a:
            with self._starting:  # Not the main lock, or B would have to wait for A at its first stop.
                start_b, self.start_b = self.start_b, None
                if start_b is not None:
                    start_b()

    def park(self, caller: Caller, wake: Callable[[], None]) -> bool:
        """Arrange for ``wake`` to be called at the caller's next turn. Return false if it is now."""
        with self.lock:
            if self.holder is caller or caller.is_done:
                return False
            caller.wakers.append(wake)
            self._hold_clock()
        self._start_b_after(caller)
        return True

    def _hold_clock(self) -> None:
        if self.clock is not None:
            self.clock.is_held = bool(self.a.wakers or self.b.wakers)

    def finish(self, caller: Caller) -> None:
        """Note that a caller's run has ended."""
        with self.lock:
            caller.is_done = True
            self.needs_stops = not self.b.is_done and not self.b.has_paused and self.a.has_paused
            while caller.wakers:
                caller.wakers.pop(0)()
            self.pass_baton(caller)
        self._start_b_after(caller)

    def release_all(self) -> None:
        """End the schedule, so that nothing stays paused."""
        self.start_b = None
        self.finish(self.a)
        self.finish(self.b)

    def watch(self) -> None:
        """Pass the baton on if its holder waits for the paused caller, as it rightly may for a lock."""
        with self.lock:
            holder, turn, steps = self.holder, self._turn_began, self.holder.steps
        if self.other(holder).wakers:
            is_overdue = real.monotonic() - turn > _LONGEST_TURN_SECONDS  # It may be spinning.
            if is_overdue or self._stalls.has_stalled(holder.thread, (turn, steps)):
                with self.lock:
                    if self._turn_began == turn and (is_overdue or holder.steps == steps):
                        holder.has_waited = True
                        if self.clock is not None and holder.thread and not is_overdue:
                            self.clock.note_stalled(holder.thread)
                        self.pass_baton(holder)
