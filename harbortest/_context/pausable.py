"""Makes each suspension of a task a place where its caller can be paused.

A task can't be paused from outside. So the task is given a :class:`Pausable` in place of its coroutine.
Each time that the task would resume, that asks the trial's hooks for a *gate*: a future which the task
must await first. The coroutine never sees the gate.
"""

import asyncio
from collections.abc import Coroutine, Generator
from typing import Any

from .hooks import Hooks
from .run import TestState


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

    def __init__(self, test: TestState) -> None:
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
