"""Agents that leak when one caller runs in the middle of another's run."""

import asyncio
import collections
import itertools
import queue
import threading
import types
from concurrent.futures import ThreadPoolExecutor

from harbortest import (
    call_tool,
)
from tests.corpus.parts import found_by, lock_if, log, me


@found_by("interleaved")
def request_parked_on_a_shared_object(fixed):
    shared, lock = types.SimpleNamespace(), lock_if(fixed)

    def agent(text):
        with lock:
            shared.text = text
            call_tool("echo", "plan")
            call_tool("echo", shared.text)

    return agent


@found_by("interleaved")
def thread_local_under_asyncio(fixed):
    shared = threading.local()

    async def agent(text):
        local = types.SimpleNamespace() if fixed else shared
        local.text = text
        await asyncio.sleep(0)
        log.warning("answered %.12s", local.text)

    return agent


@found_by("interleaved")
def global_set_only_after_a_slow_call(fixed):
    shared = {}

    async def agent(text):
        state = {} if fixed else shared
        await call_tool("slow_echo", "plan")
        state["text"] = text
        await call_tool("echo_async", "check")
        return state["text"]

    return agent


@found_by("interleaved")
def request_ids_reused_on_one_connection(fixed):
    routes, ids = {}, itertools.count() if fixed else itertools.repeat(1)

    async def agent(text):
        inbox = routes[slot := next(ids)] = []
        reply = await call_tool("echo_async", text)
        routes.pop(slot, []).append(reply)
        return inbox

    return agent


@found_by("interleaved")
def single_flight_keyed_by_question(fixed):
    in_flight = {}

    async def agent(text):
        key = fixed and me()
        if key not in in_flight:
            in_flight[key] = asyncio.ensure_future(call_tool("echo_async", text))
        try:
            return await in_flight[key]
        finally:
            in_flight.pop(key, None)

    return agent


@found_by("interleaved")
def stream_buffer_shared_between_callers(fixed):
    shared = []

    async def agent(text):
        buffer = [] if fixed else shared
        async for piece in call_tool("letters_async", text):
            buffer.append(piece)
        while buffer:
            yield {"delta": buffer.pop(0)}

    return agent


@found_by("interleaved")
def sync_tool_of_an_async_agent_reads_a_global(fixed):
    shared = {}

    async def agent(text):
        def look_up(state):
            state["text"] = text
            call_tool("echo", "connect")
            return state["text"]

        return await asyncio.to_thread(look_up, {} if fixed else shared)

    return agent


@found_by("interleaved")
def lock_let_go_too_early(fixed):
    shared, inner, outer = {}, threading.Lock(), lock_if(fixed)

    def agent(text):
        with outer:
            with inner:
                shared["text"] = text
                call_tool("echo", "plan")
            call_tool("echo", "act")
            return shared["text"]

    return agent


@found_by("interleaved")
def reply_filed_in_the_wrong_history(fixed):
    histories, current = collections.defaultdict(list), {}

    async def agent(text):
        recalled = list(histories[me()])
        current["who"] = me()
        await call_tool("echo_async", "think")
        histories[me() if fixed else current["who"]].append(text)
        return recalled or [text]

    return agent


@found_by("interleaved")
def state_shared_between_yields(fixed):
    shared = {}

    async def agent(text):
        state = {} if fixed else shared
        state["text"] = text
        yield "thinking"
        yield state["text"]

    return agent


@found_by("between_lines")
def ids_from_a_read_then_write_counter(fixed):
    records, last, lock = collections.defaultdict(list), [0], lock_if(fixed)

    def agent(text):
        with lock:
            drawn = last[0] + 1
            last[0] = drawn
        records[drawn].append(text)
        return records[drawn]

    return agent


@found_by("between_lines")
def scratch_attribute_in_a_pool_job(fixed):
    shared = types.SimpleNamespace()

    def render(text, scratch):
        scratch.text = text
        return f"Re: {scratch.text}"

    def agent(text):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(render, text, types.SimpleNamespace() if fixed else shared).result()

    return agent


@found_by("between_lines")
def race_after_a_long_loop(fixed):
    shared = {}

    def agent(text):
        for _ in range(400):
            state = {} if fixed else shared
        state["text"] = text
        return state["text"]

    return agent


@found_by("between_lines")
def cache_key_and_value_written_apart(fixed):
    last, lock = types.SimpleNamespace(key=None, value=None), lock_if(fixed)

    def agent(text):
        with lock:
            if last.key != me():
                last.key = me()
                last.value = text
            return last.value

    return agent


@found_by("between_lines")
def race_in_a_function_sent_to_a_thread(fixed):
    scratch, lock = {}, lock_if(fixed)

    def render(text):
        with lock:
            scratch["text"] = text
            return scratch["text"]

    async def agent(text):
        return await asyncio.to_thread(render, text)

    return agent


@found_by("interleaved")
def replies_filed_under_the_turn_number(fixed):
    replies, turns = {}, collections.Counter()

    async def agent(text):
        turns[me()] += 1
        key = fixed and me(), turns[me()]
        replies[key] = await call_tool("model_async", text)
        await call_tool("request_async", status="saved")
        return replies[key]

    return agent


@found_by("interleaved")
def child_tasks_gather_into_a_shared_list(fixed):
    shared = []

    async def step(found, text):
        found.append(await call_tool("model_async", text))

    async def agent(text):
        found = [] if fixed else shared
        found.clear()
        async with asyncio.TaskGroup() as group:
            for _ in range(2):
                group.create_task(step(found, text))
        return list(found)

    return agent


@found_by("between_lines")
def buffer_given_back_before_it_is_read(fixed):
    free = queue.SimpleQueue()

    def agent(text):
        try:
            buffer = free.get_nowait()
        except queue.Empty:
            buffer = []
        buffer[:] = [text]
        reply = list(buffer) if fixed else buffer
        free.put(buffer)
        return "".join(reply)

    return agent
