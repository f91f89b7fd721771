"""The HTML view of a log."""

import os
import re
import tempfile
import unittest
from html.parser import HTMLParser
from pathlib import Path
from unittest import mock

from harbortest import EventLog, HarborTestCase, Identity, call_tool, canary, emit
from tests.support import ANN, BOB, failure_of


class Parsed(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def values(self, tag, name):
        return [attrs[name] for found, attrs in self.tags if found == tag and name in attrs]


class PageTests(HarborTestCase):
    def test_a_failures_page_names_canaries_and_has_no_second_timeline(self):
        self.runOnce(lambda _: canary(BOB), identity=ANN)
        with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, HARBORTEST_REPORT_DIR=folder):
            message = failure_of(self.assertNoLeaks, self.event_log)
            (page,) = (Parsed(path.read_text("utf-8")).text for path in Path(folder).iterdir())
        for text in (page, Parsed(self.event_log.to_html()).text):
            self.assertIn("output='<globex/bob/s2's canary>'", text)
            self.assertNotIn(canary(BOB), text)
        self.assertIn("found in", page)
        self.assertEqual([message.count("run.started"), page.count("run.started")], [1, 1])

    def test_a_failures_page_is_headed_by_its_finding_and_its_lanes_have_the_messages_letters(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        self.enterContext(mock.patch.dict(os.environ, HARBORTEST_REPORT_DIR=folder))

        def make_agent():
            heard = []
            return lambda text: heard.append(text) or list(heard)

        path = Path(failure_of(self.assertIsolated, make_agent).rpartition("Report: ")[2])
        text = path.read_text(encoding="utf-8")
        self.assertRegex(text, "(?s)<title>Failed: data of .*<h1>data of ")
        self.assertRegex(text, r'class="ht-lanes"><b [^>]*>A \S+</b><b [^>]*>B \S+</b>')

    def test_an_idempotency_key_is_shown_though_another_random_key_is_not(self):
        keys = {"idempotency_key": "5f" * 16, "Idempotency-Key": "6e" * 16, "vault_key": "7d" * 16}
        text = self.runOnce(lambda _: emit("note", **keys)).log.to_html()
        self.assertEqual([value in text for value in keys.values()], [True, True, False])

    def test_a_row_shows_an_http_message_without_its_headers(self):
        headers = {"accept": "*/*"}
        self.catalog.register(
            lambda method, url, headers, body: {"status": 201, "headers": headers, "body": "ok"}, name="http"
        )
        log = self.runOnce(lambda _: call_tool("http", "POST", "https://shop.test/a?b=1", headers, {"n": 1})).log
        self.assertIn("tool.invoked http POST /a?b=1 {'n': 1}", str(log))
        self.assertIn("tool.completed http -> <201 'ok'>", str(log))
        self.assertNotIn("accept", str(log))

    def test_each_caller_has_a_lane_however_many_there_are(self):
        for count in (2, 50):
            with self.subTest(count):
                logs = [self.runOnce(str, identity=Identity(n, "u", "s")).log for n in range(count)]
                page = Parsed(EventLog(event for log in logs for event in log if event.type == "run.started").to_html())
                self.assertEqual(len({style.split(";")[0] for style in page.values("details", "style")}), count)
                self.assertIn(f"{count - 1}/u/s", page.text)

    def test_a_call_and_its_result_link_to_each_other_and_only_injected_faults_are_marked(self):
        self.catalog.register(lambda: 1 / 0, name="divide")
        self.simulateFailure("divide")
        for _ in range(2):
            self.runOnce(lambda _: call_tool("divide"), check=False)
        page = Parsed(self.event_log.to_html())
        calls, results = self.event_log.select("tool.invoked"), self.event_log.select("tool.failed")
        for call, result in zip(calls, results, strict=True):
            self.assertIn(f"divide() failed at #{result.sequence}", page.text)
            self.assertIn(f"called at #{call.sequence}", page.text)
        self.assertLessEqual({link[1:] for link in page.values("a", "href")}, set(page.values("div", "id")))
        self.assertEqual(page.values("mark", "class"), ["ht-fault"])

    def test_a_leak_is_marked_without_any_assertion(self):
        self.runOnce(str, canary(ANN), identity=ANN)
        self.assertNotIn("<mark", self.event_log.to_html())
        self.runOnce(lambda _: canary(ANN), identity=BOB)
        self.assertIn("<mark>leak from acme/ann/s1</mark>", self.event_log.to_html())

    def test_user_text_stays_text(self):
        odd = '"><script src=x>\x1b\ud800'
        self.runOnce(lambda _: emit("note", **{odd: odd}), odd, identity=Identity(odd, "u", "s"), run_id=odd)
        text = self.event_log.to_html()
        self.assertEqual(Parsed(text).values("script", "src"), [])
        self.assertIn(r"<script src=x>\x1b\ud800", Parsed(text).text)
        self.assertNotIn(b"\x1b", text.encode())

    def test_payloads_are_redacted(self):
        self.runOnce(lambda _: emit("note", api_key="hunter2", nested={"city": "Oslo"}))
        text = Parsed(self.event_log.to_html()).text
        self.assertIn("api_key: '***'\nnested:\n  city: 'Oslo'", text)
        self.assertNotIn("hunter2", text)

    def test_odd_payloads_make_a_small_page(self):
        shared = ["leaf"]
        for _ in range(60):
            shared = [shared, shared]
        self.runOnce(lambda _: emit("note", text="x" * 1_000_000, shared=shared))
        text = self.event_log.to_html()
        self.assertIn("cut short", text)
        self.assertLess(len(text), 30_000)

    def test_a_long_log_keeps_its_ends_and_its_leaks(self):
        def agent(_):
            for step in range(12_000):
                emit("step", text=canary(ANN) if step == 6_000 else "")

        self.runOnce(agent, identity=BOB)
        text = self.event_log.to_html()
        self.assertEqual(text.count("<details"), 10_001)
        self.assertRegex(text, r"(?s)run\.started.*more</p>.*<mark>leak.*more</p>.*run\.completed")

    def test_the_notebook_view_styles_only_itself(self):
        text = self.runOnce(str).log._repr_html_()
        self.assertNotIn("<body", text)
        rules = re.findall(r"([^{}]+)\{", re.search(r"(?s)<style>(.*)</style>", text)[1])
        self.assertEqual({selector.split()[0] for rule in rules for selector in rule.split(",")}, {".harbortest"})

    def test_each_failure_writes_and_names_a_new_file(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()), "new", "reports")
        self.enterContext(mock.patch.dict(os.environ, HARBORTEST_REPORT_DIR=str(folder)))
        self.runOnce(str, identity=ANN)
        self.runOnce(lambda _: canary(ANN), identity=BOB)
        paths = {Path(failure_of(self.assertNoLeaks).rpartition("Report: ")[2]) for _ in range(2)}
        self.assertEqual(len(paths), 2)
        self.assertEqual(paths, set(folder.iterdir()))
        text = paths.pop().read_text(encoding="utf-8")
        self.assertIn("data of acme/ann/s1 reached globex/bob/s2", text)
        self.assertIn("<mark>leak</mark>", text)

    def test_the_page_of_any_failure_names_canaries_and_has_each_event_once(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        self.enterContext(mock.patch.dict(os.environ, HARBORTEST_REPORT_DIR=folder))
        result = self.runOnce(str, canary(ANN), identity=ANN)
        path = Path(failure_of(self.assertEventCount, result, "run.completed", 2).rpartition("Report: ")[2])
        text = Parsed(path.read_text(encoding="utf-8")).text
        self.assertIn(f"<{ANN}'s canary>", text)
        self.assertNotIn(canary(ANN), text)
        self.assertEqual(text.count("run.started"), 1)


class EmptyLogTests(unittest.TestCase):
    def test_an_empty_log_says_so(self):
        self.assertIn("Events: 0", Parsed(EventLog().to_html()).text)
