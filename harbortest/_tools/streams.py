"""Proxies that record a returned stream as it is read, and break it where a fault says."""

import asyncio
import functools
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import wrapt

from .._errors import Stopped
from .call import Call
from .failures import ErrorClass
from .faults import Fault
from .turns import next_turn

_READS_THAT_STOP = 3  # Later reads are much like these, and would use up an exploration's budget.


class _Recorded(wrapt.BaseObjectProxy[Any]):
    def __init__(self, source: Any, call: Call) -> None:
        super().__init__(source)
        self._self_call = call
        self._self_items = call.items = []
        self._self_is_broken = False

    def _self_should_stop(self) -> bool:
        return self._self_call.hooks is not None and len(self._self_items) < _READS_THAT_STOP

    @property
    def _self_fault(self) -> Fault:
        assert self._self_call.fault is not None
        return self._self_call.fault

    def _self_is_fault_due(self) -> bool:
        call = self._self_call
        if call.fault is None or call.has_suffered:
            return False
        by_default = 1 if call.is_to_be(ErrorClass.CUT_SHORT) else 0
        return len(self._self_items) >= (by_default if call.fault.after_items is None else call.fault.after_items)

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
        call = self._self_call
        if not call.is_open:
            if self._self_is_broken and may_break:
                raise StopIteration
            return advance(*args)
        if call.hooks and self._self_should_stop():
            call.hooks.stop("reading", call.spec.name)
        try:
            is_due = may_break and self._self_is_fault_due()
            item = self._self_suffer(lambda: advance(*args)) if is_due else advance(*args)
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

    def _self_suffer(self, advance: Callable[[], Any]) -> Any:
        """Make the read at which the fault strikes."""
        call, fault = self._self_call, self._self_fault
        if fault.raises:
            self._self_break_off()
            raise call.inject()
        if fault.error_class is ErrorClass.CUT_SHORT:
            advance()  # If the stream ends here anyway, nothing is cut.
            self._self_break_off()
            call.fire()
            raise StopIteration
        if not fault.lose_reply:
            call.suffer()
        item = advance()
        call.suffer()
        return item

    def _self_break_off(self) -> None:
        source, self._self_is_broken = self.__wrapped__, True
        if self._self_fault.lose_reply:
            for _ in source:
                self._self_call.count_item()
        if hasattr(source, "close"):
            source.close()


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
            if self._self_is_broken and may_break:
                raise StopAsyncIteration
            return await advance(*args)
        try:
            if call.hooks and self._self_should_stop():
                await call.hooks.stop_async("reading", call.spec.name)
            if call.hooks and not self._self_items:
                await next_turn()  # An instant fake would never be in flight beside another call.
            is_due = may_break and self._self_is_fault_due()
            item = await (self._self_suffer(lambda: advance(*args)) if is_due else advance(*args))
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

    async def _self_suffer(self, advance: Callable[[], Any]) -> Any:
        """Make the read at which the fault strikes."""
        call, fault = self._self_call, self._self_fault
        if fault.raises:
            await self._self_break_off()
            raise call.inject()
        if fault.error_class is ErrorClass.CUT_SHORT:
            await advance()  # If the stream ends here anyway, nothing is cut.
            await self._self_break_off()
            call.fire()
            raise StopAsyncIteration
        try:
            if not fault.lose_reply:
                await call.suffer_async()
                return await advance()
            call.cancel_at_next_suspension()
            item = await advance()
            await call.suffer_async()
        except asyncio.CancelledError:
            await self._self_close_source()  # It would have been inside the source, and have ended it.
            raise
        return item

    async def _self_break_off(self) -> None:
        if self._self_fault.lose_reply:
            async for _ in self.__wrapped__:
                self._self_call.count_item()
        await self._self_close_source()

    async def _self_close_source(self) -> None:
        source, self._self_is_broken = self.__wrapped__, True
        close = getattr(source, "aclose", None) or getattr(source, "close", None)
        if close and inspect.isawaitable(closing := close()):
            await closing
