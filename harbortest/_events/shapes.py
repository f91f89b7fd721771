"""What each kind of object is worth recording, read without running the object's own code.

Libraries are recognised by name, so none of them is imported here.
"""

import dataclasses
import datetime
import enum
import functools
import io
import keyword
import numbers
import pathlib
import types
import uuid
from collections import UserList, UserString, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping, MappingView, Set
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar

from .._identity import Identity
from .._trampoline import define
from .http_messages import read_request, read_response

T = TypeVar("T")
Reader: TypeAlias = Callable[[Any], Any]
"""Gives what an object holds. The result is snapshotted in turn."""

_IMMUTABLE = (
    Identity, enum.Enum, numbers.Number, uuid.UUID, pathlib.PurePath, range,
    datetime.date, datetime.time, datetime.timedelta, datetime.tzinfo,
)  # fmt: skip
_NOT_DATA = (
    type, types.ModuleType, types.FunctionType, types.MethodType, types.BuiltinFunctionType,
    Iterator, AsyncIterator, Awaitable,
)  # fmt: skip
_RESOURCE_METHODS = ("close", "aclose", "acquire", "shutdown", "put_nowait")
_RESOURCE_NAMES = ("Client", "Connection", "Pool")
_LARGEST_NUMERIC_ARRAY = 100_000

# These reach state that all callers share, so reading them would report leaks that aren't.
_FRAMEWORK_CONTEXTS = {
    "agents.RunContextWrapper",
    "langchain_core.BaseCallbackManager",
    "langchain_core.BaseRunManager",
    "langgraph.Runtime",
    "langgraph.ToolRuntime",
    "mcp.Context",
    "pydantic_ai.RunContext",
}
_MACHINERY = {
    *_FRAMEWORK_CONTEXTS,
    "_contextvars.Context",
    "celery.Task",
    "harbortest.ToolCatalog",
    "logging.Logger",
    "logging.LoggerAdapter",
    "threading.Thread",
    "unittest.NonCallableMock",
    "unittest.TestCase",
}


def per_class(function: Callable[[Any], T]) -> Callable[[Any], T]:
    """Remember an answer for the latest classes only, since every mock has a class of its own."""
    return functools.lru_cache(maxsize=1024)(function)


def by_type(value: object) -> str:
    """Record an object by its type alone."""
    return f"<{type(value).__name__}>"


def as_it_is(value: object) -> object:
    """Keep an immutable value."""
    return value


def attributes(value: object) -> dict[str, Any]:
    """Return an object's public instance attributes, from its dict and its slots."""
    found: dict[str, Any] = {}
    with suppress(AttributeError):
        found = object.__getattribute__(value, "__dict__").copy()
    for name, slot in _slots(type(value)):
        with suppress(AttributeError):
            found[name] = slot.__get__(value)
    return {name: item for name, item in found.items() if name[:1] != "_"}


def plain_object(value: object) -> object:
    """Record any other object: its public attributes, or failing those the text that it defines."""
    has_text = type(value).__str__ is not object.__str__
    return attributes(value) or (str(value) if has_text else by_type(value))


@per_class
def _slots(cls: type) -> list[tuple[str, Any]]:
    members = (item for base in cls.__mro__ if "__slots__" in vars(base) for item in vars(base).items())
    return [(name, slot) for name, slot in members if isinstance(slot, types.MemberDescriptorType)]


def _fields(cls: Any, names: Iterable[str]) -> Reader:
    """Return a reader of the fields that are set. Written out field by field, it is thrice as fast as a loop."""
    has_hooks = hasattr(cls, "__getattr__") or cls.__getattribute__ is not object.__getattribute__
    lines = ["def make(value):", " found = {}"]
    for name in names:
        is_plain = not has_hooks and name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
        field = f"value.{name}" if is_plain else f"object.__getattribute__(value, {name!r})"
        lines += [f" try: found[{name!r}] = {field}", " except AttributeError: pass"]
    read: Reader = define("\n".join([*lines, " return found"]))
    return read


def _exception(error: BaseException) -> dict[str, Any]:
    try:
        message = str(error)
    except Exception:
        message = "<unprintable>"
    found = {**attributes(error), "type": type(error).__name__, "message": message}
    if isinstance(error, BaseExceptionGroup):
        found["exceptions"] = list(error.exceptions)
    elif any(not isinstance(argument, str | int) for argument in error.args):
        found["args"] = list(error.args)
    if error.__cause__ is not None:
        found["cause"] = error.__cause__
    return found


def _pydantic(model: Any) -> object:
    extra = getattr(model, "__pydantic_extra__", None)
    return {**model.__dict__, **extra} if extra else model.__dict__


def _array(array: Any) -> object:
    if array.dtype.kind in "biufc" and array.size > _LARGEST_NUMERIC_ARRAY:
        return f"<{array.dtype} array of shape {array.shape}>"
    return array.tolist()


def _django_row(row: Any) -> dict[str, Any]:
    return {**attributes(row), **row._state.fields_cache, **vars(row).get("_prefetched_objects_cache", {})}


def _django_rows(rows: Any) -> object:
    return by_type(rows) if rows._result_cache is None else rows._result_cache


def _django_lazy_object(lazy: Any) -> object:
    wrapped = object.__getattribute__(lazy, "_wrapped")
    return by_type(lazy) if type(wrapped) is object else wrapped


def _django_lazy_text(lazy: Any) -> object:
    """Give what the text is made from, since making it could run a query."""
    held = vars(lazy)
    parts = [*held.get("_args", held.get("_proxy____args")), *held.get("_kw", held.get("_proxy____kw")).values()]
    return parts[0] if len(parts) == 1 else parts


_READERS: dict[str, Reader] = {
    "aiohttp.ClientResponse": read_response,
    "array.array": lambda array: array.tolist(),
    "celery.EagerResult": lambda result: {"state": result._state, "result": result._result},
    "django.FieldFile": lambda file: file.name,
    "django.HttpRequest": read_request,
    "django.HttpResponseBase": read_response,
    "django.LazyObject": _django_lazy_object,
    "django.Model": _django_row,
    "django.Promise": _django_lazy_text,
    "django.QuerySet": _django_rows,
    "django.RawQuerySet": _django_rows,
    "email.Message": lambda mail: {"headers": mail._headers, "body": mail._payload},
    "harbortest.Event": lambda event: {"type": event.type, "identity": event.identity, "payload": event._data},
    "harbortest.Run": lambda run: {"identity": run.identity, "run_id": run.run_id},
    "httpx.Request": read_request,
    "httpx.Response": read_response,
    "httpx2.Request": read_request,
    "httpx2.Response": read_response,
    "numpy.generic": _array,
    "numpy.ndarray": _array,
    "pandas.DataFrame": lambda frame: frame.to_dict("list"),
    "pandas.Series": lambda series: series.tolist(),
    "pydantic.BaseModel": _pydantic,
    "requests.PreparedRequest": read_request,
    "requests.Response": read_response,
    "sqlalchemy.Row": lambda row: row._asdict(),
    "sqlite3.Row": dict,
    "starlette.Response": read_response,
    "urllib3.HTTPResponse": read_response,
    "werkzeug.Response": read_response,
}

_BUILT_INS: list[tuple[Any, Reader]] = [
    (enum.Enum, as_it_is),
    (str, str.__str__),
    (int, int.__int__),
    (float, float.__float__),
    (_IMMUTABLE, as_it_is),
    (bytes | bytearray | memoryview, lambda value: bytes(memoryview(value))),
    (BaseException, _exception),
    (dict, lambda value: dict(dict.items(value))),
    (Mapping, dict),
    (deque, lambda items: list(items.copy() if type(items) is deque else items)),  # With no GIL, only copy is atomic.
    (list | UserList | MappingView, list),
    (UserString, str),
    (frozenset, frozenset),
    (Set, set),
    (io.StringIO | io.BytesIO, lambda buffer: buffer.getvalue()),
]


@per_class
def lineage(cls: type) -> list[str]:
    """Return a class and its bases, each as ``package.Class``."""
    return [f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in cls.__mro__]


def _is_resource(cls: type) -> bool:
    if any(callable(getattr(cls, name, None)) for name in _RESOURCE_METHODS):
        return True
    # A Client with no behaviour is somebody's customer.
    acts = any(callable(member) and name[0] != "_" for base in cls.__mro__ for name, member in vars(base).items())
    return acts and cls.__name__.endswith(_RESOURCE_NAMES)


@per_class
def is_framework_context(cls: type) -> bool:
    """Tell whether a framework passes objects of this class to tools beside their real arguments."""
    return not _FRAMEWORK_CONTEXTS.isdisjoint(lineage(cls))


@per_class
def reader_for(cls: type) -> Reader:
    """Choose how to record the objects of a class."""
    for name in lineage(cls):
        if name in _MACHINERY:
            return by_type
        if name in _READERS:
            return _READERS[name]
    if issubclass(cls, tuple):
        return _fields(cls, cls._fields) if hasattr(cls, "_fields") else tuple
    for kinds, reader in _BUILT_INS:
        if issubclass(cls, kinds):
            return reader
    if dataclasses.is_dataclass(cls):
        return _fields(cls, [field.name for field in dataclasses.fields(cls)])
    if hasattr(cls, "__attrs_attrs__"):
        return _fields(cls, [field.name for field in cls.__attrs_attrs__])
    return by_type if issubclass(cls, _NOT_DATA) or _is_resource(cls) else plain_object
