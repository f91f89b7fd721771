"""What a thread needs before it can work for a test: its clock, its database connections, a tracer."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, NamedTuple, Protocol


class Job(NamedTuple):
    """A piece of work queued on a pool."""

    pool: ThreadPoolExecutor | None
    future: Future[Any]


class ThreadSetup(Protocol):
    """Something that follows a line of work into every thread and pool job that it starts."""

    def prepare(self, job: Job | None) -> AbstractContextManager[object]:
        """Prepare on the starting thread. The result is entered on the thread that does the work."""


for_every_thread: list[ThreadSetup] = []
"""Set-ups that decide for themselves, whatever line of work starts the thread."""


def prepare_all(setups: Iterable[ThreadSetup], job: Job | None = None) -> AbstractContextManager[None]:
    """Prepare several set-ups as one."""
    return _enter_all([setup.prepare(job) for setup in setups])


@contextmanager
def _enter_all(prepared: list[AbstractContextManager[object]]) -> Iterator[None]:
    with ExitStack() as stack:
        for manager in prepared:
            stack.enter_context(manager)
        yield
