"""Finds the functions of ``time`` that were stored outside a module, as ``TTLCache`` and ``sched`` store theirs."""

import functools
import gc
import sys
from collections.abc import Callable, Iterator
from types import CellType, FunctionType
from typing import Any


class Stored:
    """One place whose function has been replaced."""

    def __init__(self, read: Callable[[], Any], write: Callable[[Any], None], replacement: Any) -> None:
        self._read, self._write, self._original, self._replacement = read, write, read(), replacement
        write(replacement)

    def release(self) -> None:
        """Put the original back, if the place still holds ours."""
        if self._read() is self._replacement:
            self._write(self._original)


class _Owners:
    """Searching the heap can take 0.2 s, so it is done again only when a function's count of references has changed."""

    def __init__(self) -> None:
        self._counts: list[int] = []
        self._found: list[object] = []

    def of(self, functions: list[Any]) -> list[object]:
        if self._counts != [sys.getrefcount(each) for each in functions]:
            self._found = _search_heap(functions)
            self._counts = [sys.getrefcount(each) for each in functions]
        return self._found


_owners = _Owners()


def _search_heap(functions: list[Any]) -> list[object]:
    holders = gc.get_referrers(*functions)
    containers = [each for each in holders if type(each) is tuple or _is_attribute_dict(each)]
    candidates = [*holders, *gc.get_referrers(*containers)]
    return [each for each in candidates if type(each) in (FunctionType, CellType) or _is_instance(each)]


def replace_stored(stand_ins: dict[int, Any]) -> Iterator[Stored]:
    """Put stand-ins in the default arguments, closures and attributes that hold their originals."""
    for owner in _owners.of([each.original for each in stand_ins.values()]):
        if type(owner) is FunctionType:
            yield from _in_defaults(owner, stand_ins)
        elif type(owner) is CellType:
            yield from _in_attributes(owner, {"cell_contents": _attribute(owner, "cell_contents")}, stand_ins)
        else:
            yield from _in_attributes(owner, object.__getattribute__(owner, "__dict__"), stand_ins)


def _is_attribute_dict(holder: object) -> bool:
    return type(holder) is dict and "__builtins__" not in holder


def _is_instance(holder: object) -> bool:
    kind = type(holder)
    has_dict = any("__dict__" in vars(base) for base in kind.__mro__)
    left_alone = ("builtins", "harbortest", "freezegun", "time_machine", "unittest", "_pytest")
    return has_dict and not issubclass(kind, type) and str(kind.__module__).partition(".")[0] not in left_alone


def _in_attributes(owner: object, attributes: dict[str, Any], stand_ins: dict[int, Any]) -> Iterator[Stored]:
    for name, value in attributes.copy().items():
        if id(value) in stand_ins:
            write = functools.partial(object.__setattr__, owner, name)
            yield Stored(functools.partial(_attribute, owner, name), write, stand_ins[id(value)])


def _attribute(owner: object, name: str) -> object:
    try:
        return object.__getattribute__(owner, name)
    except (AttributeError, ValueError):
        return None


def _in_defaults(function: FunctionType, stand_ins: dict[int, Any]) -> Iterator[Stored]:
    positional, by_keyword = function.__defaults__ or (), function.__kwdefaults__ or {}
    replaced = {
        "__defaults__": (positional, tuple(stand_ins.get(id(each), each) for each in positional)),
        "__kwdefaults__": (
            by_keyword.values(),
            {key: stand_ins.get(id(each), each) for key, each in by_keyword.items()},
        ),
    }
    for name, (values, replacement) in replaced.items():
        if any(id(each) in stand_ins for each in values):
            yield Stored(
                functools.partial(getattr, function, name), functools.partial(setattr, function, name), replacement
            )
