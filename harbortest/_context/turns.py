"""Gives the event loop a turn, without ``asyncio.sleep``, which a test may have mocked."""

import asyncio
import types
from collections.abc import Generator

_TURNS_TO_PASS_A_CANCELLATION_ON = 50
"""Each task group or ``wait_for`` between a run's task and a call takes a few turns. No agent nests this many."""


@types.coroutine
def next_turn() -> Generator[None, None, None]:
    """Suspend once, if asyncio is what runs the calling code."""
    if asyncio._get_running_loop() is not None:
        yield


async def let_cancellation_arrive() -> None:
    """Wait for a run's cancellation to reach this task. One that is shielded from it then goes on."""
    for _ in range(_TURNS_TO_PASS_A_CANCELLATION_ON):
        await next_turn()
