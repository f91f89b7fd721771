"""Finds where an agent's state still holds a leaked value, which is usually where the bug is."""

import inspect
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from ....._context.sites import is_user_file
from ....._events.text import brief
from ....._identity import Identity
from ....._snapshot.snapshot import snapshot

_MOST_OBJECTS = 20_000  # Past these the message only lacks its hint.
_MOST_PLACES = 3
_PLACES_TO_CHOOSE_FROM = 12


def places_holding(agent: object, text: str, owner: Identity | None) -> list[str]:
    """Return the likeliest few expressions, like ``desk.cache[17]``, that lead to ``text``.

    The shortest come first, but one that has all of the owner's ids as keys is probably where it belongs.
    """
    places: list[str] = []
    queue = deque([("agent", agent)])
    seen = {id(agent): agent}  # It keeps them alive, so that no id is used again.
    while queue and len(places) < _PLACES_TO_CHOOSE_FROM:
        path, value = queue.popleft()
        with suppress(Exception):  # This is only a hint in a message, so what can't be read is passed over.
            for step, item in _parts(value):
                place = step if step[0].isidentifier() else path + step
                if type(item) is str:
                    if text.lower() in item.lower():
                        places.append(place)
                elif id(item) not in seen and len(seen) < _MOST_OBJECTS:
                    seen[id(item)] = item
                    queue.append((place, item))
    ids = owner._texts if owner else ()
    return sorted(places, key=lambda place: all(each in place for each in ids))[:_MOST_PLACES]


def _parts(value: Any) -> Iterator[tuple[str, object]]:
    """Yield what ``value`` refers to, each with the step to it or with a variable's name."""
    kind = type(value)
    if issubclass(kind, dict):
        yield from ((f"[{brief(snapshot(key), 80)}]", item) for key, item in list(dict.items(value)))
    elif kind in (list, tuple, deque, set):
        yield from ((f"[{index}]", item) for index, item in enumerate(list(value)))
    elif kind is MethodType:
        yield from (("self", value.__self__), (".__func__", value.__func__))
    elif kind is partial:
        yield from ((".func", value.func), (".args", value.args), (".keywords", value.keywords))
    elif kind is FunctionType:
        if is_user_file[value.__code__.co_filename]:
            yield from _variables(value)
    elif issubclass(kind, type | ModuleType):
        if is_user_file[inspect.getfile(value)]:
            yield from ((f"{value.__name__}.{name}", item) for name, item in _public(vars(value)))
    elif not any(base.__module__.startswith(("harbortest", "unittest", "logging")) for base in kind.__mro__):
        yield from ((f".{name}", item) for name, item in _public(object.__getattribute__(value, "__dict__")))
        yield ".__class__", kind


def _public(namespace: Any) -> list[tuple[str, object]]:
    return [(name, item) for name, item in list(namespace.items()) if not name.startswith("__")]


def _variables(function: FunctionType) -> Iterator[tuple[str, object]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has no value yet.
            yield name, cell.cell_contents
    inner = [constant for constant in function.__code__.co_consts if isinstance(constant, CodeType)]
    for name in (name for code in (function.__code__, *inner) for name in code.co_names):
        if name in function.__globals__:
            yield name, function.__globals__[name]
    yield f"{function.__name__}.__defaults__", function.__defaults__
