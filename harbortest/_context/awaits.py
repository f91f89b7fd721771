"""Makes each suspension of a task a place where its caller can be paused."""

import asyncio
import gc
from collections.abc import Coroutine, Generator
from contextlib import suppress
from types import AsyncGeneratorType, CoroutineType, FrameType, GeneratorType
from typing import Any

from .hooks import Hooks
from .run import TestScope

# No attribute leads to what these run.
_OPAQUE_STEPS = ("async_generator_asend", "coroutine_wrapper")


class Pausable(Coroutine[Any, Any, Any]):
    """Stands between a task and its coroutine. It adds no turn of the loop unless it has to pause."""

    def __init__(self, coroutine: Any, hooks: Hooks) -> None:
        self._coroutine = coroutine
        self._hooks = hooks
        self._is_gated = False
        self._has_started = False
        self._error: BaseException | None = None

    @property
    def cr_suspended(self) -> bool:
        """Also true at a gate before the first step: anyio spins until a task that it wants to cancel has started."""
        return self._is_gated or bool(self._coroutine.cr_suspended)

    def send(self, value: Any = None) -> Any:
        """Resume the coroutine, or have the task wait at a gate first."""
        if (gate := self._hooks.gate()) is not None:
            self._is_gated = True
            return next(gate.__await__())
        return self._step(value)

    def throw(self, error: Any, *rest: Any) -> Any:
        """Resume the coroutine with an error. A cancellation doesn't wait at the gate."""
        if not isinstance(error, asyncio.CancelledError):
            self._error = error
            return self.send(None)
        if self._is_gated and not self._has_started and (task := asyncio.current_task()):
            task.uncancel()  # With no gate it would have begun by now, so it is cancelled at its first await.
            task.cancel(*error.args)
        else:
            self._error = error
        return self._step(None)

    def _step(self, value: Any) -> Any:
        self._is_gated = False
        self._has_started = True
        error = self._error
        if error is None:
            awaited = self._coroutine.send(value)
        else:
            self._error = None
            awaited = self._coroutine.throw(error)
        self._hooks.suspends(self._coroutine, awaited)
        return awaited

    def close(self) -> None:
        """Close the coroutine."""
        self._coroutine.close()

    def __await__(self) -> Generator[Any, None, Any]:
        # A task factory, such as Sentry's, awaits this inside a coroutine of its own. It must still pause.
        return self

    __next__ = send

    def __getattr__(self, name: str) -> Any:
        return getattr(self._coroutine, name)


class SharedTask(Hooks):
    """The hooks of a task that no run started. It may outlive a trial, so it asks the one that is open."""

    def __init__(self, test: TestScope) -> None:
        self._test = test
        self._suspended: Any = None

    def suspends(self, coroutine: Any, awaited: object) -> None:
        """Put off the stop until the task wakes. Only then is it known whom it serves."""
        self._suspended = coroutine

    def gate(self) -> asyncio.Future[None] | None:
        """Take one stop for each suspension."""
        coroutine = self._suspended
        self._suspended = None
        hooks = self._test.current.hooks
        if coroutine is None or hooks is None:
            return None
        return hooks.wakes(coroutine)


def resolve_soon(future: asyncio.Future[None]) -> None:
    """Wake whoever awaits a future, from any thread."""

    def resolve() -> None:
        if not future.done():
            future.set_result(None)

    with suppress(RuntimeError):  # Its loop has closed.
        future.get_loop().call_soon_threadsafe(resolve)


def await_chain(awaitable: Any) -> list[FrameType]:
    """Follow what a suspended coroutine awaits, and return its frames, the outermost first.

    It runs for each token of a stream, so the usual kinds are told by their exact type.
    """
    frames = []
    while awaitable is not None:
        kind = type(awaitable)
        if kind is CoroutineType:
            frame = awaitable.cr_frame
            awaitable = awaitable.cr_await
        elif kind is AsyncGeneratorType:
            frame = awaitable.ag_frame
            awaitable = awaitable.ag_await
        elif kind is GeneratorType:
            frame = awaitable.gi_frame
            awaitable = awaitable.gi_yieldfrom
        elif kind.__name__ in _OPAQUE_STEPS:
            awaitable = gc.get_referents(awaitable)[0]
            continue
        else:  # A future ends the chain. A compiled coroutine, or a wrapper of one, has a coroutine's attributes.
            frame = getattr(awaitable, "cr_frame", None)
            awaitable = frame and awaitable.cr_await
        if frame is None:
            break
        frames.append(frame)
    return frames
