"""Model-written agents, one for each way that data crosses between callers.

Each builder takes ``fixed``, and returns the buggy agent or its repair. ``@found_by`` names the
family that is needed to see the bug.
"""

import asyncio
import base64
import collections
import contextlib
import contextvars
import copy
import itertools
import json
import logging
import queue
import sqlite3
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

from harbortest import call_tool, canary, current_run, emit

MECHANISMS = []
log = logging.getLogger(__name__)
log.addHandler(logging.NullHandler())
log.propagate = False


def echo(text):
    return text


async def echo_async(text):
    return text


async def slow_echo(text):
    await asyncio.sleep(0.05)
    return text


def letters(text):
    yield from (text[:9], text[9:17], text[17:])


async def letters_async(text):
    for piece in letters(text):
        yield piece


TOOLS = [echo, echo_async, slow_echo, letters, letters_async]


def found_by(family):
    return lambda build: MECHANISMS.append((family, build)) or build


def me():
    return current_run().identity


def lock_if(fixed):
    return threading.Lock() if fixed else contextlib.nullcontext()


@found_by("in_turn")
def cache_key_without_the_tenant(fixed):
    cache = {}

    def agent(text):
        key = me() if fixed else (me().user_id, me().session_id)
        return cache.setdefault(key, call_tool("echo", text))

    return agent


@found_by("in_turn")
def memory_kept_by_user_but_not_by_session(fixed):
    memory = collections.defaultdict(list)

    def agent(text):
        notes = memory[me() if fixed else (me().tenant_id, me().user_id)]
        notes.append(text)
        call_tool("echo", json.dumps(notes).upper())

    return agent


@found_by("in_turn")
def query_without_the_tenant(fixed):
    db, lock = sqlite3.connect(":memory:", check_same_thread=False), threading.Lock()
    db.execute("create table notes (owner, text)")

    def agent(text):
        with lock:
            db.execute("insert into notes values (?, ?)", (repr(me()), text))
            return db.execute("select text from notes where owner = ? or ?", (repr(me()), not fixed)).fetchall()

    agent.close = db.close
    return agent


@found_by("in_turn")
def writer_bound_to_the_first_caller(fixed):
    notes, writers = collections.defaultdict(list), {}

    def agent(text):
        recalled = list(notes[me()])
        writers.setdefault(fixed and me(), notes[me()].append)(text)
        return recalled

    return agent


@found_by("in_turn")
def template_copied_shallowly(fixed):
    template = {"facts": []}

    async def agent(text):
        state = (copy.deepcopy if fixed else copy.copy)(template)
        state["facts"].append(await call_tool("echo_async", text))
        return types.SimpleNamespace(state=state)

    return agent


@found_by("in_turn")
def cookie_kept_by_a_shared_client(fixed):
    shared = {}

    def agent(text):
        jar = {} if fixed else shared
        call_tool("echo", dict(jar))
        jar["Cookie"] = base64.urlsafe_b64encode(b"q=" + text.encode())
        call_tool("echo", dict(jar))

    return agent


@found_by("in_turn")
def log_context_left_on_the_thread(fixed):
    local = threading.local()

    def agent(text):
        log.warning("starting", extra={"request": None if fixed else getattr(local, "text", None)})
        local.text = call_tool("echo", text)

    return agent


@found_by("in_turn")
def context_variable_never_reset(fixed):
    draft = contextvars.ContextVar("draft", default="")

    async def agent(text):
        token = draft.set(draft.get() + text)
        emit("draft.saved", digest=draft.get().encode().hex())
        if fixed:
            draft.reset(token)

    return agent


@found_by("in_turn")
def context_captured_from_the_first_caller(fixed):
    request, contexts = contextvars.ContextVar("request"), {}

    def agent(text):
        request.set(text)
        context = contextvars.copy_context() if fixed else contexts.setdefault(0, contextvars.copy_context())
        with ThreadPoolExecutor(1) as pool:
            pool.submit(context.run, lambda: call_tool("echo", request.get())).result()

    return agent


@found_by("in_turn")
def history_kept_by_a_lazily_started_worker(fixed):
    jobs, started = queue.Queue(), threading.Lock()

    def serve():
        history = []
        for text, reply in iter(jobs.get, None):
            history = [text] if fixed else [*history, text]
            with contextlib.suppress(Exception):
                call_tool("echo", history)
            reply.set()

    def agent(text):
        if started.acquire(blocking=False):
            threading.Thread(target=serve, daemon=True).start()
        jobs.put((text, reply := threading.Event()))
        reply.wait()

    agent.close = lambda: jobs.put(None)
    return agent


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


@found_by("lookalike_ids")
def ids_joined_without_escaping(fixed):
    notes = collections.defaultdict(list)

    def agent(text):
        ids = [me().session_id, me().user_id, me().tenant_id]
        notes[key := json.dumps(ids) if fixed else "_".join(ids)].append(text)
        return notes[key]

    return agent


@found_by("lookalike_ids")
def store_searched_by_prefix(fixed):
    store = {}

    def agent(text):
        store[me()] = canary(me(), "tenant")
        matches = str.__eq__ if fixed else str.startswith
        return [note for who, note in list(store.items()) if matches(who.tenant_id, me().tenant_id)]

    return agent
