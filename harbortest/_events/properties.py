"""Reads what the user's own objects compute, where that can have no effect.

A getter is run only if all that its code names is plain data, a harmless built-in or another such
function, and it assigns nothing but local variables. So it can't run a query or use anything up.
"""

import builtins
import dis
import enum
import functools
import inspect
import itertools
import logging
import types
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any

from .marks import Unread
from .readers import IMMUTABLE
from .replays import Replay
from .shapes import attributes, is_users, package_of, per_class

_HARMLESS_MODULES = {
    "abc", "base64", "binascii", "codecs", "collections", "datetime", "decimal",
    "gzip", "hashlib", "html", "json", "math", "re", "string", "textwrap", "typing", "zlib",
}  # fmt: skip
_MODULES_WITH_NO_DATA = {"anyio", "asyncio", "logging", "time"}  # A stream may sleep or log between its items.
_HARMLESS_BUILT_INS = {
    "abs", "all", "any", "bool", "bytearray", "bytes", "chr", "dict", "enumerate", "filter", "float", "format",
    "frozenset", "int", "isinstance", "iter", "len", "list", "map", "max", "min", "next", "ord", "range", "repr",
    "reversed", "round", "set", "sorted", "str", "sum", "tuple", "zip",
}  # fmt: skip
_CHANGING_METHODS = {
    "add", "append", "appendleft", "clear", "discard", "extend", "extendleft", "insert", "move_to_end", "open", "pop",
    "popitem", "popleft", "remove", "reverse", "rotate", "setdefault", "sort", "update",
}  # fmt: skip
_CHANGING_INSTRUCTIONS = {
    "DELETE_ATTR", "DELETE_GLOBAL", "DELETE_SUBSCR", "IMPORT_NAME", "STORE_ATTR", "STORE_GLOBAL", "STORE_SLICE",
    "STORE_SUBSCR",
}  # fmt: skip
_COLLECTIONS = (list, tuple, set, frozenset, deque)
_CONSTANTS = (str, bytes, types.ModuleType, logging.Logger, *IMMUTABLE)
_ITERATIONS = ("__iter__", "__aiter__")
_MOST_ITEMS = 100_000


class _Reach:
    """What a getter's code can touch when it runs on one object."""

    def __init__(self, getter: Any, owner: object, fields: dict[str, Any], plain: set[int]) -> None:
        self.changes_something = False
        self.uses_replay = False
        self.uses_outside_data = False
        self.uses_unknown = any("__getattr__" in vars(base) for base in filter(is_users, type(owner).__mro__))
        self._names: set[str] = set()
        self._seen = {id(owner)}
        self._plain = plain
        self._objects = [owner]
        self._visit(getter)
        # Any object met may be asked for any name that the code has, and each can add to the other.
        tried: set[tuple[int, str]] = set()
        while untried := [(it, name) for it in self._objects for name in self._names if (id(it), name) not in tried]:
            for each, name in untried:
                tried.add((id(each), name))
                member = inspect.getattr_static(each, name, None)
                is_slot = type(member) is types.MemberDescriptorType
                self._visit(attributes(each, with_private=True).get(name) if is_slot else member)
                if each is owner:  # Pydantic keeps private fields apart from the attributes.
                    self._visit(fields.get(name))

    def _visit(self, value: Any) -> None:
        cls = type(value)
        if self.uses_unknown or id(value) in self._plain or id(value) in self._seen:
            return
        if value is None or issubclass(cls, (str, bytes, bytearray, *IMMUTABLE)) or _is_harmless(value):
            return
        self._seen.add(id(value))
        if issubclass(cls, logging.Logger) or (cls is types.ModuleType and value.__name__ in _MODULES_WITH_NO_DATA):
            self.changes_something = True
        elif issubclass(cls, Replay):
            self.uses_replay = True
        elif cls in _COLLECTIONS or (issubclass(cls, dict) and not is_users(cls)):
            self._visit_items(value)
        elif cls is property or cls is functools.cached_property:
            self._visit(value.fget if cls is property else value.func)
        elif cls is staticmethod or cls is classmethod:
            self._visit(value.__func__)
        elif cls is types.FunctionType:
            self._visit_function(value)
        elif issubclass(cls, type) and is_users(value):
            self._objects.append(value)
            self._names.update(("__init__", "__post_init__"))
            self.changes_something |= not issubclass(value, enum.Enum)  # Its objects may have such properties too.
        elif is_users(cls) and not hasattr(cls, "__getattr__"):
            self._objects.append(value)
            self._names.update(("__call__", "__getitem__", "__iter__", "__len__", "__next__", "__str__"))
        else:
            self.uses_unknown = True

    def _visit_items(self, container: Any) -> None:
        if getattr(container, "default_factory", None):  # Looking a key up adds it.
            self.changes_something = True
        items = list(container.values() if isinstance(container, dict) else container)
        for item in items:
            self._visit(item)
        if all(type(item) in (str, bytes, int, float) or id(item) in self._plain for item in items):
            self._plain.add(id(container))  # Many objects may look into one large table.

    def _visit_function(self, function: types.FunctionType) -> None:
        for cell in function.__closure__ or ():
            self.uses_outside_data |= not callable(cell.cell_contents)
            self._visit(cell.cell_contents)
        self._visit(function.__defaults__)
        for step in _instructions(function.__code__):
            is_outer_variable = step.opname == "STORE_DEREF" and step.argval in function.__code__.co_freevars
            if is_outer_variable or step.opname in _CHANGING_INSTRUCTIONS:
                self.changes_something = True
                self.uses_unknown |= step.opname == "IMPORT_NAME"
            elif step.opname == "LOAD_CONST" and not isinstance(step.argval, types.CodeType | slice):
                self._visit(step.argval)  # A watched function finds the kit there.
            elif step.opname == "LOAD_GLOBAL":
                self._visit_global(function, step.argval)
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                self._names.add(step.argval)
                self.changes_something |= step.argval in _CHANGING_METHODS

    def _visit_global(self, function: types.FunctionType, name: str) -> None:
        if name in function.__globals__:
            value = function.__globals__[name]
            self.uses_outside_data |= not (callable(value) or isinstance(value, _CONSTANTS))
            self._visit(value)
        elif name not in _HARMLESS_BUILT_INS and not _is_error_class(getattr(builtins, name, None)):
            self.uses_unknown = True


def _is_error_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, BaseException)


def _is_harmless(value: Any) -> bool:
    """Tell whether ``value`` is a part of Python that only computes."""
    if type(value) is types.ModuleType:
        return value.__name__ in _HARMLESS_MODULES
    if type(value) is types.WrapperDescriptorType:  # What a class inherits from object.
        return True
    is_code = type(value) in (type, types.FunctionType, types.BuiltinFunctionType)
    return is_code and (package_of(value) in _HARMLESS_MODULES or _is_error_class(value))


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from _own_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _instructions(inner)


@functools.lru_cache(maxsize=1024)
def _own_instructions(code: types.CodeType) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))


@per_class
def _getters(cls: type) -> dict[str, Any]:
    """Return the functions behind the public properties, the text and the iteration that the user wrote."""
    getters = {}
    for base in filter(is_users, reversed(cls.__mro__)):
        for name, member in vars(base).items():
            if name in (*_ITERATIONS, "__str__") and member is not None:
                getters[name] = member
            elif isinstance(member, property | functools.cached_property) and not name.startswith("_"):
                getters[name] = member.fget if isinstance(member, property) else member.func
    return getters


def computed(value: object, fields: dict[str, Any], plain: set[int]) -> dict[str, Any]:
    """Return what an object gives beside its ``fields``: its properties, and its items if it is iterable.

    ``plain`` collects the ids of the containers that have been found to hold only plain data.
    """
    found: dict[str, Any] = {}
    for name, getter in _getters(type(value)).items():
        if name in fields:
            continue
        reach = _Reach(getter, value, fields, plain)
        if name.startswith("__") and not (reach.uses_outside_data or reach.uses_unknown):
            continue  # It only goes over the fields, which have been read.
        if not (reach.uses_unknown or reach.uses_replay or reach.changes_something):
            with suppress(Exception):  # It would give the caller nothing either.
                result = getter(value)
                found[name] = list(itertools.islice(_items_of(result), _MOST_ITEMS)) if name in _ITERATIONS else result
        elif name in _ITERATIONS:
            found[name] = Unread(type(value), "Iterating over it may do work. Return a list of its items instead.")
    return found


def _items_of(iterator: Any) -> Iterator[Any]:
    """Yield the items of either kind of iterator. One that only computes never suspends."""
    if not isinstance(iterator, AsyncIterator):
        yield from iterator
        return
    while True:
        try:
            next(anext(iterator).__await__())
        except StopIteration as step:
            yield step.value
        except StopAsyncIteration:
            return
