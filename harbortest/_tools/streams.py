"""Records a returned stream as it is read, and breaks it where a fault says.

:func:`record_stream` gives a proxy for an iterator, sync or async. Its call ends when the stream
ends, fails, is closed or is dropped.
"""

import asyncio
import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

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
    """Return a proxy for an iterator, whose items are the result of ``call``."""
    return Reader(source, call).proxy_for(source)


def call_of(stream: object) -> Call | None:
    """Return the call whose stream this is, if it is one that is recorded."""
    reader = observer_of(stream)
    if isinstance(reader, Reader):
        return reader.call
    return None


def is_read(source: object, name: str) -> bool:
    """Tell whether a method gives a sync iterator's next item. A socket's ``send`` doesn't."""
    return name == "__next__" or (name in ("send", "throw") and isinstance(source, Generator))


def is_async_read(source: object, name: str) -> bool:
    """Tell whether a method gives an async iterator's next item."""
    return name == "__anext__" or (name in ("asend", "athrow") and isinstance(source, AsyncGenerator))


class Reader(Observer):
    """The reads of one call's stream, through the object returned or any iterator that it gives."""

    def __init__(self, returned: Any, call: Call) -> None:
        self.call = call
        self._returned = returned
        self._items: list[object] = []
        call.items = self._items
        self._is_broken = False

    def __del__(self) -> None:
        with suppress(Stopped):
            self.call.complete()

    def proxy_for(self, source: Any) -> Any:
        """Return a proxy whose reads come here."""
        if isinstance(source, AsyncIterator):
            return make_proxy(AsyncStream, source, self)
        return make_proxy(Stream, source, self)

    def wrap(self, target: Any, name: str, member: Any) -> Any:
        """Record the methods that read or close."""
        may_break = not name.endswith("throw")  # A break must not replace the error that the reader throws in.
        if is_async_read(target, name):
            return partial(self._read_async, target, member, may_break)
        if is_read(target, name):
            return partial(self._read, target, member, may_break)
        if name in ("__iter__", "__aiter__"):
            return partial(self._iterate, target, member)
        if name in ("close", "aclose", "__exit__", "__aexit__") and callable(member):
            return partial(self._close, member)
        return member

    def _iterate(self, source: Any, iterate: Callable[[], Any]) -> Any:
        iterator = iterate()
        if iterator is source:
            return source  # The proxy returns itself in its place.
        return self.proxy_for(iterator)

    def _close(self, close: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self.call.complete()
        return close(*args, **kwargs)

    def _fault_due(self, may_break: bool) -> ActiveFault | None:
        fault = self.call.active_fault
        if may_break and fault is not None and fault.is_due_at_read(len(self._items)):
            return fault
        return None

    def _read(self, source: Any, advance: Callable[..., Any], may_break: bool, *args: Any) -> Any:
        call = self.call
        if not call.is_open:
            if self._is_broken and may_break:
                raise StopIteration  # As a generator does once it has raised.
            return advance(*args)
        if call.hooks and len(self._items) < _READS_THAT_STOP:
            call.hooks.stop("reading", call.spec.name)
        try:
            fault = self._fault_due(may_break)
            with Within(call):
                if fault is None:
                    item = advance(*args)
                elif fault.fault.raises or fault.cuts:
                    self._break_off(fault, source, partial(advance, *args))
                else:
                    item = _read_slowly(fault, partial(advance, *args))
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
            fault = self._fault_due(may_break)
            with Within(call):
                if fault is None:
                    item = await advance(*args)
                elif fault.fault.raises or fault.cuts:
                    await self._break_off_async(fault, source, partial(advance, *args))
                else:
                    item = await self._read_slowly_async(fault, source, partial(advance, *args))
            call.add_item(item)
        except StopAsyncIteration:
            call.complete()
            raise
        except BaseException as error:
            call.fail(error)
            raise
        finally:
            if call.hooks and call.has_ended_normally:
                await call.hooks.stop_async("after", call.spec.name)
        return item

    def _break_off(self, fault: ActiveFault, source: Any, read: Callable[[], object]) -> NoReturn:
        """End the stream, with the fault's error or, if it is cut short, as if it had no more."""
        if fault.cuts:
            read()  # If the stream ends here anyway, nothing is cut.
        if self._begin_break(fault):
            with suppress(StopIteration):
                while True:
                    next(source)
                    self.call.count_item()
        for close in self._closers(source, "close"):
            close()
        raise _ending(fault, StopIteration())

    async def _break_off_async(self, fault: ActiveFault, source: Any, read: Callable[[], Any]) -> NoReturn:
        if fault.cuts:
            await read()
        if self._begin_break(fault):
            with suppress(StopAsyncIteration):
                while True:
                    await anext(source)
                    self.call.count_item()
        await self._close_async(source)
        raise _ending(fault, StopAsyncIteration())

    def _begin_break(self, fault: ActiveFault) -> bool:
        """Mark the stream as broken, and tell whether the rest of its source must still be read.

        A tool whose reply is lost does all its work. One whose fault is delegated raises its library's own error
        when it reads on, and finds that its request has broken.
        """
        self._is_broken = True
        fault.break_inner_streams()
        return fault.loses_reply or fault.is_delegated

    async def _read_slowly_async(self, fault: ActiveFault, source: Any, read: Callable[[], Any]) -> object:
        try:
            if not fault.loses_reply:
                await fault.apply_async(is_midway=True)
                return await read()
            fault.cancel_at_next_suspension()
            item = await read()
            await fault.apply_async(is_midway=True)
        except asyncio.CancelledError:
            await self._close_async(source)  # A real one would have been raised inside the source, and ended it.
            raise
        return item

    async def _close_async(self, source: Any) -> None:
        for close in self._closers(source, "aclose", "close"):
            if inspect.isawaitable(closing := close()):
                await closing

    def _closers(self, source: object, *names: str) -> Iterator[Callable[[], object]]:
        """Yield the first of these methods that an iterator has, and that the object which gave it has."""
        closable = [source]
        if self._returned is not source:
            closable.append(self._returned)
        for each in closable:
            methods = [getattr(each, name) for name in names if hasattr(each, name)]
            yield from methods[:1]


def _read_slowly(fault: ActiveFault, read: Callable[[], object]) -> object:
    """Make the read at which a call is slow or is cancelled: before its effect or, to lose the reply, after it."""
    if not fault.loses_reply:
        fault.apply(is_midway=True)
        return read()
    item = read()
    fault.apply(is_midway=True)
    return item


def _ending(fault: ActiveFault, plain_end: Exception) -> BaseException:
    """Return what ends a stream that a fault has broken off."""
    if fault.cuts:
        fault.note_fired()
        return plain_end
    return fault.error(fault.fault.error_class, is_midway=True)
