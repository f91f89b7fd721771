"""Finds the function to intercept for a target of ``watch``: under its decorators, or by its dotted path."""

import functools
import inspect
import pkgutil
from collections.abc import Iterator
from types import FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

from .._errors import did_you_mean
from .._snapshot.classes import class_names

EVERY_INSTANCE = object()

_MOST_LAYERS = 100  # Some proxies have every attribute, so their __wrapped__ never ends.


def is_mock(target: object) -> bool:
    """Tell whether something is a callable of ``unittest.mock``, or of its backport."""
    return not {"unittest.CallableMixin", "mock.CallableMixin"}.isdisjoint(class_names(type(target)))


def _layers(target: Any) -> Iterator[Any]:
    """Yield a callable and all that it wraps, from the outside in."""
    for _ in range(_MOST_LAYERS):
        yield target
        if is_mock(target):  # With a spec, it would pass for a method.
            return
        if inspect.ismethod(target):
            target = target.__func__
        elif isinstance(target, functools.partial | functools.singledispatchmethod):
            target = target.func
        elif not isinstance(target, type) and hasattr(target, "__wrapped__"):
            target = target.__wrapped__
        else:
            return


def innermost(target: Any) -> tuple[Any, object]:
    """Return the function under a target's decorators, and the instance that it is bound to."""
    layers = list(_layers(target))
    instances = [layer.__self__ for layer in layers if type(layer) is MethodType]
    if instances:
        return layers[-1], instances[-1]
    return layers[-1], EVERY_INSTANCE


def dispatcher_in(target: Any) -> tuple[Any, object] | None:
    """Return the ``singledispatch`` function among a target's decorators, and the instance of its method."""
    for layer in _layers(target):
        if type(getattr(layer, "registry", None)) is MappingProxyType and hasattr(layer, "dispatch"):
            return layer, innermost(target)[1]
        method = getattr(getattr(layer, "register", None), "__self__", None)
        if isinstance(method, functools.singledispatchmethod) and not hasattr(_below(layer), "register"):
            return method.dispatcher, _instance_of(layer, method)
    return None


def _below(layer: Any) -> object:
    """A decorator copies the attributes of what it wraps, so only the lowest layer that has one owns it."""
    return getattr(layer, "__wrapped__", None)


def _instance_of(bound: Any, method: "functools.singledispatchmethod[Any]") -> object:
    """Return the instance through which a ``singledispatchmethod`` was reached, which has no public name."""
    if bound is method or isinstance(method.func, staticmethod | classmethod):
        return EVERY_INSTANCE
    if type(bound) is FunctionType:  # It is a closure up to Python 3.13, and an object from then on.
        instance = inspect.getclosurevars(bound).nonlocals["obj"]
    else:
        instance = bound._obj
    if instance is None:
        return EVERY_INSTANCE
    return instance


def python_function(target: Any) -> FunctionType:
    """Return the Python function under a target's decorators, or say what to pass instead."""
    function = innermost(target)[0]
    if type(function) is FunctionType:
        return function
    if isinstance(target, type | ModuleType):
        name = target.__name__.rpartition(".")[2]
        own = (key for key, member in vars(target).items() if type(member) is FunctionType and key[0] != "_")
        raise TypeError(
            f"watch() takes functions, not all of {name}. Pass each one, like {name}.{next(own, 'refund')}."
        )
    raise TypeError(
        f"watch() doesn't understand {type(target).__name__} objects. Pass a Python function or method, a mock, "
        "a supported framework's object, or, for a C function, the dotted path by which your code reaches it, "
        "like 'shop.backend.crc32'."
    )


def locate(path: str) -> tuple[Any, str]:
    """Return the object that holds what a dotted path names, and the name of that attribute."""
    where, _, name = path.replace(":", ".").rpartition(".")
    try:
        owner = pkgutil.resolve_name(where)
    except (ValueError, ImportError, AttributeError) as error:
        why = ""
        if where:
            why = f" ({error})"
        raise ValueError(f"Can't find {path!r}{why}. Give a whole dotted path, like 'shop.backend.refund'.") from error
    if not hasattr(owner, name):
        raise ValueError(f"Can't find {path!r}: {where} has no {name!r}.{did_you_mean(name, dir(owner))}")
    return owner, name
