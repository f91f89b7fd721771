"""What a complete check of a correct agent costs, beside a plain conversation with that agent and no kit."""

import asyncio
import gc
import importlib
import inspect
import itertools
import statistics
import sys
import time
from pathlib import Path

from harbortest import Harness, Identity, canary
from tests.integrations.conformance import TOOLS, Adapter

from .measure import cpu_seconds, duration

FRAMEWORKS = {
    "OpenAI SDK": "openai",
    "LangGraph": "langchain",
    "OpenAI Agents": "openai_agents",
    "Pydantic AI": "pydantic_ai",
    "MCP": "mcp",
}
CHECKS = {"assertIsolated": "assert_isolated", "assertRecovers": "assert_recovers"}
SERVICE = Path(__file__).parents[2] / "docs/examples/service"
PLAIN_CONVERSATIONS = 60

users = (Identity("acme", f"user{number}", "chat") for number in itertools.count())


async def converse(agent, conversation):
    """Play a conversation with no kit."""
    reply = None
    try:
        while True:
            reply = agent(conversation.send(reply))
            if inspect.isawaitable(reply):
                reply = await reply
    except StopIteration:
        return


async def plain_cost(agent, chat):
    """Return the CPU time of one conversation with an agent that is already built and warm."""
    await converse(agent, chat(next(users)))
    gc.collect()  # Or the garbage of the check before would be charged to these.
    start = time.process_time()
    for _ in range(PLAIN_CONVERSATIONS):
        await converse(agent, chat(next(users)))
    return (time.process_time() - start) / PLAIN_CONVERSATIONS


class Framework:
    """The three-tool agent of the conformance tests, with the framework's own history. Each scenario builds it."""

    def __init__(self, name):
        self.name = name
        module = importlib.import_module(f"tests.integrations.test_{name}")
        self.adapter = next(kind() for kind in Adapter.__subclasses__() if kind.__module__ == module.__name__)

    def build(self):
        built = self.adapter.build(TOOLS, mode=self.adapter.modes[0], history=self.adapter.has_history)
        return built.targets, lambda request: built.ask(*request)

    def chat(self, who):
        key = repr((who.tenant_id, who.user_id, who.session_id))
        yield f"order 17 for {canary(who)}", key
        yield "order 18", key

    def plain(self):
        return asyncio.run(plain_cost(self.build()[1], self.chat))

    def check(self, method):
        def make_agent():
            targets, agent = self.build()
            harness.watch(*targets)
            return agent

        options = {}
        if method == "assert_recovers" and self.name == "langchain":
            options["known"] = ["broken_history/*"]  # The stock agent has that bug, so its pass is not complete.
        with Harness() as harness:
            return getattr(harness, method)(make_agent, self.chat, **options)


class Service:
    """The example service, with its own test's conversation. The scripted model's CPU counts on both sides."""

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

    def plain(self):
        async def measure(serve):
            async with serve() as post:
                return await plain_cost(post, self.chat)

        return asyncio.run(self.with_gateway(measure))

    def check(self, method):
        options = {"scope": "user"} if method == "assert_isolated" else {"effects": ["bank"]}

        async def explore(serve):
            with Harness() as harness:
                harness.watch_http(model="/v1/messages", bank="/v1/refunds")
                return await getattr(harness, f"{method}_async")(serve, self.chat, **options)

        return asyncio.run(self.with_gateway(explore))


def row(title, agent, check):
    """The plain conversations are timed before the check and after it."""
    found = []
    before = agent.plain()
    began = time.perf_counter()
    cpu = cpu_seconds(lambda: found.append(agent.check(CHECKS[check])))
    wall = time.perf_counter() - began
    plain = statistics.mean([before, agent.plain()])
    counts = [f"{found[0].runs:,}", f"{cpu / plain:,.0f}", f"{wall / cpu:.2f}"]
    return [title, check, duration(plain), duration(cpu), *counts, "yes" if found[0].complete else "NO"]


def rows():
    yield ["Agent", "Check", "Plain", "CPU", "Runs", "In plain conversations", "Wall over CPU", "Complete"]
    agents = {title: Framework(name) for title, name in FRAMEWORKS.items()} | {"Example service": Service()}
    for title, agent in agents.items():
        for check in CHECKS:
            yield row(title, agent, check)
