"""Notices when a trial's threads can't go on by themselves."""

from .._run import stillness
from .._run.clock import Clock

_QUIET_LOOKS = 30  # Each takes over half a millisecond. Counting them, not time, ignores a loaded machine.


class Stalls:
    """Looks at the threads of one trial, from outside it. Make it before the trial starts."""

    def __init__(self, clock: Clock | None) -> None:
        self._clock = clock
        self._bystanders = {thread: stillness.position(frame) for thread, frame in stillness.other_threads().items()}
        self._last_look: object = None
        self._quiet_looks = 0.0

    def _resting(self) -> set[int] | None:
        return self._clock.resting_threads() if self._clock else set()

    def is_all_blocked(self) -> bool:
        """Tell whether every thread that has stirred is known to wait for another."""
        resting = self._resting()
        if resting is None or not stillness.can_see_threads():
            return False
        active = [
            thread
            for thread, frame in stillness.other_threads().items()
            if thread not in resting and self._bystanders.get(thread) != stillness.position(frame)
        ]
        return stillness.are_blocked(active, stillness.ANY_WAIT) and self._resting() == resting

    def has_stalled(self, thread: int | None, progress: object) -> bool:
        """Tell whether a thread is blocked, or has long stayed in one place with the same ``progress``."""
        frame, resting = stillness.other_threads().get(thread or 0), self._resting()
        if frame is None or resting is None:
            return False
        look = progress, thread in resting or stillness.position(frame)
        if look != self._last_look:
            self._last_look, self._quiet_looks = look, 0
            return False
        self._quiet_looks += 0.1 if stillness.any_runnable() else 1
        return self._quiet_looks >= _QUIET_LOOKS or self.is_all_blocked()
