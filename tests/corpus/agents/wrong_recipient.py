"""Agents that send a caller's own data to another caller's address."""

import asyncio
import threading
import types

from harbortest import (
    call_tool,
)
from tests.corpus.parts import found_by, me


@found_by("in_turn")
def table_name_built_once(fixed):
    tables = {}

    def agent(text):
        table = tables.setdefault(fixed and me().tenant_id, f"tenant_{me().tenant_id}_notes")
        return call_tool("request", sql=f"insert into {table} values (?)", values=[text])

    return agent


@found_by("in_turn")
def reply_broadcast_to_every_open_chat(fixed):
    chats = {}

    def agent(text):
        chats[me()] = me().session_id
        for chat in [chats[me()]] if fixed else list(chats.values()):
            call_tool("request", chat=chat, text=text)

    return agent


@found_by("in_turn")
def usage_billed_to_the_first_tenant(fixed):
    meters = {}

    def agent(text):
        call_tool("request", bill=meters.setdefault(fixed and me().tenant_id, me().tenant_id), tokens=12)
        return call_tool("model", text)

    return agent


@found_by("interleaved")
def typing_notice_sent_to_the_latest_chat(fixed):
    shared = types.SimpleNamespace()

    async def agent(text):
        turn = types.SimpleNamespace() if fixed else shared
        turn.chat = me().session_id
        reply = await call_tool("model_async", text)
        await call_tool("request_async", chat=turn.chat, status="done typing")
        return reply

    return agent


@found_by("interleaved")
def follow_up_sent_to_the_latest_chat(fixed):
    shared, tasks = types.SimpleNamespace(), []

    async def follow_up(turn, text):
        await asyncio.sleep(30)
        await call_tool("request_async", chat=turn.chat, text=text)

    async def agent(text):
        turn = types.SimpleNamespace() if fixed else shared
        turn.chat = me().session_id
        tasks.append(asyncio.create_task(follow_up(turn, text)))
        return await call_tool("model_async", text)

    return agent


@found_by("in_turn")
def timer_thread_reads_the_latest_chat(fixed):
    shared = types.SimpleNamespace()

    def agent(text):
        turn = types.SimpleNamespace() if fixed else shared
        turn.chat = me().session_id
        threading.Timer(20, lambda: call_tool("request", chat=turn.chat, text=text)).start()
        return text

    return agent
