"""A caller's request as data: a copy that is safe to keep, and the values in it that can be changed."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import CellType, FunctionType
from typing import Any
from uuid import UUID

from ..replies.places import Place, leaves, parts_of, replaced

_DEEPEST = 20  # It ends a cycle. Deeper parts are kept too, only not as copies.
_DEEPEST_CLIENT = 2  # A deeper client is taken for data, so more is searched and not less.


def copy_of(request: Any, depth: int = 0) -> Any:
    """Return a request with new dicts and lists, since the agent or the conversation may change the old ones."""
    if depth > _DEEPEST:
        return request
    if type(request) is dict:
        return {key: copy_of(part, depth + 1) for key, part in request.items()}
    if type(request) in (list, tuple):
        return type(request)(copy_of(part, depth + 1) for part in request)
    if type(request) is FunctionType:
        return _with_data(request, _data_of(request))
    return request


def _data_of(request: Any) -> Any:
    """A request may be a function for the agent to call, like ``lambda: client.get(url)``. Return what it holds."""
    if type(request) is partial:
        return {"args": request.args, "keywords": request.keywords}
    if type(request) is not FunctionType:
        return request
    variables = {"__defaults__": request.__defaults__}
    for name, cell in zip(request.__code__.co_freevars, request.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has no value yet.
            variables[name] = cell.cell_contents
    return variables


def _with_data(request: Any, data: Any) -> Any:
    if type(request) is partial:
        return partial(request.func, *data["args"], **data["keywords"])
    if type(request) is not FunctionType:
        return data
    cells = tuple(CellType(data.get(name)) for name in request.__code__.co_freevars)
    function = FunctionType(request.__code__, request.__globals__, request.__name__, data["__defaults__"], cells)
    function.__kwdefaults__ = request.__kwdefaults__
    return function


class OpenRequest:
    """A request, parted into its ``data`` and the HTTP ``clients`` in it, whose insides are left alone."""

    def __init__(self, request: Any) -> None:
        self._request = request
        whole = _data_of(request)
        self.clients = dict(_clients_in(whole, ()))
        self.data = replaced(whole, dict.fromkeys(self.clients))

    def with_data(self, data: Any) -> Any:
        """Return the request with other data, and with the same clients."""
        return _with_data(self._request, copy_of(replaced(data, self.clients)))

    def with_values(self, change: Callable[[Any], Any]) -> Any:
        """Return the request with ``change`` applied to each value that holds no others."""
        changed = {}
        for place, value in leaves(self.data):
            new_value = change(value)
            if new_value is not value and new_value != value:
                changed[place] = new_value
        return self.with_data(replaced(self.data, changed))


def _clients_in(value: Any, place: Place) -> Iterator[tuple[Place, Any]]:
    if callable(getattr(type(value), "post", None)):
        yield place, value
    elif len(place) < _DEEPEST_CLIENT:
        for step, part in (parts_of(value) or {}).items():
            yield from _clients_in(part, (*place, step))


def in_text(change: Callable[[str], str], value: Any) -> Any:
    """Return text or bytes with ``change`` applied, and any other value as it is."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, bytes):
        return change(value.decode("latin-1")).encode("latin-1")
    return value


def text_in(data: Any) -> str:
    """Return the keys, text and numbers in some data, as one text to search."""
    pieces = []
    for place, value in leaves(data):
        pieces += [step for step in place[-2:] if isinstance(step, str)]
        if isinstance(value, bytes):
            pieces.append(value.decode("latin-1"))
        elif isinstance(value, str | int | UUID):
            pieces.append(str(value))
    return "\0".join(pieces)
