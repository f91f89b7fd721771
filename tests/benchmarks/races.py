"""A search for races alone, beside frontrun's partial-order reduction (DPOR) on the same agents."""

import asyncio
import contextlib
import inspect
import json
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

from harbortest import Harness

from .measure import cpu_seconds, duration


def model(prompt):
    return f"Re: {prompt}"


async def model_async(prompt):
    await asyncio.sleep(0)  # frontrun switches tasks only where one really suspends.
    return f"Re: {prompt}"


class CurrentQuestion:
    """Keeps the question on itself during a call. The repair holds a lock meanwhile."""

    def __init__(self, fixed):
        self.lock = threading.Lock() if fixed else contextlib.nullcontext()

    def answer(self, text):
        with self.lock:
            self.question = text
            model("Which tool?")
            return model(self.question)


class SharedPrompt:
    """Builds each prompt in one list. The repair has a list for each request."""

    def __init__(self, fixed):
        self.fixed, self.parts = fixed, []

    def answer(self, text):
        parts = [] if self.fixed else self.parts
        parts.clear()
        parts.append("Be brief.")
        parts.append(text)
        return model(" ".join(parts))


class CurrentQuestionAsync:
    def __init__(self, fixed):
        self.lock = asyncio.Lock() if fixed else contextlib.nullcontext()

    async def answer(self, text):
        async with self.lock:
            self.question = text
            await model_async("Which tool?")
            return await model_async(self.question)


class SharedStepsAsync:
    """Collects the results of three calls in one list. The repair has a list for each request."""

    def __init__(self, fixed):
        self.fixed, self.steps = fixed, []

    async def answer(self, text):
        steps = [] if self.fixed else self.steps
        steps.clear()
        for _ in range(3):
            steps.append(await model_async(text))
        return " ".join(steps)


AGENTS = {
    "sync, question kept on self": CurrentQuestion,
    "sync, shared prompt": SharedPrompt,
    "async, question kept on self": CurrentQuestionAsync,
    "async, shared list of steps": SharedStepsAsync,
}


def passes_ours(kind, fixed):
    with Harness() as harness:
        harness.watch(model, model_async)
        try:
            families = ["interleaved", "between_lines"]
            return harness.assert_isolated(lambda: kind(fixed).answer, scope="tenant", families=families).complete
        except AssertionError as failure:
            assert "<-- leak" in str(failure), failure
            return False


def passes_frontrun(kind, fixed):
    """It runs at its fastest: with no detection of I/O, and no replays of a failure."""
    import frontrun

    replies = {}

    def ask(name, agent):
        replies[name] = agent.answer(f"{name}'s secret")

    async def ask_async(name, agent):
        replies[name] = await agent.answer(f"{name}'s secret")

    worker = ask_async if inspect.iscoroutinefunction(kind.answer) else ask
    result = frontrun.explore(
        setup=partial(kind, fixed),
        workers=[partial(worker, "ann"), partial(worker, "bob")],
        invariant=lambda _: "bob" not in replies["ann"] and "ann" not in replies["bob"],
        detect_io=False,
        reproduce_on_failure=0,
    )
    return (asyncio.run(result) if inspect.iscoroutine(result) else result).property_holds


def measure(passes):
    """Return, for each buggy and each fixed agent, whether the verdict is right and the least time that it took."""
    found = {}
    for title, kind in AGENTS.items():
        for fixed in (False, True):
            check = partial(passes, kind, fixed)
            is_right = check() == fixed
            found[f"{title}, {'fixed' if fixed else 'buggy'}"] = is_right, min(cpu_seconds(check) for _ in range(5))
    return found


def measure_frontrun():
    """frontrun works only under its launcher, so it gets a process of its own. Starting that is not counted."""
    launcher = Path(sys.executable).with_name("frontrun")
    done = subprocess.run([launcher, sys.executable, "-m", __name__], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def rows():
    yield ["Agent", "harbortest", "frontrun", "Ratio", "Right verdicts"]
    our_rounds, their_rounds = zip(*((measure(passes_ours), measure_frontrun()) for _ in range(3)), strict=True)
    for title in our_rounds[0]:
        sides = {"harbortest": our_rounds, "frontrun": their_rounds}
        right = [name for name, rounds in sides.items() if all(each[title][0] for each in rounds)]
        ours, theirs = (min(each[title][1] for each in rounds) for rounds in sides.values())
        yield [title, duration(ours), duration(theirs), f"{ours / theirs:.2f}x", ", ".join(right)]


if __name__ == "__main__":
    print(json.dumps(measure(passes_frontrun)))
