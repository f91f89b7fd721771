"""What kind of work some runs have left behind, which decides how long the director waits for it."""

import asyncio
import threading
from concurrent.futures import Future

from ..._context.run import RunState
from ..._context.sites import defining_site, is_user_file
from ..._tools.call import Call


class Leftovers:
    """The threads, tasks and jobs of ``runs``, and the ``calls`` that were open when the wait began.

    While a caller is paused, any of it may be waiting for that caller's lock, and so none is sure to end.
    """

    def __init__(self, runs: list[RunState], calls: list[Call], has_paused_caller: bool) -> None:
        self._runs = runs
        self._calls = calls
        self._may_be_blocked = has_paused_caller
        self.exist = bool(calls or self.alive())
        """If not, only shared workers can be at work."""
        self.is_users_own = not has_paused_caller and any(map(_runs_users_function, self.alive()))
        """Whether some of it runs the user's own function, which is more likely work than a service."""

    def alive(self) -> list[object]:
        """Return the threads, tasks and jobs that have not ended."""
        return [work for run in self._runs for work in run.live_background_work()]

    def has_job(self) -> bool:
        """Tell whether work is under way that is meant to end: a call, a pool's job, or a thread that is no daemon."""
        if self._may_be_blocked:
            return False
        return any(call.is_open for call in self._calls) or any(map(_is_meant_to_end, self.alive()))

    def is_hidden(self) -> bool:
        """Tell whether some of it is on an event loop that the clock can't see into."""
        return any(not run.is_observed and run.live_background_work() for run in self._runs)


def _is_meant_to_end(work: object) -> bool:
    return isinstance(work, Future) or (isinstance(work, threading.Thread) and not work.daemon)


def _runs_users_function(work: object) -> bool:
    if isinstance(work, asyncio.Task):
        code = getattr(work.get_coro(), "cr_code", None)
        return code is not None and is_user_file[code.co_filename]
    if isinstance(work, threading.Timer):
        return defining_site(work.function) is not None
    if isinstance(work, threading.Thread):
        return defining_site(getattr(work, "_target", None) or type(work).run) is not None
    return False
