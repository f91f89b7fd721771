"""Small tools for coroutines that the kit doesn't own."""

import asyncio
import gc
import types
from collections.abc import Generator
from contextlib import suppress
from types import AsyncGeneratorType, CoroutineType, FrameType, GeneratorType
from typing import Any

# No attribute leads to what these run.
_OPAQUE_STEPS = ("async_generator_asend", "coroutine_wrapper")

# Each task group or wait_for between a run's task and a call takes a few iterations of the loop. None nests this many.
_ITERATIONS_TO_PASS_A_CANCELLATION_ON = 50


@types.coroutine
def yield_to_loop() -> Generator[None, None, None]:
    """Suspend once, if asyncio is what runs the calling code. A test may have mocked ``asyncio.sleep``."""
    if asyncio._get_running_loop() is not None:
        yield


async def let_cancellation_arrive() -> None:
    """Wait for a run's cancellation to reach this task. One that is shielded from it then goes on."""
    for _ in range(_ITERATIONS_TO_PASS_A_CANCELLATION_ON):
        await yield_to_loop()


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
