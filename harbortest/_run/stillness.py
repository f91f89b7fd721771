"""Tells from outside whether threads are blocked, for the waits that no patch can see."""

import gc
import linecache
import os
import re
import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import TypeAlias

from .._context.real import real
from .._context.sites import KIT

Position: TypeAlias = tuple[object, int]

_WAITS = r"^\s*with\b(?!.*\bas\b)|\.__enter__\(|\.get\((block=True)?\)|handle\.join\(|\.acquire\("
ANY_WAIT = r"\.get\(.*timeout=|" + _WAITS
"""The pattern of a line of source on which a thread waits for a lock, a queue or another thread."""
ENDLESS_WAIT = _WAITS + r"(block, timeout)?\)"
"""The same, without a timeout."""

_REST_SECONDS = 0.005
_TASKS = "/proc/self/task"
_looking = threading.RLock()

supervisors: set[threading.Thread] = set()
"""The threads that only wait for a worker and keep its deadline. They wake often, but do no work."""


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
    real.sleep(_REST_SECONDS)
    running = {thread.ident for thread in threading.enumerate() if is_runnable(thread.native_id)}
    later = sys._current_frames()
    return [frame for thread, frame in frames.items() if later.get(thread) is frame and thread not in running]


def other_threads() -> dict[int, FrameType]:
    """Return the innermost frame of every thread but the calling one and the supervisors."""
    with all_threads() as frames:
        for thread in (threading.get_ident(), *(each.ident or 0 for each in supervisors.copy())):
            frames.pop(thread, None)
        return frames


def position(frame: FrameType) -> Position:
    """Return the instruction that a frame is at."""
    return frame.f_code, frame.f_lasti


def _is_waiting(frame: FrameType, wait: str) -> bool:
    code = frame.f_code
    if code.co_filename.startswith(KIT):
        return code.co_qualname == "Signal.block"  # The kit holds its locks only briefly.
    return re.search(wait, linecache.getline(code.co_filename, frame.f_lineno or 0)) is not None


def is_runnable(native_id: int | str | None) -> bool:
    """Tell whether a thread is running or waits only for a core or a disk. Linux alone says."""
    try:
        with open(f"{_TASKS}/{native_id}/stat", "rb", buffering=0) as stat:
            return stat.read(100).rpartition(b") ")[2][:1] in (b"R", b"D")
    except OSError:
        return False


def can_see_threads() -> bool:
    """Tell whether this system says which threads are runnable."""
    return os.path.isdir(_TASKS)


def any_runnable() -> bool:
    """Tell whether any other thread is known to be runnable."""
    idle = {threading.get_native_id(), *(thread.native_id for thread in supervisors.copy())}
    return can_see_threads() and any(is_runnable(task) for task in os.listdir(_TASKS) if int(task) not in idle)


def are_blocked(threads: Collection[int], wait: str) -> bool:
    """Tell whether these threads all stay on a line that waits, while nothing else can run either.

    Reading the system's view releases the GIL, so a thread that lacked only that shows as runnable
    or has moved. However loaded the machine is, a slow thread is not taken for a blocked one.
    """

    def look() -> dict[int, Position] | None:
        frames = other_threads()
        if not all(thread in frames and _is_waiting(frames[thread], wait) for thread in threads):
            return None
        return {thread: position(frames[thread]) for thread in threads}

    before = look()
    return before is not None and all(not any_runnable() and look() == before for _ in range(2))
