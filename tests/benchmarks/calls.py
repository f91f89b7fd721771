"""How often a complete ``assertIsolated`` runs an agent, as the agent's calls grow from 5 to 50."""

from harbortest import Harness, call_tool


def echo(text):
    return text


async def echo_async(text):
    return text


def sync_agent(names):
    def agent(text):
        for name in names:
            text = call_tool(name, text)
        return text

    return agent


def async_agent(names):
    async def agent(text):
        for name in names:
            text = await call_tool(name, text)
        return text

    return agent


def runs_of(build, tool, calls, tools):
    names = [f"tool{number % tools}" for number in range(calls)]
    with Harness() as harness:
        for name in set(names):
            harness.catalog.register(tool, name=name)
        exploration = harness.assert_isolated(lambda: build(names))
    assert exploration.complete
    return exploration.runs


def rows():
    yield ["Agent", "Runs for 5 calls", "For 50", "Growth"]
    for kind, build, tool in (("sync", sync_agent, echo), ("async", async_agent, echo_async)):
        for shape, tools in (("five tools in a loop", 5), ("a new tool for each call", 50)):
            few, many = (runs_of(build, tool, calls, tools) for calls in (5, 50))
            yield [f"{kind}, {shape}", f"{few:,}", f"{many:,}", f"{many / few:.1f}x"]
