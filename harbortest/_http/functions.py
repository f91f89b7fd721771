"""Lets an exploration fail a watched function at the wire, so that handlers of its library's errors run.

A fault in ``refund`` would otherwise be a built-in ``ConnectionError``, which this handler never catches::

    try:
        refund(key=uuid4().hex)  # It posts with httpx.
    except httpx.TransportError:
        refund(key=uuid4().hex)

So the first trials, which have no fault, note where each function's requests go. If every call of a function sent to
exactly one destination, its later faults are delegated to its requests, as a model's are. They are too if it sent to
several and always ended at the same one, as a function does that first fetches a token. A lost reply means that the
whole function has taken effect, so only the requests to that last destination lose theirs. Any other function keeps
the built-in errors, and ``watchHttp`` is the way to fail each of its requests.
"""

from collections import defaultdict
from collections.abc import Collection

from .._tools.call import Call
from .._tools.exchange import Exchange
from .._tools.failures import ErrorClass
from .._tools.faults import Fault
from .._tools.watch import Watches
from .calls import ObservedCall
from .delegating import HandedDownCall
from .destinations import Destination
from .watching import clients_in_use, tap_clients_in_use

_MOST_REQUESTS_THAT_FAIL = 25
"""More than any library's retries. A fault that isn't an outage must pass, even for a loop that never gives up."""


class RequestingFunctions:
    """What one check has learnt of its watched functions' requests."""

    def __init__(self, watches: Watches) -> None:
        self.keeps_requests_of: Collection[str] = ()
        """The functions whose calls are to note the requests that they deliver."""
        self._watches = watches
        self._usual_calls: defaultdict[str, list[tuple[ObservedCall, list[str]]]] = defaultdict(list)
        self._tapped: tuple[object, list[str]] | None = None
        self._failing_at_the_wire: dict[str, Destination | None] | None = None
        """By function, its last destination if it has several."""

    def stop_learning(self) -> None:
        """Decide which functions fail at the wire. It is decided once, so that a replay decides the same."""
        self._failing_at_the_wire = {}
        for name, calls in self._usual_calls.items():
            # A call that itself imported its client began before that could be tapped, and so says nothing.
            visited = [each.destinations for each, tapped in calls if each.destinations or tapped == clients_in_use()]
            if not visited or not all(visited):
                continue
            last = {destinations[-1].without_ids() for destinations in visited}
            if all(len(set(destinations)) == 1 for destinations in visited):
                self._failing_at_the_wire[name] = None
            elif len(last) == 1:
                self._failing_at_the_wire[name] = last.pop()
        self._usual_calls.clear()

    def prepare(self, call: Call, fault: Fault | None, *, is_outage: bool) -> None:
        """Take a call that is about to begin, with the fault that the trial has for it."""
        if type(call.exchange) is not Exchange or call.spec.kind == "memory":
            return  # Its integration has said how it fails.
        if not call.spec.errors:
            self._choose_how_it_fails(call, fault, is_outage)
        if any(name in self.keeps_requests_of for name in call.spec.names):
            if type(call.exchange) is Exchange:
                call.exchange = ObservedCall(self._watches)
            self._tap_clients()
            call.exchange.delivered = []

    def _choose_how_it_fails(self, call: Call, fault: Fault | None, is_outage: bool) -> None:
        name = call.spec.name
        if self._failing_at_the_wire is None:
            call.exchange = ObservedCall(self._watches)
            self._usual_calls[name].append((call.exchange, self._tap_clients()))
        elif fault is not None and name in self._failing_at_the_wire and _can_happen_at_the_wire(fault):
            call.exchange = HandedDownCall(self._watches, speaks_http=lambda: True, overridden=())
            call.exchange.loses_every_reply = call.spec.kind != "model"
            if fault.lose_reply:
                call.exchange.only_destination = self._failing_at_the_wire[name]
            if not is_outage:
                call.exchange.requests_to_fail = _MOST_REQUESTS_THAT_FAIL

    def _tap_clients(self) -> list[str]:
        """Tap the clients once in each trial, and again if another has been imported. Return their names."""
        clients = clients_in_use()
        if self._tapped != (self._watches.test.current, clients):
            tap_clients_in_use(self._watches)
            self._tapped = self._watches.test.current, clients
        return clients


def _can_happen_at_the_wire(fault: Fault) -> bool:
    # A function's own stream needn't be a reply's, so it is broken where it is. So is a result that is cut short.
    return fault.after_items is None and fault.error_class not in (ErrorClass.CUT_SHORT, ErrorClass.CANCELLED)
