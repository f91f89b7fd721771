"""The kinds of place that the kit can patch.

This is the only module that writes into CPython's own structures, with ``ctypes``. It only ever
swaps one Python object for another, so errors and Ctrl-C travel through a patched call as usual.
"""

import ctypes
import gc
import platform
from types import BuiltinMethodType
from typing import Any, Protocol

from .._errors import HarborError

MISSING = object()
"""What a place holds when it is empty, as a class's is when it only inherits the attribute."""


class Place(Protocol):
    """Somewhere that holds one object."""

    def read(self) -> Any:
        """Return what is there, or ``MISSING``."""

    def write(self, value: Any) -> None:
        """Put ``value`` there. ``MISSING`` empties the place."""


class Attribute:
    """An attribute of a module, a class or a function."""

    def __init__(self, owner: Any, name: str) -> None:
        self.owner = owner
        self.name = name

    def read(self) -> Any:
        """Return the owner's own value, without binding it."""
        if self.name == "__code__":
            return self.owner.__code__
        return self.owner.__dict__.get(self.name, MISSING)

    def write(self, value: Any) -> None:
        """Set or delete it."""
        if value is MISSING:
            delattr(self.owner, self.name)
        else:
            setattr(self.owner, self.name, value)


class StoredValue(Attribute):
    """An attribute of any object, reached without running its class's ``__getattr__`` or ``__setattr__``."""

    def read(self) -> Any:
        """Return the value."""
        try:
            return object.__getattribute__(self.owner, self.name)
        except (AttributeError, ValueError):  # An empty cell of a closure raises the second.
            return MISSING

    def write(self, value: Any) -> None:
        """Set it, even on a frozen dataclass."""
        object.__setattr__(self.owner, self.name, value)


class BuiltinMethod(Attribute):
    """A method of a built-in type, such as a lock's ``acquire``. Such a type refuses ``setattr``.

    A subclass or a factory would not do, since the locks that matter were made before the test began.
    """

    def write(self, value: Any) -> None:
        """Write into the dict behind the type's read-only view of it."""
        [namespace] = gc.get_referents(vars(self.owner))
        # The interpreter's caches point at the old method without owning it, until they are cleared.
        old_method = namespace[self.name]
        try:
            namespace[self.name] = value
        finally:
            _type_has_changed(self.owner)
        del old_method
        if self.read() is not value:
            raise _unsupported(f"{self.owner.__name__}.{self.name}")


class BoundClass:
    """The class that a built-in class method is bound to, as ``datetime`` is in a stored ``datetime.now``.

    Both classes must live for ever, as ``datetime`` and a class at the top of a module do.
    """

    def __init__(self, method: BuiltinMethodType) -> None:
        self._method = method
        # In CPython's PyCFunctionObject, the header is followed by the C function's definition, then by this.
        address = id(method) + object.__basicsize__ + ctypes.sizeof(ctypes.c_void_p)
        self._pointer = ctypes.c_void_p.from_address(address)
        if self._pointer.value != id(method.__self__):
            raise _unsupported(method.__qualname__)

    def read(self) -> Any:
        """Return the class."""
        return self._method.__self__

    def write(self, value: Any) -> None:
        """Bind the method to another class."""
        # The method gives up a reference when it is freed. Taking one first can leak a count, but never lose one.
        _add_reference(value)
        self._pointer.value = id(value)


_type_has_changed = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyType_Modified", ctypes.pythonapi))
_add_reference = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))


def _unsupported(method: str) -> HarborError:
    return HarborError(
        f"harbortest can't observe {method} on Python {platform.python_version()}, so it can't keep virtual time. "
        "Use an earlier CPython."
    )
