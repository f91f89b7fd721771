"""Agents that leak after a call fails or is slow."""

import asyncio
import collections
import contextlib
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harbortest import (
    call_tool,
)
from tests.corpus.parts import found_by, me


@found_by("after_fault")
def reply_left_on_a_pooled_connection(fixed):
    idle = queue.SimpleQueue()

    def agent(text):
        try:
            wire = idle.get_nowait()
        except queue.Empty:
            wire = []
        try:
            wire.append(text)
            call_tool("echo", "wait")
            return wire.pop(0)
        finally:
            idle.put([] if fixed else wire)

    return agent


@found_by("after_fault")
def last_good_answer_as_a_fallback_once_retries_run_out(fixed):
    last = {}

    def agent(text):
        for _ in range(3):
            with contextlib.suppress(Exception):
                last[fixed and me()] = answer = call_tool("echo", text)
                return answer
            time.sleep(60)
        return last.get(fixed and me())

    return agent


@found_by("after_fault")
def error_message_quotes_the_previous_request(fixed):
    previous = {}

    async def agent(text):
        try:
            previous["text"] = await call_tool("echo_async", text)
        except TimeoutError as error:
            raise RuntimeError("timed out" if fixed else f"timed out after {previous}") from error

    return agent


@found_by("after_fault")
def half_a_stream_left_in_the_buffer(fixed):
    local = threading.local()

    def agent(text):
        buffer = [] if fixed else vars(local).setdefault("buffer", [])
        for piece in call_tool("letters", text):
            buffer.append(piece)
        answer, buffer[:] = "".join(buffer), []
        return answer

    return agent


@found_by("after_fault")
def pool_job_answers_after_its_deadline(fixed):
    pool, shared, lock = ThreadPoolExecutor(2), queue.Queue(), threading.Lock()

    def agent(text):
        replies = queue.Queue() if fixed else shared
        with lock:
            pool.submit(lambda: replies.put(call_tool("model", text)))
            try:
                return replies.get(timeout=10)
            except queue.Empty:
                return "Sorry."

    agent.close = pool.shutdown
    return agent


@found_by("after_fault")
def late_reply_written_to_a_recycled_slot(fixed):
    free = []

    async def fill(slot, text):
        slot.append(await call_tool("model_async", text))

    async def agent(text):
        slot = free.pop() if free and not fixed else []
        slot.clear()
        try:
            await asyncio.wait_for(asyncio.shield(fill(slot, text)), 10)
            return list(slot)
        finally:
            free.append(slot)

    return agent


@found_by("after_fault")
def failed_message_resent_to_the_next_chat(fixed):
    outboxes = collections.defaultdict(list)
    lock = threading.Lock()

    def agent(text):
        with lock:
            outbox = outboxes[fixed and me()]
            outbox.append(text)
            while outbox:
                call_tool("request", chat=me().session_id, text=outbox[0])
                outbox.pop(0)

    return agent


@found_by("after_fault")
def failed_caller_resumes_from_the_latest_checkpoint(fixed):
    checkpoints, interrupted = {}, set()

    def agent(text):
        key = fixed and me()
        prompt = checkpoints[key] if me() in interrupted else text
        checkpoints[key] = prompt
        interrupted.add(me())
        reply = call_tool("model", prompt)
        interrupted.discard(me())
        return reply

    return agent
