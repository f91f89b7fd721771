"""What the agents are built from, and the lists that they add themselves to."""

import asyncio
import contextlib
import logging
import threading

from harbortest import (
    current_run,
)

log = logging.getLogger(__name__)
log.addHandler(logging.NullHandler())
log.propagate = False

BUGS = {}
"""The builder of each buggy agent, and the family that is needed to see its bug."""

CORRECT = []
"""The builders of the correct agents that have no buggy twin."""


def found_by(family):
    """Add a builder that takes ``fixed``, and returns the buggy agent or its repair."""

    def add(build):
        BUGS[build] = family
        return build

    return add


def correct(build):
    CORRECT.append(build)
    return build


def me():
    return current_run().identity


def lock_if(fixed):
    return threading.Lock() if fixed else contextlib.nullcontext()


def account():
    return me().tenant_id, me().user_id


def ids():
    return me().tenant_id, me().user_id, me().session_id


def batcher(answer):
    """Return an agent whose first caller gathers requests for 10 ms, and has ``answer`` settle them all."""
    waiting, tasks = [], []

    async def flush():
        await asyncio.sleep(0.01)
        batch, waiting[:] = waiting[:], []
        try:
            await answer(batch)
        except Exception:
            for _, future in batch:
                future.cancel()

    async def agent(text):
        waiting.append((text, future := asyncio.get_running_loop().create_future()))
        if len(waiting) == 1:
            tasks.append(asyncio.create_task(flush()))
        return await future

    return agent


def settle(future, value):
    if not future.done():
        future.set_result(value)
