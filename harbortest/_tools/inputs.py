"""Records an iterator that is passed to a tool, as the tool reads it.

Reading it beforehand would change what the tool gets. So the tool is given a proxy, and the call's event
holds a list that grows. An iterator inside another argument is left alone, since putting a proxy there
would change the user's object. It is recorded as unread, which fails a leak check.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import partial
from typing import Any

from .._snapshot.classes import per_class
from .._snapshot.snapshot import snapshot
from .call import Call
from .proxies import Observer, Proxy, gives_data_later, make_proxy
from .streams import is_async_read, is_read


@per_class
def is_stream(kind: type) -> bool:
    """Tell whether objects of a class are iterators whose data can be seen only as it is read."""
    return issubclass(kind, Iterator | AsyncIterator) and gives_data_later(kind) and not issubclass(kind, Awaitable)


class _Input(Observer):
    """Keeps the items that a tool reads from one iterator."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self.items: list[object] = []

    def wrap(self, target: object, name: str, member: Any) -> Any:
        if is_read(target, name):
            return partial(self._read, member)
        if is_async_read(target, name):
            return partial(self._read_async, member)
        if name in ("__iter__", "__aiter__"):
            return partial(self._iterate, target, member)
        return member

    def _iterate(self, target: object, iterate: Callable[[], object]) -> object:
        iterator = iterate()
        if iterator is target:
            return target
        return make_proxy(Proxy, iterator, self)

    def _read(self, advance: Callable[..., object], *args: object) -> object:
        return self._keep(advance(*args))

    async def _read_async(self, advance: Callable[..., Awaitable[object]], *args: object) -> object:
        return self._keep(await advance(*args))

    def _keep(self, item: object) -> object:
        self._call.count_item()
        self.items.append(snapshot(item, self._call.run))
        return item


def record_inputs(
    call: Call, arguments: dict[str, Any], shown: dict[str, Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Return ``args`` and ``kwargs`` with proxies for their iterators, and put the growing lists in ``shown``.

    ``arguments`` are the call's arguments by name, and ``shown`` is the copy of them that its event holds.
    """
    inputs = {}
    for each in (*args, *kwargs.values()):
        if is_stream(type(each)):
            inputs[id(each)] = _Input(call)
    if not inputs:
        return args, kwargs
    proxies: dict[int, object] = {}  # Only for what is shown, so a hidden iterator is passed as it is.

    def items_of(iterator: object) -> list[object]:
        proxies.setdefault(id(iterator), make_proxy(Proxy, iterator, inputs[id(iterator)]))
        return inputs[id(iterator)].items

    for name, copy in list(shown.items()):
        value = arguments[name]
        if id(value) in inputs and isinstance(copy, dict):  # It is a record too, whose fields are kept.
            shown[f"{name} (as read)"] = items_of(value)
        elif id(value) in inputs:
            shown[name] = items_of(value)
        elif type(value) is tuple:  # The tool's *args.
            parts = list(copy)
            for index, part in enumerate(value):
                if id(part) in inputs:
                    parts[index] = items_of(part)
            shown[name] = tuple(parts)
    return (
        tuple(proxies.get(id(each), each) for each in args),
        {name: proxies.get(id(each), each) for name, each in kwargs.items()},
    )
