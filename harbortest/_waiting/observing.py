"""Installs every patch that the model needs, and follows a member into the threads and processes that it starts.

Invariant: a thread is counted before it starts, and a process before its starter can next wait. So
time never jumps in between. The only lock is the clock's.
"""

import _thread
import multiprocessing.process
import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from .. import _patches
from .._context import setups
from . import blocking, dates, loops, time_functions
from .clock import observing_clock


class _Membership:
    """What a member starts is a member."""

    def __init__(self) -> None:
        setups.for_every_thread.append(self)

    def prepare(self, job: setups.Job | None) -> AbstractContextManager[object]:
        clock = observing_clock()
        return nullcontext() if clock is None else clock.prepare(job)

    def release(self) -> None:
        setups.for_every_thread.remove(self)


def _start_process(start: Callable[..., Any], owner: Any, args: Any, kwargs: Any) -> Any:
    result = start(*args, **kwargs)
    process = result if isinstance(result, int) else owner.pid
    if process and (clock := observing_clock()):
        with clock.threads.lock:
            clock.threads.children.add(process)
    return result


def _start_low_level_thread(start: Callable[..., int], _: None, args: Any, kwargs: Any) -> int:
    clock = observing_clock()
    if clock is None or len(args) < 2 or not callable(args[0]):
        return start(*args, **kwargs)
    membership, function = clock.prepare(None), args[0]

    def run(*args: Any, **kwargs: Any) -> None:
        with membership:
            function(*args, **kwargs)

    return start(run, *args[1:], **kwargs)


def _install() -> Iterator[_patches.Releasable]:
    yield from blocking.install()
    yield from loops.install()
    yield from dates.install()
    yield _Membership()
    yield _patches.wrap(_thread, "start_new_thread", _start_low_level_thread)
    yield _patches.wrap(subprocess.Popen, "__init__", _start_process)
    yield _patches.wrap(multiprocessing.process.BaseProcess, "start", _start_process)
    for name in ("fork", "posix_spawn", "posix_spawnp"):
        if hasattr(os, name):
            yield _patches.wrap(os, name, _start_process)


observing = _patches.PatchGroup(_install, time_functions.uncover)
"""In place from a test's first run on a clock until the test ends."""
