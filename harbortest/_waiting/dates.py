"""The patches that make ``datetime``, which reads the system's clock directly, follow a thread's own clock."""

import ctypes
import datetime
from collections.abc import Iterator
from typing import Any

from .. import _patches
from .._context.real import real
from .clock import skipped_seconds
from .sealed import Redirect, SealedPatch

_DATETIME: Any = next(kind for kind in datetime.datetime.__mro__ if kind.__module__ == "datetime")  # Under freezegun's.
_BOUND_NOW, _BOUND_UTCNOW = _DATETIME.now, _DATETIME.utcnow
_CLASS, _NO_ARGUMENTS, _KEYWORDS, _FAST_CALL = 0x10, 0x04, 0x02, 0x80  # CPython's METH_ flags.


def _now(kind: Any, tz: datetime.tzinfo | None = None) -> Any:
    return kind.fromtimestamp(real.time() + skipped_seconds(), tz)


def _utcnow(kind: Any) -> Any:
    return _now(kind, datetime.UTC).replace(tzinfo=None)


@ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.py_object, ctypes.POINTER(ctypes.py_object), ctypes.c_ssize_t, ctypes.c_void_p
)
def _now_from_c(kind: Any, arguments: Any, count: int, keywords: int | None) -> Any:
    return _now(kind, arguments[0] if count or keywords else None)


@ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.c_void_p)
def _utcnow_from_c(kind: Any, nothing: None) -> Any:
    return _utcnow(kind)


def install() -> Iterator[_patches.Releasable]:
    """Patch the class, and the methods that were taken from it before, as in ``default_factory=datetime.now``.

    A C callback can't raise, so it serves only those.
    """
    yield SealedPatch(_DATETIME, "now", classmethod(_now))
    yield SealedPatch(_DATETIME, "utcnow", classmethod(_utcnow))
    yield Redirect(_BOUND_NOW, _CLASS | _FAST_CALL | _KEYWORDS, _now_from_c)
    yield Redirect(_BOUND_UTCNOW, _CLASS | _NO_ARGUMENTS, _utcnow_from_c)
