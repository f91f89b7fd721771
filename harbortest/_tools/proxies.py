"""Proxies that can do all that an object can, and nothing else.

Python looks special methods up on the class, so each class of object gets a proxy class of its own.
One class for all would make every iterator look sized, callable and awaitable.
"""

import io
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from typing import Any

from .._snapshot.classes import per_class

# These make or describe a class or its attributes, which is the proxy's own business.
_NOT_FORWARDED = frozenset(
    {
        "__class__", "__class_getitem__", "__del__", "__delattr__", "__getattr__", "__getattribute__",
        "__init__", "__init_subclass__", "__new__", "__setattr__", "__subclasshook__",
    }
)  # fmt: skip


class Observer:
    """Decides what a proxy's methods do."""

    def wrap(self, target: Any, name: str, member: Any) -> Any:
        """Return what stands for ``member``, the target's attribute of that name."""
        raise NotImplementedError


class Proxy:
    """The base of every proxy. Use :func:`make_proxy`."""

    __slots__ = ("__weakref__", "_harbortest_observer", "_harbortest_target")

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        kind: type = self._harbortest_target.__class__
        return kind

    def __getattr__(self, name: str) -> Any:
        target = self._harbortest_target
        return self._harbortest_observer.wrap(target, name, getattr(target, name))

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._harbortest_target, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._harbortest_target, name)


def make_proxy(base: type[Proxy], target: Any, observer: Observer) -> Any:
    """Return an instance of ``base`` that stands for ``target``."""
    proxy: Proxy = object.__new__(_proxy_class((base, type(target))))
    object.__setattr__(proxy, "_harbortest_target", target)
    object.__setattr__(proxy, "_harbortest_observer", observer)
    return proxy


def observer_of(value: object) -> Observer | None:
    """Return the observer of a proxy, or ``None`` for any other object."""
    if not isinstance(value, Proxy):
        return None
    observer: Observer = value._harbortest_observer
    return observer


@per_class
def gives_data_later(kind: type) -> bool:
    """Tell whether objects of a class give their data later, by being iterated or waited for."""
    # Files, cursors, mocks and retry policies can be iterated, but being read to the end is not how they finish.
    if issubclass(kind, io.IOBase) or any(
        _defines(kind, name) for name in ("fetchall", "fetchone", "read", "__call__")
    ):
        return False
    return issubclass(kind, Iterator | AsyncIterator | Awaitable | Future) and not hasattr(kind, "reset_mock")


def _defines(kind: type, name: str) -> bool:
    return any(name in vars(base) for base in kind.__mro__)


@per_class
def _proxy_class(base_and_kind: tuple[type[Proxy], type]) -> type[Proxy]:
    base, kind = base_and_kind
    members = {name: member for owner in reversed(kind.__mro__) for name, member in vars(owner).items()}
    namespace: dict[str, Any] = {"__slots__": (), "__doc__": kind.__doc__}
    for name, member in members.items():
        if name.startswith("__") and name.endswith("__") and name not in _NOT_FORWARDED:
            if callable(member):
                namespace[name] = _forwarding(name)
            elif member is None:  # That is how a class says that it can't be hashed, say.
                namespace[name] = None
    return type(kind.__name__, (base,), namespace)


def _forwarding(name: str) -> Callable[..., Any]:
    def forward(proxy: Proxy, /, *args: Any, **kwargs: Any) -> Any:
        target = proxy._harbortest_target
        if args:
            args = tuple(_swapped(each, old=proxy, new=target) for each in args)  # As in `proxy == proxy`.
        result = proxy._harbortest_observer.wrap(target, name, getattr(target, name))(*args, **kwargs)
        if name == "__aenter__":
            return _entering(proxy, result)
        return _swapped(result, old=target, new=proxy)

    return forward


async def _entering(proxy: Proxy, entering: Awaitable[Any]) -> Any:
    entered = await entering
    return _swapped(entered, old=proxy._harbortest_target, new=proxy)


def _swapped(value: object, *, old: object, new: object) -> object:
    """Return ``value``, or ``new`` if it is ``old``."""
    if value is old:
        return new
    return value
