"""Lives beside freezegun and time-machine, which set the date by patching the same functions as the kit.

Both take hold of Python's own functions when they are imported, started and stopped. Given the kit's
stand-ins, freezegun would miss modules and later restore the wrong functions, and time-machine would
write into a Python object as if it were a built-in and crash the interpreter. So the kit steps aside
at those moments, and patches what it then finds.

Skipped time is added to the date that they set, once, and counted from when they were started.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from importlib.machinery import ModuleSpec
from threading import get_ident
from types import ModuleType
from typing import Any

from .. import _patches
from .clock import all_clocks, clocks, date_shift
from .time_functions import real_readings_in_place

_CLASSES = {"freezegun.api": "_freeze_time", "time_machine": "travel"}
"""By module, the class whose ``start`` and ``stop`` set and unset the date."""


def _start(start: Callable[..., Any], traveller: object, args: Any, kwargs: Any) -> Any:
    with real_readings_in_place():
        result = start(*args, **kwargs)
        for clock in list(all_clocks):
            clock.offsets_when_date_was_set.append(clock.offset)
            clock.waited_out = 0.0
    return result


def _stop(stop: Callable[..., Any], traveller: object, args: Any, kwargs: Any) -> Any:
    with real_readings_in_place():
        for clock in list(all_clocks):
            if len(clock.offsets_when_date_was_set) > 1:  # Otherwise the date was set before the clock was made.
                clock.offsets_when_date_was_set.pop()
        return stop(*args, **kwargs)


def _shift_frozen_time(get_current_time: Callable[[], Any], _: None, args: Any, kwargs: Any) -> Any:
    """All of freezegun's functions and classes read the time here."""
    frozen = get_current_time()
    freezegun = sys.modules["freezegun.api"]
    if isinstance(freezegun.freeze_factories[-1], freezegun.TickingDateTimeFactory):
        return frozen  # It ticks by the real datetime.now(), which is shifted already.
    clock = clocks.get(get_ident())
    if clock is None:
        return frozen
    return frozen + timedelta(seconds=date_shift() + clock.waited_out)


class _Libraries:
    """Patches each library that is imported. It is a finder for ``sys.meta_path``, so as to see the others arrive."""

    def __init__(self) -> None:
        self._patches: list[_patches.Patch] = []

    def patch(self, module: ModuleType) -> None:
        if kind := getattr(module, _CLASSES[module.__name__], None):
            self._patches.append(_patches.wrap(kind, "start", _start))
            self._patches.append(_patches.wrap(kind, "stop", _stop))
        if hasattr(module, "get_current_time"):
            self._patches.append(_patches.wrap(module, "get_current_time", _shift_frozen_time))

    def release(self) -> None:
        _patches.release_all(self._patches)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _CLASSES:
            return None
        # Only the finders after this one: an earlier one may be passing the question on in the same way.
        later_finders = sys.meta_path[sys.meta_path.index(self) + 1 :]
        for finder in later_finders:
            if spec := finder.find_spec(name, path, target):
                spec.loader = _Loader(spec.loader, self)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    """Runs a library's module while the kit has stepped aside."""

    def __init__(self, loader: Any, libraries: _Libraries) -> None:
        self._loader = loader
        self._libraries = libraries

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        with real_readings_in_place():
            self._loader.exec_module(module)
            if self._libraries in sys.meta_path:
                self._libraries.patch(module)


def install() -> Iterator[_patches.Releasable]:
    """Patch the libraries, now or as they are imported."""
    libraries = _Libraries()
    yield libraries
    yield _patches.Listed(sys.meta_path, libraries)
    for name in _CLASSES.keys() & sys.modules.keys():
        if sys.modules[name] is not None:
            libraries.patch(sys.modules[name])
