"""Every run works, unless the scenario has given it cause not to. A service that refuses all leaks nothing.

Fails: the second of two overlapping callers gets a 500, because both use one connection.
Passes: a caller whose id is empty gets a 400.
"""

from collections.abc import Iterator
from functools import partial

from ...._checks.failure import Failure
from ...._context.hooks import TURN
from ...._context.run import RunState
from ...account.excuses import Excuse
from ...scenario.scenario import Scenario, Stop, Visit, letter_of
from ...schedule.pairs.played import swapped_runs
from ...schedule.played import PlayedVisits
from ...schedule.visitor import Visitor
from ...schedule.working import Problem, events_by_run, found_nothing, has_failed, status_of_run
from ...trial.crashes import is_crash, raise_if_it_ends_the_test
from ...trial.findings import Finding
from .advice import for_harm_to_a_turn, wider_scope
from .base import IsolationRule, Play, RuleSetting
from .comparisons import with_nobody_else
from .limits import RateLimits

_STOPPED = Problem("stopped", "was stopped")
_NOTABLE_SKIP_SECONDS = 60


class RunsWork(IsolationRule):
    """Finds the runs that didn't work, and gives each its excuse if it has one."""

    def __init__(self, setting: RuleSetting) -> None:
        super().__init__(setting)
        self._waits_alone: set[Stop] = set()
        self._limits = RateLimits()

    def learn(self, usual: list[PlayedVisits]) -> None:
        """Learn where a caller waits even when alone."""
        for played in usual:
            for visitor in played.visitors.values():
                self._waits_alone |= visitor.waits

    def check(self, played: PlayedVisits) -> Iterator[Finding]:
        """Yield a finding for each run that didn't work."""
        events = events_by_run(played.events)
        scenario = played.scenario
        for visitor in played.visitors.values():
            for run in [*visitor.runs, *(extra.run for extra in visitor.extras)]:
                raise_if_it_ends_the_test(run.error)
                if run.fatal is None:
                    is_changed = has_changed_requests(scenario, visitor)
                    is_unusual = is_changed or not scenario.is_faultless
                    if problem := self.setting.working.problem_of(run, events[run], has_faults=is_unusual):
                        is_read = scenario.caller_count > 1 and self._reads_what_it_stored(played, visitor, run)
                        finding = _finding(played, visitor, run, problem, is_read)
                        finding.excuse = self._excuse(played, visitor, run)
                        finding.may_be_due_to_the_date = True
                        finding.second_look = partial(self._second_look, played, visitor, run, problem)
                        yield finding
                elif run.fatal is not played.trial.scope.fatal:  # A trial that was given up is reported as a whole.
                    yield _finding(played, visitor, run, _STOPPED)

    def _excuse(self, played: PlayedVisits, visitor: Visitor, run: RunState) -> Excuse | None:
        scenario = played.scenario
        status = status_of_run(run)
        if not scenario.is_faultless:
            return Excuse.FAULT
        if (status == 429 and not scenario.family.is_alone) or self._limits.is_known(run):
            return Excuse.RATE_LIMIT
        is_read = self._reads_what_it_stored(played, visitor, run)
        may_be_wiped = is_read and scenario.cast.is_pattern and scenario.has_overlap
        if scenario.family.has_odd_ids and not may_be_wiped:
            return Excuse.ODD_ID
        may_be_harmed = is_read or _follows_a_swap(played, run)
        if self.setting.casts.has_anothers_id(visitor.who) and not may_be_harmed:
            return Excuse.SHARED_ID
        if has_changed_requests(scenario, visitor):
            return Excuse.CHANGED_REQUEST
        # A caller who polls for a lock is never seen to be blocked, but sleeps where a lone one doesn't.
        has_polled = scenario.has_overlap and not visitor.waits <= self._waits_alone
        if (visitor.has_waited or has_polled) and not is_crash(run.error):
            return Excuse.WAITED
        if _most_under_way(scenario) > 2 and not is_crash(run.error):
            return Excuse.LOAD
        if 400 <= status < 500 and _has_come_before(played, visitor):
            return Excuse.REPEATED
        return None

    def _reads_what_it_stored(self, played: PlayedVisits, visitor: Visitor, run: RunState) -> bool:
        """Tell whether a run is the first caller's read of what they have stored.

        That caller had their ids before anybody else, so the service can't rightly refuse the read for a shared id.
        """
        if visitor is not next(iter(played.visitors.values())) or run not in visitor.runs:
            return False
        earlier = visitor.runs[: visitor.runs.index(run)]
        reads = self.setting.reads
        has_stored = any(turn in reads.writes for turn in range(1, len(earlier) + 1))
        return has_stored and len(earlier) + 1 in reads.turns and not any(map(has_failed, earlier))

    def _second_look(
        self, played: PlayedVisits, visitor: Visitor, run: RunState, problem: Problem, play: Play
    ) -> Excuse | None:
        scenario = played.scenario
        if scenario.swaps and self.setting.casts.has_anothers_id(visitor.who):
            own_turns = tuple(taken.step for taken in played.taken)
            if Excuse.SHARED_ID in play(scenario._replace(steps=own_turns, swaps=())).excuses:
                return Excuse.SHARED_ID
        if is_crash(run.error):
            return None
        # It may only have passed its own deadline: for being paused, or because the machine was busy.
        if _fails_when_only_delayed(played, visitor, problem, play):
            return Excuse.DELAYED
        if isinstance(run.error, TimeoutError) and _works_the_next_time(played, visitor, play):
            return Excuse.DELAYED
        if self._limits.is_the_cause(played, run, problem, play):
            return Excuse.RATE_LIMIT
        return None


def has_changed_requests(scenario: Scenario, visitor: Visitor) -> bool:
    """Tell whether the kit has sent anything for a caller but what their conversation gave it."""
    return bool(visitor.extras or scenario.alike_from)


def _follows_a_swap(played: PlayedVisits, run: RunState) -> bool:
    runs = played.trial.scope.runs
    return not swapped_runs(played).keys().isdisjoint(runs[: runs.index(run) + 1])


def _most_under_way(scenario: Scenario) -> int:
    """Return the largest number of visits that were in the middle of a turn at once."""
    paused: set[Visit] = set()
    most = 0
    for step in scenario.steps:
        paused.add(step.visit)
        most = max(most, len(paused))
        if step.until is None or step.until.moment == TURN:
            paused.remove(step.visit)
    return most


def _has_come_before(played: PlayedVisits, visitor: Visitor) -> bool:
    first_visit = next(each for each in played.visitors.values() if each.who == visitor.who)
    return first_visit is not visitor


def _finding(played: PlayedVisits, visitor: Visitor, run: RunState, problem: Problem, is_read: bool = False) -> Finding:
    finding = Finding(problem.kind, partial(_describe, played, visitor, run, problem, is_read), parties=(visitor.who,))
    if played.scenario.swaps:
        finding.event = played.ends.get(run)
        if run in visitor.runs:  # With the turn in its key, known= can allow what one borrowed id does and no more.
            finding.subject = f"turn {visitor.runs.index(run) + 1}"
    return finding


def _describe(played: PlayedVisits, visitor: Visitor, run: RunState, problem: Problem, is_read: bool) -> Failure:
    headline = f"the agent {problem.words}, in {letter_of(visitor.visit.caller)}'s run"
    error = run.fatal or run.error
    evidence = "" if error is None else played.trial.describe_error(error)
    if run.fatal is not None:
        return played.describe(headline, evidence)
    if _follows_a_swap(played, run) and run in visitor.runs:
        if found_nothing(run):
            headline = f"A's data was lost when B sent a request with A's id: {headline}"
        else:
            headline += ", after B had sent a request with A's id"
        advice = list(for_harm_to_a_turn(played, problem.kind, visitor.runs.index(run) + 1))
        return played.describe(headline, evidence, "\n".join(advice), {played.ends[run]: "fails"})
    advice = []
    if is_read and found_nothing(run):
        headline += ", which reads back what it stored. Its data may have been lost"
        others = [who for who in played.letters if who != visitor.who]
        if len(others) == 1:
            advice += wider_scope(visitor.who, others[0], "their data, and so delete each other's")
    advice.append("If this is by design, say which results count as working: ok=lambda result: ...")
    if (skipped := played.trial.clock.offset) > _NOTABLE_SKIP_SECONDS:
        advice.append(f"Virtual time is {skipped:,.0f} s ahead. If credentials have expired, make them in make_input.")
    return played.describe(headline, evidence, "\n".join(advice))


def _fails_when_only_delayed(played: PlayedVisits, visitor: Visitor, problem: Problem, play: Play) -> bool:
    """Play the visit with nobody else there, and with as long a wait in place of each pause."""
    if sum(taken.step.visit == visitor.visit for taken in played.taken) < 2 or len(played.visitors) < 2:
        return False  # It was never paused for another.
    alone = play(with_nobody_else(played, [visitor.visit]))
    return any(finding.kind == problem.kind for finding in alone.findings)


def _works_the_next_time(played: PlayedVisits, visitor: Visitor, play: Play) -> bool:
    """Real time counts towards a deadline too, so on a busy machine a tight one passes now and then."""
    if played.scenario.family.is_alone:
        return False  # What is usual can't be learned from a run that failed.
    again = play(played.scenario)
    same_visit = again.played.visitors.get(visitor.visit)
    if same_visit is None or not again.has_happened:
        return False
    return not any(finding.parties == (same_visit.who,) for finding in again.findings)
