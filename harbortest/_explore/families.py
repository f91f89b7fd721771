"""The families of ``assertIsolated``. Each yields scenarios, from what the runs alone and its own trials recorded."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from .._context.hooks import BEFORE, LINE, TURN
from .._context.obstacles import Obstacle
from .._tools.failures import BEFORE_EFFECT_ONLY, RAISING_ERRORS, ErrorClass
from .aim import SeenCall, effects
from .baton import AT_CALLS, Passed, is_next_stop
from .casts import Casts
from .explorer import Explorer, Family
from .judge import Met
from .scenario import (
    AFTER_FAULT,
    BETWEEN_LINES,
    BORROWED_IDS,
    CANCELLED,
    EVERY_STOP,
    FOR_GOOD,
    IN_TURN,
    INTERLEAVED,
    LATE,
    LOOKALIKE_IDS,
    LOST,
    MIDWAY,
    NEXT_STOP,
    Injection,
    Scenario,
    Step,
    Stop,
    Visit,
    in_turn,
)
from .visitor import Subject

T = TypeVar("T")

A, B = Visit(0), Visit(1)
_MANY = 12  # Turns or callers: past the usual thresholds of a summary, a window or a small cache.
_LEADS = (1, -1, 2, -2)
_SPARE_STOPS = 4  # A visit may take a few more stops in company than alone.
_MOST_LOCKSTEPS = 2000
_MANY_LINES = 200  # With more, as in a framework, the crowd pauses only at each line's first round.


class Families:
    """``alone`` is a trial in which one caller visited a new agent."""

    def __init__(
        self, explorer: Explorer[Met], subject: Subject, casts: Casts, alone: Met, obstacles: dict[Obstacle, str]
    ) -> None:
        self._explorer, self._subject, self._casts, self._obstacles = explorer, subject, casts, obstacles
        self.skipped_in_part: dict[str, str] = {}
        visitor = alone.meeting.visitors[A]
        self._stops, self._turns = visitor.passed, len(visitor.runs)
        self._calls = effects([seen for seen in alone.meeting.aim.seen if seen.visit == A])
        # Callers who share all that they may show most, but a canary that is cut short tells only tenants apart.
        self._inner, self._outer = casts.boundaries[-1], casts.boundaries[0]

    def named(self, name: str) -> Family[Met]:
        """Return a family by its public name."""
        family: Family[Met] = getattr(self, f"_{name}")()
        return family

    def _is_hindered(self, family: str, obstacle: Obstacle) -> bool:
        """Tell whether the test's set-up is in the way of a part of a family, and if so note why."""
        if obstacle in self._obstacles:
            self.skipped_in_part[family] = f"in part: {self._obstacles[obstacle]}"
        return obstacle in self._obstacles

    def _cannot_overlap(self, family: str, has_stops: bool) -> bool:
        """Tell whether the test's set-up leaves nothing of a family in which callers overlap, and if so skip it."""
        is_unpausable = self._is_hindered(family, Obstacle.PAUSE) and not has_stops
        reason = self._obstacles.get(Obstacle.OVERLAP) or (is_unpausable and self._obstacles[Obstacle.PAUSE])
        if reason:
            self._explorer.skipped[family] = reason
        return bool(reason)

    def _in_turn(self) -> Family[Met]:
        self._is_hindered(IN_TURN, Obstacle.POOL_STATE)
        for cast in self._casts.boundaries:
            yield Scenario(IN_TURN, cast, in_turn(0, 1, 0, 1))
        if (strangers := self._casts.strangers_for(self._outer)) is not None:
            yield Scenario(IN_TURN, strangers, in_turn(0, 1, 0, 1))
        if self._turns > 1:
            yield Scenario(IN_TURN, self._inner, _turn_by_turn(self._turns))
        visits = -(-_MANY // self._turns)
        for cast in dict.fromkeys([self._inner, self._outer]):
            yield Scenario(IN_TURN, cast, in_turn(0, 0, 1))
        yield Scenario(IN_TURN, self._inner, in_turn(*[0] * visits, *[1] * visits, 0))
        if not self._casts.are_given:
            yield Scenario(IN_TURN, self._inner, in_turn(*range(_MANY), 0))

    def _interleaved(self) -> Family[Met]:
        stops = [each for each in self._stops if is_next_stop(each, at_lines=False)]
        if self._cannot_overlap(INTERLEAVED, bool(stops)):
            return
        if not stops:
            self._explorer.skipped[INTERLEAVED] = "the agent made no recorded call, and never slept or awaited"
            return
        first_rounds = [each.stop for each in stops if each.round == 1]
        yield from self._schedules(INTERLEAVED, self._stops, [each.stop for each in stops])
        if self._outer != self._inner:
            yield from self._crowd(INTERLEAVED, self._outer, first_rounds)
        for stop in first_rounds:  # In a crowd, a later caller can undo what an earlier one did.
            if stop.moment == BEFORE:
                yield Scenario(INTERLEAVED, self._inner, (Step(A, stop), Step(B)))

    def _between_lines(self) -> Family[Met]:
        probe = yield Scenario(BETWEEN_LINES, self._inner, (Step(A),))
        lines = [each for each in probe.meeting.visitors[A].passed if each.stop.moment == LINE]
        if self._cannot_overlap(BETWEEN_LINES, bool(lines)):
            return
        if not lines and self._subject.is_async:
            self._explorer.skipped[BETWEEN_LINES] = "the agent is async, so it can be interrupted only at an await"
        elif not lines:
            self._explorer.skipped[BETWEEN_LINES] = "none of the agent's code is yours: name its package in packages="
        else:
            rounds = 1 if sum(each.round == 1 for each in lines) > _MANY_LINES else 2
            yield from self._schedules(BETWEEN_LINES, lines, [each.stop for each in lines if each.round <= rounds])

    def _schedules(self, family: str, stops: list[Passed], for_crowd: list[Stop]) -> Family[Met]:
        """Yield the lockstep schedules and the crowd, which between them put each stop beside each other's."""
        count = sum(is_next_stop(each, at_lines=family == BETWEEN_LINES) for each in stops)
        come_back = (Step(A), Step(B), Step(Visit(0, 2)), Step(Visit(1, 2)))
        again = _lockstep(count, 0, Visit(0, 2), Visit(1, 2))
        yield Scenario(family, self._inner, (*_lockstep(count, 0), *come_back[:2], *again))
        yield from self._crowd(family, self._inner, for_crowd)
        strangers = self._casts.strangers_for(self._outer) if family == INTERLEAVED else None
        for cast in filter(None, [*self._casts.boundaries[:-1], strangers]):
            yield Scenario(family, cast, (*_lockstep(count, 0), *come_back))
        for lead in _LEADS:
            if abs(lead) < count + (lead < 0):
                yield Scenario(family, self._inner, (*_lockstep(count, lead), *come_back))
        if len(stops) > count:
            yield Scenario(family, self._inner, _lockstep(min(len(stops), _MOST_LOCKSTEPS), 0, until=EVERY_STOP))

    def _crowd(self, family: str, cast: str, stops: list[Stop]) -> Family[Met]:
        """At each of A's stops a new caller runs from start to end. Then the first and the last come back."""

        def make(stops: Sequence[Stop]) -> Scenario:
            pairs = [(Step(A, stop), Step(Visit(caller))) for caller, stop in enumerate(stops, 1)]
            back = [Step(Visit(caller, 2)) for caller in sorted({0, 1, len(stops)})]
            return Scenario(family, cast, (*itertools.chain(*pairs), Step(A), *back))

        yield from self._covering(stops, make, lambda met, _, stop: met.meeting.visitors[A].has_passed(stop))

    def _lookalike_ids(self) -> Family[Met]:
        if not self._casts.lookalikes:
            self._explorer.skipped[LOOKALIKE_IDS] = "the ids were given by identities="
        for cast, lookalikes in self._casts.lookalikes.items():
            yield Scenario(LOOKALIKE_IDS, cast, in_turn(*lookalikes.order))

    def _borrowed_ids(self) -> Family[Met]:
        if not self._subject.is_conversation or self._turns < 2:
            self._explorer.skipped[BORROWED_IDS] = "make_input is no conversation of two turns or more"
            return
        for cast in filter(None, [*self._casts.boundaries, self._casts.strangers_for(self._outer)]):
            yield Scenario(BORROWED_IDS, cast, in_turn(0, 1, 0))

    def _after_fault(self) -> Family[Met]:
        if not self._calls:
            self._explorer.skipped[AFTER_FAULT] = "the agent made no recorded call"
            return
        ways = [self._ways_to_fail(seen) for seen in self._calls]
        yield from self._fault_chain(self._inner, [faults[0] for faults in ways])
        firsts = [seen for seen in self._calls if seen.nth_here == 1]
        if not self._is_hindered(AFTER_FAULT, Obstacle.OVERLAP):
            yield from self._faults_in_overlap(firsts)
        yield from self._fault_chain(self._inner, [fault for faults in ways for fault in faults[1:]])
        if self._outer != self._inner:
            yield from self._fault_chain(self._outer, [f for faults in ways for f in faults if f.moment == MIDWAY])
        yield from self._slow_calls([seen for seen in firsts if seen.call.can_suffer(ErrorClass.SLOW)])

    def _ways_to_fail(self, seen: SeenCall) -> list[Injection]:
        """Return every kind for a tool's first call, and fewer for its later ones."""
        errors = [error for error in seen.call.spec.default_errors() if error in RAISING_ERRORS]
        likeliest = ErrorClass.TIMEOUT if ErrorClass.TIMEOUT in errors else errors[0]
        ways = [seen.injection(likeliest)]
        is_virtual = seen.call.can_suffer(ErrorClass.SLOW)
        if seen.nth_here == 1 and is_virtual:  # Using up retries takes all of their backoff.
            ways.append(seen.injection(errors[0], FOR_GOOD))
        if seen.nth_here == 1 and likeliest not in BEFORE_EFFECT_ONLY:
            ways += [seen.injection(likeliest, MIDWAY)] if seen.call.items else []
            ways += [seen.injection(likeliest, LOST)] if seen.nth == 1 else []
        if seen.nth == 1:
            ways += [seen.injection(error) for error in errors if error is not likeliest]
        return ways

    def _fault_chain(self, cast: str, faults: list[Injection]) -> Family[Met]:
        """A fails in one way after another, with a new caller after each, and at last comes back in health."""

        def make(faults: Sequence[Injection]) -> Scenario:
            # A fallback to the last good answer needs one. The first call on a new agent is a case of its own.
            callers = [caller for observer in range(2, len(faults) + 2) for caller in (0, observer)]
            aimed = (fault._replace(visit=Visit(0, number)) for number, fault in enumerate(faults, 1))
            return Scenario(AFTER_FAULT, cast, in_turn(1, *callers, 0), tuple(aimed))

        def is_done(met: Met, index: int, fault: Injection) -> bool:
            return fault._replace(visit=Visit(0, index + 1)) not in met.meeting.aim.unreached()

        yield from self._covering(faults, make, is_done)

    def _faults_in_overlap(self, calls: list[SeenCall]) -> Family[Met]:
        count = sum(is_next_stop(each, at_lines=False) for each in self._stops)
        for seen in calls:
            errors = [error for error in seen.call.spec.default_errors() if error in RAISING_ERRORS]
            for victim, error in (A, errors[0]), (B, errors[1 % len(errors)]):
                fault = seen.injection(error)._replace(visit=victim)
                yield Scenario(AFTER_FAULT, self._inner, _lockstep(count, 0), (fault,))

    def _slow_calls(self, calls: list[SeenCall]) -> Family[Met]:
        """If the agent gives up on a slow call and leaves it going, also release it once the next caller has begun."""
        for seen in calls:
            fault = seen.injection(ErrorClass.SLOW)._replace(visit=A)
            met = yield Scenario(AFTER_FAULT, self._inner, in_turn(0, 1, 0), (fault,))
            held = (each.call for each in met.meeting.aim.seen if each.call.fault is not None)
            is_left_going = any(call.outlasted_run or call.run is None for call in held)
            if is_left_going and not self._is_hindered(AFTER_FAULT, Obstacle.OVERLAP):
                steps = Step(A), Step(B, NEXT_STOP), Step(B), Step(Visit(0, 2))
                yield Scenario(AFTER_FAULT, self._inner, steps, (fault._replace(moment=LATE),))

    def _cancelled(self) -> Family[Met]:
        stops = [each for each in self._stops if each.round <= 2 and each.stop.moment != TURN]
        if not self._subject.is_async or not stops:
            why = "the agent never suspends" if self._subject.is_async else "the agent is sync"
            self._explorer.skipped[CANCELLED] = f"{why}, so it can't be cancelled"
            return

        if self._is_hindered(CANCELLED, Obstacle.CANCEL):
            stops = [each for each in stops if each.stop.moment in AT_CALLS]

        def alone(stops: Sequence[Stop]) -> Scenario:
            steps = [
                (Step(Visit(0, number), stop), Step(Visit(0, number), cancels=True), Step(Visit(number)))
                for number, stop in enumerate(stops, 1)
            ]
            return Scenario(CANCELLED, self._inner, (*itertools.chain(*steps), Step(Visit(0, len(stops) + 1))))

        def in_overlap(stops: Sequence[Stop]) -> Scenario:
            steps = [
                (Step(victim, stop), Step(Visit(number), stop), Step(victim, cancels=True), Step(Visit(number)))
                for number, stop in enumerate(stops, 1)
                for victim in [Visit(0, number)]
            ]
            return Scenario(CANCELLED, self._inner, (*itertools.chain(*steps), Step(Visit(len(stops) + 1))))

        def is_done(met: Met, index: int, stop: Stop) -> bool:
            visitor = met.meeting.visitors.get(Visit(0, index + 1))
            return visitor is not None and visitor.has_passed(stop)

        yield from self._covering([each.stop for each in stops], alone, is_done)
        in_flight = [s for s, round in stops if round == 1 and (s.moment == BEFORE or s.moment not in AT_CALLS)]
        if not self._is_hindered(CANCELLED, Obstacle.OVERLAP):
            yield from self._covering(in_flight, in_overlap, is_done)

    def _covering(
        self, targets: list[T], make: Callable[[Sequence[T]], Scenario], is_done: Callable[[Met, int, T], bool]
    ) -> Family[Met]:
        """Try many targets on one agent. Those that its changed state put out of reach get a new one."""
        while targets:
            met = yield make(targets)
            left = [target for index, target in enumerate(targets) if not is_done(met, index, target)]
            if left[:1] == targets[:1]:  # Even a new agent doesn't get there.
                self._explorer.is_complete = False
                left = left[1:]
            targets = left


def _lockstep(count: int, lead: int, a: Visit = A, b: Visit = B, until: Stop = NEXT_STOP) -> tuple[Step, ...]:
    """A begins. Then the two alternate at every stop, with A ``lead`` stops ahead."""
    start = [a] * lead if lead >= 0 else [a, *[b] * (1 - lead)]
    turns: Iterable[Visit] = (a, b) * (count + _SPARE_STOPS)
    return tuple(Step(visit, until) for visit in (*start, *turns))


def _turn_by_turn(turns: int) -> tuple[Step, ...]:
    stops: Iterator[Stop] = (Stop(TURN, "", nth) for nth in range(1, turns))
    return tuple(Step(visit, stop) for stop in stops for visit in (A, B))
