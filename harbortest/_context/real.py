"""Real time, kept where virtual time, freezegun and mocks don't look for it."""

import time
from collections.abc import Callable


class _Real:
    def __init__(self) -> None:
        self.monotonic: Callable[[], float] = time.monotonic
        self.time: Callable[[], float] = time.time
        self.sleep: Callable[[float], None] = time.sleep
        self.functions = vars(time).copy()


real = _Real()
