"""Callers are served again once a fault is over.

Any run may fail in a scenario with a fault, since a circuit breaker refuses healthy callers too. But if a caller who
was given no fault fails, callers come again a minute later, then an hour, and then a day. That last try must work.

Fails: an error skips a rollback, and every later query finds the transaction aborted.
Passes: a breaker that stays open for ten minutes.
"""

from collections.abc import Iterator
from functools import partial

from ...._checks.failure import Failure
from ...._context.run import RunState
from ...._events.event import Event
from ...account.excuses import Excuse
from ...scenario.scenario import Scenario, Step, Visit, letter_of
from ...schedule.played import PlayedVisits
from ...schedule.visitor import Visitor
from ...schedule.working import WorkingTest, events_by_run, has_failed, status_of_run
from ...trial.findings import Finding
from .base import IsolationRule, Play

WAITS = (61.0, 3600.0, 86400.0)
"""Seconds before each further try."""


class CallersAreServedAgain(IsolationRule):
    """Judges the visits that come after the longest wait. :func:`later_tries` plans them."""

    def check(self, played: PlayedVisits) -> Iterator[Finding]:
        """Yield a finding for each such visit that didn't work."""
        scenario = played.scenario
        delays = [step.delay for step in scenario.steps]
        if scenario.is_faultless or WAITS[-1] not in delays:
            return
        late = {step.visit for step in scenario.steps[delays.index(WAITS[-1]) :]} - _victims(scenario)
        for visitor, run in _failed_visits(played, self.setting.working):
            if visitor.visit not in late:
                continue
            finding = Finding("poisoned", partial(_describe, played, visitor, run), parties=(visitor.who,))
            finding.may_be_due_to_the_date = True
            if self.setting.casts.has_anothers_id(visitor.who):
                finding.excuse = Excuse.SHARED_ID
            elif visitor.visit.number > 1 and 400 <= status_of_run(run) < 500:
                finding.excuse = Excuse.REPEATED
            else:
                finding.second_look = partial(self._excuse, played, visitor.visit)
            yield finding

    def _excuse(self, played: PlayedVisits, visit: Visit, play: Play) -> Excuse | None:
        """Play as many turns with no fault. A quota may be used up, or a conversation be unable to start afresh."""
        visitors = [visitor for visitor in played.visitors.values() if visitor.runs]
        steps = tuple(Step(each.visit, delay=WAITS[-1] if each.visit == visit else 0) for each in visitors)
        lengths = tuple((each.visit, len(each.runs)) for each in visitors)
        control = play(played.scenario._replace(steps=steps, faults=(), lengths=lengths)).played
        failed = [visitor.visit for visitor, _ in _failed_visits(control, self.setting.working)]
        if visit in failed and steps[0].visit not in failed:  # If the first fails too, the damage is in a module.
            return Excuse.FAILS_ANYWAY
        return None


def later_tries(played: PlayedVisits, working: WorkingTest, seconds: float) -> Scenario | None:
    """Return the scenario with a new caller and one who failed coming later, or ``None`` if nobody still fails."""
    scenario = played.scenario
    if any(isinstance(fault.error, type) for fault in scenario.faults):
        return None  # Such an error, like a library's NotFound, may rightly be remembered.
    last_visits = {visit.caller: visit for visit in scenario.visits}
    healthy = set(last_visits.values()) - _victims(scenario)
    failed = [visitor.visit for visitor, _ in _failed_visits(played, working) if visitor.visit in healthy]
    if not failed:
        return None
    again = failed[-1]._replace(number=failed[-1].number + 1)
    closing = [Step(visit) for visit in scenario.visits if any(step.until for step in scenario.steps)]
    newcomer = Step(Visit(max(last_visits) + 1), delay=seconds)
    return scenario._replace(steps=(*scenario.steps, *closing, newcomer, Step(again)))


def has_recovered(played: PlayedVisits, working: WorkingTest) -> bool:
    """Tell whether the two visits that :func:`later_tries` has added worked."""
    added = played.trial.scenario.visits[-2:]
    return not any(visitor.visit in added for visitor, _ in _failed_visits(played, working))


def _victims(scenario: Scenario) -> set[Visit | None]:
    return {fault.visit for fault in scenario.faults} | {step.visit for step in scenario.steps if step.cancels}


def _failed_visits(played: PlayedVisits, working: WorkingTest) -> Iterator[tuple[Visitor, RunState]]:
    """Yield each visit that was given no fault and didn't work, with its first such run."""
    events = events_by_run(played.events)
    victims = _victims(played.scenario)
    for visitor in played.visitors.values():
        if visitor.visit in victims:
            continue
        for run in visitor.runs:
            is_failure = has_failed(run) or working.is_users_own
            if run.fatal is None and is_failure and _has_problem(working, run, events[run]):
                yield visitor, run
                break


def _has_problem(working: WorkingTest, run: RunState, events: list[Event]) -> bool:
    try:
        return working.problem_of(run, events) is not None
    except Exception:  # The test's ok= may not expect what a fault makes of a result, which then isn't the usual one.
        return True


def _describe(played: PlayedVisits, visitor: Visitor, run: RunState) -> Failure:
    headline = f"{letter_of(visitor.visit.caller)} was given no fault, and still fails a day after the fault was over"
    evidence = "" if run.error is None else played.trial.describe_error(run.error)
    advice = "Look for a clean-up that the error skips. If a credential has only expired, make it in make_input."
    advice += "\nIf the agent is meant to stay out of service after such an error, pass known=['poisoned/*']."
    return played.describe(headline, evidence, advice, {played.ends[run]: "still fails"})
