"""Replaces methods of built-in types, such as locks and ``datetime``, which refuse ``setattr``.

This is the one place where the kit writes into CPython's own structures. A subclass or a factory
would not do, since the locks and the classes that matter were made before the test began.
"""

import ctypes
import gc
import platform
from typing import Any

from .._errors import HarborError


class SealedPatch:
    """One replaced method of a built-in type."""

    def __init__(self, kind: type, name: str, replacement: Any) -> None:
        self._kind, self._name, self._original = kind, name, vars(kind)[name]
        self._write(replacement)

    def release(self) -> None:
        """Put the original back."""
        self._write(self._original)

    def _write(self, value: Any) -> None:
        [namespace] = gc.get_referents(vars(self._kind))  # The dict behind the read-only view.
        replaced = namespace[self._name]  # The interpreter's caches point at it until they are cleared.
        namespace[self._name] = value
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(self._kind))
        del replaced
        if vars(self._kind)[self._name] is not value:
            raise _unsupported(f"{self._kind.__name__}.{self._name}")


class _Definition(ctypes.Structure):
    """The start of CPython's ``PyMethodDef``."""

    _fields_ = (("name", ctypes.c_char_p), ("function", ctypes.c_void_p), ("flags", ctypes.c_int))


class Redirect:
    """Points a built-in class method at a C callback, so that the copies that were bound earlier follow too.

    ``flags`` is the calling convention that the callback expects. The callback must never be freed.
    """

    def __init__(self, method: Any, flags: int, callback: Any) -> None:
        self._definition = ctypes.POINTER(_Definition).from_address(id(method) + object.__basicsize__).contents
        if (self._definition.name, self._definition.flags) != (method.__name__.encode(), flags):
            raise _unsupported(method.__qualname__)
        self._original, self._ours = self._definition.function, ctypes.cast(callback, ctypes.c_void_p).value
        self._definition.function = self._ours

    def release(self) -> None:
        """Put the original back, unless another library, such as time-machine, has since written there."""
        if self._definition.function == self._ours:
            self._definition.function = self._original


def _unsupported(method: str) -> HarborError:
    return HarborError(
        f"harbortest can't observe {method} on Python {platform.python_version()}, so it can't keep virtual time. "
        "Use an earlier CPython."
    )
