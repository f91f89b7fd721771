"""What the families know from the runs alone, and the ways of building scenarios that they share."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from .._context.obstacles import Obstacle
from .aim import effects
from .baton import is_next_stop
from .casts import Casts
from .explorer import Explorer, Family
from .judge import Judge, Met
from .scenario import NEXT_STOP, Scenario, Step, Stop, Visit
from .visitor import Subject

T = TypeVar("T")

A, B = Visit(0), Visit(1)
MANY = 12
"""Turns or callers: past the usual thresholds of a summary, a window, a small cache or a pool."""
_SPARE_STOPS = 4  # A visit may take a few more stops in company than alone.


class Plan:
    """``alone`` are the trials in which a caller was alone, from which ``judge`` has learned."""

    def __init__(self, explorer: Explorer[Met], subject: Subject, casts: Casts, alone: list[Met], judge: Judge) -> None:
        self.explorer, self.subject, self.casts = explorer, subject, casts
        self.skipped_in_part: dict[str, str] = {}
        self._obstacles, depths = judge.obstacles, judge.oracle.depths_of_data()
        latest = alone[-1].meeting  # The first also did what a process does only once.
        self.stops, self.turns = latest.visitors[A].passed, len(latest.visitors[A].runs)
        self.calls = effects([seen for seen in latest.aim.seen if seen.visit == A])
        usual = {(seen.call.spec.name, seen.nth) for seen in self.calls}
        second = effects([seen for seen in alone[0].meeting.aim.seen if seen.visit == Visit(0, 2)])
        self.calls_on_return = [seen for seen in second if (seen.call.spec.name, seen.nth) not in usual]
        """The calls that only a caller who comes back makes."""
        self.outer = casts.boundaries[0]
        """Callers who differ in the tenant. A canary that is cut short tells no others apart."""
        places = [0] if casts.are_given else sorted({min(depth, len(casts.boundaries)) - 1 for depth in depths})
        self.nearest = [casts.boundaries[place] for place in reversed(places or [-1])]
        """For each kind of data, callers who share all that they can without sharing it. They have most in common."""
        self.inner = self.nearest[0]

    def skip(self, family: str, reason: str) -> None:
        """Note that a family has no place to act."""
        self.explorer.skipped[family] = reason

    def is_hindered(self, family: str, obstacle: Obstacle) -> bool:
        """Tell whether the test's set-up is in the way of a part of a family, and if so note why."""
        if obstacle in self._obstacles:
            self.skipped_in_part[family] = f"in part: {self._obstacles[obstacle]}"
        return obstacle in self._obstacles

    def cannot_overlap(self, family: str, has_stops: bool) -> bool:
        """Tell whether the test's set-up leaves nothing of a family in which callers overlap, and if so skip it."""
        is_unpausable = self.is_hindered(family, Obstacle.PAUSE) and not has_stops
        reason = self._obstacles.get(Obstacle.OVERLAP) or (is_unpausable and self._obstacles[Obstacle.PAUSE])
        if reason:
            self.skip(family, reason)
        return bool(reason)

    def lockstep(self, lead: int = 0, visits: Sequence[Visit] = (A, B)) -> tuple[Step, ...]:
        """Return a lockstep over the stops at calls, awaits and sleeps."""
        return lockstep(sum(is_next_stop(each, at_lines=False) for each in self.stops), lead, visits)

    def covering(
        self, targets: list[T], make: Callable[[Sequence[T]], Scenario], is_done: Callable[[Met, int, T], bool]
    ) -> Family[Met]:
        """Try many targets on one agent. Those that its changed state put out of reach get a new one."""
        while targets:
            met = yield make(targets)
            left = [target for index, target in enumerate(targets) if not is_done(met, index, target)]
            if left[:1] == targets[:1]:  # Even a new agent doesn't get there.
                self.explorer.is_complete = False
                left = left[1:]
            targets = left


def lockstep(count: int, lead: int = 0, visits: Sequence[Visit] = (A, B), until: Stop = NEXT_STOP) -> tuple[Step, ...]:
    """The first begins. Then all take turns at each of ``count`` stops, with the first ``lead`` stops ahead."""
    start = [visits[0]] * lead if lead >= 0 else [visits[0], *[visits[1]] * (1 - lead)]
    return tuple(Step(visit, until) for visit in (*start, *list(visits) * (count + _SPARE_STOPS)))
