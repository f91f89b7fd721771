"""Chooses how the objects of each class are read."""

import copy
import dataclasses
import datetime
import enum
import functools
import io
import numbers
import pathlib
import tempfile
import types
import uuid
from collections import UserList, UserString, deque
from collections.abc import AsyncIterator, Awaitable, Iterable, Iterator, Mapping, MappingView, Set
from typing import Any, NamedTuple

from .._identity import Identity
from .classes import NOT_DATA, attributes, by_key, class_names, has_method, has_private_data, is_connection, is_users
from .libraries import PROXIES, QUEUES, READERS, Reader, pending
from .rereadable import Rereadable
from .values import Opaque, Secret, Text, Unread

OBJECT_LEVELS = 30
"""How many objects deep a snapshot reads. Past that, a graph of objects is seldom still the data."""
_LEVELS_OF_A_LIBRARY_OBJECT = 6  # These lead away from data much sooner, so only five are followed.
_LARGEST_FILE = 64 * 2**20

IMMUTABLE = (
    Identity, enum.Enum, numbers.Number, uuid.UUID, pathlib.PurePath, range,
    datetime.date, datetime.time, datetime.timedelta, datetime.tzinfo,
)  # fmt: skip
FUNCTIONS = (types.FunctionType, types.MethodType, functools.partial)
_CODE = (
    *FUNCTIONS, type, types.ModuleType, types.BuiltinFunctionType, types.GenericAlias, types.UnionType,
    types.EllipsisType, slice,
)  # fmt: skip
_LOCAL_FILES = (io.BufferedRandom, io.BufferedReader, io.FileIO, io.TextIOWrapper, tempfile.SpooledTemporaryFile)
"""These are read in a call too. A file of any other class may have to be fetched."""
_SAMPLES: tuple[Iterable[Any], ...] = ([], (), "", "é", set(), {}, {}.values(), {}.items(), reversed([]))
_COPYABLE_ITERATORS = frozenset(type(iter(sample)) for sample in _SAMPLES)
"""Iterators over what is already in memory. A copy of one is read, which leaves it as it was."""


class Reading(NamedTuple):
    """How to record the objects of one class."""

    read: Reader
    is_typed: bool = True
    """False if ``==`` takes such an object for the plain value that it is read as."""
    levels: int = 0
    """How many of :data:`OBJECT_LEVELS` it uses up."""
    is_library: bool = False
    """Whether the reader rests on a library's insides, so that an error in it is the kit's fault."""
    reads_private: bool | None = None
    """If the reader gives the object's attributes: whether the private ones are among them."""


class _Empty:
    """An object that is no larger than this has no room for data beside its attributes."""


def as_it_is(value: object) -> object:
    """Keep an immutable value."""
    return value


def _opaque(value: object) -> Opaque:
    return Opaque(type(value))


def _unread(remedy: str) -> Reading:
    return Reading(lambda value: Unread(type(value), remedy))


def _exception(error: BaseException) -> dict[str, Any]:
    try:
        message = str(error)
    except Exception:
        message = "<unprintable>"
    found = {**attributes(error, has_private_data(type(error))), "type": type(error).__name__, "message": message}
    if isinstance(error, BaseExceptionGroup):
        found["exceptions"] = list(error.exceptions)
    elif any(not isinstance(argument, str | int) or str(argument) not in message for argument in error.args):
        found["args"] = list(error.args)
    if notes := vars(error).get("__notes__"):
        found["notes"] = notes
    if error.__cause__ is not None:
        found["cause"] = error.__cause__
    return found


def _rereadable(stream: Any) -> object:
    items = stream._self_read.contents()
    source = stream.__wrapped__
    if is_users(type(source)):
        fields = attributes(source, with_private=False)
    else:
        fields = {}
    if fields:
        return {**fields, "items": items}
    return items


def _iterator(iterator: Any) -> object:
    if isinstance(iterator, types.GeneratorType) and iterator.gi_frame is None:
        return []
    if isinstance(iterator, AsyncIterator):
        return Unread(type(iterator), "Other code holds it too, or the run has no loop. Return a list instead.")
    return Unread(type(iterator), "Reading it would use it up for the code that still holds it. Return a list instead.")


def _file(file: Any) -> object:
    """Read a file from its start, and leave it where it was."""
    if not file.closed and file.seekable() and file.readable():
        place = file.tell()
        file.seek(0)
        try:
            content = file.read(_LARGEST_FILE + 1)
        finally:
            file.seek(place)
        if len(content) <= _LARGEST_FILE:
            return content
    return Unread(type(file), "It is closed, too large, or can be read only once. Return its contents instead.")


def _passed_file(file: Any) -> object:
    content = _file(file)
    if isinstance(content, Unread):
        return content
    return {"content": content}


def _mapping(mapping: Any) -> dict[Any, Any]:
    if has_method(type(mapping), "multi_items"):
        return by_key(mapping.multi_items())
    return by_key(mapping.items())


def _named_tuple(row: Any) -> dict[str, Any]:
    return dict(zip(row._fields, tuple.__iter__(row), strict=True))


def _any_object(value: object) -> object:
    """Record an object of no known kind: its attributes, or failing those the text that it defines."""
    cls = type(value)
    if found := attributes(value, has_private_data(cls)):
        return found
    if cls.__str__ is not object.__str__:
        return str(value)
    if is_users(cls):
        return {}
    is_sentinel = cls.__basicsize__ <= _Empty.__basicsize__ and not attributes(value, with_private=True)
    if is_sentinel or callable(value):
        return Opaque(cls)
    return Unread(cls, "harbortest doesn't know where it keeps its data. Return that data as text, a dict or a list.")


def _declared_fields(names: list[str]) -> Reader:
    def read(record: object) -> dict[str, Any]:
        held = attributes(record, with_private=True)
        return {name: held[name] for name in names if name in held}

    return read


_PLAIN_VALUES: list[tuple[Any, Reader]] = [
    (str, str.__str__),
    (int, int.__int__),
    (float, float.__float__),
    (bytes | bytearray | memoryview, lambda value: bytes(memoryview(value))),
    (dict, lambda value: dict(dict.items(value))),
    (Mapping, _mapping),
    (tuple, tuple),
    (list | UserList, list),
    (UserString, str),
    (frozenset, frozenset),
    (MappingView, list),
    (Set, set),
]
_OTHER_VALUES: list[tuple[Any, Reader]] = [
    (IMMUTABLE, as_it_is),
    (BaseException, _exception),
    (deque, lambda items: list(items.copy() if type(items) is deque else items)),  # With no GIL, only copy is atomic.
    (io.StringIO | io.BytesIO, lambda buffer: buffer.getvalue()),
    (_CODE, _opaque),
]


@functools.lru_cache(maxsize=1024)  # Every mock has a class of its own.
def reading_for(cls: type, is_output: bool) -> Reading:
    """Choose how to record the objects of a class, in a run's output or elsewhere."""
    for name in class_names(cls):
        if name in NOT_DATA or (name in QUEUES and not is_output):
            return Reading(_opaque)
        if read := READERS.get(name) or QUEUES.get(name):
            reads_private = True if name == "pydantic.BaseModel" else None
            return Reading(read, is_typed=name not in PROXIES, is_library=True, reads_private=reads_private)
    return _reading_of_value(cls) or _reading_of_stream(cls, is_output) or _reading_of_object(cls, is_output)


def is_opaque(cls: type) -> bool:
    """Tell whether the objects of a class, such as clients and functions, are recorded by their type alone."""
    return reading_for(cls, False).read is _opaque


def _reading_of_value(cls: type) -> Reading | None:
    if issubclass(cls, Secret | Text):  # It has been read already.
        return Reading(as_it_is, is_typed=False)
    if issubclass(cls, enum.Enum):
        return Reading(as_it_is)
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return Reading(_named_tuple)
    for kinds, read in _PLAIN_VALUES:
        if issubclass(cls, kinds):
            return Reading(read, is_typed=any("__eq__" in vars(base) and is_users(base) for base in cls.__mro__))
    return next((Reading(read) for kinds, read in _OTHER_VALUES if issubclass(cls, kinds)), None)


def _reading_of_stream(cls: type, is_output: bool) -> Reading | None:
    if issubclass(cls, Rereadable):
        return Reading(_rereadable)
    if cls in _COPYABLE_ITERATORS:
        return Reading(lambda iterator: list(copy.copy(iterator)))
    if is_output and has_method(cls, "seek") and has_method(cls, "seekable"):
        return Reading(_file)
    if cls in _LOCAL_FILES:
        return Reading(_passed_file)
    if issubclass(cls, Iterator | AsyncIterator) and (is_output or not _is_record(cls)):
        return Reading(_iterator)
    return None


def _is_record(cls: type) -> bool:
    return dataclasses.is_dataclass(cls) or hasattr(cls, "__attrs_attrs__")


def _levels_used_by(cls: type) -> int:
    if _is_record(cls):
        return 0  # A dataclass is data however deep it lies.
    if is_users(cls):
        return 1
    return _LEVELS_OF_A_LIBRARY_OBJECT


def _reading_of_object(cls: type, is_output: bool) -> Reading:
    is_record = _is_record(cls)
    if not is_record and is_connection(cls, is_output):
        return Reading(_opaque)
    if issubclass(cls, Awaitable) and (is_output or not is_record):
        return Reading(pending)
    if has_private_data(cls):
        return Reading(_any_object, levels=_levels_used_by(cls), reads_private=True)
    if is_record:
        if dataclasses.is_dataclass(cls):
            fields = dataclasses.fields(cls)
        else:
            fields = cls.__attrs_attrs__  # type: ignore[attr-defined]
        return Reading(_declared_fields([field.name for field in fields]), reads_private=False)
    if has_method(cls, "close", "aclose", "put_nowait", "__aiter__"):
        return _unread("harbortest can't read it without using it up. Return its contents instead.")
    return Reading(_any_object, levels=_LEVELS_OF_A_LIBRARY_OBJECT, reads_private=False)
