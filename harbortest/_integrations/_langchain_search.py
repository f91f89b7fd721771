"""Finds the parts of a LangChain runnable."""

import functools
import inspect
import sys
from collections import deque
from collections.abc import Iterator
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from .._context.sites import is_user_file
from .._events.shapes import per_class
from .._events.snapshot import ATOMS
from .._libraries import hook
from ._hooks import is_a
from ._reach import closure_of, names_in, state_of

TOOL, MODEL, GRAPH = "langchain_core.BaseTool", "langchain_core.BaseLanguageModel", "langgraph.Pregel"
CONFIGURABLE = ("langchain_core.DynamicRunnable", "langchain._ConfigurableModel")


def held_forms(tool: Any) -> list[str]:
    """Return the attributes in which a tool holds its functions."""
    return [name for name in ("func", "coroutine") if callable(vars(tool).get(name))]


def forms_of(tool: Any) -> list[Any]:
    """Return a tool's functions, or failing those its methods."""
    held = [getattr(tool, name) for name in held_forms(tool)]
    return held or [hook(tool, name, "langchain-core") for name in ("_run", "_arun")]


class Search:
    """Finds the tools, models, graphs and configurable parts that a runnable can reach, running none of its code.

    It goes through all that the framework's objects hold, and through what the user's code names.
    """

    _STORAGE = frozenset({"checkpointer", "store", "cache"})
    _NEVER = frozenset({*sys.stdlib_module_names, "harbortest", "pydantic", "pydantic_core"})

    def __init__(self) -> None:
        self._own_packages: set[str] = set()

    def parts_of(self, root: object) -> Iterator[Any]:
        """Give each part that ``root`` is or leads to."""
        seen: dict[object, object] = {}  # It keeps what it has seen alive, so no id is used twice.
        waiting: deque[tuple[Any, frozenset[str] | None]] = deque([(root, None)])
        while waiting:
            value, names = waiting.popleft()
            kind = type(value)
            identity = (id(value.__self__), id(value.__func__)) if kind is MethodType else id(value)
            key = (identity, None if kind in (MethodType, FunctionType) or _is_frameworks(kind) else names)
            if key in seen:
                continue
            seen[key] = value
            if is_a(value, TOOL, MODEL, GRAPH, *CONFIGURABLE):
                yield value
            held, names = self._held_by(value, names)
            waiting.extend((each, names) for each in held if type(each) not in ATOMS)

    def _held_by(self, value: Any, names: frozenset[str] | None) -> tuple[list[Any], frozenset[str] | None]:
        """Return what a value leads to, and the names used by the user's code that led there, if any did."""
        kind = type(value)
        if is_a(value, TOOL, MODEL):
            return forms_of(value) if is_a(value, TOOL) else [], None
        if issubclass(kind, dict):
            return list(dict.values(value)), names
        if issubclass(kind, list | tuple | set | frozenset):
            return list(value), names
        if issubclass(kind, functools.partial):
            return [value.func, value.args, value.keywords], names_in(value.func) or names
        if kind is MethodType:
            held, names = self._held_by(value.__func__, names)
            return [*held, value.__self__], names
        if kind is FunctionType:
            return self._held_by_function(value, names is None)
        return self._held_by_object(value, names)

    def _held_by_function(self, function: Any, is_given: bool) -> tuple[list[Any], frozenset[str] | None]:
        held = [function.__defaults__, function.__kwdefaults__, vars(function).get("__wrapped__")]
        held += closure_of(function)
        package = _package(function.__globals__.get("__name__"))
        if _is_framework(package):
            return held, None
        if not self._is_own(package, is_given):
            return held[2:3], frozenset()
        names = names_in(function)
        modules = [sys.modules.get(name) for name in names]  # For an import inside the function.
        return [*held, *modules, *map(function.__globals__.get, names)], names

    def _held_by_object(self, value: Any, names: frozenset[str] | None) -> tuple[list[Any], frozenset[str] | None]:
        kind = type(value)
        if issubclass(kind, ModuleType | type):
            package = _package(value.__name__ if issubclass(kind, ModuleType) else value.__module__)
            is_own = names is not None and self._is_own(package, False)
            return [inspect.getattr_static(value, name, None) for name in names or () if is_own], names
        if kind is staticmethod or kind is classmethod:
            return [value.__func__], names
        state = state_of(value)
        held = [state.get("__wrapped__")]
        if _is_frameworks(kind) or self._is_own(_package(kind.__module__), names is None) or kind is SimpleNamespace:
            if not is_a(value, "unittest.TestCase"):
                held += [item for name, item in state.items() if name not in self._STORAGE]
            # The framework calls methods that no code of the user's names.
            wanted = {"__call__", "invoke", "ainvoke", *(names or ())}
            for member in (inspect.getattr_static(value, name, None) for name in wanted):
                function: Any = member.fget if type(member) is property else member
                is_method = type(function) is FunctionType and not _is_framework(_package(function.__module__))
                held.append(MethodType(function, value) if is_method else member)
        return held, names

    def _is_own(self, package: str, is_given: bool) -> bool:
        """Tell whether code is the user's. An installed package is, once the framework was given some of it."""
        if package in self._NEVER or _is_framework(package):
            return False
        path = getattr(sys.modules.get(package), "__file__", None)
        if is_given or path is None or is_user_file[path]:
            self._own_packages.add(package)
        return package in self._own_packages


def _package(module: object) -> str:
    return str(module).partition(".")[0]


def _is_framework(package: str) -> bool:
    return package.startswith(("langchain", "langgraph"))


@per_class
def _is_frameworks(kind: type) -> bool:
    return any(_is_framework(_package(base.__module__)) for base in kind.__mro__)
