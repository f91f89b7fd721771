"""What the families know from the runs alone, and the ways of building scenarios that they share."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias, TypeVar

from ...._checks.canaries import ids_in
from ...._context.hooks import AWAIT, Obstacle
from ...account.account import Account
from ...scenario.scenario import NEXT_STOP, A, B, Cast, Family, Scenario, Step, Stop, Visit
from ...scenario.wording import describe_stop
from ...schedule.agent import AgentUnderTest
from ...schedule.baton import EARLY_ROUNDS, ReachedStop, is_next_stop
from ...schedule.casts import Casts
from ...schedule.outline import Outline
from ...schedule.played import PlayedVisits
from ...trial.explorer import Scenarios
from ...trial.reach import Reach
from ..rules.event_contents import EventContents
from ..rules.issued import IssuedValues
from ..rules.reads import Reads

T = TypeVar("T")
FamilyScenarios: TypeAlias = Scenarios[PlayedVisits]

MANY = 12
"""Turns or callers: past the usual thresholds of a summary, a window, a small cache or a pool."""
_FAILURES_FOR_ONE_CALLER = 8
_SPARE_STOPS = 4  # A visit may take a few more stops among other callers than alone.


class Plan:
    """``alone`` are the trials in which a caller was alone. ``obstacles`` grows as trials are played."""

    def __init__(
        self,
        account: Account,
        reach: Reach,
        agent: AgentUnderTest,
        casts: Casts,
        alone: list[PlayedVisits],
        issued: IssuedValues,
        reads: Reads,
        obstacles: Mapping[Obstacle, str],
    ) -> None:
        self.account = account
        self.reach = reach
        self.agent = agent
        self.casts = casts
        self.alone = alone
        self.reads = reads
        self._obstacles = obstacles
        latest = alone[-1]  # The first also did what a process does only once.
        self.outline = Outline(latest)
        self.turns = self.outline.turns
        if self.outline.short < self.turns:
            account.note(f"Turns after the first {self.outline.short} do nothing new, so few scenarios play them.")
        self.outer = casts.boundaries[0]
        """Callers who differ in the tenant. A canary that is cut short tells no others apart."""
        self.nearest = _nearest_casts(casts, latest, issued)
        """For each kind of data, callers who share all that they can without sharing it. They have most in common."""
        self.inner = self.nearest[0]
        self.at_each_boundary = list(filter(None, [*casts.boundaries, self.outer.strangers]))
        """Callers who differ in each id in turn, and then callers who share none."""

    def is_hindered(self, family: Family, obstacle: Obstacle) -> bool:
        """Tell whether the test's set-up is in the way of a part of a family, and if so record why."""
        if obstacle in self._obstacles:
            self.account.narrowed(family.name, self._obstacles[obstacle])
        return obstacle in self._obstacles

    def cannot_overlap(self, family: Family, has_stops: bool) -> bool:
        """Tell whether the test's set-up leaves nothing of a family in which callers overlap, and if so record why."""
        reason = self._obstacles.get(Obstacle.OVERLAP)
        if self.is_hindered(family, Obstacle.PAUSE) and not has_stops:
            reason = reason or self._obstacles[Obstacle.PAUSE]
        if reason:
            self.account.missed(family.name, reason, wholly=True)
        return bool(reason)

    def lockstep(self, visits: Sequence[Visit], turns: int) -> tuple[Step, ...]:
        """Return a lockstep over the stops at calls, awaits and sleeps in the first ``turns``."""
        return lockstep(count_stops(self.outline.stops, turns, at_lines=False), visits=visits)

    def victims_and_followers(self, count: int, healthy_visits: int = 0) -> tuple[list[Visit], list[list[Visit]]]:
        """Return the visits that are to fail one after another, and for each of them the visits that follow it.

        A new caller follows each. The victim is the same for several failures running, so that it meets
        whatever the last has left, and then comes back once more in health. After that another takes over,
        or one caller's history would make each run dearer than the last. B is left free to go first.
        Everybody has ``healthy_visits`` before the one that matters, which for A the caller must add.
        """
        victims = []
        followers = []
        new_callers = itertools.count(2)
        victim = Visit(0, healthy_visits)
        for index in range(1, count + 1):
            victim = Visit(victim.caller, victim.number + 1)
            follower = next(new_callers)
            after = [Visit(follower, number) for number in range(1, healthy_visits + 2)]
            victims.append(victim)
            followers.append(after)
            is_relieved = index % _FAILURES_FOR_ONE_CALLER == 0 and not self.casts.are_given  # Those come in pairs.
            if is_relieved or index == count:
                after.append(Visit(victim.caller, victim.number + 1))
                victim = Visit(next(new_callers), healthy_visits)
                if index < count:
                    after += [Visit(victim.caller, number) for number in range(1, healthy_visits + 1)]
        return victims, followers

    def covering(
        self,
        targets: list[T],
        make: Callable[[Sequence[T]], Scenario],
        is_done: Callable[[PlayedVisits, int, T], bool],
        give_up: Callable[[T], None],
    ) -> FamilyScenarios:
        """Try many targets on one agent. Those that its changed state put out of reach get a new one."""
        while targets:
            outcome = yield make(targets)
            left = [target for index, target in enumerate(targets) if not is_done(outcome.played, index, target)]
            if left[:1] == targets[:1] and not self.account.has_run_out:  # Even a new agent doesn't get there.
                give_up(left.pop(0))
            targets = left

    def give_up_stop(self, family: Family, reached: ReachedStop) -> None:
        """Record that a caller on a new agent never got to a stop."""
        if reached.stop.moment == AWAIT and (reached.is_in_library or reached.round > EARLY_ROUNDS):
            # Such an await may suspend or not, as a socket's buffer happens to be full.
            self.account.note("An await in a library, or late in a loop, didn't recur, so nobody was paused there.")
        else:
            self.account.missed(family.name, f"the pause {describe_stop(reached.stop)} was never reached")


def lockstep(count: int, lead: int = 0, visits: Sequence[Visit] = (A, B), until: Stop = NEXT_STOP) -> tuple[Step, ...]:
    """The first begins. Then all take turns at each of ``count`` stops, with the first ``lead`` stops ahead."""
    if lead >= 0:
        start = [visits[0]] * lead
    else:
        start = [visits[0]] + [visits[1]] * (1 - lead)
    return tuple(Step(visit, until) for visit in start + list(visits) * (count + _SPARE_STOPS))


def count_stops(stops: list[ReachedStop], turns: int, *, at_lines: bool) -> int:
    """Return how many steps a visit of so many turns takes in a lockstep."""
    return sum(each.turn <= turns and is_next_stop(each, at_lines) for each in stops)


def _nearest_casts(casts: Casts, alone: PlayedVisits, issued: IssuedValues) -> list[Cast]:
    """Return, narrowest first, the boundary of each kind of private data that a caller alone has."""
    if casts.are_given:
        return casts.boundaries[:1]
    events = [event for event in alone.events if not event._origin.is_tests_own()]
    depths = {ids_in(canary) for event in events for canary in EventContents(event).canaries} | issued.depths()
    places = {min(depth, len(casts.boundaries)) - 1 for depth in depths}
    return [casts.boundaries[place] for place in sorted(places, reverse=True)] or casts.boundaries[-1:]
