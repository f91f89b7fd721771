"""Agents that leak no canary, but a token, a key or another value that was issued to one caller."""

import asyncio
import collections
import types

from harbortest import (
    call_tool,
)
from tests.corpus.parts import account, found_by, ids, lock_if, me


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
