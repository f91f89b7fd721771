"""Numbers a trial's calls, and hands out the faults that are aimed at them."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from ..._http.calls import DelegatingCall
from ..._http.functions import RequestingFunctions
from ..._tools.call import Call
from ..._tools.failures import BEFORE_EFFECT_ONLY, ErrorClass, classify
from ..._tools.faults import Fault
from ..._waiting.backoff import forget_failure, note_failure
from ..scenario.scenario import BEFORE_EFFECT, FOR_GOOD, LOST, MIDWAY, Error, Injection, Visit
from .handlers import LibraryHandlers, made_up

TRIES_FOR_A_RARE_CALL = 20
"""How often a scenario is played again for a call that isn't made every time, such as a sampled one."""

_WITH_ONE_MOMENT = (*BEFORE_EFFECT_ONLY, ErrorClass.SLOW, ErrorClass.CUT_SHORT)


class SeenCall(NamedTuple):
    """A call that a trial made."""

    visit: Visit | None
    nth: int
    """Its number among its tool's calls in that visit."""
    nth_here: int
    """Its number among those that came from the same place in the user's code."""
    call: Call
    turn: int = 0
    """The turn that its visit was in. ``call.run`` may be an earlier one, if a session's own task makes the call."""
    path: object = None
    """For a caller alone: equal for the calls that the same lines of the user's have led to."""

    @property
    def tool(self) -> str:
        """The name of its tool, model or route."""
        return self.call.spec.name

    def injection(self, error: Error, moment: str = BEFORE_EFFECT) -> Injection:
        """Return a fault that is aimed at this call."""
        return Injection(self.tool, self.nth, error, moment)

    def ways_to_fail(self, errors: Iterable[Error]) -> Iterator[Injection]:
        """Yield each of ``errors`` that can apply to this call, at each moment at which it can."""
        for error in errors:
            if isinstance(error, ErrorClass) and not self.call.can_suffer(error):
                continue
            yield self.injection(error)
            if error in _WITH_ONE_MOMENT:
                continue
            yield self.injection(error, LOST)
            if self.call.items:
                yield self.injection(error, MIDWAY)


class FaultSchedule:
    """The faults of one trial. Any thread may call it. An outage lasts for ``longest_outage`` calls."""

    def __init__(
        self,
        injections: Iterable[Injection],
        longest_outage: float,
        functions: RequestingFunctions,
        handlers: LibraryHandlers,
    ) -> None:
        self.seen: list[SeenCall] = []
        self.counts: Counter[tuple[Visit | None, str]] = Counter()
        self._maybe_open: list[Call] = []
        self._counts_by_site: Counter[object] = Counter()
        self._faults = {injection: _as_fault(injection) for injection in injections}
        self._aimed_at: defaultdict[tuple[Visit | None, str], list[Injection]] = defaultdict(list)
        for injection in self._faults:
            self._aimed_at[injection.visit, injection.tool].append(injection)
        self._longest_outage = longest_outage
        self._functions = functions
        self._handlers = handlers
        self._lock = threading.Lock()

    def fault_for(self, call: Call, visit: Visit | None = None, turn: int = 0, path: object = None) -> Fault | None:
        """Count a call, and return its fault."""
        key = visit, call.spec.name
        with self._lock:
            self.counts[key] += 1
            self._counts_by_site[key, call.site] += 1
            nth = self.counts[key]
            self._maybe_open.append(call)
            self.seen.append(SeenCall(visit, nth, self._counts_by_site[key, call.site], call, turn, path))
        for injection in self._aimed_at.get(key, ()):
            if self._covers(injection, nth):
                note_failure(call.run)  # A sleep that follows is a backoff, which the clock may skip.
                self._functions.prepare(call, self._faults[injection], is_outage=injection.moment == FOR_GOOD)
                return self._faults[injection]
        forget_failure()
        self._handlers.note_usual(call)
        self._functions.prepare(call, None, is_outage=False)
        return None

    def _covers(self, injection: Injection, nth: int) -> bool:
        if injection.moment == FOR_GOOD:
            return injection.nth <= nth < injection.nth + self._longest_outage
        return nth == injection.nth

    def lift(self, visit: Visit) -> None:
        """Fail no more of a visit's calls."""
        for key in list(self._aimed_at):
            if key[0] == visit:
                del self._aimed_at[key]

    def open_calls(self) -> list[Call]:
        """Return the calls that are at work. A stream that nobody reads is not."""
        with self._lock:
            self._maybe_open = [call for call in self._maybe_open if call.is_open]
            return [call for call in self._maybe_open if call.items is None]

    def failed_calls(self) -> list[Call]:
        """Return the calls that were given a fault."""
        return [each.call for each in self.seen if each.call.fault is not None]

    def has_reached(self, injection: Injection) -> bool:
        """Tell whether the call at which a fault is aimed has been made."""
        return self.counts[injection.visit, injection.tool] >= injection.nth

    def unreached(self) -> list[Injection]:
        """Return the faults whose call was never made."""
        return [each for each in self._faults if not self.has_reached(each)]


def _as_fault(injection: Injection) -> Fault:
    error = injection.error
    loses_reply = injection.moment == LOST
    after_items = 1 if injection.moment == MIDWAY else None
    if isinstance(error, ErrorClass):
        return Fault(injection.tool, error, lose_reply=loses_reply, after_items=after_items)
    error_class = classify(made_up(error), {}) or ErrorClass.TRANSIENT
    make_error = partial(made_up, error)
    return Fault(injection.tool, error_class, error=make_error, lose_reply=loses_reply, after_items=after_items)


def calls_to_fail(calls: list[SeenCall]) -> list[SeenCall]:
    """Return the calls to fail by default: one for each effect, and none of a framework's own memory.

    Where a tool makes a recorded request, the request is failed, so that the tool's handlers run. A model
    that hands its faults down to its requests is failed in their place. Either way nothing is lost.
    """
    repeats = set()
    for each in calls:
        request = each.call
        if request.exchange.is_plain or request.parent is None:
            continue
        if isinstance(request.parent.exchange, DelegatingCall):
            repeats.add(request.id)
        else:
            repeats.add(request.parent.id)
    return [each for each in calls if each.call.id not in repeats and each.call.spec.kind != "memory"]
