"""The one path that every recorded call takes, whether from a catalog, a watch or a framework."""

import asyncio
import inspect
import io
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator, Iterator
from typing import Any, TypeAlias

import wrapt

from .._events.shapes import per_class
from .call import Call, is_text
from .failures import ErrorClass
from .streams import AsyncStream, Stream
from .turns import next_turn

Arguments: TypeAlias = dict[str, Any]

_HALTS_BEFORE_YIELDING = 100


def call_sync(call: Call, arguments: Arguments, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Make a call. If it returns an awaitable or a stream, the call lasts as long as that does."""
    hooks = call.hooks
    if hooks is not None:
        hooks.stop("before", call.spec.name)
    try:
        call.begin(arguments)
        if call.fault is not None and call.fault.is_before_effect and not call.spec.is_lazy:
            call.suffer()
        result = function(*args, **kwargs)
        if follow := _follower_for(type(result)):
            return follow(result, call)
        if _strikes_the_reply(call):
            call.suffer()
        return _conclude(call, result)
    except BaseException as error:
        call.fail(error)
        raise
    finally:
        if hooks is not None and not call.is_open:
            hooks.stop("after", call.spec.name)


async def call_async(call: Call, arguments: Arguments, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Make a call whose result is awaited, so that its fault too comes at the ``await``."""
    if call.hooks is not None:
        await call.hooks.stop_async("before", call.spec.name)
    if call.run is not None and call.run.halts > _HALTS_BEFORE_YIELDING:
        await next_turn()  # It swallows being stopped, and the deadline may be waiting on the same loop.
    try:
        call.begin(arguments)
    except BaseException as error:  # The test's own when= may raise.
        call.fail(error)
        raise
    return await _await_result(call, lambda: function(*args, **kwargs))


async def _await_result(call: Call, start: Callable[[], Awaitable[Any]]) -> Any:
    try:
        if call.hooks is not None:
            await next_turn()  # An instant fake would never be in flight beside another call.
        if call.fault is not None and call.fault.is_before_effect and not call.has_suffered:
            await call.suffer_async()
        call.cancel_at_next_suspension()
        awaitable = start()
        result = await awaitable
        if result is not awaitable and (follow := _follower_for(type(result))):
            return follow(result, call)
        if _strikes_the_reply(call):
            await call.suffer_async()
        return _conclude(call, result)
    except BaseException as error:
        call.fail(error)
        raise
    finally:
        if call.hooks is not None and not call.is_open and isinstance(call.error, Exception | None):
            await call.hooks.stop_async("after", call.spec.name)


def _strikes_the_reply(call: Call) -> bool:
    return call.fault is not None and call.fault.lose_reply and not call.is_to_be(ErrorClass.CUT_SHORT)


def _conclude(call: Call, result: Any) -> Any:
    if call.is_to_be(ErrorClass.CUT_SHORT) and is_text(result):
        call.fire()
        result = result[: len(result) // 2]
    call.complete(result)
    return result


@per_class
def _follower_for(kind: type) -> Callable[[Any, Call], Any] | None:
    # Files, cursors and mocks can be iterated, but being read to the end is not how they finish.
    if issubclass(kind, io.IOBase) or any(hasattr(kind, name) for name in ("fetchone", "read", "reset_mock")):
        return None
    if issubclass(kind, asyncio.Future):
        return _follow_future
    if issubclass(kind, Awaitable):
        return _Pending
    if issubclass(kind, AsyncIterator):
        return AsyncStream
    return Stream if issubclass(kind, Iterator) else None


def _follow_future(future: asyncio.Future[Any], call: Call) -> asyncio.Future[Any]:
    if call.fault is not None:
        return future.get_loop().create_task(_Pending(future, call))

    def record(_: object) -> None:
        try:
            call.complete(future.result())
        except BaseException as error:
            call.fail(error)

    if future.done():
        record(future)
    else:
        future.add_done_callback(record)
    return future


class _Pending(wrapt.BaseObjectProxy[Any]):
    """An awaitable that a sync function returned. Its call completes when it is awaited."""

    def __init__(self, awaitable: Any, call: Call) -> None:
        super().__init__(awaitable)
        self._self_call = call
        self._self_steps: Coroutine[Any, Any, Any] | None = None

    def _self_start(self) -> Coroutine[Any, Any, Any]:
        if self._self_steps is None:
            awaitable = self.__wrapped__
            self._self_steps = self._self_await(awaitable)
        return self._self_steps

    async def _self_await(self, awaitable: Any) -> Any:
        try:
            return await _await_result(self._self_call, lambda: awaitable)
        finally:
            if inspect.iscoroutine(awaitable):
                awaitable.close()  # A fault may have kept it from starting, and Python would warn of that.

    def __await__(self) -> Generator[Any, None, Any]:
        is_first = self._self_steps is None
        return (self._self_start() if is_first else self.__wrapped__).__await__()

    def __aenter__(self) -> Coroutine[Any, Any, Any]:
        return _await_result(self._self_call, self.__wrapped__.__aenter__)

    def send(self, value: Any) -> Any:
        return self._self_start().send(value)

    def throw(self, error: Any, *rest: Any) -> Any:
        if self._self_steps is not None:
            return self._self_steps.throw(error, *rest)
        self.close()  # Its task was cancelled before the first step.
        raise error

    def close(self) -> None:
        self._self_call.fail(asyncio.CancelledError())
        for coroutine in (self._self_steps, self.__wrapped__):
            if hasattr(coroutine, "close"):
                coroutine.close()  # type: ignore[union-attr]

    # A future's own marks would make asyncio bypass the methods above.
    _asyncio_future_blocking = None
