"""Lets one visit run at a time, and takes the baton from it at the stop that the scenario names.

A visit is *open* from its first step until its conversation has ended and what that left behind has
stalled. While it is open and doesn't have the baton, each of its threads and tasks waits at a gate when
it next gets to a stop or wakes from a wait. Work that belongs to no open visit is never gated, though
its recorded calls count as those of the visit that has the baton.

Invariants: only the director gives the baton, and only that visit's arrival at its target takes it
away. No gate of the visit that has the baton is shut.

Lock order: ``_lock`` guards the baton, the counts and the gates. Nothing is taken under it.
"""

import asyncio
import sys
import traceback
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any, NamedTuple

from ... import _integrations
from ..._context.awaits import await_chain, resolve_soon
from ..._context.current import current_origin
from ..._context.hooks import AFTER, AWAIT, BEFORE, LINE, READING, SLEEP, TIMEOUT, TURN, Hooks
from ..._context.run import RunState
from ..._context.sites import KIT, LineName, calling_site, name_site
from ..._patches.real import RealLock
from ..._tools.call import Call
from ..._tools.faults import Fault
from ..._waiting.clock import Signal
from ..._waiting.start_order import StartOrder
from ..scenario.scenario import EVERY_STOP, NEXT_STOP, Family, Stop, Visit
from ..trial.faults import FaultSchedule
from .user_code import UserCode

AT_CALLS = (BEFORE, AFTER, READING)
EARLY_ROUNDS = 3
"""Later rounds of a loop run the same code in much the same state, so most scenarios leave them out."""


class ReachedStop(NamedTuple):
    """A stop that a visit got to."""

    stop: Stop
    round: int
    """How many times this turn has come to the same place from the same line."""
    turn: int
    """The turn of the conversation that it was in, counted from 1."""
    place: object
    """Equal for the stops that the same code takes. For a caller alone, the way that led there counts too."""
    is_in_library: bool
    """Whether it is one of the awaits, often many, that a library makes under one line of the user's."""


class VisitState:
    """How far one visit has got."""

    def __init__(self, visit: Visit) -> None:
        self.visit = visit
        self.is_open = True
        self.turn = 0
        self.reached: list[ReachedStop] = []
        self.waits: set[Stop] = set()
        """The stops at which it slept, timed out or awaited something."""
        self.target: Stop | None = None
        self.paused_at: Stop | None = None
        self.gates: list[Callable[[], None]] = []
        """What opens each gate at which its threads and tasks are waiting."""
        self.spawner: asyncio.Task[Any] | None = None
        """The task that has started another, and has not suspended since."""
        self.has_several_gates = False
        """Whether several of its threads were let go at once, and so must go on one by one."""
        self._counts: dict[tuple[str, str], int] = {}
        self._rounds: dict[object, int] = {}

    def has_reached(self, stop: Stop) -> bool:
        """Tell whether it has got to a named stop."""
        return stop.is_named and self._counts.get((stop.moment, stop.name), 0) >= stop.nth

    def arrive(self, moment: str, name: str, site: object, path: object, is_in_library: bool) -> ReachedStop:
        """Count a stop."""
        nth = self._counts[moment, name] = self._counts.get((moment, name), 0) + 1
        round = self._rounds[moment, name, site] = self._rounds.get((moment, name, site), 0) + 1
        reached = ReachedStop(Stop(moment, name, nth), round, self.turn, (moment, name, site, path), is_in_library)
        self.reached.append(reached)
        if moment == TURN:
            self._rounds.clear()
        return reached


def is_next_stop(reached: ReachedStop, at_lines: bool) -> bool:
    """Tell whether ``NEXT_STOP`` stands for this one."""
    if (reached.stop.moment == LINE) is not at_lines:
        return False
    return reached.round <= EARLY_ROUNDS or reached.stop.moment in AT_CALLS


class Baton(Hooks):
    """The hooks of one trial. Its ``family`` says which stops ``NEXT_STOP`` and ``EVERY_STOP`` stand for."""

    stops_at_awaits = True

    def __init__(self, faults: FaultSchedule, user_code: UserCode, order: StartOrder, family: Family) -> None:
        self.running: VisitState | None = None
        """The visit that has the baton."""
        self.visits: dict[RunState, VisitState] = {}
        self.setups = (order,)
        self._faults = faults
        self._user_code = user_code
        self._at_lines = family.stops_at_lines
        self._notes_paths = family.is_alone
        self._order = order
        self._may_pause_tests = _integrations.pause_conditions()
        self._lock = RealLock()

    # What the director does.

    def give(self, visit: VisitState, until: Stop | None) -> None:
        """Let a visit go on, until a stop."""
        with self._lock:
            self.running = visit
            visit.target = until
            visit.paused_at = None
            gates = visit.gates
            visit.gates = []
            visit.has_several_gates = len(gates) > 1
        for open_gate in gates:
            open_gate()

    def close(self, visit: VisitState) -> None:
        """Let a visit's work go on freely from now on."""
        visit.is_open = False
        self.give(visit, None)
        self.running = None

    # What the code under test does.

    def fault_for(self, call: Call) -> Fault | None:
        """Count a call as its visit's or, for shared work, as that of the visit that has the baton."""
        visit = self._own_visit() or self._served_visit()
        if visit is None:
            return None
        return self._faults.fault_for(call, visit.visit, visit.turn, self._path())

    def stop(self, moment: str, name: str) -> None:
        """Pause this thread if the baton is to pass."""
        # A line has a stop only where the thread's loop, if it has one, is this run's own.
        if self._may_block(has_own_loop=moment == LINE):
            if (visit := self._own_visit()) and visit is not self.running:
                self._block(visit)
            if visit := self._arrive(moment, name):
                self._block(visit)

    async def stop_async(self, moment: str, name: str) -> None:
        """Pause this task if the baton is to pass."""
        if gate := self.gate():
            await gate
        if (visit := self._arrive(moment, name)) and (gate := self._gate_for(visit)):
            await gate

    def wait_while_paused(self) -> None:
        """Hold this thread back while its visit doesn't have the baton."""
        if (visit := self._own_visit()) and visit is not self.running and self._may_block():
            self._block(visit)

    def gate(self) -> asyncio.Future[None] | None:
        """Return what holds this task back while its visit doesn't have the baton."""
        visit = self._own_visit()
        if visit is None or visit is self.running:
            return None
        return self._gate_for(visit)

    def suspends(self, coroutine: Any, awaited: object) -> None:
        """Take a stop at the innermost await in the user's code. The task is gated when it would resume."""
        visit = self._own_visit()
        if visit is None:
            return
        frames = await_chain(coroutine)
        while frames and frames[-1].f_globals.get("__package__") == "asyncio":
            frames.pop()
        if not frames or frames[-1].f_code.co_filename.startswith(KIT):
            return  # The kit's own awaits have taken their stops already.
        innermost = frames[-1]
        frame = self._innermost_of_user(frames)
        if frame is None and visit.spawner is asyncio.current_task():
            # A library may pass from one piece of the user's code to the next in a new task, as for a streamed reply.
            frame = innermost
        visit.spawner = None
        if frame is not None:
            name = name_site((frame.f_code, frame.f_lasti))
            self._arrive(AWAIT, name, frames, is_wait=awaited is not None, is_in_library=frame is not innermost)

    def wakes(self, coroutine: Any) -> asyncio.Future[None] | None:
        """Take a stop, for the visit that has the baton, at a shared task's innermost await in the user's code."""
        frames = await_chain(coroutine)
        frame = self._innermost_of_user(frames)
        if frame and (visit := self._arrive(AWAIT, name_site((frame.f_code, frame.f_lasti)), frames, is_shared=True)):
            return self._gate_for(visit)
        return None

    def spawns(self) -> None:
        """Make this task's next suspension a stop, wherever it is."""
        if (visit := self._own_visit()) and asyncio._get_running_loop() is not None:
            visit.spawner = asyncio.current_task()

    def _innermost_of_user(self, frames: list[FrameType]) -> FrameType | None:
        for frame in reversed(frames):
            if self._user_code.has(frame):
                return frame
        return None

    def _path(self, frames: list[FrameType] | None = None) -> object:
        """Return the user's lines that have led here, so that a helper's stop is a new place for each of its callers.

        Only the visits alone are planned from, so the others are spared the walk up the stack.
        """
        if not self._notes_paths:
            return None
        if frames is None:
            frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
        return frozenset((frame.f_code, frame.f_lineno) for frame in frames if self._user_code.has(frame))

    def _own_visit(self) -> VisitState | None:
        """Return the open visit that the calling code descends from."""
        run = current_origin().run
        visit = None if run is None else self.visits.get(run)
        if visit is None or not visit.is_open:
            return None
        return visit

    def _served_visit(self) -> VisitState | None:
        """Return the visit that shared work is taken to serve. The test's own code serves none."""
        if current_origin().is_tests_own():
            return None
        return self.running

    def _may_block(self, has_own_loop: bool = False) -> bool:
        """Pausing a shared loop's thread would pause every caller on it. A framework may forbid a pause too."""
        if asyncio._get_running_loop() is not None and not has_own_loop:
            return False
        return all(may_pause() for may_pause in self._may_pause_tests)

    def _arrive(
        self,
        moment: str,
        name: str,
        frames: list[FrameType] | None = None,
        *,
        is_wait: bool = False,
        is_shared: bool = False,
        is_in_library: bool = False,
    ) -> VisitState | None:
        """Count a stop. If it is the target of the visit that has the baton, take that away and return the visit."""
        visit = self._own_visit()
        if visit is None and (moment in AT_CALLS or moment == TURN or is_shared):
            visit = self._served_visit()
        if visit is None:
            return None
        site: object = None
        if moment in AT_CALLS:
            site = calling_site(1)
        elif isinstance(name, LineName):
            site = name.where  # Two lines with the same words have one name, but are not rounds of a loop.
        path = self._path(frames)
        with self._lock:
            reached = visit.arrive(moment, name, site, path, is_in_library)
            if is_wait or moment in (SLEEP, TIMEOUT):
                visit.waits.add(reached.stop)
            if visit is not self.running or visit.target is None or not self._is_target(visit.target, reached):
                return None
            self.running = None
            visit.paused_at = reached.stop
        return visit

    def _is_target(self, target: Stop | None, reached: ReachedStop) -> bool:
        if target == NEXT_STOP:
            return is_next_stop(reached, self._at_lines)
        if target == EVERY_STOP:
            return (reached.stop.moment == LINE) is self._at_lines
        return target == reached.stop

    def _shut_gate(self, visit: VisitState, open_gate: Callable[[], None]) -> bool:
        """Put up a gate, unless the visit has got the baton meanwhile. Tell whether it is up."""
        with self._lock:
            is_shut = visit.is_open and visit is not self.running
            if is_shut:
                visit.gates.append(open_gate)
            return is_shut

    def _block(self, visit: VisitState) -> None:
        gate = Signal()
        place_in_queue = self._order.prepare(None)
        if not self._shut_gate(visit, gate.set):
            return
        gate.wait()
        if visit.has_several_gates:
            with place_in_queue:
                self.wait_while_paused()  # The one before it may have passed the baton on.

    def _gate_for(self, visit: VisitState) -> asyncio.Future[None] | None:
        gate = asyncio.get_running_loop().create_future()
        if self._shut_gate(visit, partial(resolve_soon, gate)):
            return gate
        return None
