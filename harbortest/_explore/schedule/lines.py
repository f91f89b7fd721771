"""Takes a stop at each line of the user's code, beside any tracer that is already there."""

import asyncio
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from ..._context.hooks import LINE, Hooks
from ..._context.setups import Job
from ..._context.sites import KIT, name_line
from .effects import Effect, effect_of
from .user_code import UserCode

_LOOP_RUNNERS = ("asyncio", "anyio._core", "anyio._backends", "nest_asyncio", "uvloop")


class LineStops:
    """A set-up that traces the threads of one visit, for as long as ``is_wanted()``."""

    def __init__(self, hooks: Hooks, user_code: UserCode, is_wanted: Callable[[], bool]) -> None:
        self._hooks = hooks
        self._user_code = user_code
        self._is_wanted = is_wanted
        self._effect_of_callee = Effect.NONE
        """Of the last line of a function that has returned since the last stop."""

    @contextmanager
    def prepare(self, job: Job | None) -> Iterator[None]:
        """Trace the thread that enters this, passing every event on to a tracer such as coverage.py's."""
        other = sys.gettrace()

        def on_call(frame: FrameType, event: Any, arg: Any) -> Any:
            others_local = None
            if other is not None:
                others_local = other(frame, event, arg)
                sys.settrace(on_call)  # coverage.py's tracer installs itself again when it is called.
            elif not self._is_wanted():
                return sys.settrace(None)  # Tracing makes a framework several times slower.
            if self._user_code.has(frame) and self._has_stops(frame):
                return self._local_tracer(others_local)
            return others_local

        sys.settrace(on_call)
        try:
            yield
        finally:
            sys.settrace(other)

    def _local_tracer(self, others_local: Any) -> Any:
        last_effect = Effect.NONE  # Of this frame's last line, whose store comes after any call that it makes.

        def on_event(frame: FrameType, event: str, arg: Any) -> Any:
            nonlocal others_local, last_effect
            if others_local is not None:
                others_local = others_local(frame, event, arg)
            if event == "line":
                effect = effect_of(frame.f_code, frame.f_lineno)
                self._stop(name_line(frame.f_code, frame.f_lineno), max(effect, last_effect))
                last_effect = effect
            elif event == "return" and self._is_outermost(frame):  # What follows may be on a loop, with no stop.
                self._stop(f"{frame.f_code.co_name} returned", max(last_effect, Effect.READS))
            elif event == "return":
                self._effect_of_callee = max(self._effect_of_callee, last_effect)
            return on_event

        return on_event

    def _stop(self, name: str, effect: Effect) -> None:
        """Take a stop, and note the most that the code on either side of it may do."""
        effects = self._user_code.effects_beside
        effects[name] = max(effect, self._effect_of_callee, effects.get(name, Effect.NONE))
        self._effect_of_callee = Effect.NONE
        self._hooks.stop(LINE, name)

    def _is_outermost(self, frame: FrameType) -> bool:
        return not any(self._user_code.has(caller) for caller, _ in traceback.walk_stack(frame.f_back or frame))

    def _has_stops(self, frame: FrameType) -> bool:
        if frame.f_code.co_name in ("<module>", "__del__"):
            return False  # An import and a finalizer happen once, wherever they fall.
        return asyncio._get_running_loop() is None or self._is_on_own_loop(frame)

    def _is_on_own_loop(self, frame: FrameType) -> bool:
        """Tell whether the user's sync code has started the running loop for this request, as ``asyncio.run`` does.

        Such loops run on as many threads as there are requests, so another can come in at any line. On a
        server's loop only an await lets another in, and so it is on a test client's, which stands for that.
        """
        is_above_the_loop = False
        for caller, _ in traceback.walk_stack(frame):
            module = str(caller.f_globals.get("__name__"))
            if module.startswith(_LOOP_RUNNERS):
                is_above_the_loop |= caller.f_code.co_name in ("run", "run_until_complete")
            elif is_above_the_loop and not caller.f_code.co_filename.startswith(KIT):
                return self._user_code.has(caller)
        return False
