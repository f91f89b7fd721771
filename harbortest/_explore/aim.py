"""Numbers a trial's calls, and hands out the faults that are aimed at them."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .._http.carrying import HandsDown
from .._tools.call import Call
from .._tools.failures import BEFORE_EFFECT_ONLY, ErrorClass, classify
from .._tools.faults import Fault
from .._waiting.backoff import forget_failure, note_failure
from .scenario import BEFORE_EFFECT, FOR_GOOD, LOST, MIDWAY, Error, Injection, Visit

_ONE_MOMENT = (*BEFORE_EFFECT_ONLY, ErrorClass.SLOW, ErrorClass.CUT_SHORT)


class SeenCall(NamedTuple):
    """A call that a trial made."""

    visit: Visit | None
    nth: int
    nth_here: int
    """Its number among its tool's calls from the same place in the user's code."""
    call: Call

    def injection(self, error: Error, moment: str = BEFORE_EFFECT) -> Injection:
        """Return a fault that is aimed at this call."""
        return Injection(self.call.spec.name, self.nth, error, moment)

    def ways_to_fail(self, errors: Iterable[Error]) -> Iterator[Injection]:
        """Yield each of ``errors`` that can apply to this call, at each moment at which it can."""
        for error in errors:
            if not isinstance(error, ErrorClass) or self.call.can_suffer(error):
                yield self.injection(error)
                if error not in _ONE_MOMENT:
                    yield self.injection(error, LOST)
                    if self.call.items:
                        yield self.injection(error, MIDWAY)


class Aim:
    """The faults of one trial. Any thread may call it."""

    def __init__(self, injections: Iterable[Injection], longest_outage: float) -> None:
        self.seen: list[SeenCall] = []
        self.counts: Counter[tuple[Visit | None, str]] = Counter()
        self._open: list[Call] = []
        self._counts_by_site: Counter[object] = Counter()
        self._faults = {injection: _as_fault(injection) for injection in injections}
        self._aimed_at: defaultdict[tuple[Visit | None, str], list[Injection]] = defaultdict(list)
        for injection in self._faults:
            self._aimed_at[injection.visit, injection.tool].append(injection)
        self._longest_outage = longest_outage
        self._lock = threading.Lock()

    def fault_for(self, call: Call, visit: Visit | None = None) -> Fault | None:
        """Count a call, and return its fault."""
        key = visit, call.spec.name
        with self._lock:
            self.counts[key] += 1
            self._counts_by_site[key, call.site] += 1
            nth = self.counts[key]
            self._open.append(call)
            self.seen.append(SeenCall(visit, nth, self._counts_by_site[key, call.site], call))
        for injection in self._aimed_at.get(key, ()):
            length = self._longest_outage if injection.moment == FOR_GOOD else 1
            if injection.nth <= nth < injection.nth + length:
                note_failure(call.run)
                return self._faults[injection]
        forget_failure()
        return None

    def has_open_calls(self) -> bool:
        """Tell whether a call is at work. A stream that nobody reads is not."""
        with self._lock:
            self._open = [call for call in self._open if call.is_open]
            return any(call.items is None for call in self._open)

    def unreached(self) -> list[Injection]:
        """Return the faults whose call was never made."""
        return [each for each in self._faults if self.counts[each.visit, each.tool] < each.nth]


def _as_fault(injection: Injection) -> Fault:
    error = injection.error
    error_class = error if isinstance(error, ErrorClass) else classify(error.__new__(error), {})
    return Fault(
        injection.tool,
        error_class or ErrorClass.TRANSIENT,
        error=None if isinstance(error, ErrorClass) else error,
        lose_reply=injection.moment == LOST,
        after_items=1 if injection.moment == MIDWAY else None,
    )


def effects(calls: list[SeenCall]) -> list[SeenCall]:
    """Return the calls to fail by default: one for each effect, and none of a framework's own memory.

    A tool that only wraps a recorded request is left out. A model that hands its faults down stands for its requests.
    """
    requests = [each.call for each in calls if not each.call.exchange.is_plain]
    repeats = {
        id(each if isinstance(each.parent.exchange, HandsDown) else each.parent) for each in requests if each.parent
    }
    return [each for each in calls if id(each.call) not in repeats and each.call.spec.kind != "memory"]
