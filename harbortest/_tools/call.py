"""One recorded call: whose it is, its events, its limits and its fault.

A call's ``parent`` is the call within which it was made. :func:`current_call` gives that for the
calling code: in a tool's body, sync or async, in a read of its stream, and in what inherits their
context, such as a task. Between a stream's items the reader is not within the call.
"""

import itertools
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, NoReturn, TypeVar, cast

from .._context.current import current_origin, hooks_of, scope_of
from .._context.run import Bus, RunState, TestState
from .._context.sites import Site
from .._identity import Identity
from .._redaction.returned_credentials import note_returned_credentials
from .._snapshot.classes import is_framework_context
from .._snapshot.snapshot import ATOMS, snapshot, snapshot_fields
from .active_fault import ActiveFault
from .exchange import BadReply, Exchange
from .failures import ErrorClass, classify, injected_error
from .faults import Fault, FaultPlan
from .spec import ToolSpec

T = TypeVar("T")

_PLAIN = Exchange()
_NO_REPLY = object()

_call_ids = itertools.count(1)
innermost_call: "ContextVar[Call | None]" = ContextVar("harbortest_call", default=None)


def current_call() -> "Call | None":
    """Return the innermost open call that the calling code is within."""
    call = innermost_call.get()
    while call is not None and not call.is_open:  # A task may outlive the call that started it.
        call = call.parent
    if call is None or call.run is not current_origin().run:  # A call may start another caller's run.
        return None
    return call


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
        try:  # noqa: SIM105 (This runs for every item of a stream, and suppress() is much slower.)
            innermost_call.reset(self._token)
        except ValueError:
            pass  # The garbage collector closes a coroutine in some other context.


class Call:
    """A call from its start to its outcome. It reports to the bus on which it began."""

    def __init__(
        self, spec: ToolSpec, site: Site | None, plans: Sequence[FaultPlan], watched_by: TestState | None
    ) -> None:
        """Work out whose call this is. ``plans`` are those of the catalog through which it is made, if any is."""
        origin = current_origin()
        run = origin.run
        self.spec = spec
        self.id = next(_call_ids)
        self.site = site or spec.site
        self.origin = origin
        self.run = run
        self.parent = current_call()
        self.hooks = hooks_of(origin)
        self.exchange = _PLAIN
        self.fault: Fault | None = None
        self.active_fault: ActiveFault | None = None
        self.items: list[Any] | None = None
        """What has been read of its stream, if it has one."""
        self.error: BaseException | None = None
        self.is_open = False
        self.is_recorded = True
        self.outlasted_run = False
        self._reply: object = _NO_REPLY
        self._bad_reply: BadReply | None = None
        self._gave_text = False

        scope = None
        if watched_by is not None:
            scope = watched_by.current
        self._bus: Bus | None = None
        self._identity: Identity | None = None
        self._run_id: str | None = None
        if run is not None and not run.bus._is_closed:
            self._bus = run.bus
            self._identity = run.identity
            self._run_id = run.run_id
        else:  # It is recorded by the test that is open, as nobody's.
            scope = scope or scope_of(origin)
            if scope is not None:
                self._bus = scope.bus

        # A watched call can be made to fail through its run's catalog, and by the test that watches it.
        if watched_by is not None and run is not None and not plans:
            plans = run.catalog._plans()
        if scope is not None and not origin.is_left_over():
            scope.is_used = True
            if watched_by is not None and scope.plan not in plans:
                plans = (*plans, cast("FaultPlan", scope.plan))
        self._plans = plans

        self._waiting_run = _run_waiting_for(run, scope)
        self._can_be_cancelled = self._waiting_run is not None and self._waiting_run.task is not None
        if scope is None and run is not None:
            scope = run.scope
        self.scope = scope

    @property
    def has_ended_normally(self) -> bool:
        """Whether it has ended, and not by a cancellation or an exit, after which its task must not be paused."""
        return not self.is_open and isinstance(self.error, Exception | None)

    def leave_unrecorded(self) -> None:
        """Make it a mere part of its parent: it has no events or stops, and no fault but a delegated one."""
        self.is_recorded = False
        self._bus = None
        self.hooks = None
        self._plans = ()

    def show(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return the copy of a call's arguments that its event is to hold."""
        shown = arguments.copy()
        for name, value in arguments.items():
            if name in self.spec.hide or is_framework_context(type(value)):
                del shown[name]
        return snapshot_fields(shown, self.run)

    def begin(self, arguments: dict[str, Any], shown: dict[str, Any]) -> None:
        """Record the call, and learn which fault it is to suffer."""
        run = self.run
        if run is not None:
            run.count_call()
            # Open calls may be side by side and not nested. Counting them first spares a walk up the stack.
            if len(run.in_flight) >= run.limits.depth and _calls_on_stack() > run.limits.depth:
                run.exceed("depth", "calls nested in each other")
        elif self.origin.scope is not None and self.origin.scope.fatal is not None:
            self.origin.scope.abort()
        if self.hooks is not None:
            self.fault = self.hooks.fault_for(self)
        self.is_open = True
        if self._bus is not None:
            data = {"tool": self.spec.name, "call_id": self.id, "args": shown}
            self._bus._deliver(self.spec.invoked, data, self._identity, self._run_id, self.origin, self.site)
        if run is not None and self.is_recorded:
            run.in_flight[self.id] = self
        if self.exchange.takes_delegated_fault and (outer := delegating_call()):
            assert outer.active_fault is not None
            outer.active_fault.delegate_to(self._activate(outer.active_fault.fault))
            return
        for plan in self._plans:
            if plan.waiting and self.fault is None:
                self.fault = self._run_tests_code(plan.take, self.spec.names, arguments)
        if self.fault is not None:
            self._activate(self.fault)

    def refuse(self, arguments: dict[str, Any], error: Exception) -> NoReturn:
        """Record a call that can't be made, and raise ``error``, which no fault may replace."""
        self.hooks = None
        self._plans = ()
        self.begin(arguments, self.show(arguments))
        self.fail(error)
        raise error

    def can_suffer(self, error_class: ErrorClass) -> bool:
        """Tell whether a class of fault could apply to this call, which has ended."""
        if error_class is ErrorClass.SLOW:
            return self._waiting_run is not None and self._waiting_run.is_virtual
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
            self.active_fault.note_fired()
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
        self._reply = reply
        error_class = self.fault.error_class
        error = BadReply(f"simulated {error_class} failure of {self.spec.name}")
        self._record_failure(error, error_class, simulated=True)
        return reply

    def complete(self) -> None:
        """Record that the result, or the stream, has ended with no exception."""
        if self._bad_reply is not None:
            self._record_failure(self._bad_reply, self._bad_reply.error_class, simulated=False)
        elif self.is_open:
            result = self._result()
            if self.spec.may_return_credentials:
                note_returned_credentials(result)
            self._end(self.spec.completed, {"tool": self.spec.name, "call_id": self.id, "result": result})

    def fail(self, error: BaseException) -> None:
        """Record an exception."""
        if self.active_fault is not None and self.active_fault.caused(error):
            self._record_failure(error, self.active_fault.fault.error_class, simulated=True)
        elif self.is_open:
            self._record_failure(error, classify(error, self.spec.errors), simulated=False)

    def _record_failure(self, error: BaseException, error_class: ErrorClass | None, *, simulated: bool) -> None:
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
        if self.exchange is not _PLAIN:
            return self._record_of(self.exchange.describe(self._reply, self.items))
        if self.spec.read_result is None and type(self._reply) in ATOMS:
            return self._reply
        return self._record_of(self._reply)

    def _record_of(self, result: object) -> object:
        if self.spec.read_result is not None:
            result = self._run_tests_code(self.spec.read_result, result)
        return snapshot(result, self.run)

    def _end(self, type: str, data: dict[str, Any]) -> None:
        self.is_open = False
        self._reply = _NO_REPLY  # An exploration keeps its calls, which must not keep the agent's objects alive.
        if self.active_fault is not None:
            self.active_fault.explain_miss()
        if self.exchange is not _PLAIN:
            self.exchange.end()
        if self._bus is not None:
            self._bus._deliver(type, data, self._identity, self._run_id, self.origin, self.site)
        if self.run is not None:
            self.run.in_flight.pop(self.id, None)
            self.outlasted_run = self.run.is_finished

    def _activate(self, fault: Fault) -> ActiveFault:
        self.fault = fault
        self.active_fault = ActiveFault(fault, self.exchange, self._waiting_run, self._make_error)
        return self.active_fault

    def _make_error(self, error_class: ErrorClass) -> BaseException:
        assert self.fault is not None
        source = self.fault.error
        if source is None:
            source = self.spec.errors.get(error_class)
        return self._run_tests_code(injected_error, self.spec.name, error_class, source)

    def _run_tests_code(self, function: Callable[..., T], *args: object) -> T:
        """Call the test's own code. An error in it must not pass for the tool's, and be retried."""
        try:
            return function(*args)
        except Exception as error:
            error.add_note(f"Raised while harbortest handled a call of {self.spec.name}: check when= and error=.")
            if self.run is None:
                raise
            self.run.abort(error)


def _run_waiting_for(run: RunState | None, scope: TestState | None) -> RunState | None:
    """Return the run under way that waits for a call: the call's own or, if it has none, the only one."""
    if run is not None and not run.is_finished:
        return run
    if run is None and scope is not None:
        active = scope.active_runs  # Read once, since another thread may end a run.
        if len(active) == 1:
            return active[0]
    return None


def _calls_on_stack() -> int:
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return sum(frame.f_code.co_name in ("call_sync", "call_async") for frame in frames)
