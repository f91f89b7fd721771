"""Copies a value into plain data, so that later changes to it can't rewrite the log.

Dicts, lists and tuples are copied as they are. Any other object is first turned into such data by the reader for its
class (``readers.py``), and its copy remembers that class, so that a pattern can compare it as ``==`` would.

Two limits bound the walk. ``levels`` counts all nesting: a payload that is too deep stops its run, rather than go
unchecked. ``objects`` counts only objects, whose graphs soon lead away from data: there the rest is marked as unread.
"""

import weakref
from itertools import chain
from typing import Any, NoReturn

from .._context.run import DEFAULT_LIMITS, RunState
from .._errors import LimitExceededError
from .classes import attributes, is_users, package_of
from .getters import unread_getters
from .readers import FUNCTIONS, OBJECT_LEVELS, Reading, as_it_is, reading_for
from .values import CANARY_PREFIX, CONTAINERS, MASK, Fields, Items, Secret, Text, Typed, Unread

ATOMS = frozenset({str, int, float, bool, type(None), bytes})

_CYCLE = ("<cycle>", None, OBJECT_LEVELS)
_WIDEST_FLAT_ROW = 32
_TYPED: dict[type, type] = {dict: Fields, list: Items, str: Text}


def snapshot(value: Any, run: RunState | None = None) -> Any:
    """Return ``value`` as plain data. One nested too deeply stops ``run`` rather than go unchecked."""
    if type(value) in ATOMS:
        return value
    return Copier().copy_fields({"": value}, run)[""]


def snapshot_fields(fields: dict[str, Any], run: RunState | None) -> dict[str, Any]:
    """Snapshot, in place, the values of a dict that nobody else holds, and return it."""
    return Copier().copy_fields(fields, run)


def snapshot_output(output: Any, run: RunState) -> Any:
    """Snapshot a run's output, of which more is read: files and queues."""
    if issubclass(type(output), FUNCTIONS):  # Inside an output, a function is only a callback.
        return Unread(type(output), "The answer is still to be made. Call it in the run, and return its result.")
    if type(output) in ATOMS:
        return output
    return _OutputCopier().copy_fields({"": output}, run)[""]


def without_marks(data: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of a snapshot that has only plain data, for code that is not the kit's."""
    return _PlainCopier().copy_fields(dict(data), None)


class Copier:
    """Makes one snapshot. A value that is referred to many times is copied once."""

    is_output = False

    def __init__(self) -> None:
        # By a value's id: its copy; the value, kept so that no other object gets that id; and the most
        # levels of objects for which the copy will do.
        self._copies: dict[int, tuple[Any, Any, int]] = {}
        self._cuts = 0
        """How often an object has been left unread for its depth. If it grows during a copy, that copy is partial."""

    def copy_fields(self, fields: dict[str, Any], run: RunState | None) -> dict[str, Any]:
        """Replace the values of ``fields`` with their copies."""
        depth = DEFAULT_LIMITS.depth
        if run is not None:
            depth = run.limits.depth
        try:
            for name, item in fields.items():
                if type(item) not in ATOMS:
                    fields[name] = self._copy(item, depth, OBJECT_LEVELS)
        except RecursionError:
            _refuse_depth(depth, run)
        return fields

    def _copy(self, value: Any, levels: int, objects: int) -> Any:
        if known := self._copies.get(id(value)):
            copy, _, enough_for = known
            if enough_for >= objects:
                if enough_for < OBJECT_LEVELS:
                    self._cuts += 1  # Whatever holds a partial copy is partial too.
                return copy
        if levels <= 0:
            raise RecursionError
        self._copies[id(value)] = _CYCLE  # This is what the value finds if it holds itself.
        kind = type(value)
        cuts = self._cuts
        try:
            if kind is dict or kind is list or kind is tuple:
                copy = self._copy_container(value, levels, objects)
            else:
                copy = self._copy_object(value, levels, objects)
        except RecursionError:
            raise
        except Exception as error:
            copy = _unreadable(kind, error, is_library=False)
        if cuts == self._cuts:
            self._copies[id(value)] = copy, value, OBJECT_LEVELS
        else:  # A partial copy can't stand for the same value nearer the top.
            self._copies[id(value)] = copy, value, objects
        return copy

    def _copy_container(self, container: Any, levels: int, objects: int) -> Any:
        # Each is copied in one step first, so that another thread's change can't break the loop over it.
        kind = type(container)
        if kind is dict:
            fields = container.copy()
            for name, item in fields.items():
                if type(item) not in ATOMS:
                    fields[name] = self._copy(item, levels - 1, objects)
            return fields
        items = [*container]
        if not ATOMS.issuperset(map(type, items)):
            if levels > 1 and type(items[0]) is dict and (rows := copy_flat_rows(items)):
                items = rows
            else:
                for index, item in enumerate(items):
                    if type(item) not in ATOMS:
                        items[index] = self._copy(item, levels - 1, objects)
        if kind is list:
            return items
        return as_collection(kind, items)

    def _copy_object(self, value: Any, levels: int, objects: int) -> Any:
        cls: type = type(value)
        reading = reading_for(cls, self.is_output)
        content: Any
        if reading.levels > objects:
            self._cuts += 1
            content = Unread(cls, "It lies too many objects deep. Return a flatter value.")
        else:
            try:
                content = self._read(value, reading)
            except Exception as error:  # A RecursionError here is the object's fault, not the payload's depth.
                content = _unreadable(cls, error, reading.is_library)
        kind = type(content)
        if kind in (dict, list, tuple, set, frozenset):
            copy = self._copy_container(content, levels, objects - reading.levels)
        elif kind in ATOMS or reading.read is as_it_is or issubclass(kind, Text | Secret):
            copy = content
        else:  # It only stands for another object.
            return self._copy(content, levels, objects)
        is_typed = reading.is_typed or type(copy) is not kind  # A set of objects has become a list.
        if is_typed:
            return self._typed(copy, value)
        return copy

    def _read(self, value: Any, reading: Reading) -> Any:
        return reading.read(value)

    def _typed(self, copy: Any, value: object) -> Any:
        if type(copy) in _TYPED:
            copy = _TYPED[type(copy)](copy)
        if isinstance(copy, Typed):
            copy.kind = type(value)
            self._link(copy, value)
        return copy

    def _link(self, copy: Typed, value: object) -> None:
        try:
            copy.original = weakref.ref(value)
        except TypeError:
            copy.address = id(value)


class _PlainCopier(Copier):
    def _read(self, value: Any, reading: Reading) -> Any:
        if isinstance(value, Secret):
            return MASK
        if isinstance(value, Text):
            return str.__str__(value)
        return reading.read(value)


class _OutputCopier(Copier):
    is_output = True

    def __init__(self) -> None:
        super().__init__()
        self._with_canary: dict[int, tuple[bool, object]] = {}
        """By id, since many objects may look into one large table. The value is kept so that it keeps its id."""

    def _holds_canary(self, value: object) -> bool:
        if id(value) not in self._with_canary:
            self._with_canary[id(value)] = _has_canary(snapshot(value), set()), value
        return self._with_canary[id(value)][0]

    def _read(self, value: Any, reading: Reading) -> Any:
        content = reading.read(value)
        if not is_users(type(value)) or reading.read is as_it_is or isinstance(content, Typed):
            return content
        if reading.is_typed and type(content) is dict:
            return {**content, **unread_getters(value, content, self._holds_canary)}
        # A subclass of str, list or dict may have attributes too.
        if reading.is_library:
            fields = {}
        else:
            fields = attributes(value, with_private=True)
        if any(item is not value for item in fields.values()):
            return {**fields, "value": content}
        return content


def _has_canary(copy: Any, seen: set[int]) -> bool:
    if isinstance(copy, str):
        return CANARY_PREFIX in copy
    if isinstance(copy, bytes):
        return CANARY_PREFIX.encode() in copy
    if type(copy) not in CONTAINERS or id(copy) in seen:
        return False
    seen.add(id(copy))
    items = list(copy)
    if isinstance(copy, dict):
        items += copy.values()
    return any(_has_canary(item, seen) for item in items)


def _unreadable(kind: type, error: Exception, is_library: bool) -> Unread:
    if is_library and isinstance(error, AttributeError | KeyError | TypeError):
        lack = (
            f"it has no {error.name}" if isinstance(error, AttributeError) else f"a {type(error).__name__} came of it"
        )
        remedy = (
            f"harbortest can't read it in this version of {package_of(kind)}: {lack}. Please report that. "
            "Until then, pass plain data in its place, or leave its events out with ignore=."
        )
        return Unread(kind, remedy, is_kits_fault=True)
    return Unread(kind, f"Reading it raised {type(error).__name__}. Return its data as text, a dict or a list.")


def _refuse_depth(depth: int, run: RunState | None) -> NoReturn:
    if run is not None:
        run.exceed("depth", "levels of nesting in a payload (or past Python's recursion limit)")
    raise LimitExceededError(f"The value is nested more than {depth} levels deep. Flatten it.") from None


def copy_flat_rows(items: list[Any]) -> list[dict[Any, Any]] | None:
    """Copy a list of small dicts of atoms, such as a prompt's messages, with no Python step for each."""
    # One wide dict may be there many times, and is better copied once.
    if set(map(type, items)) != {dict} or max(map(len, items)) > _WIDEST_FLAT_ROW:
        return None
    rows = list(map(dict.copy, items))
    if ATOMS.issuperset(map(type, chain.from_iterable(map(dict.values, rows)))):
        return rows
    return None


def as_collection(kind: Any, items: list[Any]) -> Any:
    """Return copied items as a tuple or a set, or as they are if copying has made them unhashable."""
    try:
        return kind(items)
    except TypeError:
        return items
