"""Nothing of one caller's is lost while another is there.

With two callers and no fault, a read must show its caller's canary as often as it did alone, and a listing must still
hold one of their ids. It is a count, since a wiped text could hide behind a title with the same canary. More callers
than two aren't judged, since a bounded cache may forget among many.

Fails: B's "/reset" empties every caller's history.
Passes: A's history has expired while A was paused, as it would with nobody else there.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from ...._checks.failure import Failure, plural
from ...._context.hooks import TURN
from ...._identity import USER_DEPTH, Identity, are_apart
from ...account.excuses import Excuse
from ...scenario.scenario import Scenario, Step, Stop, Visit, letter_of
from ...scenario.wording import describe_request
from ...schedule.played import PlayedVisits
from ...schedule.visitor import Visitor
from ...schedule.working import events_by_run
from ...trial.findings import Finding
from .advice import for_harm_to_a_turn, wider_scope
from .base import IsolationRule, Play
from .comparisons import with_nobody_else
from .issued import is_token
from .listings import given_at_origins
from .reads import count_in_reply, values_in

LOST = "lost"


class _Loss(NamedTuple):
    visit: Visit
    turn: int
    depth: int
    """Of the canary that is missing, or 0 for the ids in a listing."""
    shown: int
    usual: int


class NothingIsLost(IsolationRule):
    """Compares each read with the same read of a caller alone."""

    def check(self, played: PlayedVisits) -> Iterator[Finding]:
        """Yield the first loss of each visit."""
        scenario = played.scenario
        if scenario.caller_count != 2 or not scenario.is_faultless:
            return  # A bounded cache may rightly lose data, and so may a fault.
        if scenario.family.has_odd_ids and not scenario.cast.is_pattern:
            return  # A service may rightly keep nothing for an id such as an empty one.
        if scenario.alike_from or scenario.reads:
            return  # A canary may have been a key, and an extra read may use data up.
        callers = list(played.letters)
        if len(callers) != 2:
            return  # The second caller never came, so nobody can have caused a loss.
        for visitor in played.visitors.values():
            if visitor.extras:
                continue  # A borrower's own extra requests may have deleted its data.
            other = next(who for who in callers if who != visitor.who)
            loss = next((each for each in self._losses(played, visitor) if self._is_guarded(each, callers)), None)
            if loss is not None and self._has_worked(played, visitor, loss.turn):
                yield Finding(
                    LOST,
                    partial(_describe, played, loss, other),
                    f"turn {loss.turn}",
                    parties=(visitor.who, other),
                    event=played.ends[visitor.runs[loss.turn - 1]],
                    second_look=partial(self._excuse, played, loss),
                )

    def _is_guarded(self, loss: _Loss, callers: list[Identity]) -> bool:
        """Tell whether what is missing is private as between the two callers."""
        depth = loss.depth
        if not depth:  # One user's sessions may see each other's ids, and so may delete what those name.
            depth = USER_DEPTH
        return are_apart(callers[0], callers[1], min(depth, self.setting.scope_depth))

    def _losses(self, played: PlayedVisits, visitor: Visitor) -> Iterator[_Loss]:
        reads = self.setting.reads
        visit = visitor.visit
        number = visit.number
        if visit._replace(number=1) in dict(played.scenario.lengths):
            number = 1  # It has left less behind than a whole first visit does.
        for turn, run in enumerate(visitor.runs, 1):
            end = played.ends.get(run)
            if end is None or any(pattern.matches(end) for pattern in self.setting.ignored):
                continue
            if usual := reads.canaries.get((number, turn)):
                counts = count_in_reply(end, visitor)
                for depth, count in usual.items():
                    if counts.get(depth, 0) < count:
                        yield _Loss(visit, turn, depth, counts.get(depth, 0), count)
            for field in reads.listings:
                if field.turn == turn and visit.number == 1:
                    own = given_at_origins(played, reads.origins)[visitor.who]
                    listed = values_in(end).get(field.place, set())
                    if listed:  # A small number that differs may never have been an id.
                        own = set(filter(is_token, own))
                    if own and own.isdisjoint(listed):
                        yield _Loss(visit, turn, 0, 0, 1)

    def _has_worked(self, played: PlayedVisits, visitor: Visitor, turn: int) -> bool:
        """Tell whether all of a caller's runs up to a turn worked. One that didn't is another rule's to judge."""
        own_visits = [each for each in played.visitors.values() if each.who == visitor.who]
        earlier_visits = own_visits[: own_visits.index(visitor)]
        runs = [run for each in earlier_visits for run in each.runs] + visitor.runs[:turn]
        events = events_by_run(played.events)
        return not any(self.setting.working.problem_of(run, events[run]) for run in runs)

    def _excuse(self, played: PlayedVisits, loss: _Loss, play: Play) -> Excuse | None:
        own_visits = [visit for visit in played.visitors if visit.caller == loss.visit.caller]
        if self._shows(play(with_nobody_else(played, own_visits)).played, loss):
            return Excuse.SAME_WITHOUT_THE_OTHER
        if not self._shows(play(_reading_last(played, loss)).played, loss):
            return Excuse.NOT_AGAIN
        return None

    def _shows(self, played: PlayedVisits, loss: _Loss) -> bool:
        visitor = played.visitors.get(loss.visit)
        if visitor is None:
            return False
        alike = (each for each in self._losses(played, visitor) if (each.turn, each.depth) == (loss.turn, loss.depth))
        return any(each.shown <= loss.shown for each in alike)


def _reading_last(played: PlayedVisits, loss: _Loss) -> Scenario:
    """Return the scenario in which whoever was paused in mid-turn finishes first, so that no work is held up."""
    scenario = played.scenario
    if scenario.is_paired or all(step.until is None or step.until.moment == TURN for step in scenario.steps):
        return scenario
    run = played.visitors[loss.visit].runs[loss.turn - 1]
    start = next(event for event in played.events if event._origin.run is run)
    steps = list(scenario.steps[: played.steps_until(start) - 1])
    if loss.turn > 1:
        steps.append(Step(loss.visit, Stop(TURN, "", loss.turn - 1)))
    begun = dict.fromkeys(step.visit for step in steps)
    steps += [Step(visit) for visit in begun if visit != loss.visit]
    return scenario._replace(steps=(*steps, Step(loss.visit)))


def _describe(played: PlayedVisits, loss: _Loss, other: Identity) -> Failure:
    visitor = played.visitors[loss.visit]
    victim = letter_of(loss.visit.caller)
    reply = f"the reply to {victim}'s {describe_request(loss.turn)}"
    if loss.depth:
        evidence = f"Alone, {reply} shows {victim}'s canary {plural(loss.usual, 'time')}. "
        evidence += f"Here it shows it {plural(loss.shown, 'time')}."
    else:
        evidence = f"Alone, {reply} lists what {victim} has made. Here it lists none of that."
    advice = list(wider_scope(visitor.who, other, "their data, and so delete each other's"))
    if played.scenario.swaps:
        advice += for_harm_to_a_turn(played, LOST, loss.turn)
    elif not are_apart(visitor.who, other, USER_DEPTH):
        advice.append(f"If they may delete it but not see it, pass known=['{LOST}/*/turn {loss.turn}'].")
    headline = f"{victim}'s data was lost while {played.letters[other]} used the agent"
    return played.describe(headline, evidence, "\n".join(advice), {played.ends[visitor.runs[loss.turn - 1]]: "lost"})
