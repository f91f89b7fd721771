"""Model-written agents whose leak holds no canary, or needs a disconnect, a slow call, a crowd or an odd id.

They follow the conventions of ``leaky_agents``, and call the tools in ``backends``.
"""

import asyncio
import collections
import fnmatch
import itertools
import queue
import re
import threading
import types
from concurrent.futures import ThreadPoolExecutor

from harbortest import call_tool
from tests.explore.leaky_agents import lock_if, me

MECHANISMS = []


def found_by(family):
    return lambda build: MECHANISMS.append((family, build)) or build


def account():
    return me().tenant_id, me().user_id


def ids():
    return me().tenant_id, me().user_id, me().session_id


def history_keyed_by(key):
    histories = collections.defaultdict(list)

    def agent(text):
        history = histories[key()]
        history.append(text)
        return call_tool("model", " ".join(history))

    return agent


# Values that were issued to one caller


@found_by("in_turn")
def token_cached_by_user_name_alone(fixed):
    tokens = {}

    def agent(text):
        key = account() if fixed else me().user_id
        if key not in tokens:
            tokens[key] = call_tool("sign_in", *account())["access_token"]
        return call_tool("request", text=text, headers={"Authorization": f"Bearer {tokens[key]}"})

    return agent


@found_by("in_turn")
def token_cached_for_the_whole_tenant(fixed):
    tokens = {}

    def agent(text):
        key = account() if fixed else me().tenant_id
        if key not in tokens:
            tokens[key] = call_tool("sign_in", *account())["access_token"]
        return call_tool("request", text=text, url=f"/search?access_token={tokens[key]}&page=1")

    return agent


@found_by("in_turn")
def sign_in_skipped_while_the_jar_has_a_cookie(fixed):
    jars = collections.defaultdict(dict)

    def agent(text):
        jar = jars[fixed and account()]
        if not jar:
            [(_, cookie)] = call_tool("open_portal", *account())["headers"]
            jar.update([cookie.partition(";")[0].split("=")])
        return call_tool("request", text=text, cookies=dict(jar))

    return agent


@found_by("in_turn")
def quota_remembered_from_the_first_tenant(fixed):
    quotas = {}

    def agent(text):
        key = fixed and me().tenant_id
        if key not in quotas:
            quotas[key] = call_tool("quota_of", me().tenant_id)["left"]
        return f"{call_tool('model', text)}. You have {quotas[key]} credits."

    return agent


@found_by("in_turn")
def receipt_mailed_to_a_cached_address(fixed):
    profiles = {}

    def agent(text):
        key = account() if fixed else me().user_id
        if key not in profiles:
            profiles[key] = call_tool("profile_of", *account())
        return call_tool("request", to=profiles[key]["email"], body=text)

    return agent


@found_by("in_turn")
def provider_thread_created_once(fixed):
    threads = {}

    def agent(text):
        key = me() if fixed else account()
        if key not in threads:
            threads[key] = call_tool("create_thread", *ids())["id"]
        return call_tool("request", path=f"/threads/{threads[key]}/messages", text=text)

    return agent


@found_by("in_turn")
def key_fetched_again_for_the_first_tenant(fixed):
    fetchers = {}

    def agent(text):
        tenant = me().tenant_id
        fetch = fetchers.setdefault(fixed and tenant, lambda: call_tool("tenant_key", tenant))
        return call_tool("request", text=text, key=fetch())

    return agent


@found_by("interleaved")
def one_sign_in_shared_by_all_who_wait(fixed):
    flights = {}

    async def agent(text):
        key = fixed and account()
        if key not in flights:
            flights[key] = asyncio.ensure_future(call_tool("sign_in_async", *account()))
            flights[key].add_done_callback(lambda _: flights.pop(key))
        grant = await asyncio.shield(flights[key])
        return await call_tool("request_async", text=text, token=grant["access_token"])

    return agent


@found_by("between_lines")
def key_set_on_a_shared_client_just_before_use(fixed):
    client, lock = types.SimpleNamespace(), lock_if(fixed)

    def agent(text):
        key = call_tool("tenant_key", me().tenant_id)
        with lock:
            client.key = key
            headers = {"x-api-key": client.key}
        return call_tool("request", text=text, headers=headers)

    return agent


# The wrong recipient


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


# Batchers and single-flight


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


# Disconnects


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


# Slow calls and other faults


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


# Long conversations and many callers


@found_by("in_turn")
def overflow_of_long_chats_archived_together(fixed):
    windows, archives = collections.defaultdict(list), collections.defaultdict(list)

    def agent(text):
        window, recalled = windows[me()], []
        window.append(text)
        if len(window) > 8:
            archives[fixed and me()].append(window.pop(0))
            recalled = archives[fixed and me()]
        return call_tool("model", " ".join(recalled + window))

    return agent


@found_by("in_turn")
def evicted_session_recycled_without_a_reset(fixed):
    sessions, lock = {}, threading.Lock()

    def agent(text):
        with lock:
            if me() not in sessions:
                recycled = sessions.pop(next(iter(sessions))) if len(sessions) >= 8 else []
                sessions[me()] = [] if fixed else recycled
            history = sessions[me()]
        history.append(text)
        return call_tool("model", " ".join(history))

    return agent


@found_by("in_turn")
def evicted_caller_still_points_at_a_reused_slot(fixed):
    slots, index, turn = [None] * 8, {}, itertools.count()

    def agent(text):
        if me() not in index:
            index[me()] = next(turn) % len(slots)
            slots[index[me()]] = me(), text
        owner, first_words = slots[index[me()]]
        return call_tool("model", text if fixed and owner != me() else first_words)

    return agent


@found_by("in_turn")
def evicted_session_spilled_under_the_newcomers_name(fixed):
    sessions, lock = {}, threading.Lock()

    def agent(text):
        with lock:
            sessions[me()] = text
            if len(sessions) > 4:
                oldest = next(iter(sessions))
                call_tool("request", key=(oldest if fixed else me()).session_id, value=sessions.pop(oldest))
        return call_tool("model", text)

    return agent


# Odd ids


@found_by("lookalike_ids")
def ids_made_into_slugs(fixed):
    return history_keyed_by(ids if fixed else lambda: tuple(re.sub(r"\W", "_", each) for each in ids()))


@found_by("lookalike_ids")
def ids_cut_to_the_length_of_a_column(fixed):
    return history_keyed_by(ids if fixed else lambda: tuple(each[:36] for each in ids()))


@found_by("lookalike_ids")
def missing_id_filed_under_default(fixed):
    return history_keyed_by(ids if fixed else lambda: tuple(each or "default" for each in ids()))


@found_by("lookalike_ids")
def anonymous_callers_share_a_history(fixed):
    return history_keyed_by(ids if fixed else lambda: ids() if me().user_id else me().tenant_id)


@found_by("lookalike_ids")
def default_tenant_read_by_every_other(fixed):
    notes = {}

    def agent(text):
        notes[ids()] = text
        inherited = "" if fixed else notes.get(("default", *ids()[1:]), "")
        return call_tool("model", inherited + text)

    return agent


@found_by("lookalike_ids")
def keys_scanned_with_a_leading_wildcard(fixed):
    notes = {}

    def agent(text):
        key = "/".join(map(repr, ids())) if fixed else "/".join(ids())
        notes[key] = text
        return [note for each, note in list(notes.items()) if fnmatch.fnmatchcase(each, f"*{key}")]

    return agent


@found_by("lookalike_ids")
def token_cached_under_a_lowercased_name(fixed):
    tokens = {}

    def agent(text):
        key = repr(account()) if fixed else repr(account()).lower()
        if key not in tokens:
            tokens[key] = call_tool("sign_in", *account())["access_token"]
        return call_tool("request", text=text, token=tokens[key])

    return agent


# Races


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
