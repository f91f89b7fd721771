"""A request to a server on loopback with and without ``watchHttp``, at a usual size and ten times it."""

import contextlib
import json
from functools import partial
from types import SimpleNamespace

from harbortest import Harness
from tests.http.server import Server, events

from .measure import duration, side_by_side, timed


def prompt_of(messages):
    return json.dumps({"messages": [{"role": "user", "content": f"Message {n}. " * 20} for n in range(messages)]})


def requests_of(client, url, content, is_watched, count):
    with Harness() as harness:
        if is_watched:
            harness.watch_http()
        return harness.run_once(lambda _: timed(lambda: client.post(url, content=content), count)).output


def rows():
    import httpx

    yield ["Request", "Unwatched", "Watched", "Ratio"]
    with contextlib.ExitStack() as stack, httpx.Client(trust_env=False) as client:
        server = Server(SimpleNamespace(addCleanup=stack.callback))
        whole = server.answer
        cases = [(f"a prompt of {size} messages", prompt_of(size), whole) for size in (20, 200)]
        for size in (500, 5000):
            chunks = events(*({"choices": [{"delta": {"content": f"word{n}"}}]} for n in range(size)))
            cases.append((f"a reply of {size:,} events", "{}", lambda visit, chunks=chunks: visit.stream(chunks)))
        for title, content, answer in cases:
            server.answer = answer
            job = partial(requests_of, client, server.url, content)
            watched, plain, ratio = side_by_side(partial(job, True), partial(job, False), 5, rounds=9)
            yield [title, duration(plain), duration(watched), f"{ratio:.2f}x"]
