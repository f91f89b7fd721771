# ruff: noqa: E402
"""A body is read as its client reads it, and has one shape whether it was received or returned."""

import gzip
import zlib

from harbortest import HarborTestCase, Harness, canary, find_leaks
from tests.http.clients import outcome_of
from tests.integrations import require
from tests.support import ANN, BOB

require("brotli", "zstandard")

import brotli
import httpx
import zstandard

SSE = {"content-type": "text/event-stream"}
ENCODINGS = [
    ("identity", bytes),
    ("gzip", gzip.compress),
    ("GZIP", lambda data: gzip.compress(data[:5]) + gzip.compress(b"") + gzip.compress(data[5:])),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-zlib.MAX_WBITS)),
    ("br", brotli.compress),
    ("zstd", lambda data: zstandard.compress(data[:5]) + zstandard.compress(data[5:])),
    ("deflate, gzip", lambda data: gzip.compress(zlib.compress(data))),
]


def response(content, headers, size):
    chunks = [content[start : start + size] for start in range(0, len(content), size)]
    return httpx.Response(200, content=iter(chunks), headers=headers)


def received(content, headers, size=1):
    """Return the result of a run that reads such a reply through a watched client."""

    def agent(url):
        client = httpx.Client(transport=httpx.MockTransport(lambda _: response(content, headers, size)))
        with client.stream("GET", url) as reply:
            return len(list(reply.iter_raw()))

    with Harness() as harness:
        harness.watch_http()
        return harness.run_once(agent, "http://127.0.0.1:9", identity=ANN)


def returned(content, headers, size=1):
    with Harness() as harness:
        return harness.run_once(lambda _: response(content, headers, size), identity=ANN)


class BodyTests(HarborTestCase):
    def read(self, content, headers):
        """Return what is recorded of a reply, once it is seen to be the same however it comes."""
        first = outcome_of(received(content, headers))["result"]
        self.assertEqual(outcome_of(received(content, headers, 1000))["result"], first)
        self.assertEqual(returned(content, headers).log.select("run.completed")[0].payload["output"], first)
        return {key: value for key, value in first.items() if key not in ("status", "headers")}

    def test_every_content_encoding_is_undone(self):
        for number, (encoding, compress) in enumerate(ENCODINGS):
            with self.subTest(encoding, number=number):
                headers = {"content-encoding": encoding}
                self.assertEqual(self.read(compress(b'{"item": "tea"}'), headers), {"body": {"item": "tea"}})
                self.assertEqual(self.read(compress(b"data: tea\n\n"), SSE | headers), {"body": [{"data": "tea"}]})

    def test_a_body_that_its_client_has_unpacked_is_not_unpacked_again(self):
        content = zlib.compress(b"+IM\x04\x00")  # What it holds happens to be raw deflate too.
        result = self.runOnce(lambda _: httpx.Response(200, content=content, headers={"content-encoding": "deflate"}))
        self.assertEqual(result.log.select("run.completed")[0].payload["output"]["body"], "+IM\x04\x00")

    def test_a_byte_order_mark_is_skipped(self):
        self.assertEqual(self.read(b"\xef\xbb\xbfdata: a\n\n", SSE), {"body": [{"data": "a"}]})
        self.assertEqual(self.read(b'\xef\xbb\xbf{"a": 1}', {"content-type": "application/json"}), {"body": {"a": 1}})

    def test_a_line_may_end_in_any_of_three_ways(self):
        stream = b"event: a\rdata: 1\r\rdata: 2\r\ndata\r\n\r\ndata:3\n\r"
        self.assertEqual(
            self.read(stream, SSE), {"body": [{"event": "a", "data": "1"}, {"data": "2\n"}, {"data": "3"}]}
        )

    def test_only_a_whole_block_with_data_is_an_event(self):
        seen = self.read(b"retry: 5\n\nevent: ping\n\n: hello\ndata: a\n\ndata: b\n", SSE)
        self.assertEqual(seen, {"body": [{"data": "a"}], "ignored": "retry: 5\nevent: ping\n: hello\ndata: b"})

    def test_a_leak_outside_the_events_is_still_found(self):
        for template in ("id: {}\n\n", ": {}\ndata: a\n\n", "data: a\n\ndata: {}", "other: {}\ndata: a\n\n", "{}"):
            for get in (received, returned):
                with self.subTest(template, get=get.__name__):
                    self.assertTrue(find_leaks(get(template.format(canary(BOB)).encode(), SSE)))
                    self.assertFalse(find_leaks(get(template.format(canary(ANN)).encode(), SSE)))

    def test_a_block_with_no_data_does_not_count_as_an_item_of_a_stream(self):
        content = b"retry: 5\n\ndata: a\n\nevent: ping\n\ndata: b\n\ndata: c\n\n"
        client = httpx.Client(transport=httpx.MockTransport(lambda _: response(content, SSE, 1000)))
        self.watchHttp()
        self.simulateFailure("http", "transient", after_items=2)
        result = self.runOnce(client.get, "http://127.0.0.1:9", check=False)
        self.assertEqual(outcome_of(result)["result"]["body"], [{"data": "a"}, {"data": "b"}])
