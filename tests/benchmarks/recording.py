"""Recording a call or an event, beside the best-known tool for the same job."""

import json
from functools import partial
from unittest import mock

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from harbortest import Harness, emit
from tests.support import ANN

from . import payloads
from .measure import cpu_seconds, duration, side_by_side

COUNT = 500


def seconds_for_each(draw, record, then=lambda: None):
    drawn = [draw() for _ in range(COUNT)]

    def record_all():
        for payload in drawn:
            record(**payload)
        then()

    return cpu_seconds(record_all) / COUNT


def question():
    return {"tenant": "acme", "query": payloads.sentence()}


def search(tenant, query):
    return query


def watched_call():
    with Harness() as harness, harness.acting_as(ANN):
        harness.watch(search)
        return seconds_for_each(question, search)


def mocked_call():
    return seconds_for_each(question, mock.Mock(wraps=search))


def event(draw):
    with Harness() as harness, harness.acting_as(ANN):
        return seconds_for_each(draw, partial(emit, "noted"), lambda: [each.payload for each in harness.event_log])


def span(draw):
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("benchmark")

    def record(**payload):
        # A span's attributes are flat, so nested values go in as JSON, as its GenAI conventions say.
        attributes = {
            key: value if isinstance(value, str | int | float) else json.dumps(value)
            for key, value in payload.items()
            if value is not None
        }
        tracer.start_span("noted", attributes=attributes).end()

    return seconds_for_each(draw, record, lambda: [dict(each.attributes) for each in exporter.get_finished_spans()])


def row(title, peer, *jobs):
    ours, theirs = side_by_side(*jobs, rounds=25)
    return [title, duration(ours), peer, duration(theirs), f"{ours / theirs:.2f}x"]


def rows():
    yield ["Work", "harbortest", "Peer", "Its time", "Ratio"]
    yield row("a watched call", "Mock(wraps=f)", watched_call, mocked_call)
    for title, draw in (
        ("8 keys", payloads.order),
        ("8 keys with a secret", payloads.order_with_a_secret),
        ("10 messages", payloads.prompt),
    ):
        yield row(f"an event of {title}, recorded and read", "OpenTelemetry", partial(event, draw), partial(span, draw))
