"""The patches that make ``datetime``, which reads the system's clock directly, follow a thread's own clock."""

import datetime
from collections.abc import Iterator
from ctypes import POINTER, PYFUNCTYPE, c_ssize_t, c_void_p, py_object
from typing import Any

from .. import _patches
from .._context.real import real
from .clock import skipped_seconds
from .sealed import Redirect, SealedPatch

_DATETIME: Any = next(kind for kind in datetime.datetime.__mro__ if kind.__module__ == "datetime")  # Under freezegun's.
_BOUND_NOW, _BOUND_UTCNOW = _DATETIME.now, _DATETIME.utcnow
_FROM_TIMESTAMP = vars(_DATETIME)["fromtimestamp"]  # As in now() itself, a subclass's own is not used.
_CLASS, _NO_ARGUMENTS, _KEYWORDS, _FAST_CALL = 0x10, 0x04, 0x02, 0x80  # CPython's METH_ flags.


def _now(kind: Any, tz: datetime.tzinfo | None = None) -> Any:
    return _FROM_TIMESTAMP(kind, real.time() + skipped_seconds(), tz)


def _utcnow(kind: Any) -> Any:
    return _now(kind, datetime.UTC).replace(tzinfo=None)


def _now_from_c(kind: Any, arguments: Any, count: int, keywords: int | None) -> Any:
    return _now(kind, arguments[0] if count or keywords else None)


_NOW_CALLBACK = PYFUNCTYPE(py_object, py_object, POINTER(py_object), c_ssize_t, c_void_p)(_now_from_c)
_UTCNOW_CALLBACK = PYFUNCTYPE(py_object, py_object, c_void_p)(lambda kind, _: _utcnow(kind))


def install() -> Iterator[_patches.Releasable]:
    """Patch the class, and the methods that were taken from it before, as in ``default_factory=datetime.now``.

    A C callback can't raise, so it serves only those.
    """
    yield SealedPatch(_DATETIME, "now", classmethod(_now))
    yield SealedPatch(_DATETIME, "utcnow", classmethod(_utcnow))
    yield Redirect(_BOUND_NOW, _CLASS | _FAST_CALL | _KEYWORDS, _NOW_CALLBACK)
    yield Redirect(_BOUND_UTCNOW, _CLASS | _NO_ARGUMENTS, _UTCNOW_CALLBACK)
