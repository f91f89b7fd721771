"""Agents with deadlines, locks and background work, which leak nothing however callers are paused."""

import asyncio
import contextlib
import contextvars
import queue
import threading
import time
import types
from concurrent.futures import Future, ThreadPoolExecutor

from harbortest import (
    call_tool,
)
from tests.corpus.parts import correct, me


@correct
def heartbeat_task_during_each_call():
    async def beat(chat):
        while True:
            await call_tool("request_async", chat=chat, status="typing")
            await asyncio.sleep(5)

    async def agent(text):
        beating = asyncio.create_task(beat(me().session_id))
        try:
            return await call_tool("model_async", text)
        finally:
            beating.cancel()

    return agent


@correct
def heartbeat_thread_during_each_call():
    def beat(stop, chat):
        while not stop.wait(5):
            call_tool("request", chat=chat, status="typing")

    def agent(text):
        beating = threading.Thread(target=beat, args=(stop := threading.Event(), me().session_id))
        beating.start()
        try:
            return call_tool("model", text)
        finally:
            stop.set()
            beating.join()

    return agent


@correct
def janitor_task_that_never_ends():
    last_seen, tasks = {}, []

    async def sweep():
        while True:
            await asyncio.sleep(60)
            while last_seen:
                with contextlib.suppress(Exception):
                    await call_tool("request_async", close=last_seen.popitem()[0])

    async def agent(text):
        tasks[:] = tasks or [asyncio.create_task(sweep())]
        last_seen[me().session_id] = time.monotonic()
        return await call_tool("model_async", text)

    return agent


@correct
def tight_deadline_around_a_call():
    async def agent(text):
        # The call takes 50 virtual seconds, so a pause can pass this deadline but a busy machine can't.
        async with asyncio.timeout(80):
            return await call_tool("slow_model", text)

    return agent


@correct
def deadline_on_a_pool_job():
    pool = ThreadPoolExecutor(2)

    def agent(text):
        return pool.submit(call_tool, "model", text).result(timeout=2)

    agent.close = pool.shutdown
    return agent


@correct
def deadline_checked_between_steps():
    def agent(text):
        deadline = time.monotonic() + 5
        for _ in range(3):
            time.sleep(1)
            if time.monotonic() > deadline:
                raise TimeoutError
            call_tool("model", text)

    return agent


@correct
def hedged_call_whose_loser_is_cancelled():
    async def agent(text):
        calls = [asyncio.ensure_future(call_tool("model_async", text)) for _ in range(2)]
        try:
            return await next(asyncio.as_completed(calls))
        finally:
            for call in calls:
                call.cancel()

    return agent


@correct
def polling_for_a_busy_flag():
    state = types.SimpleNamespace(text=None)

    async def agent(text):
        while state.text is not None:
            await asyncio.sleep(0.1)
        state.text = text
        try:
            await call_tool("request_async", status="started")
            return await call_tool("model_async", state.text)
        finally:
            state.text = None

    return agent


@correct
def spinning_for_a_lock():
    lock, shared = threading.Lock(), {}

    def agent(text):
        while not lock.acquire(blocking=False):
            time.sleep(0.1)
        try:
            shared["text"] = text
            return call_tool("model", shared["text"])
        finally:
            lock.release()

    return agent


@correct
def yielding_to_the_loop_until_a_flag_clears():
    busy = []

    async def agent(text):
        while busy:
            await asyncio.sleep(0)
        busy.append(text)
        try:
            return call_tool("model", await call_tool("model_async", busy[0]))
        finally:
            busy.clear()

    return agent


@correct
def lock_taken_with_a_timeout():
    lock = threading.Lock()

    def agent(text):
        if not lock.acquire(timeout=1):
            raise TimeoutError
        try:
            return call_tool("model", text)
        finally:
            lock.release()

    return agent


@correct
def connections_lent_under_a_condition():
    free, changed = [[]], asyncio.Condition()

    async def agent(text):
        async with changed:
            await changed.wait_for(lambda: free)
            connection = free.pop()
        try:
            connection[:] = [text]
            return await call_tool("model_async", connection[0])
        finally:
            free.append(connection)
            async with changed:
                changed.notify_all()

    return agent


@correct
def thread_lock_taken_in_jobs_of_an_async_agent():
    lock, shared = threading.Lock(), {}

    def work(text):
        with lock:
            shared["text"] = text
            return call_tool("model", shared["text"])

    async def agent(text):
        return await asyncio.to_thread(work, text)

    return agent


@correct
def thread_lock_around_a_sync_call_on_the_loop():
    lock = threading.Lock()

    async def agent(text):
        with lock:
            reply = call_tool("model", text)
        return await call_tool("model_async", reply)

    return agent


@correct
def shared_slot_used_with_no_await_in_between():
    shared = {}

    async def agent(text):
        shared["text"] = text
        call_tool("request", status="started")
        return await call_tool("model_async", shared["text"])

    return agent


@correct
def own_event_loop_for_each_request():
    async def answer(text):
        return await asyncio.gather(call_tool("model_async", text), call_tool("request_async", text=text))

    return lambda text: asyncio.run(answer(text))


@correct
def one_background_loop_for_all_requests():
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    async def answer(text):
        return await call_tool("model_async", text)

    def agent(text):
        return asyncio.run_coroutine_threadsafe(answer(text), loop).result(30)

    agent.close = lambda: (loop.call_soon_threadsafe(loop.stop), thread.join(), loop.close())
    return agent


@correct
def worker_thread_started_with_the_agent():
    jobs = queue.Queue()

    def work():
        for context, text, future in iter(jobs.get, None):
            try:
                future.set_result(context.run(call_tool, "model", text))
            except Exception as error:
                future.set_exception(error)

    def agent(text):
        jobs.put((contextvars.copy_context(), text, future := Future()))
        return future.result(30)

    threading.Thread(target=work).start()
    agent.close = lambda: jobs.put(None)
    return agent
