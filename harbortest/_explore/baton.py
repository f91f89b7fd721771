"""Lets one visit run at a time, and takes the baton from it at the stop that the schedule names.

A visit is *open* from its first step until its conversation has ended and what that left behind has
stalled. While it is open and not the holder, each of its threads and tasks waits at a gate when it
next gets to a stop or wakes from a wait. Work that belongs to no open visit is never gated, though
its recorded calls count as the holder's.

Invariants: only the director gives the baton, and only the holder's arrival at its target takes it
away. No gate of the holder is shut.

Lock order: ``_lock`` guards the holder, the counts and the gates. Nothing is taken under it.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from .. import _integrations
from .._context.awaits import await_chain, resolve_soon
from .._context.current import current_origin
from .._context.hooks import AFTER, AWAIT, BEFORE, LINE, READING, SLEEP, TIMEOUT, TURN, Hooks
from .._context.real import RealLock
from .._context.run import RunState
from .._context.sites import KIT, calling_site, name_site
from .._tools.call import Call
from .._tools.faults import Fault
from .._waiting.clock import Signal
from .._waiting.orderly import OrderlyStarts
from .aim import Aim
from .scenario import EVERY_STOP, NEXT_STOP, Stop, Visit
from .user_code import UserCode

AT_CALLS = (BEFORE, AFTER, READING)
EARLY_ROUNDS = 3
"""Later rounds of a loop run the same code in the same state, so most schedules leave them out."""
_MOST_STOPS = 5000  # Of one visit. Schedules take time in proportion to them.


class Passed(NamedTuple):
    """A stop that a visit got to."""

    stop: Stop
    round: int
    """How many times this turn has come to the same place from the same line."""


class Track:
    """How far one visit has got."""

    def __init__(self, visit: Visit) -> None:
        self.visit = visit
        self.is_open = True
        self.passed: list[Passed] = []
        self.waits: set[Stop] = set()
        """The stops at which it slept, timed out or awaited something."""
        self.target: Stop | None = None
        self.paused_at: Stop | None = None
        self.gates: list[Callable[[], None]] = []
        self.spawner: asyncio.Task[Any] | None = None
        """The task that has started another, and has not suspended since."""
        self.has_several_gates = False
        """Whether several of its threads were let go at once, and so must take turns."""
        self._counts: Counter[tuple[str, str]] = Counter()
        self._rounds: Counter[object] = Counter()

    def has_passed(self, stop: Stop) -> bool:
        """Tell whether it has got to a named stop."""
        return self._counts[stop.moment, stop.name] >= stop.nth > 0

    def arrive(self, moment: str, name: str, site: object) -> Passed:
        """Count a stop."""
        self._counts[moment, name] += 1
        self._rounds[moment, name, site] += 1
        passed = Passed(Stop(moment, name, self._counts[moment, name]), self._rounds[moment, name, site])
        if len(self.passed) < _MOST_STOPS or passed.round <= EARLY_ROUNDS:
            self.passed.append(passed)
        if moment == TURN:
            self._rounds.clear()
        return passed


def is_next_stop(passed: Passed, at_lines: bool) -> bool:
    """Tell whether ``NEXT_STOP`` stands for this one."""
    return (passed.stop.moment == LINE) is at_lines and (passed.round <= EARLY_ROUNDS or passed.stop.moment in AT_CALLS)


class Baton(Hooks):
    """The hooks of one meeting. ``at_lines`` says which stops the wildcards of its steps stand for."""

    stops_at_awaits = True

    def __init__(self, aim: Aim, user_code: UserCode, order: OrderlyStarts, at_lines: bool) -> None:
        self.holder: Track | None = None
        self.tracks: dict[RunState, Track] = {}
        self._aim, self._user_code, self._at_lines = aim, user_code, at_lines
        self._order, self.setups = order, (order,)
        self._vetoes = _integrations.provided("may_pause")
        self._lock = RealLock()

    def give(self, track: Track, until: Stop | None) -> None:
        """Let a visit go on, until a stop."""
        with self._lock:
            self.holder, track.target, track.paused_at = track, until, None
            gates, track.gates = track.gates, []
            track.has_several_gates = len(gates) > 1
        for open_gate in gates:
            open_gate()

    def close(self, track: Track) -> None:
        """Let a visit's work go on freely from now on."""
        track.is_open = False
        self.give(track, None)
        self.holder = None

    def fault_for(self, call: Call) -> Fault | None:
        """Count a call as its visit's or, for shared work, as the holder's."""
        track = self._own_track() or self._served_track()
        return None if track is None else self._aim.fault_for(call, track.visit)

    def stop(self, moment: str, name: str) -> None:
        """Pause this thread if the baton is to pass. Pausing a loop's thread would pause every caller on it."""
        if self._may_block():
            self.wait_for_turn()
            if track := self._arrive(moment, name):
                self._block(track)

    async def stop_async(self, moment: str, name: str) -> None:
        """Pause this task if the baton is to pass."""
        if gate := self.gate():
            await gate
        if (track := self._arrive(moment, name)) and (gate := self._gate_for(track)):
            await gate

    def wait_for_turn(self) -> None:
        """Hold this thread back while its visit is not the holder."""
        if (track := self._own_track()) and track is not self.holder and self._may_block():
            self._block(track)

    def gate(self) -> asyncio.Future[None] | None:
        """Return what holds this task back while its visit is not the holder."""
        track = self._own_track()
        return self._gate_for(track) if track and track is not self.holder else None

    def suspends(self, coroutine: Any, awaited: object) -> None:
        """Take a stop at the innermost await in the user's code. The task is gated when it would resume."""
        track = self._own_track()
        frames = [] if track is None else list(await_chain(coroutine))
        outside_asyncio = (frame for frame in reversed(frames) if frame.f_globals.get("__package__") != "asyncio")
        innermost = next(outside_asyncio, None)
        if track is None or innermost is None or innermost.f_code.co_filename.startswith(KIT):
            return
        # A library may pass from one piece of the user's code to the next in a new task, as for a streamed reply.
        fallback = innermost if track.spawner is asyncio.current_task() else None
        track.spawner = None
        if frame := next(filter(self._user_code.has, reversed(frames)), fallback):
            self._arrive(AWAIT, name_site((frame.f_code, frame.f_lasti)), is_wait=awaited is not None)

    def wakes(self, coroutine: Any) -> asyncio.Future[None] | None:
        """Take a stop for the holder at a shared task's innermost await in the user's code."""
        frame = next(filter(self._user_code.has, reversed(list(await_chain(coroutine)))), None)
        if frame and (track := self._arrive(AWAIT, name_site((frame.f_code, frame.f_lasti)), is_shared=True)):
            return self._gate_for(track)
        return None

    def spawns(self) -> None:
        """Make this task's next suspension a stop, wherever it is."""
        if (track := self._own_track()) and asyncio._get_running_loop() is not None:
            track.spawner = asyncio.current_task()

    def _own_track(self) -> Track | None:
        run = current_origin().run
        track = None if run is None else self.tracks.get(run)
        return track if track is not None and track.is_open else None

    def _served_track(self) -> Track | None:
        return None if current_origin().is_tests_own() else self.holder

    def _may_block(self) -> bool:
        return asyncio._get_running_loop() is None and all(may_pause() for may_pause in self._vetoes)

    def _arrive(self, moment: str, name: str, is_wait: bool = False, is_shared: bool = False) -> Track | None:
        """Count a stop. If it is the holder's target, take the baton away and return the holder."""
        is_at_call = moment in AT_CALLS
        track = self._own_track() or (self._served_track() if is_at_call or is_shared or moment == TURN else None)
        if track is None:
            return None
        site = calling_site(1) if is_at_call else None
        with self._lock:
            passed = track.arrive(moment, name, site)
            if is_wait or moment in (SLEEP, TIMEOUT):
                track.waits.add(passed.stop)
            if track is not self.holder or not self._is_target(track.target, passed):
                return None
            self.holder, track.paused_at = None, passed.stop
        return track

    def _is_target(self, target: Stop | None, passed: Passed) -> bool:
        if target == NEXT_STOP:
            return is_next_stop(passed, self._at_lines)
        if target == EVERY_STOP:
            return (passed.stop.moment == LINE) is self._at_lines
        return target == passed.stop

    def _shut(self, track: Track, open_gate: Callable[[], None]) -> bool:
        """Put up a gate, unless the visit has got the baton meanwhile."""
        with self._lock:
            is_shut = track.is_open and track is not self.holder
            if is_shut:
                track.gates.append(open_gate)
            return is_shut

    def _block(self, track: Track) -> None:
        gate, its_turn = Signal(), self._order.prepare(None)
        if self._shut(track, gate.set):
            gate.wait()
            if track.has_several_gates:
                with its_turn:
                    self.wait_for_turn()  # The one before it may have passed the baton on.

    def _gate_for(self, track: Track) -> asyncio.Future[None] | None:
        gate = asyncio.get_running_loop().create_future()
        return gate if self._shut(track, partial(resolve_soon, gate)) else None
