"""Each public call at a usual size and at ten times it.

A job takes an open harness and a size, does its set-up, and returns the operation to time.
"""

import asyncio
import contextlib
import gc
import logging
import pickle
import statistics
import time
from functools import partial

import tenacity

from harbortest import Harness, any_order, call_tool, called, canary, emit, find_leaks, run_once_async

from .measure import duration, peak_bytes, timed
from .payloads import messages, prose

JOBS = {}


def job(name, size):
    return lambda function: JOBS.setdefault(name, (function, size))[0]


def caller(number):
    return f"tenant{number}", "ann", "chat"


def fill(harness, events, leaking=False):
    """Record calls in runs of ten events, each run for a caller of its own."""
    harness.catalog.register(lambda step, text: {"text": text}, name="look_up")
    for number in range(events // 10):
        with harness.acting_as(caller(number)):
            for step in range(4):
                call_tool("look_up", number * 4 + step, f"{prose(10)} {canary(caller(number + leaking))}")
    return harness.event_log


def failing(check, *args):
    def operation():
        with contextlib.suppress(AssertionError):
            check(*args)
            raise RuntimeError("it passed")

    return operation


def steps(log):
    return [called("look_up", step=step) for step in range(len(log.select("tool.invoked")))]


def on_log(name, operation, leaking=False):
    job(f"{name}, events", 1000)(lambda harness, size: operation(harness, fill(harness, size, leaking)))


on_log("assertSequence passing", lambda h, log: partial(h.assert_sequence, log, steps(log)))
on_log("assertSequence failing", lambda h, log: failing(h.assert_sequence, log, [*steps(log), called("look_up")]))
on_log("any_order of all calls", lambda h, log: partial(h.assert_sequence, log, [any_order(*steps(log))]))
on_log("assertEventCount passing", lambda h, log: lambda: h.assert_event_count(log, "tool.failed", 0))
on_log("assertEventCount failing", lambda h, log: failing(h.assert_event_count, log, called("look_up"), 0))
on_log("assertNoLeaks passing", lambda h, log: h.assert_no_leaks)
on_log("assertNoLeaks failing", lambda h, log: failing(h.assert_no_leaks), leaking=True)
on_log("str(log)", lambda h, log: log.__str__)
on_log("to_html", lambda h, log: log.to_html)
on_log("pickle", lambda h, log: lambda: pickle.dumps(log))


@job("find_leaks with private=, callers", 100)
def private_strings(harness, size):
    log, private = fill(harness, size * 10), {caller(number): [f"card-{number:06}"] for number in range(size)}
    return lambda: find_leaks(log, private=private)


@job("runOnce of an async agent, calls", 100)
def async_run(harness, size):
    harness.catalog.register(asyncio.sleep)
    return lambda: harness.run_once(lambda _: sleep_often(size))


@job("run_once_async, calls", 100)
def run_on_the_callers_loop(harness, size):
    harness.catalog.register(asyncio.sleep)
    return lambda: asyncio.run(run_once_async(sleep_often, size, catalog=harness.catalog))


async def sleep_often(times):
    for _ in range(times):
        await call_tool("sleep", 0)


@job("a stream, chunks", 1000)
def stream(harness, size):
    harness.catalog.register(lambda: ({"delta": "word "} for _ in range(size)), name="chunks")
    return lambda: harness.run_once(lambda _: call_tool("chunks"))


@job("an async stream, chunks", 1000)
def async_stream(harness, size):
    @harness.catalog.register
    async def chunks():
        for _ in range(size):
            yield {"delta": "word "}

    return lambda: harness.run_once(lambda _: call_tool("chunks"))


@job("a growing conversation and its leak check, messages sent", 500)
def conversation(harness, size):
    history = messages(round((2 * size) ** 0.5))  # Each turn sends all the earlier ones again.
    harness.catalog.register(len, name="model")

    def talk(_):
        for turn in range(len(history)):
            call_tool("model", history[: turn + 1])

    return lambda: harness.assert_no_leaks(harness.run_once(talk))


@job("log records", 1000)
def log_records(harness, size):
    logger = logging.Logger("benchmark")
    logger.addHandler(logging.NullHandler())
    return lambda: harness.run_once(lambda _: [logger.info("step %d", step) for step in range(size)])


@job("filtered subscriptions, each with one event", 100)
def subscriptions(harness, size):
    def operation():
        with contextlib.ExitStack() as stack:
            for number in range(size):
                stack.enter_context(harness.bus.subscribe(identity=caller(number)))
            for number in range(size):
                harness.bus.publish("ping", identity=caller(number))

    return operation


@job("planned faults, each fired", 100)
def faults(harness, size):
    harness.catalog.register(abs)

    def agent(_):
        for _ in range(size):
            harness.simulate_failure("abs")
        for _ in range(size):
            with contextlib.suppress(ConnectionError):
                call_tool("abs", 1)

    return lambda: harness.run_once(agent)


@job("watch, functions", 20)
def watches(harness, size):
    def operation():
        with Harness() as inner:
            for number in range(size):
                inner.watch(lambda: None, name=f"tool{number}")

    return operation


@job("tenacity on virtual time, seconds of backoff", 300)
def backoff(harness, size):
    @tenacity.retry(wait=tenacity.wait_fixed(30), stop=tenacity.stop_after_delay(size))
    def agent(_):
        emit("attempt", at=time.monotonic())
        raise ConnectionError

    return lambda: harness.run_once(agent, virtual_time=True, check=False)


@job("assertIsolated, scenarios", 100)
def isolation(harness, size):
    harness.catalog.register(str.strip)

    def agent(text):
        return [call_tool("strip", text) for _ in range(8)]

    return lambda: harness.assert_isolated(lambda: agent, max_scenarios=size)


@job("assertSurvivesFaults, scenarios", 100)
def sweep(harness, size):
    harness.catalog.register(abs)

    def agent(_):
        for step in range(8):
            with contextlib.suppress(Exception):
                call_tool("abs", step)

    return lambda: harness.assert_survives_faults(lambda: harness.run_once(agent), depth=2, max_scenarios=size)


def measured(make, size, meter):
    with Harness() as harness:
        operation = make(harness, size)
        gc.collect()
        return meter(operation)


def timed_without_gc(operation):
    gc.disable()
    try:
        return timed(operation)
    finally:
        gc.enable()


def rows():
    yield ["Work, and what grows", "Size", "Time", "At 10x", "GC off", "Memory"]
    for name, (make, size) in JOBS.items():
        cells = []
        for meter, rounds in ((timed, 5), (timed_without_gc, 3), (peak_bytes, 1)):
            pairs = [[measured(make, each, meter) for each in (size, size * 10)] for _ in range(rounds)]
            cells = cells or [duration(statistics.median(small for small, _ in pairs))]
            cells.append(f"{statistics.median(large / small for small, large in pairs):.1f}x")
        yield [name, f"{size:,}", *cells]
