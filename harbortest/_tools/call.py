"""One recorded call: whose it is, its events, its limits and its fault."""

import itertools
import sys
import traceback
from collections.abc import Sequence
from typing import Any, NoReturn

from .._context.current import current_origin, hooks_of, scope_of
from .._context.run import TestScope
from .._context.sites import Site
from .._events.shapes import is_framework_context
from .._events.snapshot import ATOMS, snapshot, snapshot_fields
from .failures import classify, injected_error
from .faults import Fault, FaultPlan
from .spec import ToolSpec

_call_ids = itertools.count(1)


class Call:
    """A call from its start to its outcome. It reports to the bus on which it began."""

    __slots__ = (
        "_bus",
        "_id",
        "_identity",
        "_injected",
        "_origin",
        "_plans",
        "_run_id",
        "_site",
        "error",
        "fault",
        "hooks",
        "is_open",
        "items",
        "outlasted_run",
        "run",
        "spec",
    )  # fmt: skip

    def __init__(
        self, spec: ToolSpec, site: Site | None, plans: Sequence[FaultPlan], watcher: TestScope | None
    ) -> None:
        """Work out whose call this is. ``watcher`` is the test that watches the tool, if one does."""
        self.spec = spec
        self._site = site or spec.site
        self._origin = origin = current_origin()
        self.run = run = origin.run
        self.fault: Fault | None = None
        self.items: list[Any] | None = None
        self.error: BaseException | None = None
        self._injected: BaseException | None = None
        self.is_open = self.outlasted_run = False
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

    def begin(self, arguments: dict[str, Any]) -> None:
        """Record the call, and raise its fault if that comes before the effect."""
        spec, run = self.spec, self.run
        if run is not None:
            run.count_call()
            if len(run.in_flight) >= run.limits.depth and _calls_on_stack() > run.limits.depth:
                run.exceed("depth", "calls nested in each other")
        elif self._origin.scope is not None and self._origin.scope.fatal is not None:
            self._origin.scope.halt()
        shown = arguments
        for value in arguments.values():
            if type(value) not in ATOMS or spec.hide:
                shown = snapshot_fields(_worth_showing(arguments, spec), run)
                break
        if self.hooks is not None:
            self.fault = self.hooks.fault_for(self)
        self._id, self.is_open = next(_call_ids), True
        if self._bus is not None:
            data = {"tool": spec.name, "call_id": self._id, "args": shown}
            self._bus._deliver(spec.invoked, data, self._identity, self._run_id, self._origin, self._site)
        if run is not None:
            run.in_flight[self._id] = self
        for plan in self._plans:
            if plan.waiting and self.fault is None:
                self.fault = self._on_the_tests_behalf(self._take_fault, plan, arguments)
        if self.fault is not None and self.fault.is_before_effect and not spec.is_lazy:
            raise self.inject()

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
        self._injected, fault.has_fired = error, True
        return error

    @property
    def was_injected(self) -> bool:
        """Whether the call has raised its fault."""
        return self._injected is not None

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
            if self.items is not None:
                result = self.items
            elif type(result) not in ATOMS or spec.read_result is not None:
                result = self._record_of(result)
            self._end(spec.completed, {"tool": spec.name, "call_id": self._id, "result": result})

    def fail(self, error: BaseException) -> None:
        """Record a failure."""
        if self.is_open:
            self.error = error
            simulated = error is self._injected
            error_class = self.fault.error_class if self.fault and simulated else classify(error, self.spec.errors)
            data = {
                "tool": self.spec.name,
                "call_id": self._id,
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
        if self._bus is not None:
            self._bus._deliver(type, data, self._identity, self._run_id, self._origin, self._site)
        if self.run is not None:
            self.run.in_flight.pop(self._id, None)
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


def _worth_showing(arguments: dict[str, Any], spec: ToolSpec) -> dict[str, Any]:
    return {
        name: value
        for name, value in arguments.items()
        if name not in spec.hide and not is_framework_context(type(value))
    }


def _calls_on_stack() -> int:
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return sum(frame.f_code.co_name in ("call_sync", "call_async") for frame in frames)
