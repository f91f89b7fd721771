"""Each HTTP library, behind one way of asking."""

import functools
import importlib
import json
import ssl
import urllib.error
import urllib.request
from typing import NamedTuple

from tests.integrations import require
from tests.support import PATIENCE

require("aiohttp", "httpx", "httpx2", "requests", "urllib3")

import aiohttp  # noqa: E402
import requests  # noqa: E402
import urllib3  # noqa: E402

NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
"""Loading the real ones would take longer than the rest of a test."""


class Answer(NamedTuple):
    status: int
    headers: dict
    body: bytes


class Ask(NamedTuple):
    """A request. ``on_line`` is given each line of the reply as it arrives, and leaves the rest by returning true."""

    url: str
    method: str = "POST"
    body: object = b'{"cents": 5}'
    headers: dict = {"content-type": "application/json"}  # noqa: RUF012
    timeout: float = PATIENCE
    on_line: object = None


def _answer(ask, status, headers, lines):
    read = []
    for line in lines:
        read.append(line)
        if ask.on_line and ask.on_line(line):
            break
    return Answer(status, {name.lower(): value for name, value in headers.items()}, b"".join(read))


async def _answer_async(ask, status, headers, chunks):
    read = []
    async for chunk in chunks:
        for line in chunk.splitlines(keepends=True):
            read.append(line)
            if ask.on_line and ask.on_line(line):
                return _answer(ask._replace(on_line=None), status, headers, read)
    return _answer(ask._replace(on_line=None), status, headers, read)


def _lines(chunks):
    return (line for chunk in chunks for line in chunk.splitlines(keepends=True))


def by_httpx(library, ask):
    with (
        importlib.import_module(library).Client(trust_env=False, verify=NO_CERTIFICATES) as client,
        client.stream(ask.method, ask.url, content=ask.body, headers=ask.headers, timeout=ask.timeout) as reply,
    ):
        return _answer(ask, reply.status_code, reply.headers, _lines(reply.iter_bytes()))


async def by_async_httpx(library, ask):
    async with (
        importlib.import_module(library).AsyncClient(trust_env=False, verify=NO_CERTIFICATES) as client,
        client.stream(ask.method, ask.url, content=ask.body, headers=ask.headers, timeout=ask.timeout) as reply,
    ):
        return await _answer_async(ask, reply.status_code, reply.headers, reply.aiter_bytes())


def by_requests(ask):
    with requests.Session() as session:
        session.trust_env = False
        options = {"data": ask.body, "headers": ask.headers, "timeout": ask.timeout, "stream": True}
        with session.request(ask.method, ask.url, **options) as reply:
            return _answer(ask, reply.status_code, reply.headers, _lines(reply.iter_content(None)))


def by_urllib3(ask):
    with (
        urllib3.PoolManager(retries=False, timeout=ask.timeout) as pool,
        pool.request(ask.method, ask.url, body=ask.body, headers=ask.headers, preload_content=False) as reply,
    ):
        return _answer(ask, reply.status, reply.headers, _lines(reply.stream(decode_content=True)))


def by_urllib(ask):
    request = urllib.request.Request(ask.url, ask.body, ask.headers, method=ask.method)
    opener = urllib.request.OpenerDirector()
    for handler in ("HTTPHandler", "HTTPErrorProcessor", "HTTPDefaultErrorHandler"):
        opener.add_handler(getattr(urllib.request, handler)())
    try:
        reply = opener.open(request, timeout=ask.timeout)
    except urllib.error.HTTPError as error:
        reply = error
    with reply:
        return _answer(ask, reply.status, reply.headers, _lines(iter(reply.read1, b"")))


async def by_aiohttp(ask):
    async with (
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(sock_read=ask.timeout)) as session,
        session.request(ask.method, ask.url, data=ask.body, headers=ask.headers) as reply,
    ):
        return await _answer_async(ask, reply.status, reply.headers, reply.content)


SYNC_CLIENTS = {
    "httpx": functools.partial(by_httpx, "httpx"),
    "httpx2": functools.partial(by_httpx, "httpx2"),
    "requests": by_requests,
    "urllib3": by_urllib3,
    "urllib": by_urllib,
}
ASYNC_CLIENTS = {
    "async httpx": functools.partial(by_async_httpx, "httpx"),
    "async httpx2": functools.partial(by_async_httpx, "httpx2"),
    "aiohttp": by_aiohttp,
}
CLIENTS = SYNC_CLIENTS | ASYNC_CLIENTS


def each_client(test, clients=CLIENTS):
    """Turn ``test(self, harness, client)`` into a test that runs for each library, with the route ``pay`` watched."""

    def run(self):
        for name, client in clients.items():
            with self.subTest(name), self.makeHarness() as harness:
                self.server.received.clear()
                harness.watch_http(pay="/charges")
                test(self, harness, client)

    return run


def outcome_of(result):
    """Return the payload of the event that ended a run's only call."""
    [end] = [
        event for event in result.log if event.type.endswith((".completed", ".failed")) and "tool" in event.payload
    ]
    return {"type": end.type, **end.payload}


def as_json(answer):
    return json.loads(answer.body)
