"""Finds the httpx transports and requests adapters that do the sending, under any that only retry or route."""

import functools
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from ..._snapshot.classes import is_users
from ..._tools.targets import innermost
from ..calls import interested_test
from .replacements import module_of, replacement_of


def watch_transport(transport: Any, method: str, base: type, around: Callable[..., Any]) -> Any:
    """Have what a transport sends go through ``around``, and return the transport for the client to use.

    It is done as a client picks the transport, since a test may write or mock one at any time.
    """
    watches = interested_test()
    if watches is None:
        return transport
    if not can_be_tapped(transport, method):
        return StandIn(transport, method, around)
    for function in _sending_functions(transport, method, base):
        if module_of(function) != "requests.adapters":  # That one passes it on to urllib3.
            watches.tap(function, around=around, unwrap=False)
    return transport


class StandIn:
    """A transport whose method is a mock, and so has no code to tap."""

    def __init__(self, transport: object, method: str, around: Callable[..., Any]) -> None:
        self._sender = transport
        mocked = getattr(transport, method)
        setattr(self, method, functools.partial(around, lambda _, *args, **kwargs: mocked(*args, **kwargs), transport))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._sender, name)


def can_be_tapped(transport: object, method: str) -> bool:
    """Tell whether a transport's method is Python code of its class, and not a mock."""
    function, instance = innermost(getattr(transport, method, None))
    return type(function) is FunctionType and instance is transport and method not in getattr(transport, "__dict__", ())


def _sending_functions(transport: Any, method: str, base: type, seen: tuple[Any, ...] = ()) -> Iterator[Any]:
    """Give the functions in which a request that is given to ``transport`` ends up.

    A transport passes it on if it holds other transports, or extends one through ``super()``. One that passes it on in
    another way counts as the innermost, so that the request is still recorded.
    """
    seen = (*seen, transport)
    inner = [each for each in _held_by(transport) if isinstance(each, base) and not any(each is old for old in seen)]
    if inner and all(can_be_tapped(each, method) for each in inner):
        for each in inner:
            yield from _sending_functions(each, method, base, seen)
        return
    classes = [each for each in type(transport).__mro__ if method in vars(each) and each is not base]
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


def _held_by(transport: object) -> Iterator[Any]:
    for value in list(getattr(transport, "__dict__", {}).values()):
        if isinstance(value, dict):
            yield from list(value.values())
        elif isinstance(value, list | tuple):
            yield from value
        else:
            yield value


def is_an_app(transport: object) -> bool:
    """Tell whether a transport calls an ASGI or WSGI app, as the transports of test clients do."""
    return callable(getattr(transport, "__dict__", {}).get("app"))
