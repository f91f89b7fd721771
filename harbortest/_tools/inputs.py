"""Records an iterator that is passed to a tool, as the tool reads it.

Reading it beforehand would change what the tool gets. So the call's event holds a list, which grows.
"""

from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from inspect import isawaitable
from typing import Any

from .._events.snapshot import snapshot
from .call import Call
from .proxies import Observer, Proxy, is_followed, make_proxy
from .streams import is_async_read, is_read


class _Input(Observer):
    def __init__(self, call: Call) -> None:
        self._call = call
        self.items: list[Any] = []

    def wrap(self, target: Any, name: str, member: Any) -> Any:
        if is_read(target, name):
            return lambda *args: self._keep(member(*args))
        if is_async_read(target, name):
            return partial(self._read_async, member)
        if name in ("__iter__", "__aiter__"):
            return lambda: target if (iterator := member()) is target else make_proxy(Proxy, iterator, self)
        return member

    async def _read_async(self, advance: Callable[..., Any], *args: Any) -> Any:
        return self._keep(await advance(*args))

    def _keep(self, item: Any) -> Any:
        self._call.count_item()
        self.items.append(snapshot(item, self._call.run))
        return item


def _is_iterator(value: object) -> bool:
    return isinstance(value, Iterator | AsyncIterator) and is_followed(type(value)) and not isawaitable(value)


def record_inputs(
    call: Call, arguments: dict[str, Any], shown: dict[str, Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Return ``args`` and ``kwargs`` with stand-ins for the iterators that ``shown`` has, and put their lists there."""
    for each in (*args, *kwargs.values()):
        if is_followed(type(each)):
            break
    else:
        return args, kwargs
    iterators = {id(each) for each in (*args, *kwargs.values()) if _is_iterator(each)}
    inputs: dict[int, _Input] = {}

    def items_of(iterator: object) -> list[Any]:
        return inputs.setdefault(id(iterator), _Input(call)).items

    for name, copy in list(shown.items()):
        value = arguments[name]
        if id(value) in iterators:
            # An iterator that was recorded by its fields keeps them too.
            shown[f"{name} (as read)" if isinstance(copy, dict) else name] = items_of(value)
        elif type(value) is tuple and type(copy) is tuple:  # It may be the function's *args.
            pairs = zip(value, copy, strict=True)
            shown[name] = tuple(items_of(each) if id(each) in iterators else kept for each, kept in pairs)
    proxies = {
        id(each): make_proxy(Proxy, each, inputs[id(each)]) for each in (*args, *kwargs.values()) if id(each) in inputs
    }
    return (
        tuple(proxies.get(id(each), each) for each in args),
        {name: proxies.get(id(each), each) for name, each in kwargs.items()},
    )
