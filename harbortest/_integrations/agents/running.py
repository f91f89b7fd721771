"""What a framework is doing at this moment, which a watch needs in order to name a call and record it once.

Two things make that hard. Several tools may have one function, so only the framework knows which of them is
being called. And one call may pass through several watched functions, as when a model's async method calls its
sync one. So integrations set these variables around the framework's functions, and a watch reads them.
"""

import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator
from contextlib import aclosing, closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from ..._tools.interceptor import Watched, watch_of
from ..._tools.watch import Watches

T = TypeVar("T")


class Running(NamedTuple):
    """A tracked function that is running."""

    function: object = None
    instance: object = None
    """Its first argument: the tool or the model, if it is a method."""


called_as: ContextVar[str | None] = ContextVar("called_as", default=None)
"""The name by which the framework is calling a tool."""
recorded_elsewhere: ContextVar[str | None] = ContextVar("recorded_elsewhere", default=None)
"""The name of an MCP tool whose call has been recorded already, at the client's end."""
_NOTHING = Running()
innermost_running: ContextVar[Running] = ContextVar("innermost_running", default=_NOTHING)


def track(watches: Watches, function: object) -> None:
    """Have ``function`` set :data:`innermost_running` while it runs."""
    watches.tap(function, around=_Tracker(function))


@dataclass(frozen=True)  # Equal taps act once, however often a function is tracked.
class _Tracker:
    function: object

    def __call__(self, proceed: Callable[..., object], /, *args: object, **kwargs: object) -> object:
        running = Running(self.function, *args[:1])
        return call_with(innermost_running, running, proceed, *args, **kwargs)


def set_called_as(proceed: Callable[..., object], tool: Any, /, *args: object, **kwargs: object) -> object:
    """Go around the method that runs a tool, to set :data:`called_as`."""
    return call_with(called_as, tool.name, proceed, tool, *args, **kwargs)


def watch_when_called_as(name: str, function: object) -> Watched | None:
    """Return what ``watch_of(function)`` would if the framework were calling the function by this name."""
    with _Setting(called_as, name).applied():
        return watch_of(function)


def call_with(
    variable: ContextVar[T], value: T, function: Callable[..., Any], /, *args: object, **kwargs: object
) -> Any:
    """Call a function of any kind with a variable set while its code runs, but not between a stream's items."""
    setting = _Setting(variable, value)
    with setting.applied():
        result = function(*args, **kwargs)
    if inspect.iscoroutine(result):
        return setting.wait_for(result)
    if inspect.isasyncgen(result):
        return setting.read_async(result)
    if inspect.isgenerator(result):
        return setting.read(result)
    return result


class _Setting(Generic[T]):
    def __init__(self, variable: ContextVar[T], value: T) -> None:
        self._variable = variable
        self._value = value

    @contextmanager
    def applied(self) -> Iterator[None]:
        token = self._variable.set(self._value)
        try:
            yield
        finally:
            with suppress(ValueError):  # The garbage collector closes a coroutine in some other context.
                self._variable.reset(token)

    async def wait_for(self, awaitable: Awaitable[object]) -> object:
        with self.applied():
            return await awaitable

    def read(self, source: Generator[object, Any, object]) -> Iterator[object]:
        with closing(source):
            while True:
                try:
                    with self.applied():
                        item = next(source)
                except StopIteration:
                    return
                yield item

    async def read_async(self, source: AsyncGenerator[object, Any]) -> AsyncGenerator[object, None]:
        async with aclosing(source):
            while True:
                try:
                    item = await self.wait_for(anext(source))
                except StopAsyncIteration:
                    return
                yield item
