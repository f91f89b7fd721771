"""Copies a value into plain data, so that later changes to it can't rewrite the log."""

from collections.abc import Callable
from itertools import chain
from typing import Any

from .._context.run import DEFAULT_LIMITS, Run
from .._errors import LimitExceededError
from .shapes import as_it_is, by_type, plain_object, reader_for

ATOMS = frozenset({str, int, float, bool, type(None), bytes})

_ONLY_DICTS = {dict}
_WIDEST_FLAT_ROW = 32
_OBJECT_LEVELS = 5
_AROUND_OBJECTS = 0  # In the table of copies, where no id() can be.


def snapshot(
    value: Any,
    run: Run | None = None,
    around_objects: Callable[[Any, Any], Any] | None = None,
) -> Any:
    """Return ``value`` as plain data. One nested too deeply stops ``run`` rather than go unchecked.

    ``around_objects(original, copy)`` gives what to keep for an object of no known kind.
    """
    depth = (DEFAULT_LIMITS if run is None else run._limits).depth
    try:
        return _copy(value, {_AROUND_OBJECTS: around_objects}, depth, _OBJECT_LEVELS)
    except RecursionError:
        if run is not None:
            run._exceed("depth", "levels of nesting in a payload (or past Python's recursion limit)")
        raise LimitExceededError(f"The value is nested more than {depth} levels deep. Flatten it.") from None


def _copy(value: Any, copies: dict[object, Any], levels: int, objects: int) -> Any:
    key = id(value)
    if key in copies:
        return copies[key]
    if objects != _OBJECT_LEVELS and (key, objects) in copies:
        return copies[key, objects]
    if levels < 0:
        raise RecursionError
    copies[key] = "<cycle>"
    kind = type(value)
    try:
        # copy() is atomic, so another thread's change can't break the loop over it.
        if kind is dict:
            copy = value.copy()
            for name, item in copy.items():
                if type(item) not in ATOMS:
                    copy[name] = _copy(item, copies, levels - 1, objects)
        elif kind is list or kind is tuple:
            copy = list(value)
            kinds = set(map(type, copy))
            if kinds == _ONLY_DICTS and levels and (rows := _copy_flat_rows(copy)):
                copy = rows
            elif not kinds <= ATOMS:
                for index, item in enumerate(copy):
                    if type(item) not in ATOMS:
                        copy[index] = _copy(item, copies, levels - 1, objects)
            if kind is tuple:
                copy = tuple(copy)
        elif kind in ATOMS:
            copy = value
        else:
            copy = _copy_object(value, copies, levels, objects)
    except RecursionError:
        raise
    except Exception:
        copy = f"<unreadable {kind.__name__}>"
    if objects == _OBJECT_LEVELS:
        copies[key] = copy
    else:  # It may have been cut short, so it can't stand for the same value nearer the top.
        del copies[key]
        copies[key, objects] = copy
    return copy


def _copy_flat_rows(rows: list[dict[Any, Any]]) -> list[dict[Any, Any]] | None:
    """Copy small dicts of atoms, such as a prompt's messages, with no Python step for each."""
    if max(map(len, rows)) > _WIDEST_FLAT_ROW:  # One wide dict may be there many times.
        return None
    copies = list(map(dict.copy, rows))
    return copies if ATOMS.issuperset(map(type, chain.from_iterable(map(dict.values, copies)))) else None


def _copy_object(value: Any, copies: dict[object, Any], levels: int, objects: int) -> Any:
    kind = type(value)
    is_set = kind is set or kind is frozenset
    read = list if is_set else reader_for(kind)
    if read is as_it_is:
        return value
    if read is plain_object:
        if not objects:
            return by_type(value)
        objects -= 1
    try:
        content = read(value)
    except RecursionError:  # The object's own code is at fault, not the payload's depth.
        return by_type(value)
    if type(content) is dict and read is not plain_object and ATOMS.issuperset(map(type, content.values())):
        return content.copy()
    copies[-id(content)] = content  # Kept alive, or its id could be given to another object.
    copy = _copy(content, copies, levels, objects)
    if is_set:
        return as_set(kind, copy)
    around = copies[_AROUND_OBJECTS]
    return around(value, copy) if around and read is plain_object else copy


def as_set(kind: Any, items: list[Any]) -> Any:
    """Return copied items as a set, or as they are if copying has made them unhashable."""
    try:
        return kind(items)
    except TypeError:
        return items
