"""What a rule is, and what it finds.

A rule is an object that lasts for one check. It is shown each trial, and yields what is wrong in it::

    class NoApologies(Rule[Played]):
        def check(self, played):
            for run in played.trial.scope.runs:
                if run.output == "Sorry":
                    yield Finding("apology", partial(describe, played, "the agent apologised"))
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any, Generic, Protocol, TypeVar

from ..._checks.failure import Failure
from ..._events.event import Event
from ..._identity import Identity
from ..account.excuses import Excuse
from ..scenario.scenario import Scenario
from .faults import FaultSchedule
from .trial import Trial


class AnyPlayed(Protocol):
    """The record of a scenario that has been played. Each check has its own kind."""

    trial: Trial
    events: list[Event]
    faults: FaultSchedule

    @property
    def scenario(self) -> Scenario:
        """As it was played: each step names the stop at which it really ended."""

    def unreached(self) -> list[str]:
        """Return, in words, the stops and faults of the plan that the code never got to."""

    def describe(self, headline: str, evidence: str = "", advice: str = "") -> Failure:
        """Return a failure that shows this scenario and its events."""


Played = TypeVar("Played", bound=AnyPlayed)


class Shrinking(Enum):
    """How much playing a finding is worth, to show it in a smaller scenario."""

    FULLY = auto()
    ONCE = auto()
    """It takes seconds to confirm, as a deadlock does."""
    NEVER = auto()


@dataclass
class Finding:
    """One thing that a rule found wrong in a trial."""

    kind: str
    """A word or two, such as ``leak``. A smaller scenario shows the same failure if it has the same kind."""
    describe: Callable[[], Failure]
    """Makes the message. Most findings are excused or are shrunk further, and never need one."""
    subject: str = ""
    """Where it is, such as a tool's name. It goes into the key for ``known=``, so it has no line number or id."""
    excuse: Excuse | None = None
    parties: tuple[Identity | None, ...] = ()
    """The callers that it is about. Shrinking drops the others first, and keeps as many callers as these."""
    event: Event | None = None
    """The event that shows it, if one does. The steps after that event are not needed."""
    shrinking: Shrinking = Shrinking.FULLY
    needs_earlier_trials: bool = False
    """Whether it rests on what an earlier trial left behind, so that its scenario can't show it alone."""
    may_be_due_to_the_date: bool = False
    """Whether something of the test's that has expired, such as a token, could explain it."""
    error: BaseException | None = None
    """An error of the test's own code, which is raised in place of a message."""
    second_look: "Callable[[Callable[[Scenario], Outcome[Any]]], Excuse | None] | None" = None
    """Given a way to play other scenarios, it returns an excuse if they show that nothing is wrong."""

    @cached_property
    def failure(self) -> Failure:
        """Its message."""
        return self.describe()

    def key(self, scenario: Scenario) -> str:
        """Return what names it in ``known=``."""
        return "/".join(filter(None, [self.kind, scenario.family.name, self.subject]))


class Rule(ABC, Generic[Played]):
    """One way in which a trial can be wrong."""

    def learn(self, usual: list[Played]) -> Failure | None:
        """Learn from the first trials, which have one caller and no fault. :meth:`check` has seen them already.

        Return a failure if they show that this rule would have nothing to look at.
        """
        return None

    @abstractmethod
    def check(self, played: Played) -> Iterable[Finding]:
        """Yield what is wrong, the likeliest cause first. It is called while the trial's agent is still up."""


@dataclass
class Outcome(Generic[Played]):
    """A scenario that has been played, with what the rules found in it."""

    played: Played
    findings: list[Finding]

    @property
    def scenario(self) -> Scenario:
        """As it was played."""
        return self.played.scenario

    @property
    def has_happened(self) -> bool:
        """Whether the code reached every stop and fault that was planned."""
        return not self.played.unreached()

    @property
    def unexcused(self) -> list[Finding]:
        """The findings that make it a failure."""
        return [finding for finding in self.findings if finding.excuse is None]

    @property
    def excuses(self) -> set[Excuse]:
        """The excuses that were needed."""
        return {finding.excuse for finding in self.findings if finding.excuse is not None}
