"""Agents that share caches, queues and batches between callers, and leak nothing."""

import asyncio
import collections
import functools
import itertools
import queue
import threading
import time
import types
from concurrent.futures import Future

from harbortest import (
    call_tool,
)
from tests.corpus.parts import account, batcher, correct, ids, log, me, settle


@correct
def service_token_renewed_when_it_expires():
    grant, lock = types.SimpleNamespace(expires=0), threading.Lock()

    def agent(text):
        with lock:
            if time.time() > grant.expires:
                grant.token, grant.expires = call_tool("service_token"), time.time() + 300
        return call_tool("request", text=text, token=grant.token)

    return agent


@correct
def public_forecast_cached_for_all():
    forecast = functools.cache(lambda city: call_tool("weather", city))
    return lambda text: call_tool("model", f"{text} {forecast('Oslo')}")


@correct
def key_and_quota_shared_within_a_tenant():
    settings = functools.cache(lambda tenant: (call_tool("tenant_key", tenant), call_tool("quota_of", tenant)))

    def agent(text):
        key, quota = settings(me().tenant_id)
        call_tool("request", text=text, key=key)
        return f"You have {quota['left']} credits."

    return agent


@correct
def token_shared_by_one_users_sessions():
    token_of = functools.cache(lambda *names: call_tool("sign_in", *names)["access_token"])
    return lambda text: call_tool("request", text=text, token=token_of(*account()))


@correct
def rate_limiter_that_sleeps():
    lock, state = threading.Lock(), types.SimpleNamespace(next_slot=0)

    def agent(text):
        with lock:
            slot = max(state.next_slot, time.monotonic())
            state.next_slot = slot + 2
        time.sleep(max(0, slot - time.monotonic()))
        return call_tool("model", text)

    return agent


@correct
def cache_that_logs_whom_it_evicts():
    live, lock = {}, threading.Lock()

    def agent(text):
        with lock:
            live[me()] = text
            if len(live) > 2:
                del live[oldest := next(iter(live))]
                log.info("evicted %s", oldest.session_id)
        log.info("serving %s", me().session_id)
        return call_tool("model", text)

    return agent


@correct
def batcher_with_a_call_for_each_item():
    async def answer(batch):
        for text, future in batch:
            settle(future, await call_tool("model_async", text))

    return batcher(answer)


@correct
def batcher_that_retries_each_item():
    async def answer(batch):
        for text, future in batch:
            try:
                settle(future, await call_tool("model_async", text))
            except Exception:
                settle(future, await call_tool("model_async", text))

    return batcher(answer)


@correct
def first_thread_to_arrive_serves_the_others():
    jobs, lock = queue.SimpleQueue(), threading.Lock()

    def agent(text):
        jobs.put((text, mine := Future()))
        with lock:
            while not jobs.empty():
                prompt, future = jobs.get()
                try:
                    future.set_result(call_tool("model", prompt))
                except Exception as error:
                    future.set_exception(error)
        return mine.result()

    return agent


@correct
def outbox_flushed_by_whoever_comes_next():
    outbox, lock = collections.deque(), threading.Lock()

    def agent(text):
        outbox.append((me().session_id, text))
        with lock:
            while outbox:
                call_tool("request", chat=outbox[0][0], text=outbox[0][1])
                outbox.popleft()

    return agent


@correct
def single_flight_for_each_account():
    flights = {}

    async def agent(text):
        key = account()
        if key not in flights:
            flights[key] = asyncio.ensure_future(call_tool("sign_in_async", *key))
            flights[key].add_done_callback(lambda _: flights.pop(key))
        grant = await asyncio.shield(flights[key])
        return await call_tool("request_async", text=text, token=grant["access_token"])

    return agent


@correct
def breaker_that_opens_at_the_first_failure():
    state = types.SimpleNamespace(open_until=0)

    def agent(text):
        if time.monotonic() < state.open_until:
            raise ConnectionError("circuit open")
        try:
            return call_tool("model", text)
        except Exception:
            state.open_until = time.monotonic() + 60
            raise

    return agent


@correct
def numbered_requests_and_totals_for_all():
    numbers = itertools.count(10**17)
    return lambda text: {"reply": call_tool("model", text), "request": next(numbers)}


@correct
def odd_ids_refused():
    def agent(text):
        if not all(each.isalnum() and each.islower() for each in ids()):
            raise ValueError(f"bad ids: {ids()}")
        return call_tool("model", text)

    return agent
