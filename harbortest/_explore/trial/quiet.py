"""Keeps what the code under test logs off the terminal while a check runs.

A check fails hundreds of calls on purpose, and a service logs a traceback for each. So what a logging
library writes to ``stdout`` or ``stderr`` is held back. The handlers still run, and those that write
elsewhere, such as a file's or ``assertLogs``, see every record. ``print`` and a debugger work as ever.
"""

import sys
import traceback
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, Self

from ... import _patches
from ..._context.current import current_origin, scope_of

_LOGGING_LIBRARIES = {"logging", "loguru", "structlog"}
_PRINTERS_OF_TRACEBACKS = {"print_exception", "invoke_excepthook", "handle_error"}
"""The functions with which ``traceback``, ``threading`` and ``socketserver`` print an error."""
_MOST_WRITES = 200  # A message has room for only the last ones. The rules read events, and not these.


class QuietLogs:
    """A context manager for one check. If the check raises, what its last trial logged is written after all."""

    def __init__(self) -> None:
        self._expects_errors = False
        self._held: deque[str] = deque(maxlen=_MOST_WRITES)
        self._unrecorded: deque[str] = deque(maxlen=_MOST_WRITES)
        self._patches = ExitStack()

    def __enter__(self) -> Self:
        streams = {id(each): each for each in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__) if each}
        for stream in streams.values():
            with suppress(AttributeError):  # A stream that can't be patched is only noisy.
                self._patches.callback(_patches.wrap(stream, "write", self._write).release)
        return self

    def __exit__(self, kind: type[BaseException] | None, *exc_info: object) -> None:
        self._patches.close()
        if kind is not None and self._held:
            print("".join(self._held), end="", file=sys.stderr)

    def begin_trial(self, *, expects_errors: bool) -> None:
        """Forget the last trial. Where errors are expected, tracebacks that are only printed are held back too."""
        self._expects_errors = expects_errors
        self._held.clear()
        self._unrecorded.clear()

    def unrecorded(self) -> str:
        """Return what was held back in this trial and is in no event, such as a record of the agent's start-up."""
        return "".join(self._unrecorded.copy())

    def _write(self, write: Callable[..., int], stream: object, args: Any, kwargs: Any) -> int:
        frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
        is_logged = any(
            str(frame.f_globals.get("__name__")).partition(".")[0] in _LOGGING_LIBRARIES for frame in frames
        )
        is_traceback = self._expects_errors and any(frame.f_code.co_name in _PRINTERS_OF_TRACEBACKS for frame in frames)
        if not (is_logged or is_traceback) or not args or not isinstance(args[0], str):
            return write(*args, **kwargs)
        self._held.append(args[0])
        if not (is_logged and _is_in_a_run()):
            self._unrecorded.append(args[0])
        return len(args[0])


def _is_in_a_run() -> bool:
    origin = current_origin()
    scope = scope_of(origin)
    return origin.run is not None or (scope is not None and bool(scope.active_runs))
