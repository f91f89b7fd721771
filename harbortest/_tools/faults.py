"""Which calls are to fail, and how."""

import math
import threading
from collections.abc import Callable
from typing import Any

from .._arguments import whole_number
from .._context.sites import Site
from .failures import BEFORE_EFFECT_ONLY, RAISING_ERRORS, ErrorClass, ErrorSource, as_error_class, as_error_source


class Fault:
    """One planned failure of a tool's calls. :func:`simulate_failure` describes the arguments."""

    def __init__(
        self,
        tool: str,
        error_class: ErrorClass | str,
        n: int | None = 1,
        *,
        when: Callable[[dict[str, Any]], object] | None = None,
        skip: int = 0,
        lose_reply: bool = False,
        after_items: int | None = None,
        error: ErrorSource | None = None,
        required: bool = True,
    ) -> None:
        if not isinstance(tool, str) or not tool:
            raise TypeError(f"Name the tool with a string, such as {getattr(tool, '__name__', 'refund')!r}.")
        if when is not None and not callable(when):
            raise TypeError(
                f"when is a function of a call's arguments, like lambda args: args['id'] == 7, not {when!r}."
            )
        self.tool = str.__str__(tool)
        self.error_class = as_error_class(error_class)
        self.remaining: float = math.inf
        if n is not None:
            self.remaining = whole_number("n", n, -math.inf)
        self.when = when
        self.skip = whole_number("skip", skip)
        self.lose_reply = lose_reply
        self.after_items = None
        if after_items is not None:
            self.after_items = whole_number("after_items", after_items)
        self.error = None
        if error is not None:
            self.error = as_error_source(error)
        self.required = required
        self.has_fired = False
        self.obstacle: str | None = None
        """Why a call that it picked couldn't suffer it."""
        self.site: Site | None = None
        name = self.error_class.value
        if error is not None and not self.raises:
            raise ValueError(f"A {name!r} call raises no error of its own. Leave out error=, or use another class.")
        if error is None and self.error_class in BEFORE_EFFECT_ONLY and not self.is_before_effect:
            raise ValueError(f"A {name!r} call has no effect. For lose_reply= or after_items=, use 'timeout' or '5xx'.")

    @property
    def raises(self) -> bool:
        """Whether an exception stands for it."""
        return self.error_class in RAISING_ERRORS

    @property
    def is_before_effect(self) -> bool:
        """Whether it fires before the tool's body runs."""
        return not self.lose_reply and self.after_items is None and self.error_class is not ErrorClass.CUT_SHORT


class FaultPlan:
    """The faults of one test or trial, taken first in, first out for each tool."""

    def __init__(self) -> None:
        self.waiting: dict[str, list[Fault]] = {}
        self._all: list[Fault] = []
        self._lock = threading.Lock()

    def add(self, fault: Fault) -> None:
        """Queue a fault behind the others of its tool."""
        if fault.remaining > 0:
            with self._lock:
                self.waiting.setdefault(fault.tool, []).append(fault)
                self._all.append(fault)

    def take(self, names: list[str], arguments: dict[str, Any]) -> Fault | None:
        """Return the fault that a call is to suffer, if any. Its tool may answer to several names."""
        for name in names:
            if fault := self._take(name, arguments):
                return fault
        return None

    def _take(self, tool: str, arguments: dict[str, Any]) -> Fault | None:
        for fault in tuple(self.waiting.get(tool, ())):
            if fault.when is None or fault.when(dict(arguments)):  # The user's code: not under the lock.
                with self._lock:
                    if fault.skip:
                        fault.skip -= 1
                        return None
                    if fault.remaining:
                        fault.remaining -= 1
                        if not fault.remaining:
                            self.waiting[tool].remove(fault)
                        return fault
        return None

    def unfired(self) -> list[Fault]:
        """Return the required faults that never reached the code under test."""
        return [fault for fault in self._all if fault.required and not fault.has_fired]
