"""What a function's code refers to, read without running it."""

import functools
import inspect
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

from .._events.shapes import lineage
from .._events.snapshot import ATOMS
from .._tools.interceptor import interceptors
from .._tools.targets import innermost

_HTTP_CLIENTS = {
    "aiohttp.ClientSession",
    "httpx.BaseClient",
    "httpx2.BaseClient",
    "requests.Session",
    "urllib.OpenerDirector",
    "urllib3.PoolManager",
}
_SENDING_PACKAGES = {"aiohttp", "anthropic", "httpx", "httpx2", "litellm", "openai", "requests", "urllib", "urllib3"}
_WAYS_TO_SEND = {
    "post", "request", "stream", "urlopen", "completion", "acompletion",
    "Client", "AsyncClient", "Session", "ClientSession", "OpenAI", "AsyncOpenAI", "Anthropic", "AsyncAnthropic",
}  # fmt: skip
_DEEPEST_CLIENT = 4
"""As far as botocore's is from its model: ``client._endpoint.http_session._manager``."""


def names_in(function: Any) -> frozenset[str]:
    """Return the globals and attributes that a function's own code names, even while it is watched."""
    if interceptor := interceptors.get(id(function)):
        function = interceptor.original
    codes = [function.__code__] if type(function) is FunctionType else []
    for code in codes:
        codes.extend(each for each in code.co_consts if isinstance(each, CodeType))
    return frozenset(name for code in codes for name in code.co_names)


def state_of(value: object) -> dict[str, Any]:
    """Return an object's attributes, from its dict and its slots."""
    state: dict[str, Any] = {}
    slots = (name for base in type(value).__mro__ for name in vars(base).get("__slots__", ()))
    for name in ("__dict__", *slots):
        with suppress(Exception):  # A proxy may refuse in its own way.
            found = object.__getattribute__(value, name)
            state.update(found if name in ("__dict__", "__pydantic_private__") else {name: found})
    return state


def closure_of(function: FunctionType) -> list[Any]:
    """Return the values of a function's free variables."""
    held = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The cell is empty.
            held.append(cell.cell_contents)
    return held


def speaks_http(model: object, entry: str) -> bool:
    """Tell whether a model's method, or one that it calls, uses an HTTP client or a package that sends with one."""
    state = state_of(model)
    for function, names in _methods_reached(type(model), entry):
        used = [*closure_of(function), *(state.get(name, function.__globals__.get(name)) for name in names)]
        used = [each for each in used if each is not model]
        if _holds_a_client(used) or (not names.isdisjoint(_WAYS_TO_SEND) and any(map(_is_of_a_sender, used))):
            return True
    return False


def _methods_reached(kind: type, entry: str) -> Iterator[tuple[FunctionType, frozenset[str]]]:
    waiting, seen = _definitions(kind, entry)[:1], set()
    for function in waiting:
        if function not in seen:
            seen.add(function)
            names = names_in(function)
            yield function, names
            for name in names:
                definitions = _definitions(kind, name)
                waiting += definitions if "super" in names else definitions[:1]


def _definitions(kind: type, name: str) -> list[FunctionType]:
    """Return the functions behind a method or property, the one that overrides the rest first."""
    members = [vars(base)[name] for base in kind.__mro__ if name in vars(base)]
    getters = (each.fget if isinstance(each, property) else each for each in members)
    functions = (innermost(each.func if isinstance(each, functools.cached_property) else each)[0] for each in getters)
    return [each for each in functions if type(each) is FunctionType]


def _is_of_a_sender(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return value.__name__.partition(".")[0] in _SENDING_PACKAGES
    is_code = type(value) is FunctionType or inspect.isclass(value)
    return is_code and value.__name__ in _WAYS_TO_SEND and value.__module__.partition(".")[0] in _SENDING_PACKAGES


def _holds_a_client(values: Iterable[Any]) -> bool:
    level = list(values)
    for _ in range(_DEEPEST_CLIENT):
        objects = {id(each): each for each in level if type(each) not in ATOMS}.values()
        if any(not _HTTP_CLIENTS.isdisjoint(lineage(type(each))) for each in objects):
            return True
        level = [held for each in objects if _may_hold_a_client(each) for held in state_of(each).values()]
    return False


def _may_hold_a_client(value: object) -> bool:
    is_code = issubclass(type(value), ModuleType | type | FunctionType)
    return not is_code and {"logging.Logger", "unittest.TestCase"}.isdisjoint(lineage(type(value)))
