"""Finds the httpx transports and requests adapters that do the sending, under any that only retry or route."""

import functools
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from ..._events.shapes import is_users
from ..._tools.targets import innermost
from ..carrying import interested_test
from .replacements import module_of, replacement_of


def watch_sender(sender: Any, method: str, base: type, around: Callable[..., Any]) -> Any:
    """Have what a sender sends go through ``around``, and return the sender for the client to use.

    It is done as a client picks the sender, since a test may write or mock one at any time.
    """
    watches = interested_test()
    if watches is None:
        return sender
    if not can_be_tapped(sender, method):
        return StandIn(sender, method, around)
    for function in _innermost_senders(sender, method, base):
        if module_of(function) != "requests.adapters":  # That one passes it on to urllib3.
            watches.tap(function, around=around, unwrap=False)
    return sender


class StandIn:
    """A sender whose method is a mock, and so has no code to tap."""

    def __init__(self, sender: object, method: str, around: Callable[..., Any]) -> None:
        self._sender = sender
        mocked = getattr(sender, method)
        setattr(self, method, functools.partial(around, lambda _, *args, **kwargs: mocked(*args, **kwargs), sender))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._sender, name)


def can_be_tapped(sender: object, method: str) -> bool:
    """Tell whether a sender's method is Python code of its class, and not a mock."""
    function, instance = innermost(getattr(sender, method, None))
    return type(function) is FunctionType and instance is sender and method not in getattr(sender, "__dict__", ())


def _innermost_senders(sender: Any, method: str, base: type, seen: tuple[Any, ...] = ()) -> Iterator[Any]:
    """Give the functions in which a request that is given to ``sender`` ends up.

    A sender passes it on if it holds other senders, or extends one through ``super()``. One that passes it on in
    another way counts as the innermost, so that the request is still recorded.
    """
    seen = (*seen, sender)
    inner = [each for each in _held_by(sender) if isinstance(each, base) and not any(each is old for old in seen)]
    if inner and all(can_be_tapped(each, method) for each in inner):
        for each in inner:
            yield from _innermost_senders(each, method, base, seen)
        return
    classes = [each for each in type(sender).__mro__ if method in vars(each) and each is not base]
    functions = [_function_of(each, method) for each in classes]
    while len(functions) > 1 and type(functions[1]) is FunctionType and _calls_super(functions[0]):
        del functions[0]
    yield from functions[:1]


def _function_of(cls: type, method: str) -> Any:
    """Return what to tap of a class's method: a mock that has replaced a library's, or else what it decorates."""
    if not is_users(cls) and (replacement := replacement_of(cls, method)):
        return replacement
    return innermost(getattr(cls, method))[0]


def _calls_super(function: FunctionType) -> bool:
    return "__class__" in function.__code__.co_freevars  # That is how Python gives super() its class.


def _held_by(sender: object) -> Iterator[Any]:
    for value in list(getattr(sender, "__dict__", {}).values()):
        if isinstance(value, dict):
            yield from list(value.values())
        elif isinstance(value, list | tuple):
            yield from value
        else:
            yield value


def is_an_app(sender: object) -> bool:
    """Tell whether a sender calls an ASGI or WSGI app, as the senders of test clients do."""
    return callable(getattr(sender, "__dict__", {}).get("app"))
