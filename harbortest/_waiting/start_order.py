"""Makes a caller's threads and pool jobs begin one at a time, so that a scenario plays the same way each time.

Work takes a number when it is handed out, is *queued* once its thread has begun, and goes on when it
is next or has waited too long.

Invariant: until a wait has been in vain, queued work goes on only while no other member can.

Lock order: the queue is read from the members' states, under this package's lock alone.
"""

import itertools
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from .._context.setups import Job
from .clock import observing_clock
from .lock import locked
from .threads import State, Threads, Wait

_LONGEST_WAIT_SECONDS = 0.2  # The starter may never wait in a way that shows: it may poll, or read from a pipe.


class _Queued(Wait):
    """Ready once every other member waits for something else, or is behind it in the queue."""

    def __init__(self, threads: Threads, number: int) -> None:
        super().__init__()
        self._threads = threads
        self.number = number

    @locked
    def is_ready(self) -> bool:
        return not self._threads.has_expected_work() and all(map(self._gives_way, self._threads.states.values()))

    def _gives_way(self, state: State) -> bool:
        if isinstance(state, _Queued):
            return state.number >= self.number
        return isinstance(state, Wait) and not state.is_ready()


class StartOrder:
    """A set-up for one exploration. It gives up after a wait in vain, since later ones would be too."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._has_given_up = False

    def prepare(self, job: Job | None) -> AbstractContextManager[None]:
        """Take a place in the queue."""
        return self._when_next(next(self._numbers))

    @contextmanager
    def _when_next(self, number: int) -> Iterator[None]:
        if not self._has_given_up and (clock := observing_clock()):
            queued = _Queued(clock.threads, number)
            clock.wait(queued, real_seconds=_LONGEST_WAIT_SECONDS)
            self._has_given_up |= queued.real_seconds_waited() >= _LONGEST_WAIT_SECONDS
        yield
