"""Finds the tools, models, graphs and configurable runnables that a runnable can reach, running none of its code.

A graph's node is usually a plain function, which says nothing of what it will call::

    def answer(state):
        return self.models.fast.invoke(state["messages"])

So the search reads the names in the user's code (here ``models``, ``fast`` and ``invoke``), and follows those
through globals, closures, modules and classes. The framework's own objects are followed through everything that
they hold. Other libraries are not entered.
"""

import functools
import inspect
import sys
from collections import deque
from contextlib import suppress
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

from ...._context.sites import is_user_file
from ...._snapshot.classes import attributes, package_of, per_class
from ...._snapshot.snapshot import ATOMS
from ...._tools.interceptor import interceptors
from ..tool_watches import is_a
from .library import CONFIGURABLE, GRAPH, MODEL, TOOL
from .tools import functions_of

Names: TypeAlias = frozenset[str] | None
"""The names in the user's code that led to a value, or ``None`` if the framework itself holds the value."""

_STORAGE = frozenset({"checkpointer", "store", "cache"})  # These hold data, and may hold a great deal.
_NEVER_THE_USERS = frozenset({*sys.stdlib_module_names, "harbortest", "pydantic", "pydantic_core"})
_CALLED_BY_THE_FRAMEWORK = ("__call__", "invoke", "ainvoke")


class _Neighbours(NamedTuple):
    """What one value leads to."""

    values: list[Any]
    names: Names


def parts_of(root: object) -> list[Any]:
    """Return each part that ``root`` is or leads to."""
    search = _Search()
    parts = []
    seen: dict[object, object] = {}  # It keeps what it has seen alive, so that no id is used twice.
    waiting: deque[tuple[object, Names]] = deque([(root, None)])
    while waiting:
        value, names = waiting.popleft()
        key = _visit_key(value, names)
        if key in seen:
            continue
        seen[key] = value
        if is_a(value, TOOL, MODEL, GRAPH, *CONFIGURABLE):
            parts.append(value)
        neighbours = search.neighbours_of(value, names)
        waiting.extend((each, neighbours.names) for each in neighbours.values if type(each) not in ATOMS)
    return parts


def _visit_key(value: object, names: Names) -> object:
    if type(value) is MethodType:  # Each look-up of a method makes a new object.
        return id(value.__self__), id(value.__func__)
    if type(value) is FunctionType or _is_frameworks(type(value)):
        return id(value)
    return id(value), names  # Other names may lead elsewhere from the same object.


class _Search:
    """Knows which packages have turned out to be the user's."""

    def __init__(self) -> None:
        self._user_packages: set[str] = set()

    def neighbours_of(self, value: Any, names: Names) -> _Neighbours:
        kind = type(value)
        if is_a(value, TOOL):
            return _Neighbours(functions_of(value), None)
        if is_a(value, MODEL):
            return _Neighbours([], None)
        if issubclass(kind, dict):
            return _Neighbours(list(dict.values(value)), names)
        if issubclass(kind, list | tuple | set | frozenset):
            return _Neighbours(list(value), names)
        if issubclass(kind, functools.partial):
            return _Neighbours([value.func, value.args, value.keywords], _names_in(value.func) or names)
        if kind is MethodType:
            of_function = self.neighbours_of(value.__func__, names)
            return _Neighbours([*of_function.values, value.__self__], of_function.names)
        if kind is FunctionType:
            return self._of_function(value, is_held_by_framework=names is None)
        if kind is staticmethod or kind is classmethod:
            return _Neighbours([value.__func__], names)
        if issubclass(kind, ModuleType):
            return _Neighbours(self._members_of(value, value.__name__, names), names)
        if issubclass(kind, type):
            return _Neighbours(self._members_of(value, value.__module__, names), names)
        return _Neighbours(self._held_by_object(value, names), names)

    def _of_function(self, function: FunctionType, *, is_held_by_framework: bool) -> _Neighbours:
        wrapped = vars(function).get("__wrapped__")
        held = [function.__defaults__, function.__kwdefaults__, wrapped, *_closure_of(function)]
        package = _package(function.__globals__.get("__name__"))
        if _is_framework(package):
            return _Neighbours(held, None)
        if not self._is_users(package, is_held_by_framework=is_held_by_framework):
            return _Neighbours([wrapped], frozenset())  # A library's decorator may be around the user's function.
        names = _names_in(function)
        held += [sys.modules.get(name) for name in names]  # For an import inside the function.
        held += [function.__globals__.get(name) for name in names]
        return _Neighbours(held, names)

    def _members_of(self, namespace: object, module: str, names: Names) -> list[object]:
        if names is None or not self._is_users(_package(module), is_held_by_framework=False):
            return []
        return [inspect.getattr_static(namespace, name, None) for name in names]

    def _held_by_object(self, value: object, names: Names) -> list[object]:
        kind = type(value)
        state = _state_of(value)
        held = [state.get("__wrapped__")]
        is_entered = (
            _is_frameworks(kind)
            or self._is_users(package_of(kind), is_held_by_framework=names is None)
            or kind is SimpleNamespace
        )
        if not is_entered:
            return held
        if not is_a(value, "unittest.TestCase"):  # A test holds much that its agent never uses.
            held += [item for name, item in state.items() if name not in _STORAGE]
        for name in {*_CALLED_BY_THE_FRAMEWORK, *(names or ())}:
            member = inspect.getattr_static(value, name, None)
            function = member
            if type(member) is property:
                function = member.fget
            if type(function) is FunctionType and not _is_framework(_package(function.__module__)):
                member = MethodType(function, value)
            held.append(member)
        return held

    def _is_users(self, package: str, *, is_held_by_framework: bool) -> bool:
        """Tell whether code is the user's. An installed package is, once the framework was given some of it."""
        if package in _NEVER_THE_USERS or _is_framework(package):
            return False
        path = getattr(sys.modules.get(package), "__file__", None)
        if is_held_by_framework or path is None or is_user_file[path]:
            self._user_packages.add(package)
        return package in self._user_packages


def _names_in(function: object) -> frozenset[str]:
    """Return the globals and attributes that a function's own code names, even while it is watched."""
    if interceptor := interceptors.get(id(function)):
        function = interceptor.original
    if type(function) is not FunctionType:
        return frozenset()
    codes = [function.__code__]
    for code in codes:  # The list grows by each inner function's code.
        codes.extend(constant for constant in code.co_consts if isinstance(constant, CodeType))
    return frozenset(name for code in codes for name in code.co_names)


def _closure_of(function: FunctionType) -> list[object]:
    values = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The cell is empty.
            values.append(cell.cell_contents)
    return values


def _state_of(value: object) -> dict[str, object]:
    """Return an object's attributes, with the two that ``attributes`` takes for Python's own bookkeeping."""
    state: dict[str, object] = {}
    with suppress(Exception):  # A proxy may refuse in its own way.
        state.update(attributes(value, with_private=True))
    with suppress(Exception):
        state["__wrapped__"] = object.__getattribute__(value, "__dict__")["__wrapped__"]
    with suppress(Exception):
        state.update(object.__getattribute__(value, "__pydantic_private__"))
    return state


def _package(module: object) -> str:
    return str(module).partition(".")[0]


def _is_framework(package: str) -> bool:
    return package.startswith(("langchain", "langgraph"))


@per_class
def _is_frameworks(kind: type) -> bool:
    return any(_is_framework(package_of(base)) for base in kind.__mro__)
