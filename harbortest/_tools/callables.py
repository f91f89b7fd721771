"""Chooses how to watch a callable that belongs to no framework.

A count of zero must mean that no call was made. So each target is intercepted however the code reaches it,
or is refused with what to pass instead:

- A Python function has its code swapped, and a mock has its own class's ``__call__`` replaced.
- A callable object is watched through ``__call__``, unless it has other methods that could do its work.
- A C function has neither code nor class to change, so its names are replaced. It is refused if one of the
  user's objects keeps it too.
"""

import inspect
from types import FunctionType, ModuleType
from typing import Any

from .._snapshot.classes import attributes, package_of
from .interceptor import Intercepted
from .references import global_names_of, object_that_keeps
from .targets import innermost, is_mock, python_function
from .watch import Watches, WatchOptions

# How the frameworks that have no module here name the function or method that does a tool's work.
_LIKELY_WORKERS = ("fn", "func", "function", "entrypoint", "forward", "_run", "run", "call", "invoke")


def watch_callable(target: Any, place: tuple[object, str] | None, watches: Watches, options: WatchOptions) -> None:
    """Watch ``target``. If it was given as a dotted path, ``place`` is what has it and its name there."""
    inner = innermost(target)[0]
    if type(inner) is FunctionType:
        _refuse_abstract(inner)
        watches.add_function(target, options)
        return
    if place is not None:
        options = options._replace(name=options.name or place[1])
    if is_mock(inner):
        watches.add_mock(inner, options)
    elif _is_callable_object(inner):
        _refuse_other_methods(inner)
        watches.add_function(inner.__call__, options._replace(name=options.name or type(inner).__name__))
    elif place is not None and callable(target):
        _watch_by_names(target, place, watches, options)
    else:
        python_function(target)  # It raises, and says what to pass.


def _refuse_abstract(function: FunctionType) -> None:
    if getattr(function, "__isabstractmethod__", False):
        raise TypeError(
            f"{function.__qualname__} is abstract, so calls go to the methods that override it. Watch one of those."
        )


def _is_callable_object(target: object) -> bool:
    if isinstance(target, type | ModuleType):
        return False
    if package_of(type(target)) == "harbortest":  # On virtual time, one of the kit's objects stands for time.sleep.
        return False
    return callable(target) and type(innermost(type(target).__call__)[0]) is FunctionType


def _refuse_other_methods(target: object) -> None:
    """Refuse an object that a framework may run without calling it, as LlamaIndex does with ``tool.call()``."""
    names = {*dir(type(target)), *attributes(target, with_private=False)}
    others = [name for name in sorted(names) if not name.startswith("_") and _may_run_code(target, name)]
    if others:
        worker = next((name for name in _LIKELY_WORKERS if name in names), others[0])
        raise TypeError(
            f"A {type(target).__name__} can be run in other ways than by calling it, so its calls could be missed. "
            f"Watch the function or method that does its work, like watch(tool.{worker}, name=...), "
            "or watch(tool.__call__, name=...) if your code always calls it."
        )


def _may_run_code(target: object, name: str) -> bool:
    member = inspect.getattr_static(target, name, None)
    return callable(member) or isinstance(member, classmethod)


def _watch_by_names(target: Any, place: tuple[object, str], watches: Watches, options: WatchOptions) -> None:
    """Replace the name that was given, and those by which the user's modules have imported the same callable."""
    owner, name = place
    watches.add_attribute(owner, name, options)
    original = target
    if type(target) is Intercepted:  # It is watched already.
        original = target.__wrapped__
    if variable := object_that_keeps(original, owner):
        raise TypeError(
            f"Can't watch {name}: it has no Python code, and calls through {variable}, which keeps it too, would be "
            "missed. Write a Python function that calls it, use that in its place, and watch that function."
        )
    for module, alias in global_names_of(original):
        watches.add_attribute(module, alias, options, shares_name=True)
