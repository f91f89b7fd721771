"""Takes a stop at each line of the user's code, beside any tracer that is already there."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from .._context.current import current_origin
from .._context.sites import is_user_file
from .._context.spawning import Job
from .scheduler import LINE, Scheduler


class LineStops:
    """An escort that traces a trial's threads."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._has_company = False

    def call_untraced(self, function: Callable[[], Any]) -> Any:
        """Call at full speed what has no stops, unless another tracer needs it. Threads that it starts are traced."""
        if self._has_company:
            return function()
        tracer = sys.gettrace()
        sys.settrace(None)
        try:
            return function()
        finally:
            sys.settrace(tracer)

    @contextmanager
    def escort(self, job: Job | None) -> Iterator[None]:
        """Trace the thread that enters this, passing every event on to a tracer such as coverage.py's."""
        other, scheduler = sys.gettrace(), self._scheduler
        self._has_company |= other is not None

        def on_call(frame: FrameType, event: Any, arg: Any) -> Any:
            others_local = None
            if other is None and not scheduler.needs_stops:
                return sys.settrace(None)  # Tracing makes a framework several times slower.
            if other is not None:
                others_local = other(frame, event, arg)
                sys.settrace(on_call)  # coverage.py's tracer installs itself again when it is called.
            if is_user_file[frame.f_code.co_filename] and _has_stops(frame):
                return _local_tracer(frame, others_local)
            if other is None:
                frame.f_trace_lines = False
            return others_local

        sys.settrace(on_call)
        try:
            yield
        finally:
            sys.settrace(other)


def _has_stops(frame: FrameType) -> bool:
    code = frame.f_code
    is_generated = code.co_filename == "<string>" and code.co_name.startswith(("__", "<lambda>"))  # By dataclasses.
    return not is_generated and code.co_name not in ("<module>", "__del__")


def _local_tracer(frame: FrameType, others_local: Any) -> Any:
    file = os.path.basename(frame.f_code.co_filename)

    def on_event(frame: FrameType, event: str, arg: Any) -> Any:
        nonlocal others_local
        if others_local is not None:
            others_local = others_local(frame, event, arg)
        if event == "line":
            run = current_origin().run
            if run is not None and run.hooks is not None:
                run.hooks.stop(LINE, f"{file}:{frame.f_lineno}")
        return on_event

    return on_event
