"""Agents that leak after a caller is cancelled."""

import asyncio
import collections

from harbortest import (
    call_tool,
)
from tests.corpus.parts import found_by


@found_by("cancelled")
def pooled_buffer_cleared_on_errors_but_not_on_cancellation(fixed):
    pool, cleans_up_after = [], BaseException if fixed else Exception

    async def agent(text):
        buffer = pool.pop() if pool else []
        try:
            async for piece in call_tool("model_stream", text):
                buffer.append(piece)
            reply, buffer[:] = "".join(buffer), []
            return reply
        except cleans_up_after:
            buffer.clear()
            raise
        finally:
            pool.append(buffer)

    return agent


@found_by("cancelled")
def cancelled_during_its_own_clean_up(fixed):
    pool = []

    async def agent(text):
        notes = pool.pop() if pool else []
        try:
            notes.append(text)
            return await call_tool("model_async", " ".join(notes))
        finally:
            if fixed:
                notes.clear()
            try:
                await asyncio.sleep(0.01)
                notes.clear()
            finally:
                pool.append(notes)

    return agent


@found_by("cancelled")
def shielded_call_fills_a_mailbox_for_the_next_caller(fixed):
    shared, lock = asyncio.Queue(), asyncio.Lock()

    async def work(text, mailbox):
        try:
            mailbox.put_nowait(await call_tool("model_async", text))
        except Exception:
            mailbox.put_nowait("Sorry.")

    async def agent(text):
        mailbox = asyncio.Queue() if fixed else shared
        async with lock:
            await asyncio.shield(work(text, mailbox))
            return await mailbox.get()

    return agent


@found_by("cancelled")
def streamed_reply_abandoned_part_way(fixed):
    pool = []

    async def agent(text):
        unsent = pool.pop() if pool else collections.deque()
        try:
            unsent.extend(["Well, ", await call_tool("model_async", text)])
            while unsent:
                await asyncio.sleep(0.01)
                yield unsent.popleft()
        finally:
            if fixed:
                unsent.clear()
            pool.append(unsent)

    return agent
