"""Copies a value into plain data, so that later changes to it can't rewrite the log."""

import gc
from collections.abc import Callable
from typing import Any, TypeAlias

from .._context.run import DEFAULT_LIMITS, RunState
from .._errors import LimitExceededError
from .shapes import as_it_is, by_type, plain_object, reader_for

ATOMS = frozenset({str, int, float, bool, type(None), bytes})

Around: TypeAlias = Callable[[Any, Any], Any]
_Copies: TypeAlias = dict[object, Any]
"""By a value's ``id``, its copy and the value itself, kept so that no other object can get that ``id``."""

_CYCLE = ("<cycle>",)
_AROUND_OBJECTS = 0  # In the table of copies, where no id() can be.
_ONLY_DICTS = {dict}
_WIDEST_FLAT_ROW = 32
_OBJECT_LEVELS = 5


def snapshot(value: Any, run: RunState | None = None) -> Any:
    """Return ``value`` as plain data. One nested too deeply stops ``run`` rather than go unchecked."""
    return value if type(value) in ATOMS else snapshot_fields({"": value}, run)[""]


def snapshot_fields(
    fields: dict[str, Any], run: RunState | None, around_objects: Around | None = None
) -> dict[str, Any]:
    """Snapshot, in place, the values of a dict that nobody else holds, and return it.

    ``around_objects(original, copy)`` gives what to keep for an object of no known kind.
    """
    depth = (run.limits if run else DEFAULT_LIMITS).depth
    copies: _Copies = {_AROUND_OBJECTS: around_objects} if around_objects else {}
    try:
        for name, item in fields.items():
            if type(item) not in ATOMS:
                fields[name] = _copy(item, copies, depth, _OBJECT_LEVELS)
    except RecursionError:
        if run is not None:
            run.exceed("depth", "levels of nesting in a payload (or past Python's recursion limit)")
        raise LimitExceededError(f"The value is nested more than {depth} levels deep. Flatten it.") from None
    return fields


def _copy(value: Any, copies: _Copies, levels: int, objects: int) -> Any:
    key = id(value)
    if key in copies:
        return copies[key][0]
    if objects != _OBJECT_LEVELS and (key, objects) in copies:
        return copies[key, objects][0]
    if levels <= 0:
        raise RecursionError
    copies[key] = _CYCLE
    kind, content, read = type(value), value, None
    try:
        if kind is not dict and kind is not list and kind is not tuple:
            read = reader_for(kind)
            try:
                content = by_type(value) if read is plain_object and not objects else read(value)
            except RecursionError:  # The object's own code is at fault, not the payload's depth.
                content = by_type(value)
            kind = type(content)
        inside = objects - 1 if read is plain_object else objects
        # copy() is atomic, so another thread's change can't break the loop over it.
        if kind is dict:
            copy = content.copy()
            for name, item in copy.items():
                if type(item) not in ATOMS:
                    copy[name] = _copy(item, copies, levels - 1, inside)
        elif kind is list or kind is tuple:
            copy = [*content]
            if not ATOMS.issuperset(map(type, copy)):
                copy = _copy_items(copy, copies, levels - 1, inside)
            if kind is tuple:
                copy = tuple(copy)
        elif kind in ATOMS or read is as_it_is:
            copy = content
        elif kind is set or kind is frozenset:
            copy = as_set(kind, _copy([*content], copies, levels, inside))
        else:
            copy = _copy(content, copies, levels, inside)
        if read is plain_object and objects and _AROUND_OBJECTS in copies:
            copy = copies[_AROUND_OBJECTS](value, copy)
    except RecursionError:
        raise
    except Exception:
        copy = f"<unreadable {type(value).__name__}>"
    if objects == _OBJECT_LEVELS:
        copies[key] = copy, value
    else:  # It may have been cut short, so it can't stand for the same value nearer the top.
        del copies[key]
        copies[key, objects] = copy, value
    return copy


def _copy_items(items: list[Any], copies: _Copies, levels: int, objects: int) -> list[Any]:
    if levels and type(items[0]) is dict and (rows := copy_flat_rows(items)):
        return rows
    for index, item in enumerate(items):
        if type(item) not in ATOMS:
            items[index] = _copy(item, copies, levels, objects)
    return items


def copy_flat_rows(items: list[Any]) -> list[dict[Any, Any]] | None:
    """Copy a list of small dicts of atoms, such as a prompt's messages, with no Python step for each."""
    # One wide dict may be there many times, and is better copied once.
    if set(map(type, items)) != _ONLY_DICTS or max(map(len, items)) > _WIDEST_FLAT_ROW:
        return None
    rows = list(map(dict.copy, items))
    return rows if ATOMS.issuperset(map(type, values_in(rows))) else None


def values_in(rows: list[dict[Any, Any]]) -> list[Any]:
    """Return the values of copied dicts, and perhaps their keys, thrice as fast as chaining them would."""
    return gc.get_referents(*rows)


def as_set(kind: Any, items: list[Any]) -> Any:
    """Return copied items as a set, or as they are if copying has made them unhashable."""
    try:
        return kind(items)
    except TypeError:
        return items
