"""Time and locks as they are with no patch, for the kit's own use."""

import _thread
import gc
import time
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import TYPE_CHECKING, Any


def builtin_of_time(name: str) -> Any:
    """Return the built-in function of ``time`` with that name, even if a mock or freezegun now has its place."""
    present = getattr(time, name)
    if type(present) is BuiltinFunctionType:
        return present
    # Whoever replaced it has kept it to put back, and it refers to its module.
    builtins = (each for each in gc.get_referrers(time) if type(each) is BuiltinFunctionType)
    return next((each for each in builtins if each.__name__ == name), present)


class _RealTime:
    """An object, since freezegun and virtual time rewrite every module's attributes that hold these functions."""

    def __init__(self) -> None:
        # Some releases of time-machine stop time.monotonic itself, and a deadline would then never pass.
        self.monotonic: Callable[[], float] = builtin_of_time("perf_counter")
        self.time: Callable[[], float] = builtin_of_time("time")
        self.sleep: Callable[[float], object] = builtin_of_time("sleep")


real = _RealTime()

new_lock = _thread.allocate_lock
acquire_for_real: Callable[..., bool] = _thread.LockType.acquire

if TYPE_CHECKING:
    _RLock = Any
else:
    _RLock = _thread.RLock


class RealLock(_RLock):  # type: ignore[misc]
    """A re-entrant lock whose waits the clock doesn't see. Never wait or pause while holding one.

    Its methods are all built in, so Ctrl-C can't fall between taking it and entering a ``with`` block.
    """

    acquire = _RLock.acquire
    __enter__ = _RLock.__enter__
