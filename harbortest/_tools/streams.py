"""Proxies that record a returned stream as it is read, and break it where a fault says."""

import functools
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import wrapt

from .._errors import Stopped
from .call import Call

_READS_THAT_STOP = 3  # Later reads are much like these, and would use up an exploration's budget.


class _Recorded(wrapt.BaseObjectProxy[Any]):
    def __init__(self, source: Any, call: Call) -> None:
        super().__init__(source)
        self._self_call = call
        self._self_items = call.items = []

    def _self_should_stop(self) -> bool:
        return self._self_call.hooks is not None and len(self._self_items) < _READS_THAT_STOP

    def _self_is_due_to_break(self) -> bool:
        fault = self._self_call.fault
        return fault is not None and len(self._self_items) >= (fault.after_items or 0)

    def _self_loses_reply(self) -> bool:
        return self._self_call.fault is not None and self._self_call.fault.lose_reply

    def _self_completing(self, name: str) -> Callable[..., Any]:
        """Return a closing method of the source that also completes the call."""
        close = getattr(self.__wrapped__, name)

        def close_and_complete(*args: Any, **kwargs: Any) -> Any:
            self._self_call.complete()
            return close(*args, **kwargs)

        return close_and_complete

    def _self_reading(self, name: str, *, may_break: bool) -> Callable[..., Any]:
        """Return a generator's method, recorded. Other iterators must go on lacking it."""
        return functools.partial(self._self_read, getattr(self.__wrapped__, name), may_break=may_break)

    # A break must not replace the error that the reader throws in.
    send = property(lambda self: self._self_reading("send", may_break=True))
    asend = property(lambda self: self._self_reading("asend", may_break=True))
    throw = property(lambda self: self._self_reading("throw", may_break=False))
    athrow = property(lambda self: self._self_reading("athrow", may_break=False))

    @property
    def close(self) -> Callable[..., Any]:
        return self._self_completing("close")

    @property
    def aclose(self) -> Callable[..., Any]:
        return self._self_completing("aclose")

    def __del__(self) -> None:
        with suppress(Stopped):
            self._self_call.complete()


class Stream(_Recorded):
    """A returned iterator."""

    def __iter__(self) -> "Stream":
        return self

    def __next__(self) -> Any:
        return self._self_read(self.__wrapped__.__next__)

    def __enter__(self) -> Any:
        entered = self.__wrapped__.__enter__()
        return self if entered is self.__wrapped__ else entered

    def __exit__(self, *exc_info: Any) -> Any:
        return self._self_completing("__exit__")(*exc_info)

    def _self_read(self, advance: Callable[..., Any], *args: Any, may_break: bool = True) -> Any:
        call, source = self._self_call, self.__wrapped__
        if not call.is_open:
            if call.was_injected and may_break:
                raise StopIteration
            return advance(*args)
        if call.hooks and self._self_should_stop():
            call.hooks.stop("reading", call.spec.name)
        try:
            if may_break and self._self_is_due_to_break():
                for _ in source if self._self_loses_reply() else ():
                    call.count_item()
                getattr(source, "close", int)()
                raise call.inject()
            item = advance(*args)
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


class AsyncStream(_Recorded):
    """A returned async iterator."""

    def __aiter__(self) -> "AsyncStream":
        return self

    def __anext__(self) -> Any:
        return self._self_read(self.__wrapped__.__anext__)

    async def __aenter__(self) -> Any:
        entered = await self.__wrapped__.__aenter__()
        return self if entered is self.__wrapped__ else entered

    async def __aexit__(self, *exc_info: Any) -> Any:
        return await self._self_completing("__aexit__")(*exc_info)

    async def _self_read(self, advance: Callable[..., Any], *args: Any, may_break: bool = True) -> Any:
        call = self._self_call
        if not call.is_open:
            if call.was_injected and may_break:
                raise StopAsyncIteration
            return await advance(*args)
        try:
            if call.hooks and self._self_should_stop():
                await call.hooks.stop_async("reading", call.spec.name)
            if may_break and self._self_is_due_to_break():
                await self._self_break_off()
            item = await advance(*args)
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

    async def _self_break_off(self) -> None:
        source = self.__wrapped__
        if self._self_loses_reply():
            async for _ in source:
                self._self_call.count_item()
        closing = (getattr(source, "aclose", None) or getattr(source, "close", int))()
        if inspect.isawaitable(closing):
            await closing
        raise self._self_call.inject()
