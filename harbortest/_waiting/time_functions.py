"""The patches that make a thread read, and sleep on, its own clock.

The places that hold a function of ``time`` are *covered* with stand-ins from the first :func:`cover`
until :func:`uncover`.

Invariant: a thread with no clock gets the real reading from a stand-in.

Lock order: covering takes ``_patches.lock``. A reading takes no lock, so it is safe under any.
"""

import functools
import sys
import time
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from .. import _patches
from .._context.real import real
from .._tools.interceptor import all_interceptors
from . import blocking
from .clock import skipped_seconds
from .stored_readings import replace_stored

_READINGS = ("time", "monotonic", "perf_counter", "time_ns", "monotonic_ns", "perf_counter_ns")
_ORIGINALS = {name: real.functions[name] for name in (*_READINGS, "sleep", "gmtime", "localtime")}
_LEFT_ALONE = ("harbortest.", "freezegun", "time_machine")


class _StandIn:
    """Stands in for a function of ``time``. Like a built-in, it doesn't bind as a method."""

    def __init__(self, name: str, original: Callable[..., Any]) -> None:
        functools.update_wrapper(self, _ORIGINALS[name], updated=())
        del vars(self)["__wrapped__"]
        self.name, self.original = name, original

    def __call__(self, *args: Any) -> Any:
        if self.name == "sleep":
            put_back_after_freezegun()
            return blocking.sleep(*args)
        skipped = skipped_seconds()
        if not skipped or args not in ((), (None,)):
            return self.original(*args)
        if self.name in _READINGS:
            return self.original(*args) + (round(skipped * 1e9) if self.name.endswith("_ns") else skipped)
        return self.original(time.time())

    def __reduce__(self) -> str:
        return self.name


_FOR_ORIGINALS = {id(function): _StandIn(name, function) for name, function in _ORIGINALS.items()}
_stand_ins: dict[int, _StandIn] = {}
"""By the ``id`` of the function that each stands in for."""
_covered: list[_patches.Releasable] = []
_holders: dict[str, tuple[int, int, list[str]]] = {}
"""By module: its id and size when it was searched, and the attributes that may hold a function of ``time``."""


def _slots_holding(functions: dict[int, Any]) -> Iterator[tuple[ModuleType, str, Any]]:
    """Find the module attributes, ``from time import sleep`` among them, that hold one of ``functions``."""
    relevant = {*functions, *map(id, _ORIGINALS.values())}
    for name, module in sys.modules.copy().items():
        if issubclass(type(module), ModuleType):
            namespace = object.__getattribute__(module, "__dict__")  # Doesn't wake a lazy module.
            known = _holders.get(name)
            if known is None or known[0] != id(module) or known[1] != len(namespace):
                found = {} if name.startswith(_LEFT_ALONE) else namespace.copy()
                attributes = [key for key, value in found.items() if id(value) in relevant or key in _ORIGINALS]
                known = _holders[name] = id(module), len(namespace), attributes
            for attribute in known[2]:
                if id(namespace.get(attribute)) in functions:
                    yield module, attribute, functions[id(namespace[attribute])]


def cover() -> None:
    """Patch each place that now holds a function of ``time``. A test may have frozen time since its last run."""
    with _patches.lock:
        if not _stand_ins:
            _stand_ins.update(_FOR_ORIGINALS)
            _covered.extend(replace_stored(_FOR_ORIGINALS))
        for name in _READINGS:  # A frozen reading is shifted too, but a mocked sleep is left to its owner.
            function = getattr(time, name)
            if not isinstance(function, _StandIn) and id(function) not in _stand_ins:
                _stand_ins[id(function)] = _StandIn(name, function)
        watched = [
            (each, "original", _stand_ins[id(each.original)])
            for each in all_interceptors()
            if id(each.original) in _stand_ins
        ]
        for owner, attribute, stand_in in [*_slots_holding(_stand_ins), *watched]:
            _covered.append(_patches.replace(owner, attribute, lambda _, stand_in=stand_in: stand_in))  # type: ignore[misc]


def uncover() -> None:
    """Restore every place, also in the modules that were imported meanwhile."""
    while _covered:
        _covered.pop().release()
    for module, attribute, original in _slots_holding({id(each): each.original for each in _stand_ins.values()}):
        setattr(module, attribute, original)
    _stand_ins.clear()


def put_back_after_freezegun() -> None:
    """When freezegun stops, it restores the real functions rather than those that it replaced."""
    for stand_in in _stand_ins.copy().values():
        if getattr(time, stand_in.name) is stand_in.original:
            setattr(time, stand_in.name, stand_in)
