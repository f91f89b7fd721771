"""Real-time deadlines, and what a hung agent is doing."""

import asyncio
import math
import sys
import threading
import traceback
import weakref
from threading import Thread
from types import FrameType
from typing import Any

from .._context.awaits import await_chain
from .._context.run import RunState
from .._context.sites import KIT, is_user_file
from .._patches.real import real
from .._waiting.lock import locked

SLICE_SECONDS = 0.05  # How often a deadline is looked at.
_SHORTEST_SLICE = 0.0001
_FEW_WAITERS = 8
_LONGEST_DELAY = 1.0  # Past this the waiter itself was held up, by a debugger or a suspended machine.
_DEBUGGER_POLL_SECONDS = 0.2  # Reading every stack is too slow to do at each slice.
_DEBUGGER_PROMPTS = {("pdb", "interaction"), ("pydevd", "do_wait_suspend")}
_REST_SECONDS = 0.005  # Long enough for a running thread to leave the instruction that it was at.
_LONGEST_IMPORTING = 600.0  # Code that makes modules in an endless loop must still time out.
_SECONDS_FOR_ONE_MODULE = 10.0  # It may load a model or a large table, with no sign of progress.
_MOST_FRAMES = 12
_INNERMOST_FRAMES = 3
_MOST_BACKGROUND_STACKS = 5


@locked
def _has_prompt() -> bool:
    return any(
        (frame.f_globals.get("__name__"), frame.f_code.co_name) in _DEBUGGER_PROMPTS
        for innermost in _frames_that_are_safe_to_walk()
        for frame, _ in traceback.walk_stack(innermost)
    )


def _frames_that_are_safe_to_walk() -> list[FrameType]:
    """With no GIL, reading the callers of a running thread can crash the process, so only threads at rest count."""
    frames = sys._current_frames()
    if getattr(sys, "_is_gil_enabled", lambda: True)():
        return list(frames.values())
    before = {thread: (frame, frame.f_lasti) for thread, frame in frames.items()}
    real.sleep(_REST_SECONDS)
    return [frame for thread, frame in sys._current_frames().items() if before.get(thread) == (frame, frame.f_lasti)]


class _Debugger:
    """Looks for a prompt in every thread's stack. One waiter does so now and then, and none waits for it."""

    def __init__(self) -> None:
        self._next_poll = 0.0
        self._is_prompting = False

    def is_prompting(self) -> bool:
        if real.monotonic() >= self._next_poll:
            try:
                self._next_poll = math.inf
                self._is_prompting = any(module in sys.modules for module, _ in _DEBUGGER_PROMPTS) and _has_prompt()
            finally:
                self._next_poll = real.monotonic() + _DEBUGGER_POLL_SECONDS
        return self._is_prompting


_debugger = _Debugger()
_deadlines: "weakref.WeakSet[Deadline]" = weakref.WeakSet()


class Deadline:
    """Counts real seconds down, except while a debugger waits at its prompt.

    The count starts afresh whenever a module has been imported, since a cold first run is slow but not hung.
    For the same reason it doesn't end in the first seconds of a module's own code.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = self._left = seconds
        self._slice = 0.0
        self._made = self._last = real.monotonic()
        self._most_modules = len(sys.modules)
        self._last_import = self._made
        _deadlines.add(self)

    def next_slice(self, usual: float = SLICE_SECONDS) -> float:
        """Return how long to wait before asking :meth:`has_passed` again.

        A crowd of waiters wakes no more often than a few would, or it would keep the GIL from the agents.
        """
        crowding = max(len(_deadlines) / _FEW_WAITERS, 1)
        self._slice = max(min(self._left, usual * crowding), _SHORTEST_SLICE)
        return self._slice

    def has_passed(self, began: float = 0.0) -> bool:
        """Count the time since the last call, but none before the work ``began``, and tell whether it is up."""
        before = max(self._last, began)
        self._last = real.monotonic()
        if before > self._last or _debugger.is_prompting():
            return False
        if len(sys.modules) > self._most_modules and self._last - self._made < _LONGEST_IMPORTING:
            self._most_modules = len(sys.modules)
            self._last_import = self._last
            self._left = self._seconds
            return False
        self._left -= min(self._last - before, self._slice + _LONGEST_DELAY)
        if self._left <= 0 and self._last - self._last_import < _SECONDS_FOR_ONE_MODULE and _is_importing():
            self._left = self._seconds
        return self._left <= 0


@locked
def _is_importing() -> bool:
    """Tell whether some thread is in the middle of an import."""
    return any(
        frame.f_code.co_name == "_find_and_load"
        for innermost in _frames_that_are_safe_to_walk()
        for frame, _ in traceback.walk_stack(innermost)
    )


def whereabouts(run: RunState) -> str:
    """Return the stack of a run's agent, and of the first few threads and tasks that it started."""
    workers = [run.task or run.thread, *run.pool_threads.copy(), *run.live_background_work()]
    stacks = [stack_of(worker) for worker in workers if isinstance(worker, Thread | asyncio.Task)]
    shown = [stack for stack in stacks if stack][: 1 + _MOST_BACKGROUND_STACKS]
    return "\nand in work that it started:\n".join(shown)


def stack_of(worker: "threading.Thread | asyncio.Task[Any]") -> str:
    """Return where a thread or a task is, without the kit's frames."""
    if isinstance(worker, Thread):
        if not worker.is_alive():  # Its number may be another thread's by now.
            return ""
        frames = _thread_frames(worker.ident)
    elif getattr(worker.get_coro(), "cr_running", False):  # It blocks its loop.
        frames = _thread_frames(getattr(worker.get_loop(), "_thread_id", None))
    else:
        frames = await_chain(worker.get_coro())
    return format_frames([(frame, frame.f_lineno) for frame in frames])


def format_frames(frames: list[tuple[FrameType, int]]) -> str:
    """Format a stack from the user's first frame on, without the kit's."""
    files = [frame.f_code.co_filename for frame, _ in frames]
    start = next((index for index, file in enumerate(files) if is_user_file[file]), 0)
    shown = [index for index in range(start, len(files)) if not files[index].startswith(KIT)]
    if len(shown) > _MOST_FRAMES:
        # Keep the user's latest frames, and the few in which a library is waiting.
        users_own = [index for index in shown if is_user_file[files[index]]]
        shown = sorted({*users_own[-_MOST_FRAMES:], *shown[-_INNERMOST_FRAMES:]})
    return "".join(traceback.StackSummary.extract(frames[index] for index in shown).format()).rstrip()


@locked
def _thread_frames(ident: int | None) -> list[FrameType]:
    """Return a thread's frames, the outermost first."""
    innermost = sys._current_frames().get(ident or 0)
    if innermost is None:
        return []
    return [frame for frame, _ in traceback.walk_stack(innermost)][::-1]
