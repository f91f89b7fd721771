"""What a walk finds, and what all of its scenes share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

from ..._events.event import Event
from ..account.account import Account
from ..replies.places import Place
from .callers import Caller, Exchange
from .cast import Cast
from .harm import Harm
from .listings import ListedId
from .marks import Mark
from .plan import Plan
from .steps import Step
from .views import Difference


@dataclass
class Leak:
    """A canary of the owner's that a stranger got."""

    marks: list[Mark]
    exchanges: list[Exchange]
    """The stranger's request, and the read that showed what it had done, if it took one."""
    call: Event | None
    """The watched call that held the canary, if no reply did."""
    owner: Caller
    stranger: Caller
    writes: list[Exchange]
    """The owner's request that wrote the first of the canaries, if a request did."""
    borrowed: tuple[Place, ...]


Fault: TypeAlias = Leak | ListedId | Harm


@dataclass
class Findings:
    """What a walk has shown, by operation."""

    faults: dict[str, tuple[Fault, str, Step | None]] = field(default_factory=dict)
    """Each with the boundary that was crossed, and the step by which the owner had shared the thing, if they had."""
    unexplained: list[Difference] = field(default_factory=list)
    """Private text that is gone, though no request can be shown to have removed it."""
    probed: set[str] = field(default_factory=set)
    proven: set[str] = field(default_factory=set)
    """The operations for which a fault would have shown."""
    throttled: set[str] = field(default_factory=set)
    """The operations whose 429 may have hidden a fault."""
    without_id: set[str] = field(default_factory=set)
    """The operations that could not be tried, since an owner had no id for them."""
    doubts: dict[str, str] = field(default_factory=dict)
    """Why a probe of an operation showed nothing."""


@dataclass
class Setting:
    """What all the scenes of one walk share."""

    plan: Plan
    cast: Cast
    account: Account
    may_go_on: Callable[[Step], bool]
    findings: Findings = field(default_factory=Findings)
