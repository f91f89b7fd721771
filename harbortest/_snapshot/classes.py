"""Tells data from what only does work, such as a client or a lock, by an object's class.

Reading is the default, and the exceptions are listed here. Libraries are recognised by name, so
none of them is imported.
"""

import functools
import sys
import types
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVar

from .._context.sites import is_user_file

T = TypeVar("T")

# These reach state that all callers share, so reading them would report leaks that aren't.
_FRAMEWORK_CONTEXTS = {
    "agents.RunContextWrapper",
    "fastmcp.Context",
    "langchain_core.BaseCallbackManager",
    "langchain_core.BaseRunManager",
    "langgraph.Runtime",
    "langgraph.ToolRuntime",
    "mcp.Context",
    "pydantic_ai.RunContext",
}
NOT_DATA = {
    *_FRAMEWORK_CONTEXTS,
    "_contextvars.Context",
    "_contextvars.ContextVar",
    "_contextvars.Token",
    "_thread._local",
    "agents.AgentBase",
    "agents.Model",
    "agents.Span",
    "agents.Trace",
    "aiohttp.Application",
    "asyncio.AbstractEventLoop",
    "asyncio.Event",
    "celery.Celery",
    "celery.Task",
    "django.BaseDatabaseWrapper",
    "django.BaseManager",
    "flask.App",
    "flask.Flask",
    "harbortest.EventBus",
    "harbortest.Harness",
    "harbortest.ToolCatalog",
    "langgraph.BaseCheckpointSaver",
    "langgraph.BaseStore",
    "langgraph.Pregel",
    "logging.Logger",
    "logging.LoggerAdapter",
    "loguru.Logger",
    "opentelemetry.Span",
    "opentelemetry.Tracer",
    "sqlalchemy.InstanceState",
    "starlette.Router",
    "starlette.Starlette",
    "structlog.BoundLoggerBase",
    "structlog.BoundLoggerLazyProxy",
    "threading.Event",
    "threading.Thread",
    "unittest.NonCallableMock",
    "unittest.TestCase",
    "weakref.ReferenceType",
    "werkzeug.LocalProxy",
}
# The private attributes of these packages' objects are their inner workings, so only public ones are read.
_KNOWN_PACKAGES = {
    *sys.stdlib_module_names,
    "agents", "aiohttp", "anthropic", "anyio", "celery", "django", "fastapi", "fastmcp", "flask", "harbortest",
    "httpx", "httpx2", "langchain", "langchain_anthropic", "langchain_core", "langchain_openai", "langgraph",
    "mcp", "openai", "pandas", "pydantic", "pydantic_ai", "pydantic_core", "pydantic_graph", "requests",
    "sqlalchemy", "starlette", "urllib3", "werkzeug", "yarl",
}  # fmt: skip
_OWN_CONNECTION_NAMES = ("Client", "Connection", "Pool")
_CONNECTION_NAMES = (*_OWN_CONNECTION_NAMES, "connection", "Engine", "Redis", "Session", "socket", "Transport")
_CONNECTION_METHODS = (
    "aclose", "close", "connect", "cursor", "dispose", "execute", "get", "post", "request", "send",
)  # fmt: skip
_LOCK_AND_POOL_METHODS = ("acquire", "shutdown")


def per_class(function: Callable[[Any], T]) -> Callable[[Any], T]:
    """Remember an answer for the latest classes only, since every mock has a class of its own."""
    return functools.lru_cache(maxsize=1024)(function)


def package_of(cls: type) -> str:
    """Return the top package that defines a class."""
    return str(cls.__module__).partition(".")[0]


@per_class
def class_names(cls: type) -> list[str]:
    """Return a class and its bases, each as ``package.Class``."""
    return [f"{package_of(base)}.{base.__name__}" for base in cls.__mro__]


@per_class
def is_framework_context(cls: type) -> bool:
    """Tell whether a framework passes objects of this class to tools beside their real arguments."""
    return not _FRAMEWORK_CONTEXTS.isdisjoint(class_names(cls))


@per_class
def is_users(cls: type) -> bool:
    """Tell whether a class is defined in the user's own code, a notebook's included."""
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    if isinstance(file, str):
        return is_user_file[file]
    return package_of(cls) not in _KNOWN_PACKAGES


@per_class
def has_private_data(cls: type) -> bool:
    """Tell whether the private attributes of a class's objects are read."""
    return is_users(cls) or package_of(cls) not in _KNOWN_PACKAGES


def has_method(cls: type, *names: str) -> bool:
    """Tell whether a class has a method of one of these names."""
    return any(callable(vars(base).get(name)) for base in cls.__mro__ for name in names)


def is_connection(cls: type, is_output: bool) -> bool:
    """Tell whether a class is a connection, a client, a pool or a lock.

    The user's own classes count only outside a run's output, and only by both name and methods:
    a ``Client`` may as well be a customer.
    """
    for base in cls.__mro__:
        if is_users(base):
            is_named_so = not is_output and base.__name__.endswith(_OWN_CONNECTION_NAMES)
        elif has_method(base, *_LOCK_AND_POOL_METHODS):
            return True
        else:
            is_named_so = base.__name__.endswith(_CONNECTION_NAMES)
        if is_named_so and has_method(cls, *_CONNECTION_METHODS):
            return True
    return False


def by_key(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """Return pairs as a dict, with a list for a key that has many values, as one of a query or a form may."""
    values: dict[Any, list[Any]] = {}
    for key, item in pairs:
        values.setdefault(key, []).append(item)
    return {key: items[0] if len(items) == 1 else items for key, items in values.items()}


def attributes(value: object, with_private: bool) -> dict[str, Any]:
    """Return an object's instance attributes, from its dict and its slots, without running its code."""
    try:
        found: dict[str, Any] = object.__getattribute__(value, "__dict__").copy()
    except AttributeError:
        found = {}
    for name, slot in slots_of(type(value)):
        with suppress(AttributeError):
            found[name] = slot.__get__(value)
    # Python and SQLAlchemy keep their books under these names, on anybody's objects.
    left_out = ("__", "_sa_") if with_private else "_"
    return {name: item for name, item in found.items() if not name.startswith(left_out)}


@per_class
def slots_of(cls: type) -> list[tuple[str, Any]]:
    """Return the names and descriptors of a class's slots."""
    members = (item for base in cls.__mro__ if "__slots__" in vars(base) for item in vars(base).items())
    return [(name, slot) for name, slot in members if isinstance(slot, types.MemberDescriptorType)]
