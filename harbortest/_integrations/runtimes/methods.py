"""Patches a library's method, which a test may have replaced with a mock."""

from collections.abc import Callable
from typing import Any

from ... import _patches


def wrap_method(kind: type, name: str, wrapper: _patches.Wrapper) -> _patches.Patch:
    """Do as ``_patches.wrap`` does, but call ``wrapper`` only when there is an instance to give it."""

    def wrap_unless_mocked(method: Callable[..., object], instance: object, args: Any, kwargs: Any) -> object:
        if instance is None:  # A mock doesn't bind as a method, and none of the library's code will run.
            return method(*args, **kwargs)
        return wrapper(method, instance, args, kwargs)

    return _patches.wrap(kind, name, wrap_unless_mocked)
