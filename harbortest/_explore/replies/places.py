"""Reads and replaces the values inside any object, without running its code or changing it.

A *place* is the way to a value: ``("json", "ids", 0)`` in ``{"json": {"ids": [7]}}``. It goes through dicts, lists,
tuples and the attributes of objects, which takes in dataclasses, models and cookie jars.
"""

import copy
import dataclasses
import enum
from collections import defaultdict
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any, TypeAlias
from uuid import UUID

from ..._identity import Identity

Place: TypeAlias = tuple[Any, ...]

_DEEPEST = 40
_MOST_OBJECTS_DEEP = 4  # Further in, an input's attributes lead to clients and connections, and not to its data.
_WHOLE = (str, bytes, int, float, UUID, enum.Enum, Identity, ModuleType)


class Attribute(str):
    """A step of a place that names an object's attribute, and not a key."""


def parts_of(value: Any) -> dict[Any, Any] | None:
    """Return what a value directly holds, by the step to each part, or ``None`` if it is a leaf."""
    if isinstance(value, dict):
        return dict(dict.items(value))
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if isinstance(value, _WHOLE) or callable(value):
        return None
    if hasattr(value, "__dict__"):
        return {Attribute(name): part for name, part in vars(value).items()}
    if dataclasses.is_dataclass(value):  # It has slots.
        return {Attribute(field.name): getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return None


def leaves(value: Any) -> Iterator[tuple[Place, Any]]:
    """Yield each value that holds no others, with its place, in order."""
    return _leaves(value, (), ())


def _leaves(value: Any, place: Place, holders: tuple[int, ...]) -> Iterator[tuple[Place, Any]]:
    parts = parts_of(value)
    if parts is None:
        yield place, value
        return
    objects_deep = sum(isinstance(step, Attribute) for step in place)
    if id(value) in holders or len(place) >= _DEEPEST or objects_deep > _MOST_OBJECTS_DEEP:
        return
    for step, part in parts.items():
        yield from _leaves(part, (*place, step), (*holders, id(value)))


def value_at(value: Any, place: Place) -> Any:
    """Return the value at a place, or ``None`` if there is no such place."""
    for step in place:
        value = (parts_of(value) or {}).get(step)
    return value


def replaced(value: Any, new_values: Mapping[Place, Any]) -> Any:
    """Return a copy with new values at some of its places. Only what holds those places is copied."""
    if () in new_values:
        return new_values[()]
    if not new_values:
        return value
    by_step: defaultdict[Any, dict[Place, Any]] = defaultdict(dict)
    for place, new_value in new_values.items():
        by_step[place[0]][place[1:]] = new_value
    parts = parts_of(value) or {}
    new_parts = {step: replaced(parts.get(step), inner) for step, inner in by_step.items()}
    if isinstance(value, tuple):
        return tuple.__new__(type(value), (parts | new_parts).values())
    duplicate = copy.copy(value)
    for step, part in new_parts.items():
        if isinstance(value, dict | list):
            duplicate[step] = part
        else:
            object.__setattr__(duplicate, str(step), part)  # It may be frozen.
    return duplicate


def without_positions(place: Place) -> Place:
    """Return a place with its list positions left out, so that it stands for that field of every item."""
    return tuple(step for step in place if type(step) is not int)


def describe_place(place: Place) -> str:
    """Return a place as ``items[0].title``."""
    steps = [f"[{step}]" if type(step) is int else f".{step}" for step in place]
    return "".join(steps).removeprefix(".")
