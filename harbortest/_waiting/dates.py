"""Makes ``datetime.now``, which reads the system's clock directly, follow a thread's own clock."""

import datetime
from collections.abc import Iterator
from types import BuiltinMethodType
from typing import Any

from .. import _patches
from .._patches.places import BoundClass, BuiltinMethod
from .._patches.real import real
from .clock import date_shift


class Real:
    """Held in a class, since freezegun rewrites each module's attributes that hold the real ``datetime``."""

    datetime: Any = next(kind for kind in datetime.datetime.__mro__ if kind.__module__ == "datetime")


_NOW = vars(Real.datetime)["now"]
_FROM_TIMESTAMP = vars(Real.datetime)["fromtimestamp"]  # As in now() itself, a subclass's own is not used.


def _now(kind: type, /, *args: Any, **kwargs: Any) -> Any:
    unshifted = _NOW(kind, *args, **kwargs)  # It also refuses wrong arguments, in its own words.
    if shift := date_shift():
        return _FROM_TIMESTAMP(kind, real.time() + shift, unshifted.tzinfo)
    return unshifted


def _utcnow(kind: type) -> Any:
    return _now(kind, datetime.UTC).replace(tzinfo=None)


def patch_class() -> Iterator[_patches.Patch]:
    """Patch ``datetime.now`` and ``datetime.utcnow``."""
    yield _patches.put(BuiltinMethod(Real.datetime, "now"), classmethod(_now))
    yield _patches.put(BuiltinMethod(Real.datetime, "utcnow"), classmethod(_utcnow))


class _Shifting(Real.datetime):  # type: ignore[misc]
    """Makes a plain ``datetime`` that is later by what the calling thread has skipped."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        unshifted = Real.datetime(*args, **kwargs)
        if shift := date_shift():
            return unshifted + datetime.timedelta(seconds=shift)
        return unshifted


def is_stored_now(candidate: object) -> bool:
    """Tell a method that was taken from the class earlier, as in ``default_factory=datetime.now``."""
    return (
        type(candidate) is BuiltinMethodType
        and candidate.__self__ is Real.datetime
        and candidate.__name__ in ("now", "utcnow")
    )


def patch_stored_now(method: BuiltinMethodType) -> _patches.Patch:
    """Make such a method follow too, wherever it is kept. Pydantic keeps it where no attribute leads.

    The method builds its result by calling the class that it is bound to, so it is bound to another.
    """
    return _patches.put(BoundClass(method), _Shifting)
