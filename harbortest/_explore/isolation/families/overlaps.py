"""Callers overlap: one is paused at a stop while others run.

To try every pair of stops would take a quadratic number of runs, so three kinds of scenario cover them
in a linear number. In a *lockstep*, callers take turns at every stop, with one a little ahead. In a
*crowd*, A is paused at each of its stops while a new caller runs. In a *single pause*, that happens at
one stop only, on a new agent.
"""

import itertools
from collections.abc import Sequence
from functools import partial

from ...._context.hooks import AFTER, LINE, READING
from ...scenario.scenario import EVERY_STOP, A, B, Cast, Family, Scenario, Step, Visit
from ...schedule.baton import ReachedStop
from ...schedule.effects import Effect
from ...schedule.outline import first_rounds, place_of_stop, telling_rounds
from ...schedule.played import PlayedVisits
from .plan import MANY, FamilyScenarios, Plan, count_stops, lockstep

INTERLEAVED = Family("interleaved", is_about_overlap=True)
BETWEEN_LINES = Family("between_lines", is_about_overlap=True, stops_at_lines=True)

_OVERTAKING = -1
_LEADS = (1, _OVERTAKING, 2, -2)
_LONGEST_LOCKSTEP = 2000
_FINISH = (Step(A), Step(B))
_SECOND_VISITS = (Visit(0, 2), Visit(1, 2))
_COME_BACK = (*_FINISH, *map(Step, _SECOND_VISITS))
"""Data that was filed under the wrong caller shows only when that caller comes back."""
_MIDDLE_ROUNDS = "The middle rounds of a repeated place are tried in lockstep, and get no scenario of their own."


def interleaved(plan: Plan) -> FamilyScenarios:
    """Callers overlap, and are paused at calls, awaits and sleeps."""
    outline = plan.outline
    every_stop = [each for each in outline.stops if each.stop.moment != LINE]
    if plan.cannot_overlap(INTERLEAVED, bool(every_stop)):
        return
    if not every_stop:
        plan.account.does_not_apply(INTERLEAVED.name, "the agent made no recorded call, and never slept or awaited")
        return
    stops = outline.stops_to_try(within=plan.turns)
    if len(stops) < len(every_stop):
        plan.account.note(_MIDDLE_ROUNDS)
    firsts = first_rounds(stops, place_of_stop)
    locksteps = _Locksteps(plan, INTERLEAVED, every_stop, outline.short)
    yield locksteps.twice()
    yield from _crowd(plan, INTERLEAVED, plan.inner, stops, outline.short)
    yield from locksteps.across(plan.at_each_boundary)
    # None of the agent's code runs between the stop before a call and those during and after it.
    yield from _single_pauses(plan, INTERLEAVED, [each for each in firsts if each.stop.moment not in (AFTER, READING)])
    yield from locksteps.with_leads()
    yield from locksteps.at_every_round()
    for cast in dict.fromkeys([*plan.nearest, plan.outer]):
        if cast != plan.inner:
            yield from _crowd(plan, INTERLEAVED, cast, firsts, outline.short)
    if not plan.casts.are_given:
        steps = plan.lockstep([Visit(caller) for caller in range(MANY)], outline.shortest)
        yield outline.shortened(Scenario(INTERLEAVED, plan.inner, steps), to=outline.shortest)


def between_lines(plan: Plan) -> FamilyScenarios:
    """Callers overlap, and are paused at each line of the user's code that runs on a thread."""
    listing = yield Scenario(BETWEEN_LINES, plan.inner, (Step(A),))
    visitor = listing.played.visitors.get(A)
    if visitor is None:
        return  # The budget has run out, and the account says so.
    lines = [each for each in visitor.reached if each.stop.moment == LINE]
    if plan.cannot_overlap(BETWEEN_LINES, bool(lines)):
        return
    if not lines:
        reason = "none of the agent's code is yours: name its package in packages="
        if plan.agent.is_async:
            reason = "the agent is async, so it can be interrupted only at an await"
        plan.account.does_not_apply(BETWEEN_LINES.name, reason)
        return

    def effect_beside(line: ReachedStop) -> Effect:
        return plan.agent.user_code.effects_beside[line.stop.name]

    firsts = _first_rounds_of_lines(lines)
    # A late turn may be new only in its lines, which the runs alone didn't show.
    turns = max(plan.outline.short, plan.outline.turns_through(firsts[-1].turn))
    locksteps = _Locksteps(plan, BETWEEN_LINES, lines, turns)
    yield locksteps.twice()
    beside_writes = [each for each in lines if effect_beside(each) is Effect.WRITES]
    if not beside_writes:
        plan.account.note("No line that runs on a thread changes anything, so lines were tried only in lockstep.")
        return
    if len(firsts) < len(lines):
        plan.account.note(_MIDDLE_ROUNDS)
    # Before its first line, A has done nothing.
    alone_at = [each for each in firsts[1:] if effect_beside(each) is Effect.WRITES]
    in_crowd = {*telling_rounds(beside_writes, place_of_stop), *(each for each in firsts if effect_beside(each))}
    in_crowd -= {firsts[0], *alone_at}
    yield from _single_pauses(plan, BETWEEN_LINES, alone_at, turns)
    yield from _crowd(plan, BETWEEN_LINES, plan.inner, [each for each in lines if each in in_crowd], turns)
    yield from locksteps.across(plan.casts.boundaries)
    yield from locksteps.with_leads()
    yield from locksteps.at_every_round()


def _first_rounds_of_lines(lines: list[ReachedStop]) -> list[ReachedStop]:
    """Return each line's first round and, if the line is a whole loop, also its first inside that loop.

    Since Python 3.12 a comprehension runs as the line that holds it, whose first stop comes before the loop begins.
    One with a frame of its own, such as ``<genexpr>``, is inside its loop from the start.
    """
    repeats = {
        line
        for before, line in itertools.pairwise(lines)
        if line.place == before.place and line.turn == before.turn and not line.stop.name.startswith("<")
    }
    return first_rounds(lines, lambda line: (line.place, line in repeats))


class _Locksteps:
    """The locksteps of two callers over some ``stops``. One plays the whole conversation, and the rest ``turns``."""

    def __init__(self, plan: Plan, family: Family, stops: list[ReachedStop], turns: int) -> None:
        self._plan = plan
        self._family = family
        self._stops = stops
        self._turns = turns
        self._count = count_stops(stops, turns, at_lines=family.stops_at_lines)
        self._whole_count = count_stops(stops, plan.turns, at_lines=family.stops_at_lines)

    def twice(self) -> Scenario:
        """Both callers' first visits go in lockstep, and then their second ones."""
        steps = (*lockstep(self._whole_count), *_FINISH, *lockstep(self._count, visits=_SECOND_VISITS))
        whole = dict.fromkeys((A, B), self._plan.turns)
        return self._plan.outline.shortened(Scenario(self._family, self._plan.inner, steps), whole, to=self._turns)

    def across(self, casts: list[Cast]) -> FamilyScenarios:
        """The same across the other boundaries."""
        for cast in casts:
            if cast != self._plan.inner:
                yield self._scenario(cast, (*lockstep(self._count), *_COME_BACK))

    def with_leads(self) -> FamilyScenarios:
        """One caller is a stop or two ahead, or behind."""
        for lead in _LEADS:
            has_enough_stops = self._count >= max(lead + 1, -lead)
            if has_enough_stops:
                afterwards = _COME_BACK if lead == _OVERTAKING else ()
                yield self._scenario(self._plan.inner, (*lockstep(self._count, lead), *afterwards))

    def at_every_round(self) -> FamilyScenarios:
        """The other locksteps run through the later rounds of a loop that makes no call. This one stops at each."""
        count = sum(each.turn <= self._turns for each in self._stops)
        if count > _LONGEST_LOCKSTEP:
            self._plan.account.note(f"A lockstep over a long loop ends after {_LONGEST_LOCKSTEP:,} stops.")
        if count > self._count:
            yield self._scenario(self._plan.inner, lockstep(min(count, _LONGEST_LOCKSTEP), until=EVERY_STOP))

    def _scenario(self, cast: Cast, steps: tuple[Step, ...]) -> Scenario:
        return self._plan.outline.shortened(Scenario(self._family, cast, steps), to=self._turns)


def _crowd(plan: Plan, family: Family, cast: Cast, stops: list[ReachedStop], turns: int) -> FamilyScenarios:
    """At each of A's stops a new caller plays up to the turn that A is in. Then A, the first and the last come back."""

    def make(stops: Sequence[ReachedStop]) -> Scenario:
        stops = _with_reads_off_the_ends(plan, stops, turns) if cast == plan.inner else stops
        pairs = [(Step(A, each.stop), Step(Visit(caller))) for caller, each in enumerate(stops, 1)]
        returning = sorted({0, 1, len(stops)})
        steps = (*itertools.chain(*pairs), Step(A), *(Step(Visit(caller, 2)) for caller in returning))
        lengths = {A: max(turns, plan.outline.turns_through(stops[-1].turn))}
        for caller, each in enumerate(stops, 1):
            if caller in returning:
                continue
            lengths[Visit(caller)] = min(each.turn, turns)
            if each.turn not in plan.reads.turns:  # After a read, a later turn might delete what A is listing.
                lengths[Visit(caller)] = max(lengths[Visit(caller)], plan.outline.shortest)
        return plan.outline.shortened(Scenario(family, cast, steps), lengths, to=turns)

    def is_done(played: PlayedVisits, index: int, reached: ReachedStop) -> bool:
        return played.has_reached(A, reached.stop)

    return plan.covering(stops, make, is_done, partial(plan.give_up_stop, family))


def _with_reads_off_the_ends(plan: Plan, stops: Sequence[ReachedStop], turns: int) -> list[ReachedStop]:
    """Repeat a stop in a read if only the first or the last caller of a crowd would come at it.

    Those two play every turn, and so may delete what they made. A listing that loops over a shared dict fails only
    if the dict has another size when it goes on.
    """
    first, *rest = stops
    middle = rest[:-1]
    for end in (first, stops[-1]):
        if end.turn in plan.reads.turns and end.turn < turns and end not in middle:
            middle.insert(0 if end is first else len(middle), end)
    if not middle:
        return list(stops)
    return [first, *middle, stops[-1]]


def _single_pauses(plan: Plan, family: Family, stops: list[ReachedStop], turns: int | None = None) -> FamilyScenarios:
    """In a crowd, one caller can hide what the next would show, by filling a pool or by overwriting a value."""
    for reached in stops:
        scenario = Scenario(family, plan.inner, (Step(A, reached.stop), Step(B)))
        outcome = yield plan.outline.shortened(scenario, to=turns)
        if not outcome.has_happened and not plan.account.has_run_out:
            plan.give_up_stop(family, reached)
