"""A scenario as data: who visits in what order, where control passes, and which calls fail."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from ..._identity import DEFAULT_IDENTITY, Identity
from ..._tools.failures import ErrorClass

# The moments at which a fault can come.
BEFORE_EFFECT = "before"
LOST = "lost"
"""The call takes effect, and its reply is lost."""
MIDWAY = "midway"
"""Its stream breaks after the first item."""
FOR_GOOD = "for_good"
"""It fails, and so do the tool's later calls."""
LATE = "late"
"""It is slow, and goes on only once the next caller has begun."""
MOMENTS = (BEFORE_EFFECT, LOST, MIDWAY, FOR_GOOD, LATE)

Error: TypeAlias = ErrorClass | type[BaseException]
Callers: TypeAlias = Callable[[int], Identity]
"""Gives the identity of each caller of one trial, by their number."""


@dataclass(frozen=True)
class Family:
    """A kind of scenario. Code asks for a family's traits, and never compares its name."""

    name: str
    is_alone: bool = False
    """Whether there is only one caller, so that what happens shows what is usual."""
    is_about_overlap: bool = False
    """Whether its point is to pause callers, so that without a pause it is only callers in turn."""
    stops_at_lines: bool = False
    """Whether callers are paused at lines, rather than at calls, awaits and sleeps."""
    has_odd_ids: bool = False
    """Whether its ids are ones that a service, or ``make_input``, may refuse."""
    borrows: bool = False
    """Whether B also asks with A's ids."""
    has_faults: bool = False
    """Whether it makes calls fail, or cancels callers."""
    priority: int = 3
    """Its share of the runs while families take turns. One whose bugs are rare has a lower one."""


def _nobody_in_particular() -> Callers:
    return lambda caller: DEFAULT_IDENTITY


@dataclass(frozen=True)
class Cast:
    """The rule that gives a scenario's callers their ids, such as "they differ in the tenant only"."""

    name: str
    make_callers: Callable[[], Callers] = field(default=_nobody_in_particular, compare=False, repr=False)
    """Called once for each trial, which so gets ids that no earlier one had."""
    strangers: "Cast | None" = field(default=None, compare=False, repr=False)
    """The cast that crosses the same boundary, but whose callers share no id inside it."""
    are_interchangeable: bool = field(default=False, compare=False)
    """Whether its callers differ only in their numbers, so that any two can stand for the others."""
    likeness: str = field(default="", compare=False)
    """For look-alike ids: how they are alike."""
    order: tuple[int, ...] = field(default=(), compare=False)
    """For look-alike ids: who visits when. It has no other callers."""
    is_pattern: bool = field(default=False, compare=False)
    """For look-alike ids: whether B's id, read as a prefix or a ``LIKE`` pattern, matches A's."""


NO_CAST = Cast("")
"""For a scenario in which the test's own code chooses the callers."""


class Visit(NamedTuple):
    """One caller's request, or one conversation. Callers are counted from 0, and their visits from 1."""

    caller: int
    number: int = 1


A = Visit(0)
B = Visit(1)
C = Visit(2)


class Stop(NamedTuple):
    """The ``nth`` time that a visit gets to a place. It means the same in each trial, unlike a count of steps."""

    moment: str
    name: str
    nth: int

    @property
    def is_named(self) -> bool:
        """Whether it is one particular stop, and not whichever comes next."""
        return self.nth > 0


NEXT_STOP = Stop("next", "", 0)
"""Whichever stop comes next, leaving out the later rounds of a loop that makes no call."""
EVERY_STOP = Stop("every", "", 0)
"""Whichever stop comes next."""


class Step(NamedTuple):
    """A visit gets the baton, and keeps it until a stop, until it has to wait, or until its end."""

    visit: Visit
    until: Stop | None = None
    cancels: bool = False
    """Whether it is first cancelled where it is paused."""
    delay: float = 0.0
    """Seconds to let pass first."""


class Injection(NamedTuple):
    """The ``nth`` call of ``tool`` fails with ``error``. Where there are visits, calls are counted for each."""

    tool: str
    nth: int
    error: Error
    moment: str = BEFORE_EFFECT
    visit: Visit | None = None


ALL_VALUES = "*"


class Swap(NamedTuple):
    """B sends its request of one turn once more, with a value of A's in it."""

    turn: int
    name: str = ""
    """Which value, or ``ALL_VALUES`` at once. With no name it stands for every swap that the turn allows."""
    is_early: bool = False
    """Whether that is before the callers' own turns, and not after them."""


class Resend(NamedTuple):
    """A visit sends its request of one turn twice, ``delay`` seconds apart."""

    visit: Visit
    turn: int
    delay: float = 0.0


class Scenario(NamedTuple):
    """One thing to try. A sweep's scenarios have only faults."""

    family: Family
    cast: Cast = NO_CAST
    steps: tuple[Step, ...] = ()
    faults: tuple[Injection, ...] = ()
    lengths: tuple[tuple[Visit, int], ...] = ()
    """The visits that leave before the end of their conversation, each with how many turns it plays."""
    swaps: tuple[Swap, ...] = ()
    reads: tuple[int, ...] = ()
    """The turns whose requests A also sends around the swaps, to see whether they change anything."""
    is_control: bool = False
    """Whether B, for comparison, uses its own ids in place of each swap."""
    alike_from: int = 0
    """The turn from which both callers send one neutral word in place of each canary, if there is one."""
    resend: Resend | None = None
    """Only a second look has one. It is no part of a replay string, since a replay takes that look by itself."""

    @property
    def is_paired(self) -> bool:
        """Whether A and B go turn by turn with changed requests. Its first step's delay is then before each run."""
        return bool(self.swaps or self.alike_from or self.reads)

    @property
    def reads_early(self) -> bool:
        """Whether A sends its ``reads`` around B's own conversation, with no swap."""
        return bool(self.reads) and not self.swaps

    @property
    def visits(self) -> list[Visit]:
        """Its visits, in the order in which they begin."""
        return list(dict.fromkeys(step.visit for step in self.steps))

    @property
    def caller_count(self) -> int:
        """How many different callers it has."""
        return len({step.visit.caller for step in self.steps})

    @property
    def is_faultless(self) -> bool:
        """Whether nothing in it is made to fail."""
        return not self.faults and not any(step.cancels for step in self.steps)

    @property
    def has_overlap(self) -> bool:
        """Whether one visit may be paused while another runs."""
        return len(self.visits) > 1 and any(step.until for step in self.steps)

    def without_closing_steps(self) -> "Scenario":
        """Leave out the last steps if they only let the open visits finish in order, which happens anyway."""
        count = len(self.steps)
        while count and self._only_finishes(count - 1):
            count -= 1
        closing = list(dict.fromkeys(step.visit for step in self.steps[count:]))
        if closing != [visit for visit in self.visits if visit in closing]:
            return self
        return self._replace(steps=self.steps[:count])

    def _only_finishes(self, index: int) -> bool:
        """Tell whether a step does no more than let a visit that has begun run to its end."""
        step = self.steps[index]
        has_begun = any(earlier.visit == step.visit for earlier in self.steps[:index])
        return has_begun and step == Step(step.visit)


def in_turn(*callers: int) -> tuple[Step, ...]:
    """Return the steps in which these callers visit one after another."""
    visits: Counter[int] = Counter()
    steps = []
    for caller in callers:
        visits[caller] += 1
        steps.append(Step(Visit(caller, visits[caller])))
    return tuple(steps)


def letter_of(caller: int) -> str:
    """Return ``A`` for the first caller, then ``B``, and after ``Z``, ``AA``."""
    before, last = divmod(caller, 26)
    letter = chr(ord("A") + last)
    if before:
        return letter_of(before - 1) + letter
    return letter
