"""What a complete ``assertIsolated`` of a correct agent costs, beside a plain run of that agent with no kit."""

import asyncio
import importlib
import inspect
import sys
import time
from functools import partial
from pathlib import Path

from harbortest import Harness, Identity, canary
from tests.integrations.conformance import Adapter

from .measure import cpu_seconds, duration, side_by_side

FRAMEWORKS = {
    "OpenAI SDK": "openai",
    "LangGraph": "langchain",
    "OpenAI Agents": "openai_agents",
    "Pydantic AI": "pydantic_ai",
    "MCP": "mcp",
}
SERVICE = Path(__file__).parents[2] / "docs/examples/service"
PLAIN_RUNS = 100


class Framework:
    """The three-tool agent of the conformance tests. Each scenario builds it again."""

    def __init__(self, name):
        module = importlib.import_module(f"tests.integrations.test_{name}")
        self.adapter = next(kind() for kind in Adapter.__subclasses__() if kind.__module__ == module.__name__)

    def plain_run(self):
        ask = self.adapter.three_steps().ask
        with asyncio.Runner() as runner:
            run = (lambda: runner.run(ask("17"))) if inspect.iscoroutinefunction(ask) else partial(ask, "17")
            run()  # The first run of an agent sets things up.
            return cpu_seconds(run, PLAIN_RUNS)

    def check(self):
        def make_agent():
            built = self.adapter.three_steps()
            harness.watch(*built.targets)
            return built.ask

        with Harness() as harness:
            return harness.assert_isolated(make_agent)


class Service:
    """The example service, checked as its own test does. A run is one request, and includes the scripted server."""

    def __init__(self):
        sys.path.insert(0, str(SERVICE))
        self.example = importlib.import_module("test_assistant")

    def chat(self, who):
        reply = yield self.example.say(who, f"My address is {canary(who)}.")
        yield self.example.say(who, "Please refund order 17.", reply.headers["x-thread"])

    async def with_gateway(self, use):
        """Return what ``use(serve)`` gives. ``serve`` is the example's ``make_agent``."""
        test = self.example.AssistantTests()
        mounts = {self.example.BANK: self.example.bank.transport}
        with self.example.scripted_model.serving(refund=r"refund order (?P<order>\d+)") as url:
            async with self.example.AsyncClient(base_url=url, mounts=mounts, trust_env=False) as test.gateway:
                return await use(test.serve)

    def plain_run(self):
        async def converse(post, user):
            turns = self.chat(Identity("acme", user, "chat"))
            await post(turns.send(await post(next(turns))))

        async def measure(serve):
            async with serve() as post:
                await converse(post, "first")
                start = time.process_time()
                for number in range(PLAIN_RUNS // 2):
                    await converse(post, f"user{number}")
                return (time.process_time() - start) / PLAIN_RUNS

        return asyncio.run(self.with_gateway(measure))

    def check(self):
        async def explore(serve):
            with Harness() as harness:
                harness.watch_http(model="/v1/messages", bank="/v1/refunds")
                return await harness.assert_isolated_async(serve, self.chat, scope="user")

        return asyncio.run(self.with_gateway(explore))


def row(title, agent):
    found = []

    def check():
        return cpu_seconds(lambda: found.append(agent.check()))

    plain, whole = side_by_side(agent.plain_run, check, rounds=3)
    last = found[-1]
    counts = [f"{count:,.0f}" for count in (last.scenarios, last.runs, whole / plain)]
    return [title, duration(plain), duration(whole), *counts, "yes" if last.complete else "NO"]


def rows():
    yield ["Agent", "A plain run", "The check", "Scenarios", "Runs", "In plain runs", "Complete"]
    for title, name in FRAMEWORKS.items():
        yield row(title, Framework(name))
    yield row("Example service", Service())
