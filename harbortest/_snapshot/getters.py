"""Tells when an object of the user's may give its caller data that isn't in its attributes.

The kit runs no property and iterates over no such object, since either could change something. Usually nothing is
lost by that, because the code only rearranges the attributes, and those are read. But this object is a mere handle::

    class Answer:
        @property
        def text(self):
            return ANSWERS[self.number]

Its ``text`` is recorded as unread, which fails a leak check rather than let it pass without having seen the answer.
"""

import functools
import logging
import types
from collections.abc import Iterator, MutableMapping, MutableSequence
from typing import Any

from .classes import is_users, per_class
from .readers import is_opaque
from .values import Unread

_ITERATION = ("__iter__", "__aiter__")
_PACKAGES_WITH_NO_DATA = {"anyio", "asyncio", "itertools", "json", "time"}  # A stream may sleep between its items.
_TEXT_OR_COLLECTION = (str, bytes, dict, list, tuple)


def unread_getters(value: object, fields: dict[str, Any]) -> dict[str, Unread]:
    """Return the properties, and the iteration, whose data may be elsewhere than in an object's ``fields``."""
    cls = type(value)
    unread = {}
    for name, getter in _getters(cls).items():
        if name in _ITERATION:
            if _may_fetch_items(getter, cls, fields):
                unread[name] = Unread(cls, "Iterating over it may do work. Return a list of its items instead.")
        elif name not in fields and _is_a_handle(getter, cls, fields):
            remedy = f"Its {name} is looked up outside it, and harbortest runs no property. Return its {name} instead."
            unread[name] = Unread(cls, remedy)
    return unread


def _may_fetch_items(getter: object, cls: type, fields: dict[str, Any]) -> bool:
    if any(is_opaque(type(item)) for item in fields.values() if not isinstance(item, logging.Logger)):
        return True  # It holds a client, a connection or a callback.
    return not all(map(_has_no_data, _outside_values(getter, cls)))


def _is_a_handle(getter: object, cls: type, fields: dict[str, Any]) -> bool:
    if any(isinstance(item, _TEXT_OR_COLLECTION) for item in fields.values()):
        return False  # It has data of its own, so a table that it uses is most likely one of labels.
    return any(isinstance(each, MutableMapping | MutableSequence) for each in _outside_values(getter, cls))


def _has_no_data(value: object) -> bool:
    if isinstance(value, types.ModuleType):
        return value.__name__ in _PACKAGES_WITH_NO_DATA
    if isinstance(value, types.FunctionType | types.BuiltinFunctionType):
        return str(value.__module__).partition(".")[0] in _PACKAGES_WITH_NO_DATA
    return isinstance(value, type | int | float | logging.Logger)


def _outside_values(getter: object, cls: type) -> Iterator[object]:
    """Yield the globals, enclosed variables and class attributes that a getter names, itself or through methods."""
    members = {name: member for base in filter(is_users, reversed(cls.__mro__)) for name, member in vars(base).items()}
    functions = [getter]
    for function in functions:
        if not isinstance(function, types.FunctionType):
            yield function
            continue
        yield from (cell.cell_contents for cell in function.__closure__ or ())
        for name in _names_in(function.__code__):
            if name in function.__globals__:
                yield function.__globals__[name]
            elif name == "open":
                yield open
            member = _function_behind(members.get(name))
            if isinstance(member, types.FunctionType | dict | list) and not any(member is old for old in functions):
                functions.append(member)


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _function_behind(member: object) -> object:
    if isinstance(member, property):
        return member.fget
    if isinstance(member, functools.cached_property):
        return member.func
    if isinstance(member, staticmethod | classmethod):
        return member.__func__
    return member


@per_class
def _getters(cls: type) -> dict[str, object]:
    """Return the functions behind the public properties and the iteration that the user wrote."""
    getters = {}
    for base in filter(is_users, reversed(cls.__mro__)):
        for name, member in vars(base).items():
            is_public_property = isinstance(member, property | functools.cached_property) and not name.startswith("_")
            if is_public_property or (name in _ITERATION and member is not None):
                getters[name] = _function_behind(member)
    return getters
