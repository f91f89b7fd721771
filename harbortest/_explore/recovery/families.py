"""The scenarios of ``assertRecovers``. In each, A meets a fault, A comes back, and a stranger B visits.

A call is failed in every way the first time that its place in the code is reached. Its second round gets only the
errors that the first has shown to be handled differently. An outage or a lost reply looks like a single fault to code
that doesn't try again, so most are played only for an error that the agent has been seen to retry.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import TypeAlias

from ..._tools.failures import ErrorClass
from ..account.account import Account
from ..scenario.scenario import (
    BEFORE_EFFECT,
    FOR_GOOD,
    LOST,
    MIDWAY,
    Cast,
    Error,
    Family,
    Injection,
    Scenario,
    in_turn,
)
from ..scenario.ways import lost_replies_in, raises, slow_last
from ..scenario.wording import describe_call
from ..schedule.outline import Outline, place_of_call
from ..trial.choices import FaultChoices
from ..trial.explorer import Scenarios
from ..trial.faults import SeenCall
from ..trial.findings import Outcome
from .played import PlayedRecovery
from .promises import Promises
from .targets import Target
from .turns import Turn

RecoveryScenarios: TypeAlias = Scenarios[PlayedRecovery]

NO_FAULT = Family("no_fault", is_alone=True)
ONE_FAULT = Family("one_fault", has_faults=True)
OUTAGE = Family("outage", has_faults=True)
RETRIES = Family("retries", has_faults=True)
IN_A_ROW = Family("in_a_row", has_faults=True)
FAMILIES = (NO_FAULT, ONE_FAULT, OUTAGE, RETRIES, IN_A_ROW)

_ROW = 12  # Visits: more than the usual breaker's threshold, and than the usual pool's size.
_NEVER_REACHED = (
    "the {} was not made again, so it couldn't be failed. If a warm cache or an open circuit breaker outlives a "
    "scenario, reset it in around="
)
_TOO_LATE = "{} is called so long after its visit that no later visit met what its fault had done"


class Plan:
    """Makes one check's scenarios."""

    def __init__(
        self, cast: Cast, outline: Outline, choices: FaultChoices, promises: Promises, account: Account
    ) -> None:
        self._cast = cast
        self._outline = outline
        self._choices = choices
        self._promises = promises
        self._account = account
        self._unreachable: set[tuple[str, int]] = set()
        self._reactions: defaultdict[object, dict[object, Error]] = defaultdict(dict)
        """By place, and by what the agent did in the turn, the first error that made it do that."""

    # One fault, or one outage.

    def faults_of(self, target: Target) -> RecoveryScenarios:
        """Fail one call in its main ways and, if it is the first from its place, in the others too."""
        main = self._main_ways(target.seen)
        ways = main
        if target.round == 1 or self._choices.errors is not None:
            ways = list(dict.fromkeys(main + self._other_ways(target.seen)))
        if not ways:
            self._account.note(f"None of errors= can apply to {target.seen.tool}.")
        yield from self._play(target, ways, main)

    def second_round_of(self, target: Target) -> RecoveryScenarios:
        """Fail a call's second round with one error for each way in which the agent took the first round's."""
        seen = target.seen
        if self._choices.errors is None and (seen.tool, seen.nth) not in self._unreachable:
            ways = [seen.injection(error) for error in self._reactions[place_of_call(seen)].values()]
            yield from self._play(target, [way for way in ways if way not in self._main_ways(seen)], main=[])

    def failed_read_of(self, target: Target) -> RecoveryScenarios:
        """Fail a call once more, on the visit when it has something of the caller's to return."""
        yield from self._play(target, self._main_ways(target.seen)[:1], main=[])

    def _play(self, target: Target, ways: list[Injection], main: list[Injection]) -> RecoveryScenarios:
        """Yield a scenario for each of ``ways``, and for the follow-ups of those that the agent retries."""
        seen = target.seen
        waiting = slow_last(ways)
        tried = set(waiting)
        while waiting:
            fault = waiting.pop(0)
            family = OUTAGE if fault.moment == FOR_GOOD else ONE_FAULT
            outcome = yield self._scenario(family, target, [fault], is_main=target.round == 1 and fault in main)
            if not outcome.played.faulted_turns:
                self._give_up_on(family, seen)
                return
            if _came_too_late(outcome) and not self._account.has_run_out:
                self._account.narrowed(family.name, _TOO_LATE.format(seen.tool))
            turn = outcome.played.faulted_turns[0]
            if fault.moment == FOR_GOOD and not outcome.unexcused:
                yield from self._shorter_outage(target, fault.error, turn)
            if fault.moment != BEFORE_EFFECT or not raises(fault.error):
                continue
            if target.round == 1:
                self._reactions[place_of_call(seen)].setdefault(_reaction_in(turn), fault.error)
            if _was_tried_again(turn):
                follow_ups = [way for way in self._follow_ups(target, fault.error) if way not in tried]
                tried.update(follow_ups)
                waiting = slow_last(waiting + follow_ups)

    def _shorter_outage(self, target: Target, error: Error, turn: Turn) -> RecoveryScenarios:
        """End an outage where the agent gave up on the request and sent another, as when it starts its task over.

        An SDK's own retries get over a single fault, and in a whole outage the new start fails at once. So neither
        shows what the new start does.
        """
        seen = target.seen
        first, *others = turn.faulted_calls
        attempts = next((count for count, made in enumerate(others, 1) if made.words_sent != first.words_sent), 0)
        if attempts > 1:
            faults = [Injection(seen.tool, seen.nth + earlier, error) for earlier in range(attempts)]
            yield self._scenario(OUTAGE, target, faults, is_main=False)

    def _main_ways(self, seen: SeenCall) -> list[Injection]:
        """Return one fault for each moment, and a cancellation. The likeliest comes first."""
        ways = self._ways_to_fail(seen)
        raising = [way for way in ways if raises(way.error)]
        before = [way for way in raising if way.moment == BEFORE_EFFECT]
        lost = lost_replies_in(raising)
        midway = [way for way in raising if way.moment == MIDWAY]
        cancelled = [way for way in ways if way.error is ErrorClass.CANCELLED]
        return [*before[:1], *lost[:1], *midway[:1], *cancelled[:1]]

    def _other_ways(self, seen: SeenCall) -> list[Injection]:
        """Return every fault. But only for an effect does it matter which error comes with a lost reply."""
        ways = self._ways_to_fail(seen)
        is_effect = any(name in self._promises.effects for name in seen.call.spec.names)
        if is_effect or self._choices.errors is not None:
            return ways
        return [way for way in ways if way.moment != LOST or way.error is ErrorClass.CANCELLED]

    def _ways_to_fail(self, seen: SeenCall) -> list[Injection]:
        ways = list(seen.ways_to_fail(self._errors_of(seen)))
        if self._choices.errors is not None:
            return ways
        # A request that is rejected has had no effect.
        return [way for way in ways if way.moment == BEFORE_EFFECT or way.error is not ErrorClass.PERMANENT]

    def _follow_ups(self, target: Target, error: Error) -> Iterator[Injection]:
        """Yield the faults that matter only to an agent that tries again after this error."""
        seen = target.seen
        is_likeliest = error == self._errors_of(seen)[0]
        if target.is_tools_first or (is_likeliest and (target.round <= 2 or target.follows_an_effect)):
            yield seen.injection(error, FOR_GOOD)
        if target.round == 1 and error in (ErrorClass.TRANSIENT, ErrorClass.SERVER):
            yield seen.injection(error, LOST)

    def _errors_of(self, seen: SeenCall) -> list[Error]:
        if self._choices.errors is not None:
            return self._choices.errors
        errors: list[Error] = [*seen.call.spec.default_errors(), ErrorClass.CANCELLED]
        if seen.call.items:  # Nothing tells an agent that half of a text is missing.
            errors.append(ErrorClass.CUT_SHORT)
        return errors

    def retries_of(self, target: Target) -> RecoveryScenarios:
        """Fail a call as often in a row as the test has promised that the agent gets over."""
        seen = target.seen
        count = self._promises.retries_of(seen.call)
        passing = [each for each in (ErrorClass.TRANSIENT, ErrorClass.TIMEOUT) if each in self._errors_of(seen)]
        if not passing:
            self._account.narrowed("retries=", f"errors= gives {seen.tool} neither 'transient' nor 'timeout'")
        for error in passing:
            faults = [Injection(seen.tool, seen.nth + earlier, error) for earlier in range(count)]
            outcome = yield self._scenario(RETRIES, target, faults, is_main=False)
            if not outcome.played.faulted_turns:
                self._give_up_on(RETRIES, seen)
                return
            count = 1  # Only lost connections are promised in a row.

    def _scenario(self, family: Family, target: Target, faults: list[Injection], *, is_main: bool) -> Scenario:
        """Return the scenario in which A meets these faults and comes back.

        A stranger follows after a main fault. After another, that is needed only if A doesn't make the call on its
        return. The last visit leaves after the failed call's turn, since a main fault's scenario shows the later turns.
        """
        callers = [0] * (target.visit.number + 1)
        if is_main or not target.is_made_on_return:
            callers.append(1)
        steps = in_turn(*callers)
        aimed = tuple(fault._replace(visit=target.visit) for fault in faults)
        return self._outline.shortened(Scenario(family, self._cast, steps, aimed), {steps[-1].visit: target.seen.turn})

    def _give_up_on(self, family: Family, seen: SeenCall) -> None:
        self._unreachable.add((seen.tool, seen.nth))
        call = describe_call(seen.tool, seen.nth)
        if seen.call.run is None or seen.call.origin.is_shared():
            self._account.narrowed(family.name, f"the {call} is a background worker's, and wasn't made again")
        elif not self._account.has_run_out:
            self._account.missed(family.name, _NEVER_REACHED.format(call))

    # Faults on several visits running.

    def rows_of(self, target: Target) -> RecoveryScenarios:
        """Only these find a pool that loses one slot with each failure, or a breaker whose probe gets stuck."""
        seen = target.seen
        if (seen.tool, seen.nth) in self._unreachable:
            return
        errors = [error for error in self._errors_of(seen) if any(seen.ways_to_fail([error]))]
        outages = [seen.injection(error, FOR_GOOD) for error in errors if raises(error)]
        cancelled = [seen.injection(error) for error in errors if error is ErrorClass.CANCELLED]
        # Once the first kind has opened a breaker, each of the others in turn is its probe.
        rows = [outages[:1] * _ROW + outages[1:] + cancelled, cancelled * _ROW]
        midway = [way for way in seen.ways_to_fail(errors) if way.moment == MIDWAY]
        rows.append([way for way in midway if raises(way.error)][:1] * _ROW)
        rows.append([way for way in midway if way.error is ErrorClass.CANCELLED] * _ROW)
        for row in rows:
            if len(row) >= _ROW:
                outcome = yield self._row(target, row)
                if not outcome.has_happened and not self._account.has_run_out:
                    self._account.narrowed(IN_A_ROW.name, f"{seen.tool} isn't called on every visit of a row")

    def _row(self, target: Target, faults: list[Injection]) -> Scenario:
        """Each of its visits leaves after the failed turn. They are A's, unless only a new caller makes the call."""
        healthy = [0] * (target.visit.number - 1)
        victims = [0] * len(faults)
        if not target.is_made_on_return:
            victims[1:] = range(2, len(faults) + 1)
        steps = in_turn(*healthy, *victims, 0, 1)
        visits = [step.visit for step in steps[len(healthy) : -2]]
        aimed = tuple(fault._replace(visit=visit) for fault, visit in zip(faults, visits, strict=True))
        early = dict.fromkeys([*visits, steps[-1].visit], target.seen.turn)
        return self._outline.shortened(Scenario(IN_A_ROW, self._cast, steps, aimed), early)


def _came_too_late(outcome: Outcome[PlayedRecovery]) -> bool:
    """A trial leaves out its later visits while the fault hasn't come. It may still come in the work that is left."""
    played = outcome.played
    return not outcome.unexcused and len(played.visitors) < len(played.trial.scenario.visits)


def _reaction_in(turn: Turn) -> object:
    """Return what is equal for two turns in which the agent took a fault in the same way."""
    return turn.has_failed, tuple(made.tool for made in turn.calls)


def _was_tried_again(turn: Turn) -> bool:
    failed = turn.faulted_calls[0]
    is_delegated = failed.call.active_fault is not None and failed.call.active_fault.is_delegated
    # A call that fails at the wire may retry within itself, where that can't be seen.
    return turn.calls_of(failed.tool)[-1] is not failed or (is_delegated and not turn.has_failed)
