"""Tells, without calling it, whether a plain function returns an awaitable or a future.

Such a function fails at the ``await`` or the ``result()``, so its fault must come there too. The
evidence is its return annotation, or else what all its calls in this test have returned.
"""

import asyncio
import concurrent.futures
import enum
from collections.abc import Awaitable
from weakref import WeakKeyDictionary

from .._context.current import scope_of
from .._events.shapes import per_class
from .call import Call
from .proxies import is_followed


class Promise(enum.Enum):
    """The ways in which a result can stand for a later one."""

    AWAITABLE = enum.auto()
    ASYNCIO_FUTURE = enum.auto()
    CONCURRENT_FUTURE = enum.auto()


# For each test, by a tool's name and place, since each trial may make and watch the function anew.
_seen: WeakKeyDictionary[object, dict[object, Promise | None]] = WeakKeyDictionary()


@per_class
def promise_of(kind: type) -> Promise | None:
    """Return the kind of promise that the objects of a class are."""
    if issubclass(kind, concurrent.futures.Future):
        return Promise.CONCURRENT_FUTURE
    if issubclass(kind, asyncio.Future):
        return Promise.ASYNCIO_FUTURE
    return Promise.AWAITABLE if issubclass(kind, Awaitable) and is_followed(kind) else None


def note_promise(call: Call, promise: Promise | None) -> None:
    """Remember what a call returned. A tool that returns several kinds promises nothing."""
    seen, tool = _seen_by(call), (call.spec.name, call.spec.site)
    if seen.setdefault(tool, promise) is not promise:
        seen[tool] = None


def expected_promise(call: Call) -> Promise | None:
    """Return the kind of promise that a call would return, if that is known."""
    declared = call.spec.return_class()
    return (declared and promise_of(declared)) or _seen_by(call).get((call.spec.name, call.spec.site))


def _seen_by(call: Call) -> dict[object, Promise | None]:
    scope = scope_of(call.origin)
    return _seen.setdefault(scope.test if scope else call.spec, {})
