"""What every rule of ``assertIsolated`` is given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from ...._events.patterns import Pattern
from ...._identity import ids_guarded_by
from ...account.account import Account
from ...scenario.scenario import Scenario
from ...schedule.casts import Casts
from ...schedule.played import PlayedVisits
from ...schedule.working import WorkingTest
from ...trial.findings import Outcome, Rule
from .issued import IssuedValues
from .reads import Reads

Play: TypeAlias = Callable[[Scenario], Outcome[PlayedVisits]]
"""Plays another scenario, for a second look at a finding."""


@dataclass(frozen=True)
class RuleSetting:
    """The test's options, and what the rules of one check share."""

    scope: str
    casts: Casts
    ignored: list[Pattern]
    working: WorkingTest
    issued: IssuedValues
    reads: Reads
    account: Account
    """A rule that leaves something unjudged says so here."""

    @property
    def scope_depth(self) -> int:
        """How many leading ids two callers must have in common to share data."""
        return ids_guarded_by(self.scope)


class IsolationRule(Rule[PlayedVisits]):
    """A rule that judges callers' visits. :mod:`..trial.findings` says what a rule must do."""

    def __init__(self, setting: RuleSetting) -> None:
        self.setting = setting
