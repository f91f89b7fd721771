"""The verdicts on the test suite's model-written agents, and the runs until a bug is reported, shrinking included."""

import statistics
from functools import partial

from harbortest import Harness, canary
from tests.corpus.agents import BUGS, CORRECT
from tests.corpus.tools import TOOLS
from tests.web import desks

LEAK = "<-- leak"
"""How a report marks a leak. A failure for any other reason is not the right verdict."""


def isolate(build):
    """Return the failure's message, which is empty for a pass, and how many times the agent ran."""
    runs = []

    def make_agent():
        yield (agent := build())
        if hasattr(agent, "close"):
            agent.close()

    def make_input(who):
        runs.append(who)  # Counting in a wrapper round the agent would add lines to pause at.
        return canary(who)

    with Harness() as harness:
        for tool in TOOLS:
            harness.catalog.register(tool)
        if build.func is desk:
            harness.watch(desks.charge)
        return message_of(harness.assert_isolated, make_agent, make_input), len(runs)


def sweep(build):
    """Do as ``isolate`` does, for a desk that must not charge twice."""
    runs = []

    def scenario():
        desks.charges.clear()
        runs.append(harness.run_once(build(), "tea"))
        assert len(desks.charges["tea"]) <= 1, "charged twice"

    with Harness() as harness:
        harness.watch(desks.charge)
        return message_of(harness.assert_survives_faults, scenario), len(runs)


def message_of(check, *args):
    try:
        check(*args)
    except AssertionError as failure:
        return str(failure)
    return ""


def desk(kind, method, fixed):
    return getattr(kind(is_buggy=not fixed), method)


def desks_of(*kinds):
    return [partial(desk, kind, method) for kind in kinds for method in ("answer", "answer_async")]


def row(title, check, sign, pairs, correct=()):
    """Each of ``pairs`` builds a buggy agent or its repair. The report of a bug must hold ``sign``."""
    buggy = [check(partial(build, False)) for build in pairs]
    caught = [runs for message, runs in buggy if sign in message]
    repairs = [partial(build, True) for build in pairs]
    messages = [check(build)[0] for build in (*repairs, *map(partial, correct))]
    verdicts = f"{len(caught)} of {len(buggy)}", f"{messages.count('')} of {len(messages)}"
    return [title, *verdicts, f"{statistics.median(caught):g}", str(sorted(caught)[len(caught) * 95 // 100])]


def rows():
    yield ["Check", "Buggy agents that fail", "Correct agents that pass", "Median runs to a report", "95th percentile"]
    yield row("assertIsolated", isolate, LEAK, [*BUGS, *desks_of(desks.Racing, desks.Untidy)], CORRECT)
    yield row("assertSurvivesFaults", sweep, "charged twice", desks_of(desks.Retrying))
