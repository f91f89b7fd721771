"""The record of a scenario in which callers visited an agent: what the rules read."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from ..._checks.failure import Failure, labelled
from ..._checks.naming import CanaryNames
from ..._context.run import RunState
from ..._events.event import Event
from ..._events.timeline import timeline
from ..._identity import Identity
from ..scenario.scenario import Scenario, Step, Stop, Visit, letter_of
from ..scenario.wording import describe_call, describe_scenario, describe_stop
from ..trial.faults import FaultSchedule
from ..trial.trial import Hang, Trial
from ..trial.waits import Duration
from .visitor import Visitor


class TakenStep(NamedTuple):
    """A step as it happened."""

    step: Step
    """With the stop at which it really ended."""
    began: float
    """On the clock."""
    took: Duration = Duration()
    events_after: int = 0
    """How long the trial's log was when it ended."""


class PlayedVisits:
    """The player fills it in. Each of its ``visitors`` has ``who``, and ``runs`` with an ``output`` or an ``error``."""

    def __init__(self, trial: Trial, faults: FaultSchedule) -> None:
        self.trial = trial
        self.faults = faults
        self.visitors: dict[Visit, Visitor] = {}
        """In the order in which they began."""
        self.events: list[Event] = []
        self.taken: list[TakenStep] = []
        self.agent: Any = None
        self.hang: Hang | None = None
        self.has_lost_a_worker = False
        """Whether it was given up because a fault had ended a shared worker."""

    def begin_step(self, step: Step, now: float) -> None:
        """Record the start of a step."""
        self.taken.append(TakenStep(step, now))

    def end_step(self, paused_at: Stop | None, took: Duration) -> None:
        """Record the end of that step."""
        last = self.taken[-1]
        self.taken[-1] = TakenStep(last.step._replace(until=paused_at), last.began, took, len(self.trial.log))

    @property
    def scenario(self) -> Scenario:
        """As it was played: each step names the stop at which it really ended."""
        return self.trial.scenario._replace(steps=tuple(taken.step for taken in self.taken))

    @property
    def letters(self) -> dict[Identity, str]:
        """What messages call each caller."""
        letters: dict[Identity, str] = {}
        for visit, visitor in sorted(self.visitors.items()):
            letters.setdefault(visitor.who, letter_of(visit.caller))
        return letters

    @property
    def has_anyone_waited(self) -> bool:
        """Whether one caller had to queue behind another."""
        return any(visitor.has_waited for visitor in self.visitors.values())

    @cached_property
    def ends(self) -> dict[RunState | None, Event]:
        """The last event of each run, which has its output or its error. Read it once the trial has been played."""
        return {event._origin.run: event for event in self.events if event._type in ("run.completed", "run.failed")}

    def has_reached(self, visit: Visit, stop: Stop) -> bool:
        """Tell whether a visit took place and got to a stop."""
        return visit in self.visitors and self.visitors[visit].has_reached(stop)

    def unreached(self) -> list[str]:
        """Return, in words, the stops and faults of the plan that the code never got to."""
        stops = [
            f"the pause {describe_stop(step.until)}"
            for step in self.trial.scenario.steps
            if step.until is not None and step.until.is_named and not self.has_reached(step.visit, step.until)
        ]
        return stops + [f"the {describe_call(fault.tool, fault.nth)}" for fault in self.faults.unreached()]

    def steps_until(self, event: Event | None) -> int:
        """Return how many steps had begun when an event happened."""
        if event is not None:
            row = self.trial.log.all().index(event)
            for count, taken in enumerate(self.taken, 1):
                if taken.events_after > row:
                    return count
        return len(self.taken)

    def in_words(self) -> str:
        """Say what happened, as ``in_turn: A ran, then B ran``."""
        return describe_scenario(self.scenario.without_closing_steps())

    def describe(self, headline: str, evidence: str = "", advice: str = "", marks: Mapping[Event, str] = {}) -> Failure:
        """Return a failure that shows this scenario and its events, with each canary named by its owner."""
        letters = self.letters
        reword = CanaryNames(self.events, letters)
        scenario = labelled([("scenario", self.in_words())])
        parts = [reword(headline), scenario, reword(evidence), timeline(self.events, marks, letters, reword), advice]
        return Failure("\n\n".join(filter(None, parts)), self.events, marks, reword, letters=letters)
