"""Unwinds an agent that has hung while it blocks the test's own event loop.

An awaited check runs the agent on the test's loop, and keeps the deadline on another thread. If the
agent never yields, cancelling its task does nothing, and the test would never hear of the timeout. Only
a signal can interrupt a thread, and only the main thread of a POSIX process.
"""

import signal
import threading
from typing import Any

from .. import _patches
from .._context.current import current_origin
from .._errors import Stopped

_SIGNAL = getattr(signal, "SIGURG", None)  # Hardly any program uses it, and by default it is ignored.


class _Handler:
    """The place that holds the signal's handler."""

    def __init__(self, number: int) -> None:
        self._number = number

    def read(self) -> Any:
        return signal.getsignal(self._number)

    def write(self, value: Any) -> None:
        if threading.current_thread() is threading.main_thread():  # Otherwise ours stays, and does no harm.
            signal.signal(self._number, value)


def _stop_if_given_up(number: int, frame: object) -> None:
    """The loop may have moved on by now. Only code that works for what has been given up is stopped."""
    origin = current_origin()
    for work in (origin.run, origin.scope):
        if work is not None and work.fatal is not None:
            raise Stopped("harbortest has stopped this run")


class Interrupter:
    """Make it on the thread that may have to be interrupted."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()
        self._patch: _patches.Patch | None = None
        is_main_thread = threading.current_thread() is threading.main_thread()
        if _SIGNAL and is_main_thread and signal.getsignal(_SIGNAL) in (signal.SIG_DFL, _stop_if_given_up):
            self._patch = _patches.put(_Handler(_SIGNAL), _stop_if_given_up)

    def interrupt(self) -> None:
        """Interrupt that thread, where that can be done."""
        if _SIGNAL and self._patch:
            signal.pthread_kill(self._thread, _SIGNAL)

    def release(self) -> None:
        """Give the signal back."""
        if self._patch:
            self._patch.release()
