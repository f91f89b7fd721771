"""Passes a baton between two callers, so that one runs while the other is paused at a chosen stop."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from .. import _integrations
from .._context.real import real
from .._context.run import Hooks
from .._events.text import printable
from .._run import stillness
from .._run.clock import Clock, Signal
from .injections import ordinal

LINE = "line"

_MOST_STOPS = 5000
_QUIET_LOOKS = 30  # Each takes over half a millisecond. Counting them, not time, ignores a loaded machine.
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
        self.has_paused = self.has_waited = self.is_done = False

    def stop(self, moment: str, name: str) -> None:
        """Pause this thread if the baton is to pass. Pausing a loop's thread would pause both callers."""
        if (moment == LINE) is self._at_lines and asyncio._get_running_loop() is None and self._arrive(moment, name):
            signal = Signal()
            if self._scheduler.park(self, signal.release):
                signal.wait()

    async def stop_async(self, moment: str, name: str) -> None:
        """Pause this task if the baton is to pass."""
        if not self._at_lines and self._arrive(moment, name):
            resumed = asyncio.Event()
            if self._scheduler.park(self, partial(_call_soon, asyncio.get_running_loop(), resumed.set)):
                await resumed.wait()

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
                scheduler.pass_baton(self)
                return True
            return self.has_waited and scheduler.holder is not self


def _call_soon(loop: asyncio.AbstractEventLoop, callback: Callable[[], None]) -> None:
    with suppress(RuntimeError):  # The loop has closed.
        loop.call_soon_threadsafe(callback)


class Scheduler:
    """A runs to its stop, B to its own or to its end, A finishes, B finishes."""

    def __init__(self, pauses: tuple[Stop | None, Stop | None], at_lines: bool, clock: Clock | None) -> None:
        self.lock = threading.RLock()
        self.vetoes = _integrations.provided("may_pause")
        self.a, self.b = (Caller(self, pause, at_lines) for pause in pauses)
        self.holder = self.a
        self.start_b: Callable[[], None] | None = None
        self._clock = clock
        self._bystanders = {thread: stillness.position(frame) for thread, frame in stillness.other_threads().items()}
        self._last_look: object = None
        self._quiet_looks = 0.0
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
            self.holder, self._last_look, self._turn_began = taker, None, real.monotonic()
            while taker.wakers:
                taker.wakers.pop(0)()
            if self._clock is not None:
                self._clock.is_held = not giver.is_done
            start_b, self.start_b = self.start_b, None
            if start_b is not None:
                start_b()

    def park(self, caller: Caller, wake: Callable[[], None]) -> bool:
        """Arrange for ``wake`` to be called at the caller's next turn. Return false if it is now."""
        with self.lock:
            if self.holder is caller or caller.is_done:
                return False
            caller.wakers.append(wake)
            return True

    def finish(self, caller: Caller) -> None:
        """Note that a caller's run has ended."""
        with self.lock:
            caller.is_done = True
            while caller.wakers:
                caller.wakers.pop(0)()
            self.pass_baton(caller)

    def release_all(self) -> None:
        """End the schedule, so that nothing stays paused."""
        self.start_b = None
        self.finish(self.a)
        self.finish(self.b)

    def watch(self) -> None:
        """Pass the baton on if its holder waits for the paused caller, as it rightly may for a lock."""
        holder = self.holder
        steps = holder.steps
        if self.other(holder).wakers and (
            self._is_stalled(holder) or real.monotonic() - self._turn_began > _LONGEST_TURN_SECONDS
        ):
            with self.lock:
                is_overdue = real.monotonic() - self._turn_began > _LONGEST_TURN_SECONDS
                if self.holder is holder and (holder.steps == steps or is_overdue):
                    holder.has_waited = True
                    self.pass_baton(holder)

    def _is_stalled(self, holder: Caller) -> bool:
        frames = stillness.other_threads()
        resting = self._clock.resting_threads() if self._clock else set()
        frame = frames.get(holder.thread or 0)
        if frame is None or resting is None:
            return False
        look = holder.steps, holder.thread in resting or stillness.position(frame)
        if look != self._last_look:
            self._last_look, self._quiet_looks = look, 0
            return False
        active = [
            thread
            for thread, frame in frames.items()
            if thread not in resting
            and self._bystanders.get(thread) != stillness.position(frame)
            and frame.f_code is not Signal.block.__code__
        ]
        if stillness.can_see_threads() and stillness.are_blocked(active, stillness.ANY_WAIT):
            return self._clock is None or self._clock.resting_threads() == resting
        self._quiet_looks += 0.1 if stillness.any_runnable() else 1
        return self._quiet_looks >= _QUIET_LOOKS
