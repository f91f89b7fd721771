"""Finds the time functions that were stored outside a module, as ``TTLCache`` and ``sched`` store theirs."""

import gc
import sys
from collections.abc import Callable, Iterator, Mapping
from types import CellType, FunctionType
from typing import Any

from .. import _patches
from .._patches.places import StoredValue
from . import dates

_LEFT_ALONE = ("builtins", "harbortest", "freezegun", "time_machine", "unittest", "_pytest")
_IMMORTAL = 2**29  # From Python 3.12 on, some objects have a huge count of references that never changes.


class _HeapSearch:
    """A search can take 0.2 s, so it is made again only when what it looks for has gained or lost a reference."""

    def __init__(self, search: Callable[[list[Any]], list[Any]]) -> None:
        self._search = search
        self._counts: list[int] = []
        self._found: list[Any] = []

    def find(self, targets: list[Any]) -> list[Any]:
        counts = [sys.getrefcount(each) for each in targets]
        if counts != self._counts or max(counts) > _IMMORTAL:
            self._found = self._search(targets)
            self._counts = [sys.getrefcount(each) for each in targets]
        return self._found


def _find_owners(functions: list[Any]) -> list[object]:
    """Return the functions, cells and instances that hold one of ``functions``, directly or in a dict or tuple."""
    holders = gc.get_referrers(*functions)
    containers = [each for each in holders if type(each) is tuple or _is_attribute_dict(each)]
    candidates = [*holders, *gc.get_referrers(*containers)]
    return [each for each in candidates if type(each) in (FunctionType, CellType) or _is_instance(each)]


def _is_attribute_dict(holder: object) -> bool:
    return type(holder) is dict and "__builtins__" not in holder


def _is_instance(holder: object) -> bool:
    kind = type(holder)
    has_dict = any("__dict__" in vars(base) for base in kind.__mro__)
    package = str(kind.__module__).partition(".")[0]
    return has_dict and not issubclass(kind, type) and package not in _LEFT_ALONE


def _find_stored_nows(classes: list[Any]) -> list[Any]:
    return list(filter(dates.is_stored_now, gc.get_referrers(*classes)))


_owners = _HeapSearch(_find_owners)
_stored_nows = _HeapSearch(_find_stored_nows)


def patch_stored(functions: list[Any], stand_ins: Mapping[int, object]) -> Iterator[_patches.Patch]:
    """Patch the default arguments, closures and attributes that hold ``functions``, whose ids are the keys."""
    for method in _stored_nows.find([dates.Real.datetime]):
        yield dates.patch_stored_now(method)
    for owner in _owners.find(functions):
        if type(owner) is FunctionType:
            yield from _patch_defaults(owner, stand_ins)
        else:
            for name, value in _contents_of(owner).items():
                if id(value) in stand_ins:
                    yield _patches.put(StoredValue(owner, name), stand_ins[id(value)])


def _contents_of(owner: object) -> dict[str, object]:
    if type(owner) is CellType:
        return {"cell_contents": StoredValue(owner, "cell_contents").read()}
    return dict(object.__getattribute__(owner, "__dict__"))


def _patch_defaults(function: FunctionType, stand_ins: Mapping[int, object]) -> Iterator[_patches.Patch]:
    positional = function.__defaults__ or ()
    if any(id(value) in stand_ins for value in positional):
        replaced = tuple(stand_ins.get(id(value), value) for value in positional)
        yield _patches.put(StoredValue(function, "__defaults__"), replaced)
    by_keyword = function.__kwdefaults__ or {}
    if any(id(value) in stand_ins for value in by_keyword.values()):
        replaced_by_keyword = {name: stand_ins.get(id(value), value) for name, value in by_keyword.items()}
        yield _patches.put(StoredValue(function, "__kwdefaults__"), replaced_by_keyword)
