# ruff: noqa: E402
"""However the network cuts a stream up, its events and its bytes are the same."""

import json

from harbortest import HarborTestCase, Harness
from tests.http.clients import outcome_of
from tests.http.server import amazon_frame
from tests.integrations import require

require("hypothesis")

import httpx
from hypothesis import given, settings
from hypothesis import strategies as st

KEYS = st.text("aé\n😀:", max_size=3)  # No credential's name can be spelt, so nothing is masked.
VALUES = st.lists(st.dictionaries(KEYS, st.text(max_size=5), max_size=2), max_size=4)
FRAMINGS = {
    "lf": ("text/event-stream", lambda value: f"data: {json.dumps(value)}\n\n".encode()),
    "crlf": ("text/event-stream", lambda value: f"data: {json.dumps(value)}\r\n\r\n".encode()),
    "cr": ("text/event-stream", lambda value: f": ping\r\rdata:{json.dumps(value, ensure_ascii=False)}\r\r".encode()),
    "lines": ("application/x-ndjson", lambda value: f"{json.dumps(value)}\r\n".encode()),
    "amazon": ("application/vnd.amazon.eventstream", lambda value: amazon_frame(b"chunk", value)),
}


class FramingTests(HarborTestCase):
    @settings(max_examples=150, derandomize=True, deadline=None, database=None)
    @given(VALUES, st.sampled_from(sorted(FRAMINGS)), st.integers(1, 40))
    def test_any_cut_gives_the_same_events(self, values, framing, size):
        content_type, frame = FRAMINGS[framing]
        whole = b"".join(map(frame, values))
        chunks = (whole[start : start + size] for start in range(0, len(whole), size))
        reply = httpx.Response(200, content=chunks, headers={"content-type": content_type})
        with Harness() as harness:
            harness.watch_http()
            client = httpx.Client(transport=httpx.MockTransport(lambda _: reply))
            result = harness.run_once(lambda url: client.get(url).content, "http://127.0.0.1:9")
        self.assertEqual(result.output, whole)
        want = [{"data": each} for each in values] if content_type == "text/event-stream" else values
        self.assertEqual(outcome_of(result)["result"]["body"], want)
