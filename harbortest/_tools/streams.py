"""Records a returned stream as it is read, and breaks it where a fault says.

:func:`record_stream` gives a stand-in for an iterator, sync or async. Its call ends when the stream
ends, fails, is closed or is dropped.
"""

import asyncio
import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from .._context.awaits import yield_to_loop
from .._errors import Stopped
from .active_fault import ActiveFault
from .call import Call, Within
from .proxies import Observer, Proxy, make_proxy, observer_of

_READS_THAT_STOP = 3  # Later reads are much like these, and would use up an exploration's budget.


class Stream(Proxy):
    """A returned iterator."""

    __slots__ = ()
    __iter__: Callable[..., Iterator[Any]]


class AsyncStream(Proxy):
    """A returned async iterator."""

    __slots__ = ()
    __aiter__: Callable[..., AsyncIterator[Any]]


def record_stream(source: Any, call: Call) -> Any:
    """Return a stand-in for an iterator, whose items are the result of ``call``."""
    return Reader(source, call).stand_in_for(source)


def call_of(stream: object) -> Call | None:
    """Return the call whose stream this is, if it is one that is recorded."""
    reader = observer_of(stream)
    return reader.call if isinstance(reader, Reader) else None


def is_read(source: object, name: str) -> bool:
    """Tell whether a method gives a sync iterator's next item. A socket's ``send`` doesn't."""
    return name == "__next__" or (name in ("send", "throw") and isinstance(source, Generator))


def is_async_read(source: object, name: str) -> bool:
    """Tell whether a method gives an async iterator's next item."""
    return name == "__anext__" or (name in ("asend", "athrow") and isinstance(source, AsyncGenerator))


class Reader(Observer):
    """The reads of one call's stream, through the object returned or any iterator that it gives."""

    def __init__(self, returned: Any, call: Call) -> None:
        self.call, self._returned = call, returned
        self._items = call.items = []
        self._is_broken = False

    def __del__(self) -> None:
        with suppress(Stopped):
            self.call.complete()

    def stand_in_for(self, source: Any) -> Any:
        """Return a proxy whose reads come here."""
        return make_proxy(AsyncStream if isinstance(source, AsyncIterator) else Stream, source, self)

    def wrap(self, target: Any, name: str, member: Any) -> Any:
        """Record the methods that read or close."""
        may_break = not name.endswith("throw")  # A break must not replace the error that the reader throws in.
        if is_read(target, name):
            return partial(self._read, target, member, may_break)
        if is_async_read(target, name):
            return partial(self._read_async, target, member, may_break)
        if name in ("__iter__", "__aiter__"):
            return partial(self._iterate, target, member)
        if name in ("close", "aclose", "__exit__", "__aexit__") and callable(member):
            return partial(self._close, member)
        return member

    def _iterate(self, source: Any, iterate: Callable[[], Any]) -> Any:
        iterator = iterate()
        return iterator if iterator is source else self.stand_in_for(iterator)

    def _close(self, close: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self.call.complete()
        return close(*args, **kwargs)

    def _due(self) -> ActiveFault | None:
        active_fault = self.call.active_fault
        return active_fault if active_fault is not None and active_fault.is_due(len(self._items)) else None

    def _read(self, source: Any, advance: Callable[..., Any], may_break: bool, *args: Any) -> Any:
        call = self.call
        if not call.is_open:
            if self._is_broken and may_break:
                raise StopIteration
            return advance(*args)
        if call.hooks and len(self._items) < _READS_THAT_STOP:
            call.hooks.stop("reading", call.spec.name)
        try:
            active_fault = self._due() if may_break else None
            with Within(call):
                item = (
                    advance(*args)
                    if active_fault is None
                    else self._suffer(active_fault, source, partial(advance, *args))
                )
            call.add_item(item)
        except StopIteration:
            call.complete()
            raise
        except BaseException as error:
            call.fail(error)
            raise
        finally:
            if call.hooks and not call.is_open:
                call.hooks.stop("after", call.spec.name)
        return item

    def _suffer(self, active_fault: ActiveFault, source: Any, advance: Callable[[], Any]) -> Any:
        """Make the read at which the fault lands."""
        if not active_fault.fault.raises and not active_fault.cuts:
            if not active_fault.loses_reply:
                active_fault.land(is_midway=True)
                return advance()
            item = advance()
            active_fault.land(is_midway=True)
            return item
        if active_fault.cuts:
            advance()  # If the stream ends here anyway, nothing is cut.
        self._is_broken = True
        active_fault.break_inner_streams()
        if active_fault.loses_reply or active_fault.is_delegated:
            with suppress(StopIteration):
                while True:
                    next(source)
                    self.call.count_item()
        for each in self._to_close(source):
            if hasattr(each, "close"):
                each.close()
        raise _ending(active_fault, StopIteration())

    async def _read_async(self, source: Any, advance: Callable[..., Any], may_break: bool, *args: Any) -> Any:
        call = self.call
        if not call.is_open:
            if self._is_broken and may_break:
                raise StopAsyncIteration
            return await advance(*args)
        try:
            if call.hooks and len(self._items) < _READS_THAT_STOP:
                await call.hooks.stop_async("reading", call.spec.name)
            if call.hooks and not self._items:
                await yield_to_loop()  # An instant fake would never be in flight beside another call.
            active_fault = self._due() if may_break else None
            with Within(call):
                read = partial(advance, *args)
                item = await (read() if active_fault is None else self._suffer_async(active_fault, source, read))
            call.add_item(item)
        except StopAsyncIteration:
            call.complete()
            raise
        except BaseException as error:
            call.fail(error)
            raise
        finally:
            if call.hooks and not call.is_open and isinstance(call.error, Exception | None):
                await call.hooks.stop_async("after", call.spec.name)
        return item

    async def _suffer_async(self, active_fault: ActiveFault, source: Any, advance: Callable[[], Any]) -> Any:
        if not active_fault.fault.raises and not active_fault.cuts:
            return await self._hold_or_cancel(active_fault, source, advance)
        if active_fault.cuts:
            await advance()  # If the stream ends here anyway, nothing is cut.
        self._is_broken = True
        active_fault.break_inner_streams()
        if active_fault.loses_reply or active_fault.is_delegated:
            with suppress(StopAsyncIteration):
                while True:
                    await anext(source)
                    self.call.count_item()
        await self._close_async(source)
        raise _ending(active_fault, StopAsyncIteration())

    async def _hold_or_cancel(self, active_fault: ActiveFault, source: Any, advance: Callable[[], Any]) -> Any:
        try:
            if not active_fault.loses_reply:
                await active_fault.land_async(is_midway=True)
                return await advance()
            active_fault.cancel_at_next_suspension()
            item = await advance()
            await active_fault.land_async(is_midway=True)
        except asyncio.CancelledError:
            await self._close_async(source)  # A real one would have been raised inside the source, and ended it.
            raise
        return item

    async def _close_async(self, source: Any) -> None:
        for each in self._to_close(source):
            close = getattr(each, "aclose", None) or getattr(each, "close", None)
            if close and inspect.isawaitable(closing := close()):
                await closing

    def _to_close(self, source: Any) -> list[Any]:
        return [source] if source is self._returned else [source, self._returned]


def _ending(active_fault: ActiveFault, plain_end: Exception) -> BaseException:
    """Return what ends a stream that a fault has broken off."""
    if active_fault.cuts:
        active_fault.fire()
        return plain_end
    return active_fault.error(active_fault.fault.error_class, is_midway=True)
