"""The one path that every recorded call takes, whether from a catalog, a watch or a framework.

The steps are the same for a sync and an async call:

1. In a trial, the caller may be paused before the call.
2. The call is recorded, and learns whether it is to suffer a fault.
3. The tool's body runs, unless the fault is due before it.
4. If the body returned an awaitable, a future or a stream, the caller gets a proxy, and the call stays open until
   that gives its data. Otherwise a fault may lose the reply, and the outcome is recorded.
5. In a trial, the caller may be paused after the call.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Generator
from functools import partial
from typing import Any, NoReturn, TypeAlias

from .._context.awaits import yield_to_loop
from .._snapshot.snapshot import ATOMS
from .active_fault import SimulatedReply
from .call import Call, Within, innermost_call
from .deferred import Deferred, deferred_kind, expected_deferred, note_deferred
from .futures import fault_before_future, record_future, record_outcome
from .inputs import record_inputs
from .proxies import Observer, Proxy, gives_data_later, make_proxy
from .streams import Reader, is_async_read, record_stream

Arguments: TypeAlias = dict[str, Any]

_ABORTS_BEFORE_YIELDING = 100  # An agent that is merely unwinding is stopped a few times at most.


def call_sync(call: Call, arguments: Arguments, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Make a call. If it returns an awaitable, a future or a stream, the call lasts as long as that does."""
    hooks = call.hooks
    if hooks is not None:
        hooks.stop("before", call.spec.name)
    try:
        args, kwargs = _begin(call, arguments, args, kwargs)
        active_fault = call.active_fault
        if active_fault is not None and active_fault.is_due_before_body and not call.spec.is_lazy:
            if deferred := expected_deferred(call):
                return _fault_later(call, deferred, partial(function, *args, **kwargs))
            active_fault.apply()
        token = innermost_call.set(call)  # Cheaper than Within, which a body that can't suspend doesn't need.
        try:
            result = function(*args, **kwargs)
        finally:
            innermost_call.reset(token)
        if gives_data_later(type(result)) and call.exchange.is_plain and not _is_receiver(call, result, args):
            note_deferred(call, deferred_kind(type(result)))
            return _record_later(call, result)
        call.spec.returned.add(None)
        if active_fault is not None and active_fault.is_due_after_body:
            try:
                active_fault.apply()
            except BaseException:
                call.exchange.discard(result)
                raise
        return call.conclude(result)
    except SimulatedReply as simulated:
        return call.conclude_simulated(simulated.reply)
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
    if call.run is not None and call.run.times_aborted > _ABORTS_BEFORE_YIELDING:
        await yield_to_loop()  # It swallows being stopped, and the deadline may be waiting on the same loop.
    try:
        args, kwargs = _begin(call, arguments, args, kwargs)
    except BaseException as error:  # The test's own when= may raise.
        call.fail(error)
        raise
    return await _await_result(call, partial(function, *args, **kwargs))


def _is_receiver(call: Call, result: object, args: tuple[object, ...]) -> bool:
    """Tell whether a method has returned its own instance, as a builder's do. That is no result to wait for."""
    return call.spec.has_receiver and bool(args) and result is args[0]


def _begin(call: Call, arguments: Arguments, args: Any, kwargs: Any) -> tuple[Any, Any]:
    """Record the start of a call, and return what to pass to the tool."""
    if call.spec.make_exchange is not None:
        call.exchange = call.spec.make_exchange(*args, **kwargs)
    if not call.spec.hide and ATOMS.issuperset(map(type, arguments.values())):
        call.begin(arguments, arguments.copy())  # Most calls have only strings and numbers, which need no snapshot.
        return args, kwargs
    shown = call.show(arguments)
    passed = record_inputs(call, arguments, shown, args, kwargs)
    call.begin(arguments, shown)
    return passed


async def _await_result(call: Call, start: Callable[[], Awaitable[Any]]) -> Any:
    active_fault = call.active_fault
    try:
        if call.hooks is not None:
            await call.hooks.keep_in_flight(call)
        if active_fault is not None:
            if active_fault.is_due_before_body:
                await active_fault.apply_async()
            active_fault.cancel_at_next_suspension()
        with Within(call):
            awaitable = start()
            result = await awaitable
        if gives_data_later(type(result)) and call.exchange.is_plain and result is not awaitable:
            return _record_later(call, result)
        if active_fault is not None and active_fault.is_due_after_body:
            try:
                await active_fault.apply_async()
            except (Exception, asyncio.CancelledError):
                if inspect.isawaitable(discarding := call.exchange.discard(result)):
                    await discarding
                raise
        return call.conclude(result)
    except SimulatedReply as simulated:
        return call.conclude_simulated(simulated.reply)
    except BaseException as error:
        call.fail(error)
        raise
    finally:
        if call.hooks is not None and call.has_ended_normally:
            await call.hooks.stop_async("after", call.spec.name)


def _record_later(call: Call, result: Any) -> Any:
    """Return what the caller gets for a result whose data is still to come."""
    deferred = deferred_kind(type(result))
    if deferred is Deferred.CONCURRENT_FUTURE:
        return record_future(result, call)
    if deferred is Deferred.ASYNCIO_FUTURE:
        return _record_asyncio_future(result, call)
    if isinstance(result, Awaitable):
        return make_proxy(Proxy, result, _Pending(result, call))
    return record_stream(result, call)


def _record_asyncio_future(future: asyncio.Future[Any], call: Call) -> asyncio.Future[Any]:
    if call.active_fault is not None:
        task = _as_task(call, lambda: future, future.get_loop())

        def pass_cancellation_on(task: asyncio.Task[Any]) -> None:
            if task.cancelled():
                future.cancel()

        task.add_done_callback(pass_cancellation_on)
        return task
    if future.done():
        record_outcome(future, call)
    else:
        future.add_done_callback(partial(record_outcome, call=call))
    return future


def _as_task(call: Call, start: Callable[[], Awaitable[Any]], loop: asyncio.AbstractEventLoop) -> asyncio.Task[Any]:
    task = loop.create_task(_await_result(call, start))
    task.add_done_callback(partial(record_outcome, call=call))  # It may be cancelled before it starts.
    return task


def _fault_later(call: Call, deferred: Deferred, start: Callable[[], Any]) -> Any:
    """Return an awaitable or a future that suffers the fault when it is waited for, as the function's own would."""
    if deferred is Deferred.CONCURRENT_FUTURE:
        return fault_before_future(call, start)
    if deferred is Deferred.ASYNCIO_FUTURE:
        return _as_task(call, start, asyncio.get_event_loop())
    assert call.fault is not None
    awaitable: object = _NeverMade()
    if not call.fault.raises:  # A slow or cancelled call still needs the real one.
        awaitable = start()
    return make_proxy(Proxy, awaitable, _Pending(awaitable, call))


class _NeverMade(Coroutine[Any, Any, Any]):
    """Stands for the awaitable of a call that fails before its effect. Its proxy raises before any of this runs."""

    def _refuse(self, *args: Any) -> NoReturn:
        raise RuntimeError("cannot reuse already awaited coroutine")

    __await__ = __aenter__ = __aexit__ = __anext__ = send = throw = _refuse

    def __aiter__(self) -> Any:
        return self

    def close(self) -> None:
        pass


class _Pending(Observer):
    """The use of an awaitable that a sync function returned. Its call ends when it is awaited, entered or read."""

    def __init__(self, awaitable: Any, call: Call) -> None:
        self._awaitable = awaitable
        self._call = call
        self._steps: Coroutine[Any, Any, Any] | None = None
        self._reader: Reader | None = None

    def wrap(self, target: Any, name: str, member: Any) -> Any:
        if isinstance(target, Coroutine) and name in ("send", "throw", "close"):
            return {"send": self._send, "throw": self._throw, "close": self._close}[name]
        is_unused = self._steps is None and self._reader is None and self._call.is_open
        if is_unused and name == "__await__":
            return self._await
        if is_unused and name == "__aenter__":
            return partial(_await_result, self._call, member)
        if is_unused and (name == "__aiter__" or is_async_read(target, name)):  # A paginator is awaited or iterated.
            self._reader = Reader(target, self._call)
        if self._reader is None:
            return member
        return self._reader.wrap(target, name, member)

    def _started(self) -> Coroutine[Any, Any, Any]:
        if self._steps is None:
            self._steps = _await_and_close(self._call, self._awaitable)
        return self._steps

    def _await(self) -> Generator[Any, None, Any]:
        return self._started().__await__()

    def _send(self, value: Any) -> Any:
        return self._started().send(value)

    def _throw(self, error: Any, *rest: Any) -> Any:
        if self._steps is not None:
            return self._steps.throw(error, *rest)
        self._close()  # Its task was cancelled before the first step.
        raise error

    def _close(self) -> None:
        self._call.fail(asyncio.CancelledError())
        if self._steps is not None:
            self._steps.close()
        self._awaitable.close()


async def _await_and_close(call: Call, awaitable: Any) -> Any:
    try:
        return await _await_result(call, lambda: awaitable)
    finally:
        if inspect.iscoroutine(awaitable):
            awaitable.close()  # A fault may have kept it from starting, and Python would warn of that.
