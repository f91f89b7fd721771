"""Knows when a task only sleeps before a retry, so that an idle keep-alive connection needn't keep time real.

A task is noted from when its call is made to fail until it makes a call that is left alone. It is
*backing off* while it is noted, is in ``asyncio.sleep``, and its run has no call open.

There is no lock. A task writes only its own entry, and a reader takes a copy.
"""

import asyncio
import weakref
from typing import Any

from .._context.run import RunState
from .._patches.real import real

_GRACE_SECONDS = 0.02  # For I/O that is not recorded, and that was under way when the call failed.

_failed: weakref.WeakKeyDictionary[Any, tuple[weakref.ref[RunState], float]] = weakref.WeakKeyDictionary()
"""The tasks whose latest call was made to fail, each with its run and the real time."""


def note_failure(run: RunState | None) -> None:
    """Note that the calling task's call is to fail."""
    if run is not None and (task := _current_task()) is not None:
        _failed[task] = weakref.ref(run), real.monotonic()


def forget_failure() -> None:
    """Note that the calling task has gone on to a call that is left alone."""
    if _failed and (task := _current_task()) is not None:
        _failed.pop(task, None)


def is_backing_off(loop: Any) -> bool:
    """Tell whether such a task is in ``asyncio.sleep`` on this loop, while its run has no other call open."""
    # The timer of an asyncio.sleep has the future that its task awaits as its first argument.
    sleeps = {id(timer._args[0]) for timer in loop._scheduled.copy() if timer._args}
    for task, (run_reference, failed_at) in _failed.copy().items():
        run = run_reference()
        is_asleep = id(task._fut_waiter) in sleeps
        if is_asleep and run is not None and not run.in_flight and real.monotonic() - failed_at > _GRACE_SECONDS:
            return True
    return False


def _current_task() -> asyncio.Task[Any] | None:
    if asyncio._get_running_loop() is None:
        return None
    return asyncio.current_task()
