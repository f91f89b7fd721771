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
            raise HarborError(
                f"harbortest can't observe {self._kind.__name__}.{self._name} on Python "
                f"{platform.python_version()}, so it can't tell which threads wait. Use an earlier CPython."
            )
