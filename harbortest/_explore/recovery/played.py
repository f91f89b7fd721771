"""The record of one trial of ``assertRecovers``: what its rules read."""

from collections import Counter
from functools import cached_property, partial

from typing_extensions import override

from ..._context.run import RunState
from ..._tools.call import Call
from ..scenario.scenario import Injection, Scenario, Visit, letter_of
from ..scenario.wording import describe_fault, describe_scenario
from ..schedule.played import PlayedVisits
from ..schedule.working import events_by_run
from ..trial.crash_watch import CrashWatch
from ..trial.faults import FaultSchedule
from ..trial.findings import Finding
from ..trial.trial import Trial
from .turns import Turn, add_calls


class PlayedRecovery(PlayedVisits):
    """Visits that took place one after another."""

    def __init__(self, trial: Trial, faults: FaultSchedule) -> None:
        super().__init__(trial, faults)
        self.crash_watch = CrashWatch(trial)
        self.sent_again: set[RunState] = set()
        """The runs whose input was that of the run before."""
        self.left_open: dict[RunState, list[Call]] = {}
        """By run, the calls that it didn't wait for."""
        self.made_after_the_reply: set[Call] = set()
        """The faulted calls that a test client waited for, though a real one would have had its reply."""
        self.endless_attempts = 0
        """How often a tool that was down had been called when its run was stopped, if one was."""
        self.endless_visit: Visit | None = None
        """The visit that was stopped because its conversation went on and on, if one was."""

    @cached_property
    def turns(self) -> list[Turn]:
        """Every run, in order. Read it only once the trial has been played."""
        events = events_by_run(self.events)
        turns: dict[tuple[Visit | None, int], Turn] = {}
        for visit, visitor in self.visitors.items():
            number = 0
            for count, run in enumerate(visitor.runs, 1):
                is_sent_again = run in self.sent_again
                if not is_sent_again:
                    number += 1
                turns[visit, count] = Turn(visit, number, run, events[run], is_sent_again)
        add_calls(turns, self.faults.seen, self.events)
        return list(turns.values())

    def turns_of(self, visit: Visit) -> list[Turn]:
        """Return the runs of one visit."""
        return [turn for turn in self.turns if turn.visit == visit]

    def until(self, visit: Visit) -> Scenario:
        """Return the scenario as it was planned, without the visits that follow this one."""
        planned = self.trial.scenario
        return planned._replace(steps=planned.steps[: planned.visits.index(visit) + 1])

    def turns_after(self, turn: Turn) -> list[Turn]:
        """Return the runs that followed one, in any visit."""
        return self.turns[self.turns.index(turn) + 1 :]

    def rest_of_visit(self, turn: Turn) -> list[Turn]:
        """Return the runs that followed one in its own visit."""
        return [each for each in self.turns_after(turn) if each.visit == turn.visit]

    def repeat_of(self, turn: Turn) -> Turn | None:
        """Return the run that follows one, if the same caller sent it the same request."""
        for following in self.turns_after(turn)[:1]:
            is_same_request = following.number == turn.number and following.input == turn.input
            if following.is_sent_again or (is_same_request and following.visit.caller == turn.visit.caller):
                return following
        return None

    def has_resent_the_faulted_turn(self) -> bool:
        """Tell whether a second look went as planned. A call that is made only sometimes may come in another turn."""
        resend = self.trial.scenario.resend
        return resend is not None and self.faulted_turn is not None and self.faulted_turn.number == resend.turn

    def has_made_call_before(self, faulted: Turn) -> bool:
        """Tell whether an earlier turn of the visit called the failed tool from the same line."""
        failed = faulted.faulted_calls[0]
        earlier = (turn for turn in self.turns_of(faulted.visit) if turn.number < faulted.number)
        return any(made.call.site == failed.call.site for turn in earlier for made in turn.calls_of(failed.tool))

    @property
    def faulted_turns(self) -> list[Turn]:
        """The turns that met a fault."""
        return [turn for turn in self.turns if turn.faulted_calls]

    @property
    def faulted_turn(self) -> Turn | None:
        """The turn that met a fault, unless there are several in a row or the trial was given up."""
        if has_faults_in_a_row(self.trial.scenario.faults) or self.was_given_up:
            return None
        return next(iter(self.faulted_turns), None)

    @property
    def was_given_up(self) -> bool:
        """Whether the kit had to stop a run, so that what the trial shows is cut off."""
        return self.trial.scope.fatal is not None or any(run.fatal is not None for run in self.trial.scope.runs)

    @property
    def reached_faults(self) -> list[Injection]:
        """The faults whose call was made."""
        return [fault for fault in self.trial.scenario.faults if self.faults.has_reached(fault)]

    @override
    def in_words(self) -> str:
        scenario = self.scenario._replace(faults=tuple(self.reached_faults))
        if not has_faults_in_a_row(scenario.faults):
            words = describe_scenario(scenario)
        else:
            kinds = Counter(describe_fault(fault) for fault in scenario.faults)
            row = ", then ".join(_times(fault, count) for fault, count in kinds.items())
            words = f"{scenario.family.name}: on {len(scenario.faults)} visits running, the {row}"
        if self.sent_again:
            words += "; that turn was sent again"
        if scenario.resend is not None and scenario.resend.delay:
            words += f" {scenario.resend.delay:g} s later"
        if pause := max((step.delay for step in scenario.steps), default=0):
            words += f"; {pause:g} s passed between visits"
        return words

    def evidence_of(self, error: BaseException | None) -> str:
        """Return an error's traceback for a message, or nothing if there is no error."""
        if error is None:
            return ""
        return self.trial.describe_error(error)

    def finding(self, kind: str, headline: str, evidence: str = "", advice: str = "") -> Finding:
        """Return a finding about this trial. Its key names the tool that was failed."""
        tool = next((fault.tool for fault in self.trial.scenario.faults), "")
        return Finding(kind, partial(self.describe, self.trial.safe(headline), evidence, advice), tool)


def has_faults_in_a_row(faults: tuple[Injection, ...]) -> bool:
    """Tell whether faults are aimed at more than one visit."""
    return len({fault.visit for fault in faults}) > 1


def name_of_visit(visit: Visit) -> str:
    """Return ``B's visit`` or ``A's next visit``."""
    if visit.number == 1:
        return f"{letter_of(visit.caller)}'s visit"
    return f"{letter_of(visit.caller)}'s next visit"


def _times(fault: str, count: int) -> str:
    if count == 1:
        return fault
    return f"{fault} ({count} times)"
