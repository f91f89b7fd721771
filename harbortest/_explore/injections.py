"""A fault that an exploration aims at one call, and the calls that it can aim at."""

import threading
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from .._events.text import printable
from .._tools.call import Call
from .._tools.failures import ErrorClass, classify
from .._tools.faults import Fault

Error: TypeAlias = ErrorClass | type[BaseException]

BEFORE, LOST, MIDWAY, FOR_GOOD = "before", "lost", "midway", "for_good"

_VERBS = {
    ErrorClass.TRANSIENT: "lost its connection",
    ErrorClass.TIMEOUT: "timed out",
    ErrorClass.SERVER: "got a 5xx reply",
    ErrorClass.PERMANENT: "was rejected",
}
_MOMENTS = {
    BEFORE: " before taking effect",
    LOST: " after taking effect",
    MIDWAY: " part-way through its stream",
    FOR_GOOD: ", and so did each later call",
}


def ordinal(number: int) -> str:
    """Return ``1st``, ``2nd`` and so on."""
    ending = {1: "st", 2: "nd", 3: "rd"}.get(0 if number % 100 in (11, 12, 13) else number % 10, "th")
    return f"{number}{ending}"


def _name_of(error: Error) -> str:
    return error.value if isinstance(error, ErrorClass) else f"{error.__module__}.{error.__qualname__}"


class Injection(NamedTuple):
    """The ``nth`` call of ``tool`` fails with ``error``, at ``moment``."""

    tool: str
    nth: int
    error: Error
    moment: str

    def token(self) -> str:
        """Return its part of a replay string."""
        return f"{self.tool}#{self.nth}:{_name_of(self.error)}:{self.moment}"

    def words(self) -> str:
        """Return it as ``2nd call of refund timed out after taking effect``."""
        verb = _VERBS[self.error] if isinstance(self.error, ErrorClass) else f"raised {self.error.__name__}"
        return f"{ordinal(self.nth)} call of {printable(self.tool)} {verb}{_MOMENTS[self.moment]}"

    def fault(self) -> Fault:
        """Return it as the call path wants it."""
        error = None if isinstance(self.error, ErrorClass) else self.error
        error_class = self.error if isinstance(self.error, ErrorClass) else classify(self.error.__new__(self.error), {})
        return Fault(
            self.tool,
            error_class or ErrorClass.TRANSIENT,
            error=error,
            lose_reply=self.moment == LOST,
            after_items=1 if self.moment == MIDWAY else None,
        )


def parse_injection(token: str, errors: Iterable[Error] = ()) -> Injection:
    """Read what :meth:`Injection.token` wrote."""
    place, error, moment = token.rsplit(":", 2)
    tool, nth = place.rsplit("#", 1)
    _MOMENTS[moment]
    return Injection(tool, int(nth), {_name_of(each): each for each in (*ErrorClass, *errors)}[error], moment)


class SeenCall(NamedTuple):
    """A call that a trial made."""

    nth: int
    call: Call

    @property
    def moments(self) -> tuple[str, ...]:
        """When it can fail."""
        return (BEFORE, LOST, MIDWAY) if self.call.items else (BEFORE, LOST)


class Aim:
    """Numbers each tool's calls, and hands out the faults that are aimed at them."""

    def __init__(self, injections: Iterable[Injection], longest_outage: float) -> None:
        self.seen: list[SeenCall] = []
        self.counts: Counter[str] = Counter()
        self._faults = {injection: injection.fault() for injection in injections}
        self._longest_outage = longest_outage
        self._lock = threading.Lock()

    def fault_for(self, call: Call) -> Fault | None:
        """Count a call, and return its fault."""
        tool = call.spec.name
        with self._lock:
            nth = self.counts[tool] = self.counts[tool] + 1
            self.seen.append(SeenCall(nth, call))
        for injection, fault in self._faults.items():
            length = self._longest_outage if injection.moment == FOR_GOOD else 1
            if injection.tool == tool and injection.nth <= nth < injection.nth + length:
                return fault
        return None

    def has_hit(self) -> bool:
        """Tell whether every fault fired."""
        return all(fault.has_fired for fault in self._faults.values())
