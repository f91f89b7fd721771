"""A three-tool agent of each installed framework, with and without ``watch``."""

import importlib
import logging
import unittest
from functools import partial

from harbortest import Harness
from tests.integrations.conformance import TOOLS, Adapter

from .measure import duration, side_by_side, timed

FRAMEWORKS = {
    "OpenAI SDK": "openai",
    "LangGraph": "langchain",
    "OpenAI Agents": "openai_agents",
    "Pydantic AI": "pydantic_ai",
    "MCP": "mcp",
}


def runs(adapter, is_watched, count):
    with Harness() as harness:
        built = adapter.three_steps()
        if is_watched:
            harness.watch(*built.targets)
        return timed(lambda: harness.run_once(built.ask, "17"), count)


def explore(adapter, tools):
    def make_agent():
        built = adapter.build(tools, mode=adapter.modes[0])
        harness.watch(*built.targets)
        return built.ask

    explorations = []
    with Harness() as harness:
        seconds = timed(lambda: explorations.append(harness.assert_isolated(make_agent)))
    return f"{duration(seconds)} for {explorations[0].scenarios:,}"


def rows():
    logging.disable()  # Frameworks log each injected failure.
    yield ["Framework", "A run", "Watched", "Ratio", "10x the runs", "assertIsolated, one tool", "three tools"]
    for title, name in FRAMEWORKS.items():
        try:
            module = importlib.import_module(f"tests.integrations.test_{name}")
        except unittest.SkipTest:
            continue
        adapter = next(kind() for kind in Adapter.__subclasses__() if kind.__module__ == module.__name__)
        watched, plain, ratio = side_by_side(partial(runs, adapter, True), partial(runs, adapter, False), 5)
        growth = runs(adapter, True, 50) / (watched * 5)
        explored = explore(adapter, TOOLS[:1]), explore(adapter, TOOLS)
        yield [title, duration(plain), duration(watched), f"{ratio:.2f}x", f"{growth:.1f}x", *explored]
