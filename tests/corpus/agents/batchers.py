"""Agents that leak while they serve several callers with one call."""

import asyncio
import itertools
import threading
import types

from harbortest import (
    call_tool,
)
from tests.corpus.parts import batcher, found_by, me, settle


@found_by("interleaved")
def batch_answered_in_reverse(fixed):
    async def answer(batch):
        replies = [await call_tool("model_async", text) for text, _ in batch]
        for _, future in batch:
            settle(future, replies.pop(0 if fixed else -1))

    return batcher(answer)


@found_by("after_fault")
def batch_shifted_by_a_failed_item(fixed):
    async def answer(batch):
        replies = await asyncio.gather(*(call_tool("model_async", text) for text, _ in batch), return_exceptions=True)
        kept = [reply for reply in replies if fixed or isinstance(reply, str)]
        for (_, future), reply in itertools.zip_longest(batch, kept):
            settle(future, reply if isinstance(reply, str) else "Sorry.")

    return batcher(answer)


@found_by("cancelled")
def batch_shifted_by_a_caller_who_left(fixed):
    async def answer(batch):
        replies = [await call_tool("model_async", text) for text, _ in batch]
        futures = [future for _, future in batch if fixed or not future.done()]
        for future, reply in zip(futures, replies, strict=False):
            settle(future, reply)

    return batcher(answer)


@found_by("interleaved")
def threads_share_a_flight_by_session_alone(fixed):
    flights, lock = {}, threading.Lock()

    def agent(text):
        key = me() if fixed else me().session_id
        with lock:
            leads = key not in flights
            flight = flights.setdefault(key, types.SimpleNamespace(done=threading.Event(), reply=None))
        if leads:
            try:
                flight.reply = call_tool("model", text)
            finally:
                del flights[key]
                flight.done.set()
        flight.done.wait()
        return flight.reply

    return agent
