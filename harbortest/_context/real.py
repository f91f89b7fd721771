"""Real time and real locks, kept where virtual time, freezegun and mocks don't look for them."""

import threading
import time
from collections.abc import Callable
from typing import Any


class _Real:
    def __init__(self) -> None:
        self.monotonic: Callable[[], float] = time.monotonic
        self.time: Callable[[], float] = time.time
        self.sleep: Callable[[float], object] = time.sleep
        self.functions = vars(time).copy()


real = _Real()
acquire_for_real: Callable[..., bool] = type(threading.Lock()).acquire
_acquire_again: Callable[..., bool] = type(threading.RLock()).acquire


class RealLock:
    """A re-entrant lock that the model of who is blocked doesn't see. Never wait or pause while holding one."""

    def __init__(self) -> None:
        self._lock: Any = threading.RLock()
        self.is_mine: Callable[[], bool] = self._lock._is_owned  # type: ignore[attr-defined]

    def __enter__(self) -> None:
        _acquire_again(self._lock)

    def __exit__(self, *exc_info: object) -> None:
        self._lock.release()
