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


class Deferred(enum.Enum):
    """The ways in which a function can return before its result is known."""

    AWAITABLE = enum.auto()
    ASYNCIO_FUTURE = enum.auto()
    CONCURRENT_FUTURE = enum.auto()


# A spec's `returned`, for each test and name, since each trial may make and watch the function anew.
_returned: WeakKeyDictionary[TestState, dict[str, set[Any]]] = WeakKeyDictionary()


@per_class
def deferred_kind(kind: type) -> Deferred | None:
    """Return the kind of deferred result that the objects of a class are, if they are one."""
    if issubclass(kind, concurrent.futures.Future):
        return Deferred.CONCURRENT_FUTURE
    if issubclass(kind, asyncio.Future):
        return Deferred.ASYNCIO_FUTURE
    # Other awaitable classes, such as a Redis client's, have uses of their own that no proxy could serve.
    if kind is Awaitable or issubclass(kind, Coroutine):
        return Deferred.AWAITABLE
    return None


def note_deferred(call: Call, deferred: Deferred | None) -> None:
    """Remember the kind of deferred result that a call returned. ``None`` is for a stream."""
    call.spec.returned.add(deferred)
    if call.scope is not None:
        _returned.setdefault(call.scope.test, {}).setdefault(call.spec.name, call.spec.returned)


def expected_deferred(call: Call) -> Deferred | None:
    """Return the kind of deferred result that a call would return, if the evidence is all for one kind."""
    declared = call.spec.return_class()
    if declared is not None and (deferred := deferred_kind(declared)):
        return deferred
    kinds = set(call.spec.returned)
    if call.scope is not None:
        kinds.update(_returned.get(call.scope.test, {}).get(call.spec.name, ()))
    if len(kinds) != 1:
        return None
    only_kind: Deferred | None = kinds.pop()
    return only_kind
