"""Tells when an object of the user's may give its caller data that isn't in its attributes.

The kit runs no property and iterates over no such object, since either could change something. Usually nothing is
lost by that, because the code only rearranges the attributes, and those are read. But this object is a mere handle::

    class Answer:
        @property
        def text(self):
            return ANSWERS[self.number]

If ``ANSWERS`` holds a canary, ``text`` is recorded as unread. That fails a leak check, which would otherwise pass
without having seen the answer. A table with no canary, such as one of labels, hides nothing that the check looks for.
"""

import functools
import logging
import types
from collections.abc import Callable, Iterator
from typing import Any

from .._context.sites import is_user_file
from .classes import is_users, per_class
from .readers import is_opaque
from .values import CANARY_PREFIX, Unread

_ITERATION = ("__iter__", "__aiter__")
_PACKAGES_WITH_NO_DATA = {"anyio", "asyncio", "itertools", "json", "time"}  # A stream may sleep between its items.


def unread_getters(value: object, fields: dict[str, Any], holds_canary: Callable[[object], bool]) -> dict[str, Unread]:
    """Return the properties, and the iteration, whose data may be elsewhere than in an object's ``fields``."""
    cls = type(value)
    unread = {}
    for name, getter in _getters(cls).items():
        if name in _ITERATION:
            if _may_fetch_items(getter, cls, fields):
                unread[name] = Unread(cls, "Iterating over it may do work. Return a list of its items instead.")
        elif name not in fields and any(map(holds_canary, _outside_values(getter, cls))):
            remedy = f"Its {name} is looked up outside it, and harbortest runs no property. Return its {name} instead."
            unread[name] = Unread(cls, remedy)
    return unread


def _may_fetch_items(getter: object, cls: type, fields: dict[str, Any]) -> bool:
    if any(is_opaque(type(item)) for item in fields.values() if not isinstance(item, logging.Logger)):
        return True  # It holds a client, a connection or a callback.
    return not all(map(_has_no_data, _outside_values(getter, cls)))


def _has_no_data(value: object) -> bool:
    if isinstance(value, str):
        return CANARY_PREFIX not in value  # It is a constant, such as a separator.
    if isinstance(value, types.ModuleType):
        return value.__name__ in _PACKAGES_WITH_NO_DATA
    if isinstance(value, types.FunctionType | types.BuiltinFunctionType):
        return str(value.__module__).partition(".")[0] in _PACKAGES_WITH_NO_DATA
    return isinstance(value, type | int | float | logging.Logger | None)


def _outside_values(getter: object, cls: type) -> Iterator[object]:
    """Yield what a getter names outside its object, itself or through the user's functions that it names."""
    members = {name: member for base in filter(is_users, reversed(cls.__mro__)) for name, member in vars(base).items()}
    values = [getter]
    seen = {id(getter)}
    for value in values:
        if not isinstance(value, types.FunctionType) or not is_user_file[value.__code__.co_filename]:
            yield value
            continue
        for named in _named_by(value, members):
            if id(named) not in seen:
                seen.add(id(named))
                values.append(named)


def _named_by(function: types.FunctionType, members: dict[str, object]) -> Iterator[object]:
    """Yield a function's enclosed variables, and the globals and the members of its class that have its names."""
    yield from (cell.cell_contents for cell in function.__closure__ or ())
    names = list(_names_in(function.__code__))
    for name in names:
        if name in function.__globals__:
            value = function.__globals__[name]
            yield value
            if isinstance(value, types.ModuleType | type) and not _is_of_a_library(value):  # As in store.ANSWERS.
                yield from (_function_behind(vars(value)[each]) for each in names if each in vars(value))
        elif name == "open":
            yield open
        if name in members and not isinstance(members[name], types.MemberDescriptorType):
            yield _function_behind(members[name])


def _is_of_a_library(value: types.ModuleType | type) -> bool:
    if isinstance(value, type):
        return not is_users(value)
    return not is_user_file[vars(value).get("__file__") or "<frozen>"]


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
