"""The rule on crashes: after a fault the code may give up, but it may not slip.

A crash often doesn't reach the caller. So it is looked for in the run, in a task that nobody awaited, in a thread, in
a pool's job whose result nobody asked for, and in a record at ERROR or above, which is how a framework's 500 shows.

Fails: ``reply = None`` in a handler, and then ``reply.text``. Passes: ``raise Unavailable`` there. So does
``except KeyError: log.exception(...)``, since a handler that names the error has foreseen it.
"""

import asyncio
import logging
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack
from typing import Any, NamedTuple, Self

from ... import _patches
from ..._context.current import current_origin, scope_of
from ..._context.sites import is_user_frame
from .crashes import is_crash, slips_in
from .faults import FaultSchedule
from .handlers import handlers_around
from .logged import is_logged_at
from .trial import Trial

_TO_GIVE_UP = "Code may give up after a fault, but this is a crash. To give up, raise another exception."
_IF_PLANNED = (
    "A server logs a crash in this way when it answers 500. If this is a planned fallback, name the error in its "
    "handler, as in `except {}:`, or log it below ERROR."
)


class Crash(NamedTuple):
    """A slip, and where it showed."""

    error: BaseException
    words: str
    """Such as ``a thread that crashed``."""
    advice: str = _TO_GIVE_UP


class CrashWatch:
    """A context manager for one trial. It keeps the errors that nobody else may ever look at."""

    def __init__(self, trial: Trial) -> None:
        self.tasks: list[asyncio.Task[Any]] = []
        """Those that the trial's runs started. Its hooks add them."""
        self._trial = trial
        self._of_threads: list[BaseException] = []
        self._of_jobs: list[tuple[Future[Any], BaseException]] = []
        self._asked: weakref.WeakSet[Future[Any]] = weakref.WeakSet()
        self._patches = ExitStack()

    def __enter__(self) -> Self:
        for owner, name, wrapper in (
            (threading, "excepthook", self._thread_raises),
            (Future, "set_exception", self._job_raises),
            (Future, "result", self._is_asked),
            (Future, "exception", self._is_asked),
        ):
            self._patches.callback(_patches.wrap_on_top(owner, name, wrapper).release)
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._patches.close()

    def _thread_raises(self, report: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
        if self._is_trials_crash(args[0].exc_value):
            self._of_threads.append(args[0].exc_value)
        return report(*args, **kwargs)

    def _job_raises(self, set_exception: Callable[..., Any], future: Any, args: Any, kwargs: Any) -> Any:
        if args and self._is_trials_crash(args[0]):
            self._of_jobs.append((future, args[0]))
        return set_exception(*args, **kwargs)

    def _is_asked(self, ask: Callable[..., Any], future: Any, args: Any, kwargs: Any) -> Any:
        self._asked.add(future)
        return ask(*args, **kwargs)

    def _is_trials_crash(self, error: BaseException | None) -> bool:
        return is_crash(error) and scope_of(current_origin()) is self._trial.scope

    def crashes(self, faults: FaultSchedule) -> list[Crash]:
        """Return each slip once, leaving out what ``faults`` raised."""
        found: dict[int, Crash] = {}
        for candidate in self._errors():
            for slip in slips_in(candidate.error):
                if not _is_a_faults_own(slip, faults):
                    found.setdefault(id(slip), candidate._replace(error=slip))
        return list(found.values())

    def _errors(self) -> Iterator[Crash]:
        scope = self._trial.scope
        for run in scope.runs:
            if run.error is not None and run.fatal is None:
                yield Crash(run.error, "a run that crashed")
        for task in self.tasks:
            is_unseen = getattr(task, "_log_traceback", False)  # Set until somebody asks for its exception.
            if is_unseen and (error := task.exception()):
                yield Crash(error, "a task that crashed, and that nobody awaited")
        for error in self._of_threads:
            yield Crash(error, "a thread that crashed")
        for future, error in self._of_jobs:
            if future not in self._asked:
                yield Crash(error, "a job that crashed, and whose result nobody asked for")
        for event in self._trial.events():
            error = scope.logged_errors.get(event)
            if error is not None and is_logged_at(logging.ERROR, event) and not _was_foreseen(error):
                yield Crash(error, "a crash that was only logged", _IF_PLANNED.format(type(error).__name__))


def _is_a_faults_own(error: BaseException, faults: FaultSchedule) -> bool:
    """A call that fails at the wire runs its body, so a slip in the user's part of that is no fault's own."""
    for call in faults.failed_calls():
        if call.error is error:
            frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
            has_run_its_body = call.active_fault is not None and call.active_fault.is_delegated
            return not (has_run_its_body and frames and is_user_frame(frames[-1]))
    return False


def _was_foreseen(error: BaseException) -> bool:
    """Tell whether the handler that caught an error names its kind. A traceback begins where that handler is."""
    caught_at = error.__traceback__
    if caught_at is None:
        return False
    for handler in handlers_around(caught_at.tb_frame, caught_at.tb_lineno):
        if isinstance(error, handler.catches):
            return handler.catches not in (Exception, BaseException)
    return False
