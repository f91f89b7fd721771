"""Reads other threads' frames without crashing the interpreter.

Invariant: garbage is not collected while frames are read.

Lock order: ``_looking`` keeps one reader from turning collection back on under another. It may be
taken under a clock's lock, and no other is taken under it.
"""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from .._context.real import RealLock, real

_REST_SECONDS = 0.005  # Long enough for a running thread to leave the instruction that it was at.
_looking = RealLock()


@contextmanager
def all_threads() -> Iterator[dict[int, FrameType]]:
    """Give the innermost frame of every thread. Read a frame's callers and locals only inside the block.

    Python 3.11 may collect garbage in the middle of any such read. A finalizer then lets another thread
    run: the process deadlocks if that starts a thread, and crashes if it leaves the frame.
    """
    with _looking:
        was_enabled = gc.isenabled()
        try:
            gc.disable()
            yield sys._current_frames()
        finally:
            if was_enabled:
                gc.enable()


def safe_to_walk(frames: dict[int, FrameType]) -> list[FrameType]:
    """Return those of :func:`all_threads`' frames whose callers can be read.

    With no GIL, reading the callers of a running thread can crash the process, so only threads at rest count.
    """
    if getattr(sys, "_is_gil_enabled", lambda: True)():
        return list(frames.values())
    before = {thread: (frame, frame.f_lasti) for thread, frame in frames.items()}
    real.sleep(_REST_SECONDS)
    return [frame for thread, frame in sys._current_frames().items() if before.get(thread) == (frame, frame.f_lasti)]
