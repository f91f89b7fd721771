"""Records an iterator that is passed to a tool, alone or inside another value, as the tool reads it.

Reading it beforehand would change what the tool gets. So the call's event holds a list, which grows.
"""

import operator
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from inspect import isawaitable
from typing import Any

from .._events.marks import Unread
from .._events.shapes import attributes, is_users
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


class _Inputs:
    """Puts stand-ins in the place of one call's iterators, and their lists in the copies of its arguments."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self.followed: dict[int, tuple[Any, Any]] = {}
        """By a value's id: what the tool gets in its place, and what the event holds."""

    def follow(self, iterator: object) -> tuple[Any, Any]:
        if id(iterator) not in self.followed:
            observer = _Input(self._call)
            self.followed[id(iterator)] = make_proxy(Proxy, iterator, observer), observer.items
        return self.followed[id(iterator)]

    def follow_inside(self, value: Any, copy: Any) -> tuple[Any, Any]:
        """Return a value and its copy, with the iterators in them followed."""
        if isinstance(copy, Unread) and _is_iterator(value):
            return self.follow(value)
        if id(value) not in self.followed and isinstance(copy, dict | list | tuple):
            self.followed[id(value)] = value, copy
            if type(value) is not tuple:
                self._lend_stand_ins(value, copy)
            elif pairs := list(map(self.follow_inside, value, copy)):
                parts, copies = zip(*pairs, strict=True)
                self.followed[id(value)] = value if all(map(operator.is_, parts, value)) else parts, copies
        return self.followed.get(id(value), (value, copy))

    def _lend_stand_ins(self, holder: Any, copy: Any) -> None:
        """Change the holder itself until the call ends, since the tool may write to it."""
        if isinstance(holder, list) and isinstance(copy, list):
            pairs = list(zip(range(len(copy)), holder, strict=False))
        elif isinstance(copy, dict):
            pairs = [(key, part) for key, part in _parts_of(holder).items() if key in copy]
        else:
            return
        for key, part in pairs:
            stand_in, copy[key] = self.follow_inside(part, copy[key])
            if stand_in is not part:
                _replace(holder, key, part, stand_in)
                self._call.on_end += (partial(_replace, holder, key, stand_in, part),)


def _parts_of(holder: object) -> dict[Any, Any]:
    if isinstance(holder, dict):
        return dict(dict.items(holder))
    return attributes(holder, with_private=True) if is_users(type(holder)) else {}


def _replace(holder: Any, key: Any, old: object, new: object) -> None:
    """Put ``new`` in the place of ``old``, unless the tool has moved that."""
    if isinstance(holder, list):
        if key < len(holder) and holder[key] is old:
            list.__setitem__(holder, key, new)
    elif isinstance(holder, dict):
        if dict.get(holder, key) is old:
            dict.__setitem__(holder, key, new)
    elif _parts_of(holder).get(key) is old:
        object.__setattr__(holder, key, new)


def record_inputs(
    call: Call, arguments: dict[str, Any], shown: dict[str, Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Return ``args`` and ``kwargs`` with stand-ins for the iterators that ``shown`` has, and put their lists there."""
    for each in (*args, *kwargs.values()):
        if call.has_unread_argument or is_followed(type(each)):
            break
    else:
        return args, kwargs
    inputs = _Inputs(call)
    for name, copy in list(shown.items()):
        if _is_iterator(value := arguments[name]):
            # An iterator that was recorded by its fields keeps them too.
            shown[f"{name} (as read)" if isinstance(copy, dict) else name] = inputs.follow(value)[1]
        else:
            shown[name] = inputs.follow_inside(value, copy)[1]
    stand_ins = {address: pair[0] for address, pair in inputs.followed.items()}
    return (
        tuple(stand_ins.get(id(each), each) for each in args),
        {name: stand_ins.get(id(each), each) for name, each in kwargs.items()},
    )
