"""The patches that make a thread read, and sleep on, its own clock.

``from time import sleep`` copies a function, so each module attribute that holds one gets a stand-in.

Invariant: a thread with no clock gets the real reading from a stand-in.

Lock order: patching takes ``_patches.lock``. A reading takes no lock, so it is safe under any.
"""

import asyncio
import functools
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from threading import get_ident
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from .. import _patches
from .._patches.places import Attribute
from .._patches.real import builtin_of_time
from .._tools.interceptor import all_interceptors
from . import blocking, dates
from .clock import Clock, clocks, date_shift
from .stored_functions import patch_stored

_LOOP_TIME = asyncio.BaseEventLoop.time.__code__


class _StandIn:
    """Stands in for a function of ``time``. It is no function, since a built-in doesn't bind as a method."""

    def __init__(self, name: str, original: Callable[..., Any]) -> None:
        functools.update_wrapper(self, _BUILTINS[name], updated=())  # type: ignore[arg-type]
        del vars(self)["__wrapped__"]
        self.name = name
        self.original = original
        self._is_in_nanoseconds = name.endswith("_ns")

    def __reduce__(self) -> str:
        return self.name

    def _read(self, shift: float) -> Any:
        if not shift:
            return self.original()
        if self._is_in_nanoseconds:
            return self.original() + round(shift * 1e9)
        return self.original() + shift


class _Monotonic(_StandIn):
    def __call__(self) -> Any:
        clock = clocks.get(get_ident())
        if clock is None:
            return self.original()
        if clock.offset_last_read != clock.offset and not _is_for_a_members_timer(clock, sys._getframe(1)):
            clock.offset_last_read = clock.offset
        if self._is_in_nanoseconds:
            return self._read(clock.offset)
        return self.original() + clock.offset  # A loop reads it four times for each timer.


def _is_for_a_members_timer(clock: Clock, reader: FrameType) -> bool:
    """Tell whether asyncio reads ``loop.time()`` for itself. It keeps that only in timers, which the clock can move."""
    if reader.f_code is not _LOOP_TIME or reader.f_back is None or get_ident() not in clock.threads.states:
        return False
    return reader.f_back.f_globals.get("__package__") == "asyncio"


class _Timestamp(_StandIn):
    def __call__(self) -> Any:
        return self._read(date_shift())


class _Calendar(_StandIn):
    def __call__(self, seconds: float | None = None, /) -> Any:
        if seconds is None and (shift := date_shift()):
            seconds = _BUILTINS["time"]() + shift
        return self.original(seconds)


class _Sleep(_StandIn):
    def __call__(self, seconds: float, /) -> None:
        blocking.sleep(seconds)


_READINGS: dict[str, type[_StandIn]] = {
    "time": _Timestamp,
    "time_ns": _Timestamp,
    "monotonic": _Monotonic,
    "monotonic_ns": _Monotonic,
    "perf_counter": _Monotonic,
    "perf_counter_ns": _Monotonic,
}
_KINDS = {**_READINGS, "gmtime": _Calendar, "localtime": _Calendar, "sleep": _Sleep}
_BUILTINS = {name: builtin_of_time(name) for name in _KINDS}
_FOR_BUILTINS = {id(function): _KINDS[name](name, function) for name, function in _BUILTINS.items()}


class _Searched(NamedTuple):
    """What a search of one module found. It holds until the module is replaced, or gains or loses an attribute."""

    module_id: int
    size: int
    attributes: list[str]


_searched: dict[str, _Searched] = {}


def _module_attributes_holding(functions: Mapping[int, object]) -> Iterator[tuple[ModuleType, str, int]]:
    """Yield each module and attribute that holds one of ``functions``, whose ids are the keys, with that id."""
    # An attribute that holds freezegun's function now will hold the built-in again later.
    present = [getattr(time, name) for name in _KINDS]
    relevant = {*functions, *_FOR_BUILTINS, *map(id, _FOR_BUILTINS.values()), *map(id, present)}
    for name, module in sys.modules.copy().items():
        if not issubclass(type(module), ModuleType):
            continue
        namespace = object.__getattribute__(module, "__dict__")  # Doesn't wake a lazy module.
        known = _searched.get(name)
        if known is None or known.module_id != id(module) or known.size != len(namespace):
            found = [key for key, value in namespace.copy().items() if id(value) in relevant or key in _KINDS]
            known = _searched[name] = _Searched(id(module), len(namespace), found)
        for attribute in known.attributes:
            held = id(namespace.get(attribute))
            if held in functions:
                yield module, attribute, held


class _ModulePatches:
    """The stand-ins that are in modules. More are put in before each run, since a test may import or mock more."""

    def __init__(self) -> None:
        self.is_active = False
        self._stand_ins = dict(_FOR_BUILTINS)
        """By the ``id`` of the function that each stands in for."""
        self._for_readings: list[_patches.Patch] = []
        self._for_sleep: list[_patches.Patch] = []

    def extend(self) -> None:
        if not self._for_readings:
            self._for_readings.extend(dates.patch_class())
        self._note_mocked_readings()
        places = list(_module_attributes_holding(self._stand_ins))
        # A function that the test watches is called through its interceptor.
        watched = [(each, "original", id(each.original)) for each in all_interceptors()]
        for owner, attribute, held in [*places, *watched]:
            if stand_in := self._stand_ins.get(held):
                patches = self._for_sleep if stand_in.name == "sleep" else self._for_readings
                patches.append(_patches.put(Attribute(owner, attribute), stand_in))

    def _note_mocked_readings(self) -> None:
        """A mocked reading is shifted too, or no timer would ever be due. A mocked sleep is left to its owner."""
        for name, kind in _READINGS.items():
            function = getattr(time, name)
            is_frozen = getattr(function, "__module__", None) == "freezegun.api"  # time_travel shifts those.
            if not isinstance(function, _StandIn) and not is_frozen and id(function) not in self._stand_ins:
                self._stand_ins[id(function)] = kind(name, function)

    def remove(self, *, keep_sleep: bool) -> None:
        patches = self._for_readings
        self._for_readings = []
        if not keep_sleep:
            patches += self._for_sleep
            self._for_sleep = []
        _patches.release_all(patches)
        # A module that was imported meanwhile has copied stand-ins, which no patch knows of.
        copied = {id(each): each for each in self._stand_ins.values() if not (keep_sleep and each.name == "sleep")}
        for module, attribute, held in _module_attributes_holding(copied):
            setattr(module, attribute, copied[held].original)
        self._stand_ins = dict(_FOR_BUILTINS)

    def release(self) -> None:
        self.is_active = False
        self.remove(keep_sleep=False)


_in_modules = _ModulePatches()


def install() -> Iterator[_patches.Releasable]:
    """Patch the time functions that are stored in objects. :func:`patch_modules` then patches those in modules."""
    yield from patch_stored(list(_BUILTINS.values()), _FOR_BUILTINS)
    yield _in_modules
    _in_modules.is_active = True


def patch_modules() -> None:
    """Patch each module attribute that now holds a time function."""
    with _patches.lock:
        if _in_modules.is_active:
            _in_modules.extend()


@contextmanager
def real_readings_in_place() -> Iterator[None]:
    """Let another library find Python's own ways to read the time in every module, for a block."""
    with _patches.lock:
        _in_modules.remove(keep_sleep=_in_modules.is_active)
    try:
        yield
    finally:
        patch_modules()
