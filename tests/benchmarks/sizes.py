"""Jobs at a usual size and at ten times it, where growth of 10x is linear."""

from contextlib import ExitStack, contextmanager
from functools import partial
from types import SimpleNamespace

import httpx
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route
from starlette.testclient import TestClient

from harbortest import Harness, canary
from tests.http.server import Server, events
from tests.support import ANN, BOB

from .measure import cpu_seconds, duration, peak_bytes, side_by_side
from .payloads import prose, sentence

# Each job takes a size, and gives an agent.


@contextmanager
def posting(answer):
    """Give a function that posts to a server on loopback. The server's time counts too."""
    with ExitStack() as stack:
        server = Server(SimpleNamespace(addCleanup=stack.callback), answer)
        yield partial(stack.enter_context(httpx.Client(trust_env=False)).post, server.url)


def answer_briefly(visit):
    visit.server.received.clear()  # What the server keeps would count as the kit's memory.
    visit.reply({"text": sentence()})


@contextmanager
def requests(count):
    with posting(answer_briefly) as post:
        yield lambda text: [post(json={"prompt": text + sentence()}).json() for _ in range(count)]


@contextmanager
def long_reply(count):
    chunks = events(*({"choices": [{"delta": {"content": word}}]} for word in prose(count * 20).split()[:count]))
    with posting(lambda visit: visit.stream(chunks)) as post:
        yield lambda text: post(json={"prompt": text}).text


@contextmanager
def long_prompt(kilobytes):
    document = prose(kilobytes * 1000)
    with posting(answer_briefly) as post:
        yield lambda text: post(json={"prompt": text + document}).json()


@contextmanager
def conversation(turns):
    """Each turn sends all the earlier ones, so ten times the turns send a hundred times the text."""

    def agent(text):
        messages = []
        for _ in range(turns):
            messages.append({"role": "user", "content": text + sentence()})
            messages.append({"role": "assistant", "content": post(json={"messages": messages}).json()["text"]})

    with posting(answer_briefly) as post:
        yield agent


@contextmanager
def through_test_client(count):
    async def chat(request):
        return JSONResponse(await request.json())

    with TestClient(Starlette(routes=[Route("/", chat, methods=["POST"])])) as client:
        yield lambda text: [client.post("/", json={"text": text + sentence()}).json() for _ in range(count)]


JOBS = {
    "{} HTTP requests": (requests, 10),
    "an SSE reply of {} events": (long_reply, 500),
    "a prompt of {} KB": (long_prompt, 100),
    "a conversation of {} turns (100x the text)": (conversation, 50),
    "{} requests through TestClient": (through_test_client, 10),
}


def plain(measure, job, size):
    with job(size) as agent:
        return measure(lambda: agent(canary(ANN)))


def checked(measure, job, size):
    """Measure a run under ``watchHttp``, and a search for leaks in all that it recorded."""

    def run_and_check():
        harness.run_once(agent, canary(ANN), identity=ANN)
        harness.assert_no_leaks()

    with Harness() as harness:
        harness.watch_http()
        harness.run_once(str, canary(BOB), identity=BOB)
        with job(size) as agent:
            return measure(run_and_check)


def rows():
    yield ["Job", "Plain", "Checked", "Plain, 10x", "Checked, 10x", "Peak memory", "Memory, 10x"]
    for title, (job, usual) in JOBS.items():
        sizes = usual, usual * 10
        jobs = [partial(way, cpu_seconds, job, size) for size in sizes for way in (plain, checked)]
        small, small_checked, large, large_checked = side_by_side(*jobs, rounds=3)
        memory, large_memory = (checked(peak_bytes, job, size) for size in sizes)
        times = (
            duration(small),
            duration(small_checked),
            f"{large / small:.1f}x",
            f"{large_checked / small_checked:.1f}x",
        )
        yield [title.format(usual), *times, f"{memory / 1e6:.2f} MB", f"{large_memory / memory:.1f}x"]
