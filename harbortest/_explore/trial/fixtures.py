"""Sets up and tears down what the test gives for each trial: its ``around`` and its agent."""

import asyncio
import contextvars
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import AsyncContextDecorator, AsyncExitStack, ContextDecorator
from typing import Any

from ..._context.awaits import resolve_soon
from ..._context.current import in_context_of
from ..._context.run import Origin
from ..._errors import InvalidAgentError
from ..._run.worker import need_a_loop


async def enter(stack: AsyncExitStack, made: Any, may_be_agent: bool = False) -> Any:
    """Return what a generator yields, a context manager gives or an awaitable returns, and stack its tear-down."""
    if inspect.isgenerator(made):
        stack.callback(_finish, made)
        return next(made, None)
    if inspect.isasyncgen(made):
        await need_a_loop()
        stack.push_async_callback(_finish_async, made)
        return await anext(made, None)
    is_decorator = isinstance(made, ContextDecorator | AsyncContextDecorator)  # Callable, but no agent.
    if may_be_agent and not is_decorator and (callable(made) or callable(getattr(made, "run", None))):
        return made
    if hasattr(made, "__enter__"):
        return stack.enter_context(made)
    if hasattr(made, "__aenter__"):
        await need_a_loop()
        return await stack.enter_async_context(made)
    if inspect.isawaitable(made):
        await need_a_loop()
        result = await made
        if result is made or result is None:  # Some clients' await gives the client, and a set-up gives nothing.
            return result
        return await enter(stack, result, may_be_agent)
    if not may_be_agent:
        raise TypeError(
            f"around must give a context manager, or be a generator function. It gave {type(made).__name__}."
        )
    return made


_YIELDS_TWICE = "{} must yield once: set up, yield, then tear down."


def _finish(generator: Generator[Any, Any, Any]) -> None:
    for _ in generator:
        raise InvalidAgentError(_YIELDS_TWICE.format(generator.__name__))  # type: ignore[attr-defined]


async def _finish_async(generator: AsyncGenerator[Any, Any]) -> None:
    async for _ in generator:
        raise InvalidAgentError(_YIELDS_TWICE.format(generator.__name__))  # type: ignore[attr-defined]


class Fixture:
    """Something that the test's own code builds on a worker, and that stays up for one trial.

    An async one is set up and torn down in one task, as anyio's task groups require.
    """

    value: Any = None
    context: contextvars.Context | None = None
    """As it was once the fixture had been set up."""

    def __init__(self, build: Callable[[AsyncExitStack], Awaitable[Any]], origin: Origin) -> None:
        self._build = build
        self._origin = origin
        self._stack = AsyncExitStack()
        self._release: asyncio.Future[None] | None = None

    @property
    def is_async(self) -> bool:
        """Whether a task holds it open."""
        return self._release is not None

    async def set_up(self) -> None:
        """Build it. A sync one then returns, and needs :meth:`tear_down`. An async one waits for :meth:`release`."""
        try:
            with in_context_of(self._origin):
                self.value = await self._build(self._stack)
            if (loop := asyncio._get_running_loop()) is None:
                self.context = contextvars.copy_context()
                return
            self._release = loop.create_future()
            self.context = contextvars.copy_context()
            await self._release
        except BaseException as error:
            with in_context_of(self._origin):
                await self._stack.__aexit__(type(error), error, error.__traceback__)
            raise
        await self.tear_down()

    async def tear_down(self) -> None:
        """Undo what :meth:`set_up` did."""
        with in_context_of(self._origin):
            await self._stack.aclose()

    def release(self) -> None:
        """Let the task that holds it open tear it down."""
        if self._release is not None:
            resolve_soon(self._release)
