"""Runs a check for an async test: its loop runs the agent, while another thread directs."""

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from ..._context.spawning import KitThread
from ..._waiting.loops import note_loop
from .settings import TrialSettings

T = TypeVar("T")


async def direct_from_a_thread(settings: TrialSettings, explore: Callable[[], T]) -> T:
    """Return what ``explore`` does. If the test is cancelled, the trial under way is torn down first."""
    loop = asyncio.get_running_loop()
    context = contextvars.copy_context()
    note_loop(loop, settings.test.runtime.open_clock())
    outcome: Future[T] = Future()
    ended = asyncio.Event()

    def direct() -> None:
        try:
            outcome.set_result(context.run(explore))
        except BaseException as error:
            outcome.set_exception(error)
        loop.call_soon_threadsafe(ended.set)

    # unittest's loop is in debug mode, which takes a stack trace for each callback and is several times slower.
    was_debugging = loop.get_debug()
    loop.set_debug(False)
    try:
        KitThread(target=direct, name="harbortest director", daemon=True).start()
        await ended.wait()
    except asyncio.CancelledError:
        settings.is_cancelled = True
        await ended.wait()
        raise
    finally:
        loop.set_debug(was_debugging)
    return outcome.result()
