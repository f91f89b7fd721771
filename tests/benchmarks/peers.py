"""The kit beside the best-known tool that does similar work."""

import dataclasses
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import unittest
from functools import partial
from unittest import mock

import structlog
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from harbortest import HarborTestCase, Harness, call_tool, emit, run_once
from tests.support import ANN

from .measure import duration, peak_bytes, side_by_side, timed
from .payloads import EIGHT_KEYS, PAYLOADS

IMPORT = (
    "import wrapt, ulid, unittest, time; t = time.perf_counter(); import harbortest; print(time.perf_counter() - t)"
)


def record(payload, count, then_read=False):
    with Harness() as harness, harness.acting_as(ANN):
        seconds = timed(lambda: emit("order.refunded", **payload), count)
        return seconds + timed(lambda: [event.payload for event in harness.event_log]) if then_read else seconds


def capture_logs(payload, count):
    with structlog.testing.capture_logs():
        logger = structlog.get_logger().bind()  # Bound once, which is structlog at its fastest.
        return timed(lambda: logger.info("order.refunded", **payload), count)


def record_spans(payload, count):
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("benchmark")

    def as_data(value):
        return dataclasses.asdict(value) if dataclasses.is_dataclass(value) else value.model_dump()

    def span():
        # A span's attributes are flat, so nested values go in as JSON, as its GenAI conventions say.
        attributes = {
            key: value if isinstance(value, str | int | float) else json.dumps(value, default=as_data)
            for key, value in payload.items()
            if value is not None
        }
        tracer.start_span("order.refunded", attributes=attributes).end()

    return timed(span, count) + timed(lambda: [dict(each.attributes) for each in exporter.get_finished_spans()])


def only_copy_messages(count):
    """The least that a snapshot of a prompt can do: no event, and no look inside the messages."""
    prompt, kept = PAYLOADS["50 messages"][0]["prompt"], []
    return timed(lambda: kept.append(list(map(dict.copy, prompt))), count)


def only_scan_text(count):
    """The least that redaction can do: look once for one character."""
    document = PAYLOADS["a 1 MB string"][0]["document"]
    return timed(lambda: "@" in document, count)


def get_order(tenant, order_id):
    return order_id


def call_by_catalog(count):
    with Harness() as harness, harness.acting_as(ANN):
        harness.catalog.register(get_order)
        return timed(lambda: call_tool("get_order", "acme", order_id=17), count)


def call_by_watch(count):
    with Harness() as harness, harness.acting_as(ANN):
        harness.watch(get_order)
        return timed(lambda: get_order("acme", order_id=17), count)


def call_a_mock(count):
    wrapped = mock.Mock(wraps=get_order)
    return timed(lambda: wrapped("acme", order_id=17), count)


def bare_thread():
    thread = threading.Thread(target=int)
    thread.start()
    thread.join()


def run_tests(case, count):
    result = unittest.TestResult()
    seconds = timed(lambda: case().run(result), count)
    assert result.wasSuccessful()
    return seconds


def empty_tests():
    class Ours(HarborTestCase):
        def runTest(self):
            pass

    class Theirs(unittest.TestCase):
        def runTest(self):
            with mock.patch(f"{__name__}.get_order", int):  # With no MagicMock to build, mock.patch at its fastest.
                pass

    class Usual(unittest.TestCase):
        def runTest(self):
            with mock.patch(f"{__name__}.get_order"):
                pass

    return Ours, Usual, Theirs


def scenarios_a_second():
    def agent(text):
        return call_tool("second", call_tool("first", text))

    with Harness() as harness:
        for name in ("first", "second"):
            harness.catalog.register(lambda text: text, name=name)
        count = harness.assert_isolated(lambda: agent).scenarios
        return count / statistics.median(timed(lambda: harness.assert_isolated(lambda: agent)) for _ in range(9))


def import_seconds():
    with tempfile.TemporaryDirectory() as cache:  # From bytecode, as an installed package is.
        command = [sys.executable, "-X", f"pycache_prefix={cache}", "-c", IMPORT]
        env = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
        return statistics.median(float(subprocess.check_output(command, env=env)) for _ in range(11))


def compared(work, peer, ours, theirs, count):
    our_seconds, their_seconds, ratio = side_by_side(ours, theirs, count)
    return [work, duration(our_seconds), peer, duration(their_seconds), f"{ratio:.2f}x"]


def rows():
    yield ["Work", "Time", "Peer", "Its time", "Ratio"]
    for name, (payload, count) in PAYLOADS.items():
        yield compared(f"record {name}", "structlog", partial(record, payload), partial(capture_logs, payload), count)
    for name, (payload, count) in PAYLOADS.items():
        jobs = partial(record, payload, then_read=True), partial(record_spans, payload)
        yield compared(f"record and read {name}", "OpenTelemetry", *jobs, count)
    yield compared("a call by catalog", "Mock(wraps=f)", call_by_catalog, call_a_mock, 2000)
    yield compared("a call by watch", "Mock(wraps=f)", call_by_watch, call_a_mock, 2000)
    empty_runs = partial(timed, lambda: run_once(lambda _: None))
    yield compared("an empty run_once", "a bare thread", empty_runs, partial(timed, bare_thread), 300)
    ours, usual, fastest = (partial(run_tests, case) for case in empty_tests())
    yield compared("an empty test", "mock.patch(name)", ours, usual, 300)
    yield compared("an empty test", "mock.patch(name, new)", ours, fastest, 300)
    for work, figure in {
        "isolation scenarios a second": f"{scenarios_a_second():,.0f}",
        "import harbortest": duration(import_seconds()),
        "memory for an 8-key event": f"{peak_bytes(lambda: record(EIGHT_KEYS, 10_000)) / 10_000:.0f} bytes",
    }.items():
        yield [work, figure, "", "", ""]
    for work, peer, ours, theirs, name in (
        ("no kit: only copy 50 messages", "structlog", only_copy_messages, capture_logs, "50 messages"),
        ("no kit: only scan 1 MB once", "OpenTelemetry", only_scan_text, record_spans, "a 1 MB string"),
    ):
        payload, count = PAYLOADS[name]
        yield compared(work, peer, ours, partial(theirs, payload), count)
