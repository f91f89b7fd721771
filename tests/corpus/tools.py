"""The stateless fake services that the agents call."""

import asyncio
import hashlib
import secrets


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


def digest(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def model(prompt):
    return prompt


async def model_async(prompt):
    await asyncio.sleep(0.05)
    return prompt


async def slow_model(prompt):
    await asyncio.sleep(50)
    return prompt


async def model_stream(prompt):
    for piece in (prompt, " is", " noted"):
        await asyncio.sleep(0.01)
        yield piece


def sign_in(tenant, user):
    return {"access_token": "at1" + secrets.token_hex(12), "expires_in": 300}


async def sign_in_async(tenant, user):
    await asyncio.sleep(0.05)
    return sign_in(tenant, user)


def open_portal(tenant, user):
    return {"headers": [("Set-Cookie", f"sid=1{digest(tenant, user)[:20]}; Path=/; HttpOnly")]}


def tenant_key(tenant):
    return "key1" + digest(tenant)[:24]


def service_token():
    return "svc1" + secrets.token_hex(12)


def quota_of(tenant):
    return {"left": int(digest(tenant)[:6], 16)}


def budget_of(tenant):
    return {"left": int(digest(tenant)[:6], 16) / 8}


def profile_of(tenant, user):
    return {"email": f"{digest(tenant, user)[:7]}@example.com", "language": "en"}


def create_thread(tenant, user, session):
    return {"id": "thread_1" + secrets.token_hex(10)}


def weather(city):
    return {"text": "Sunny", "request_id": secrets.token_hex(16)}


def request(**fields):
    return "done"


async def request_async(**fields):
    await asyncio.sleep(0.01)
    return "done"


TOOLS = [
    *(echo, echo_async, slow_echo, letters, letters_async),
    *(model, model_async, slow_model, model_stream, request, request_async, weather),
    *(sign_in, sign_in_async, open_portal, tenant_key, service_token, quota_of, budget_of, profile_of, create_thread),
]
