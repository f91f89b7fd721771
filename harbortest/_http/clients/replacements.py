"""Finds what a mocking library, such as vcrpy, has put in the place of a client's method.

A mock may come before ``watchHttp`` or after it, and go at any time. So the method is looked up at each request.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any

from ..._snapshot.classes import package_of
from ..._tools.targets import innermost
from ..._tools.watch import Watches


def module_of(function: FunctionType) -> str:
    """Return where a function was really written. ``functools.wraps`` changes its ``__module__``."""
    return str(function.__globals__.get("__name__"))


def replacement_of(cls: type, name: str) -> FunctionType | None:
    """Return the function of another package that stands in a method's place, if one does.

    A tracer's wrapper from wrapt is no function. It always calls the real method, which is the better place to tap.
    """
    function = getattr(cls, name, None)
    if type(function) is FunctionType and module_of(function).partition(".")[0] != package_of(cls):
        return function
    return None


def tap_method(
    watches: Watches,
    method: object,
    *,
    before: Callable[..., None] | None = None,
    around: Callable[..., Any] | None = None,
) -> None:
    """Tap a method, unless it is a ``Mock`` just now. That has no code, and sends nothing."""
    if type(innermost(method)[0]) is FunctionType:
        watches.tap(method, before=before, around=around)
