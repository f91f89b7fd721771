"""Tells, without calling it, whether a plain function returns an awaitable or a future.

Such a function fails at the ``await`` or the ``result()``, so its fault must come there too. The
evidence is its return annotation, or else what all its calls in this test have returned.
"""

import asyncio
import concurrent.futures
import enum
from collections.abc import Awaitable, Coroutine
from typing import Any
from weakref import WeakKeyDictionary

from .._context.run import TestState
from .._snapshot.classes import per_class
from .call import Call


class Promise(enum.Enum):
    """The ways in which a result can stand for a later one."""

    AWAITABLE = enum.auto()
    ASYNCIO_FUTURE = enum.auto()
    CONCURRENT_FUTURE = enum.auto()


# A spec's `returned`, for each test and name, since each trial may make and watch the function anew.
_returned: WeakKeyDictionary[TestState, dict[str, set[Any]]] = WeakKeyDictionary()


@per_class
def promise_of(kind: type) -> Promise | None:
    """Return the kind of promise that the objects of a class are."""
    if issubclass(kind, concurrent.futures.Future):
        return Promise.CONCURRENT_FUTURE
    if issubclass(kind, asyncio.Future):
        return Promise.ASYNCIO_FUTURE
    # Other awaitable classes, such as a Redis client's, have uses of their own that no stand-in could serve.
    return Promise.AWAITABLE if kind is Awaitable or issubclass(kind, Coroutine) else None


def note_promise(call: Call, promise: Promise | None) -> None:
    """Remember what a call returned, where that is a promise or a stream."""
    call.spec.returned.add(promise)
    if call.scope is not None:
        _returned.setdefault(call.scope.test, {}).setdefault(call.spec.name, call.spec.returned)


def expected_promise(call: Call) -> Promise | None:
    """Return the kind of promise that a call would return. A tool that has returned several kinds promises nothing."""
    declared = call.spec.return_class()
    if declared is not None and (promise := promise_of(declared)):
        return promise
    in_this_test = _returned.get(call.scope.test, {}) if call.scope else {}
    kinds = call.spec.returned | in_this_test.get(call.spec.name, set())
    return kinds.pop() if len(kinds) == 1 else None
