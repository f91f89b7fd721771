"""Spares an exploration most of the garbage collector's passes."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEW_OBJECTS = 50_000  # More than most trials hold at once, yet only a few megabytes.


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Let more objects be made between collections.

    With Python's default, a trial's objects live through enough of them to count as old. That sets off
    searches of the whole heap, which take a quarter of a check's time once a framework is imported.
    """
    usual, *older = gc.get_threshold()
    if usual:  # Zero means that the test has turned collection off.
        gc.set_threshold(max(usual, _NEW_OBJECTS), *older)
    try:
        yield
    finally:
        gc.set_threshold(usual, *older)
