"""Installs every patch that a clock needs, and follows a member into the threads and processes that it starts.

Invariant: a thread is counted before it starts, and a process before its starter can next wait. So
time never jumps in between.
"""

import _thread
import multiprocessing.process
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from subprocess import Popen
from typing import Any

from .. import _patches
from .._context import setups
from .._context.green_threads import refuse_green_waits
from . import blocking, loops, time_functions, time_travel
from .clock import observing_clock


class _Membership:
    """What a member starts is a member."""

    def prepare(self, job: setups.Job | None) -> AbstractContextManager[object]:
        clock = observing_clock()
        if clock is None:
            return nullcontext()
        return clock.prepare(job)


def _start_low_level_thread(start: Callable[..., int], _: None, args: Any, kwargs: Any) -> int:
    clock = observing_clock()
    if clock is None or len(args) < 2 or not callable(args[0]):
        return start(*args, **kwargs)
    membership = clock.prepare(None)
    function = args[0]

    def run(*args: Any, **kwargs: Any) -> None:
        with membership:
            function(*args, **kwargs)

    return start(run, *args[1:], **kwargs)


def _start_process(start: Callable[..., Any], process: Any, args: Any, kwargs: Any) -> Any:
    """Wrap a method of a process object, or a function that returns the child's id."""
    result = start(*args, **kwargs)
    process_id = result if isinstance(result, int) else getattr(process, "pid", None)
    clock = observing_clock()
    if clock is not None and process_id and isinstance(process_id, int):  # In a forked child, it is 0.
        if sys.platform == "win32":
            clock.add_child(partial(_is_running_on_windows, process))
        else:
            clock.add_child(partial(_is_running, process_id))
    return result


def _is_running_on_windows(process: Any) -> bool:
    """Windows has no way to ask by id. But asking the object reaps nothing there, so its owner loses nothing."""
    if isinstance(process, Popen):
        return process.poll() is None
    try:
        return process.exitcode is None
    except (AttributeError, ValueError):  # It has been closed.
        return False


def _is_running(process_id: int) -> bool:
    """Look at a process without reaping it. Where the system can't do that, it counts until it is reaped."""
    with suppress(AttributeError, ChildProcessError):  # macOS has waitid from 3.13. A forkserver's is not our child.
        return os.waitid(os.P_PID, process_id, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None
    with suppress(OSError):
        os.kill(process_id, 0)  # Signal 0 only asks whether the process exists.
        return True
    return False


def _install() -> Iterator[_patches.Releasable]:
    refuse_green_waits()
    yield from blocking.install()
    yield from loops.install()
    yield from time_functions.install()
    yield from time_travel.install()
    yield _patches.Listed(setups.for_every_thread, _Membership())
    yield _patches.wrap(_thread, "start_new_thread", _start_low_level_thread)
    yield _patches.wrap(Popen, "__init__", _start_process)
    yield _patches.wrap(multiprocessing.process.BaseProcess, "start", _start_process)
    for name in ("fork", "posix_spawn", "posix_spawnp"):
        if hasattr(os, name):
            yield _patches.wrap(os, name, _start_process)


observing = _patches.PatchGroup(_install)
"""In place from a test's first run on a clock until the test ends."""
