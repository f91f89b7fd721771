"""One recorded call: whose it is, its events, its limits and its fault."""

import asyncio
import itertools
import sys
import traceback
from collections.abc import Sequence
from typing import Any, NoReturn

from .._context.current import current_origin, hooks_of, scope_of
from .._context.holding import Hold
from .._context.run import RunState, TestScope
from .._context.sites import Site
from .._events.shapes import is_framework_context
from .._events.snapshot import snapshot, snapshot_fields
from .failures import ErrorClass, classify, injected_error
from .faults import Fault, FaultPlan
from .spec import ToolSpec
from .turns import let_cancellation_arrive

_call_ids = itertools.count(1)

_OBSTACLES = {
    ErrorClass.SLOW: "its call was made outside any run, and a slow call is held until its run ends.",
    ErrorClass.CANCELLED: "its call was not made in an async run, and no other can be cancelled.",
    ErrorClass.CUT_SHORT: "its call gave no text, bytes or further item of a stream, so there was nothing to cut.",
}


class Call:
    """A call from its start to its outcome. It reports to the bus on which it began."""

    def __init__(
        self, spec: ToolSpec, site: Site | None, plans: Sequence[FaultPlan], watcher: TestScope | None
    ) -> None:
        """Work out whose call this is. ``watcher`` is the test that watches the tool, if one does."""
        self.spec = spec
        self.id = next(_call_ids)
        self.parent: Call | None = None
        self.site = site or spec.site
        self.origin = origin = current_origin()
        self.run = run = origin.run
        self.fault: Fault | None = None
        self.items: list[Any] | None = None
        self.error: BaseException | None = None
        self._injected: BaseException | None = None
        self.is_open = self.outlasted_run = False
        self.has_suffered = False
        self._gave_text = False
        scope = watcher.current if watcher else None
        if run is not None and not run.bus._is_closed:
            self._bus, self._identity, self._run_id = run.bus, run.identity, run.run_id
        else:
            scope = scope or scope_of(origin)
            self._bus = scope and scope.bus
            self._identity = self._run_id = None  # type: ignore[assignment]
        self.hooks = hooks_of(origin)
        if watcher and run is not None and not plans:
            plans = run.catalog._plans()
        if scope is not None and not origin.is_left_over():
            scope.is_used = True
            if watcher and scope.plan not in plans:
                plans = (*plans, scope.plan)
        self._plans = plans
        self._served = served = self._run_served(scope)
        self._can_be_cancelled = served is not None and served.task is not None

    def _run_served(self, scope: TestScope | None) -> RunState | None:
        """Return the run under way that waits for this call: its own, or else the only one."""
        if self.run is not None and not self.run.is_finished:
            return self.run
        active = scope.active_runs if scope and self.run is None else ()
        return active[0] if len(active) == 1 else None

    def begin(self, arguments: dict[str, Any]) -> None:
        """Record the call, and learn which fault it is to suffer."""
        spec, run = self.spec, self.run
        if run is not None:
            run.count_call()
            if len(run.in_flight) >= run.limits.depth and _calls_on_stack() > run.limits.depth:
                run.exceed("depth", "calls nested in each other")
        elif self.origin.scope is not None and self.origin.scope.fatal is not None:
            self.origin.scope.halt()
        shown = snapshot_fields(_worth_showing(arguments, spec), run)
        if self.hooks is not None:
            self.fault = self.hooks.fault_for(self)
        self.is_open = True
        if self._bus is not None:
            data = {"tool": spec.name, "call_id": self.id, "args": shown}
            self._bus._deliver(spec.invoked, data, self._identity, self._run_id, self.origin, self.site)
        if run is not None:
            run.in_flight[self.id] = self
        for plan in self._plans:
            if plan.waiting and self.fault is None:
                self.fault = self._on_the_tests_behalf(self._take_fault, plan, arguments)

    def refuse(self, arguments: dict[str, Any], error: Exception) -> NoReturn:
        """Record a call that can't be made, and raise ``error``, which no fault may replace."""
        self.hooks, self._plans = None, ()
        self.begin(arguments)
        self.fail(error)
        raise error

    def inject(self) -> BaseException:
        """Return the exception for this call's fault, which now counts as fired."""
        fault = self.fault
        assert fault is not None
        source = self.spec.errors.get(fault.error_class) if fault.error is None else fault.error
        error: BaseException = self._on_the_tests_behalf(injected_error, self.spec.name, fault.error_class, source)
        self._injected = error
        self.fire()
        return error

    def can_suffer(self, error_class: ErrorClass) -> bool:
        """Tell whether a class of fault could apply to this call, which has ended."""
        if error_class is ErrorClass.SLOW:
            return self._served is not None and self._served.is_virtual
        if error_class is ErrorClass.CANCELLED:
            return self._can_be_cancelled
        if error_class is ErrorClass.CUT_SHORT:
            return self._gave_text or len(self.items or ()) > 1
        return True

    def is_to_be(self, error_class: ErrorClass) -> bool:
        """Tell whether this call has a fault of that class."""
        return self.fault is not None and self.fault.error_class is error_class

    def fire(self) -> None:
        """Note that the fault has reached the code under test."""
        assert self.fault is not None
        self.has_suffered = self.fault.has_fired = True

    def suffer(self) -> None:
        """Raise the fault, wait as a slow call, or cancel the run. A sync call goes on though it is cancelled."""
        if hold := self._strike():
            hold.wait()

    async def suffer_async(self) -> None:
        """Do as :meth:`suffer` does, in a task."""
        if hold := self._strike():
            await hold.wait_async()
        elif self.has_suffered and self.is_to_be(ErrorClass.CANCELLED):
            await let_cancellation_arrive()

    def cancel_at_next_suspension(self) -> None:
        """If the run is to be cancelled during the tool's body, arrange that. Call it just before the body."""
        if self.fault and self.fault.lose_reply and self.is_to_be(ErrorClass.CANCELLED):
            asyncio.get_running_loop().call_soon(self._strike)

    def _strike(self) -> Hold | None:
        fault, run = self.fault, self._served
        assert fault is not None
        if fault.raises:
            raise self.inject()
        if self.has_suffered:
            return None
        is_slow = fault.error_class is ErrorClass.SLOW
        if run is None or run.is_finished or not (is_slow or self._can_be_cancelled):
            fault.obstacle = _OBSTACLES[fault.error_class]
            return None
        self.fire()
        if is_slow:
            return run.hold()
        run.cancel()
        return None

    def count_item(self) -> None:
        """Count one item of the stream that the call returned against the run's limit."""
        if self.run is not None:
            self.run.count_event()

    def add_item(self, item: object) -> None:
        """Keep one item of that stream."""
        assert self.items is not None
        self.count_item()
        self.items.append(self._record_of(item))

    def complete(self, result: object = None) -> None:
        """Record success: ``result``, or a stream's items."""
        if self.is_open:
            spec = self.spec
            self._gave_text = is_text(result)
            result = self._record_of(result) if self.items is None else self.items
            self._end(spec.completed, {"tool": spec.name, "call_id": self.id, "result": result})

    def fail(self, error: BaseException) -> None:
        """Record a failure."""
        if self.is_open:
            self.error = error
            was_cancelled = self.has_suffered and self.is_to_be(ErrorClass.CANCELLED)
            simulated = error is self._injected or (was_cancelled and isinstance(error, asyncio.CancelledError))
            error_class = self.fault.error_class if self.fault and simulated else classify(error, self.spec.errors)
            data = {
                "tool": self.spec.name,
                "call_id": self.id,
                "error": snapshot(error, self.run),
                "error_class": error_class and error_class.value,
                "simulated": simulated,
            }
            self._end(self.spec.failed, data if self.items is None else {**data, "result": self.items})

    def _record_of(self, result: object) -> object:
        if self.spec.read_result is not None:
            result = self._on_the_tests_behalf(self.spec.read_result, result)
        return snapshot(result, self.run)

    def _end(self, type: str, data: dict[str, Any]) -> None:
        self.is_open = False
        if self.fault is not None and not self.has_suffered and self.is_to_be(ErrorClass.CUT_SHORT):
            self.fault.obstacle = _OBSTACLES[ErrorClass.CUT_SHORT]
        if self._bus is not None:
            self._bus._deliver(type, data, self._identity, self._run_id, self.origin, self.site)
        if self.run is not None:
            self.run.in_flight.pop(self.id, None)
            self.outlasted_run = self.run.is_finished

    def _take_fault(self, plan: FaultPlan, arguments: dict[str, Any]) -> Fault | None:
        return next(filter(None, (plan.take(name, arguments) for name in self.spec.names)), None)

    def _on_the_tests_behalf(self, function: Any, *args: Any) -> Any:
        """Call the test's own code. An error in it must not pass for the tool's, and be retried."""
        try:
            return function(*args)
        except Exception as error:
            error.add_note(f"Raised while harbortest handled a call of {self.spec.name}: check when= and error=.")
            if self.run is None:
                raise
            self.run.halt(error)


def is_text(result: object) -> bool:
    """Tell whether a result is text or bytes, of which half could arrive."""
    return type(result) in (str, bytes, bytearray) and bool(result)


def _worth_showing(arguments: dict[str, Any], spec: ToolSpec) -> dict[str, Any]:
    return {
        name: value
        for name, value in arguments.items()
        if name not in spec.hide and not is_framework_context(type(value))
    }


def _calls_on_stack() -> int:
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return sum(frame.f_code.co_name in ("call_sync", "call_async") for frame in frames)
