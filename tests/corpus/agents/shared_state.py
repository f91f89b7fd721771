"""Agents that leak when callers only take turns, through state that they share."""

import base64
import collections
import contextlib
import contextvars
import copy
import json
import queue
import sqlite3
import threading
import types
from concurrent.futures import ThreadPoolExecutor

from harbortest import (
    call_tool,
    emit,
)
from tests.corpus.parts import found_by, log, me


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
