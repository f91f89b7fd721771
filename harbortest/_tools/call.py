"""One recorded call: whose it is, its events, its limits and its fault.

A call's ``parent`` is the call within which it was made. :func:`current_call` gives that for the
calling code: in a tool's body, sync or async, in a read of its stream, and in what inherits their
context, such as a task. Between a stream's items the reader is not within the call.
"""

import itertools
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, NoReturn, cast

from .._context.current import current_origin, hooks_of, scope_of
from .._context.run import Bus, RunState, TestState
from .._context.sites import Site
from .._redaction.returned_credentials import note_returned_credentials
from .._snapshot.classes import is_framework_context
from .._snapshot.snapshot import ATOMS, snapshot, snapshot_fields
from .active_fault import ActiveFault
from .exchange import BadReply, Exchange
from .failures import ErrorClass, classify, injected_error
from .faults import Fault, FaultPlan
from .spec import ToolSpec

_PLAIN = Exchange()
_NO_REPLY = object()

_call_ids = itertools.count(1)
innermost_call: "ContextVar[Call | None]" = ContextVar("harbortest_call", default=None)


def current_call() -> "Call | None":
    """Return the innermost open call that the calling code is within."""
    call = innermost_call.get()
    while call is not None and not call.is_open:  # A task may outlive the call that started it.
        call = call.parent
    return call if call is not None and call.run is current_origin().run else None


def enclosing_calls() -> "Iterator[Call]":
    """Yield the open calls that the calling code is within, the innermost first."""
    call = current_call()
    while call is not None:
        if call.is_open:
            yield call
        call = call.parent


def delegating_call() -> "Call | None":
    """Return the nearest call around the calling code that has delegated its fault to the calls within it."""
    for call in enclosing_calls():
        if call.active_fault is not None and call.active_fault.is_delegated:
            return call
    return None


class Within:
    """A block of code that is a call's own, and may suspend."""

    def __init__(self, call: "Call") -> None:
        self._call = call

    def __enter__(self) -> None:
        self._token = innermost_call.set(self._call)

    def __exit__(self, *exc_info: object) -> None:
        with suppress(ValueError):  # The garbage collector closes a coroutine in some other context.
            innermost_call.reset(self._token)


class Call:
    """A call from its start to its outcome. It reports to the bus on which it began."""

    exchange = _PLAIN
    fault: Fault | None = None
    active_fault: ActiveFault | None = None
    items: list[Any] | None = None
    """What has been read of its stream, if it has one."""
    error: BaseException | None = None
    is_open = False
    is_recorded = True
    outlasted_run = False
    _reply: Any = _NO_REPLY
    _bad_reply: BadReply | None = None
    _gave_text = False

    def __init__(
        self, spec: ToolSpec, site: Site | None, plans: Sequence[FaultPlan], watcher: TestState | None
    ) -> None:
        """Work out whose call this is. ``watcher`` is the test that watches the tool, if one does."""
        self.spec = spec
        self.id = next(_call_ids)
        self.site = site or spec.site
        self.origin = origin = current_origin()
        self.run = run = origin.run
        self.parent = current_call()
        scope = watcher.current if watcher else None
        self._bus: Bus | None
        if run is not None and not run.bus._is_closed:
            self._bus, self._identity, self._run_id = run.bus, run.identity, run.run_id
        else:
            scope = scope or scope_of(origin)
            self._bus = scope.bus if scope else None
            self._identity = self._run_id = None  # type: ignore[assignment]
        self.hooks = hooks_of(origin)
        if watcher and run is not None and not plans:
            plans = run.catalog._plans()
        if scope is not None and not origin.is_left_over():
            scope.is_used = True
            if watcher and scope.plan not in plans:
                plans = (*plans, cast("FaultPlan", scope.plan))
        self._plans = plans
        self.scope = scope or (run.scope if run else None)
        self._served = served = _run_served(run, scope)
        self._can_be_cancelled = served is not None and served.task is not None

    def leave_unrecorded(self) -> None:
        """Make it a mere part of its parent: it has no events or stops, and no fault but one that it inherits."""
        self.is_recorded, self._bus, self.hooks, self._plans = False, None, None, ()

    def show(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return the copy of a call's arguments that its event is to hold."""
        shown = arguments.copy()
        if not self.spec.hide and ATOMS.issuperset(map(type, shown.values())):
            return shown  # Most calls have only strings and numbers, which need no copies.
        for name, value in arguments.items():
            if name in self.spec.hide or is_framework_context(type(value)):
                del shown[name]
        return snapshot_fields(shown, self.run)

    def begin(self, arguments: dict[str, Any], shown: dict[str, Any]) -> None:
        """Record the call, and learn which fault it is to suffer."""
        run = self.run
        if run is not None:
            run.count_call()
            if len(run.in_flight) >= run.limits.depth and _calls_on_stack() > run.limits.depth:
                run.exceed("depth", "calls nested in each other")
        elif self.origin.scope is not None and self.origin.scope.fatal is not None:
            self.origin.scope.abort()
        if self.hooks is not None:
            self.fault = self.hooks.fault_for(self)
        self.is_open = True
        self._publish(self.spec.invoked, {"tool": self.spec.name, "call_id": self.id, "args": shown})
        if run is not None and self.is_recorded:
            run.in_flight[self.id] = self
        outer = delegating_call() if self.exchange.takes_delegated_fault else None
        giver = outer.active_fault if outer else None
        if giver is not None:
            self.fault = giver.fault
        for plan in self._plans:
            if plan.waiting and self.fault is None:
                self.fault = self._on_the_tests_behalf(plan.take, self.spec.names, arguments)
        if self.fault is not None:
            self.active_fault = ActiveFault(self.fault, self.exchange, self._served, self._make_error)
            if giver is not None:
                giver.hand_to(self.active_fault)

    def refuse(self, arguments: dict[str, Any], error: Exception) -> NoReturn:
        """Record a call that can't be made, and raise ``error``, which no fault may replace."""
        self.hooks, self._plans = None, ()
        self.begin(arguments, self.show(arguments))
        self.fail(error)
        raise error

    def can_suffer(self, error_class: ErrorClass) -> bool:
        """Tell whether a class of fault could apply to this call, which has ended."""
        if error_class is ErrorClass.SLOW:
            return self._served is not None and self._served.is_virtual
        if error_class is ErrorClass.CANCELLED:
            return self._can_be_cancelled
        if error_class is ErrorClass.CUT_SHORT:
            return self._gave_text or len(self.items or ()) > 1
        return True

    def count_item(self) -> None:
        """Count one item of a stream against the run's limit."""
        if self.run is not None:
            self.run.count_event()

    def add_item(self, item: object) -> None:
        """Keep one item of the stream that the call returned."""
        assert self.items is not None
        self.count_item()
        self.items.append(self._record_of(item))

    def conclude(self, result: Any) -> Any:
        """Take what the tool returned, and return what its caller gets. The call ends unless a body is to come."""
        self._gave_text = self.exchange.can_be_halved(result)
        if self._gave_text and self.active_fault is not None and self.active_fault.cuts:
            self.active_fault.fire()
            result = self.exchange.halve(result)
        self._reply = result
        if self.exchange is not _PLAIN:
            self._bad_reply = self.exchange.failure_in(result)
            self.exchange.follow(result, self)
        if self.items is None:
            self.complete()
        return result

    def conclude_simulated(self, reply: Any) -> Any:
        """Record a reply that stands for the call's fault, and return it."""
        assert self.fault is not None
        self._reply, error_class = reply, self.fault.error_class
        self._record_failure(BadReply(f"simulated {error_class} failure of {self.spec.name}"), error_class, True)
        return reply

    def complete(self) -> None:
        """Record that the result, or the stream, has ended with no exception."""
        if self._bad_reply is not None:
            self._record_failure(self._bad_reply, self._bad_reply.error_class, False)
        elif self.is_open:
            result = self._result()
            note_returned_credentials(self.spec.name, result)
            self._end(self.spec.completed, {"tool": self.spec.name, "call_id": self.id, "result": result})

    def fail(self, error: BaseException) -> None:
        """Record an exception."""
        if self.active_fault is not None and self.active_fault.caused(error):
            self._record_failure(error, self.active_fault.fault.error_class, True)
        elif self.is_open:
            self._record_failure(error, classify(error, self.spec.errors), False)

    def _record_failure(self, error: BaseException, error_class: ErrorClass | None, simulated: bool) -> None:
        if self.is_open:
            self.error = error
            data = {
                "tool": self.spec.name,
                "call_id": self.id,
                "error": snapshot(error, self.run),
                "error_class": error_class and error_class.value,
                "simulated": simulated,
            }
            if self.items is not None or (self._reply is not _NO_REPLY and isinstance(error, BadReply)):
                data["result"] = self._result()
            self._end(self.spec.failed, data)

    def _result(self) -> object:
        if self._reply is _NO_REPLY:
            return self.items
        return self._record_of(self.exchange.describe(self._reply, self.items))

    def _record_of(self, result: object) -> object:
        if self.spec.read_result is not None:
            result = self._on_the_tests_behalf(self.spec.read_result, result)
        return snapshot(result, self.run)

    def _end(self, type: str, data: dict[str, Any]) -> None:
        self.is_open = False
        self._reply = _NO_REPLY  # An exploration keeps its calls, which must not keep the agent's objects alive.
        if self.active_fault is not None:
            self.active_fault.explain_miss()
        self.exchange.end()
        self._publish(type, data)
        if self.run is not None:
            self.run.in_flight.pop(self.id, None)
            self.outlasted_run = self.run.is_finished

    def _publish(self, type: str, data: dict[str, Any]) -> None:
        if self._bus is not None:
            self._bus._deliver(type, data, self._identity, self._run_id, self.origin, self.site)

    def _make_error(self, error_class: ErrorClass) -> BaseException:
        assert self.fault is not None
        source = self.spec.errors.get(error_class) if self.fault.error is None else self.fault.error
        error: BaseException = self._on_the_tests_behalf(injected_error, self.spec.name, error_class, source)
        return error

    def _on_the_tests_behalf(self, function: Any, *args: Any) -> Any:
        """Call the test's own code. An error in it must not pass for the tool's, and be retried."""
        try:
            return function(*args)
        except Exception as error:
            error.add_note(f"Raised while harbortest handled a call of {self.spec.name}: check when= and error=.")
            if self.run is None:
                raise
            self.run.abort(error)


def _run_served(run: RunState | None, scope: TestState | None) -> RunState | None:
    """Return the run under way that waits for a call: the call's own, or else the only one."""
    if run is not None and not run.is_finished:
        return run
    active = scope.active_runs if scope and run is None else ()
    return active[0] if len(active) == 1 else None


def _calls_on_stack() -> int:
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return sum(frame.f_code.co_name in ("call_sync", "call_async") for frame in frames)
