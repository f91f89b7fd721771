"""A scenario as data: whose turns come in what order, where control passes, and which faults fire."""

from typing import NamedTuple, TypeAlias

from .._tools.failures import ErrorClass

ALONE, IN_TURN, INTERLEAVED, BETWEEN_LINES = "alone", "in_turn", "interleaved", "between_lines"
LOOKALIKE_IDS, BORROWED_IDS, AFTER_FAULT, CANCELLED = "lookalike_ids", "borrowed_ids", "after_fault", "cancelled"
"""The families of ``assertIsolated``. The runs alone come before any other."""

BEFORE_EFFECT, LOST, MIDWAY, FOR_GOOD, LATE = "before", "lost", "midway", "for_good", "late"
MOMENTS = (BEFORE_EFFECT, LOST, MIDWAY, FOR_GOOD, LATE)
"""When a fault strikes. ``LATE`` is for a slow call that is released only once the next caller has begun."""

Error: TypeAlias = ErrorClass | type[BaseException]


class Visit(NamedTuple):
    """One caller's request, or one conversation. Callers are counted from 0, and their visits from 1."""

    caller: int
    number: int = 1


class Stop(NamedTuple):
    """The ``nth`` time that a visit gets to a place. It means the same in each trial, unlike a count of steps."""

    moment: str
    name: str
    nth: int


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
    """The ``nth`` call of ``tool`` fails with ``error``. In a meeting, calls are counted for each visit."""

    tool: str
    nth: int
    error: Error
    moment: str = BEFORE_EFFECT
    visit: Visit | None = None


class Scenario(NamedTuple):
    """One thing to try. A sweep's scenarios have only faults."""

    family: str
    cast: str = ""
    """The name of the rule that gives each caller's ids."""
    steps: tuple[Step, ...] = ()
    faults: tuple[Injection, ...] = ()

    @property
    def visits(self) -> list[Visit]:
        """Its visits, in the order in which they begin."""
        return list(dict.fromkeys(step.visit for step in self.steps))

    @property
    def is_faultless(self) -> bool:
        """Whether nothing in it is made to fail."""
        return not self.faults and not any(step.cancels for step in self.steps)

    def without_closing_steps(self) -> "Scenario":
        """Leave out the last steps if they only let the open visits finish in order, which happens anyway."""
        count = len(self.steps)
        while count and self.steps[count - 1] == Step(visit := self.steps[count - 1].visit):
            if all(step.visit != visit for step in self.steps[: count - 1]):
                break
            count -= 1
        closing = list(dict.fromkeys(step.visit for step in self.steps[count:]))
        is_in_order = closing == [visit for visit in self.visits if visit in closing]
        return self._replace(steps=self.steps[:count]) if is_in_order else self


def in_turn(*callers: int) -> tuple[Step, ...]:
    """Return the steps in which these callers visit one after another."""
    return tuple(Step(Visit(caller, callers[: index + 1].count(caller))) for index, caller in enumerate(callers))


def letter_of(caller: int) -> str:
    """Return ``A`` for the first caller, then ``B``, and after ``Z``, ``AA``."""
    before, last = divmod(caller, 26)
    return (letter_of(before - 1) if before else "") + chr(ord("A") + last)
