"""A pass says what it allowed and what it never reached, in its result and in the report folder."""

import json
import os
import pathlib
import tempfile
import threading
from unittest import mock

from harbortest import call_tool, canary, current_run
from tests.explore.support import STRANGERS, IsolationCase, harmless


class SummaryTests(IsolationCase):
    def test_each_excuse_has_its_reason(self):
        result = self.assertIsolated(harmless, scope="tenant", families="after_fault")
        self.assertEqual(result.excuses, {"the scenario made something fail": result.excused})
        self.assertRegex(str(result), r"(?s)^Passed, complete: \d+ scenarios.*allowed \d+ times.*families= leaves out")

    def test_odd_ids_that_make_input_refuses_are_not_counted_as_tried(self):
        def only_plain_ids(who):
            if not who.tenant_id.isalnum() or len(who.tenant_id) > 20:
                raise ValueError("no such tenant")
            return canary(who)

        result = self.assertIsolated(harmless, only_plain_ids, scope="tenant", families="lookalike_ids")
        self.assertRegex(result.skipped["lookalike_ids"], "^in part: .*tenant:wildcard, tenant:long")

    def test_given_ids_that_are_too_plain_to_trace_are_named(self):
        result = self.assertIsolated(harmless, families="in_turn", **STRANGERS)
        self.assertIn("'acme'", result.skipped["the rule on ids"])

    def test_given_ids_that_can_be_traced_are(self):
        def build(is_buggy):
            chats = []

            def agent(text):
                chats.append(current_run().identity.session_id)
                call_tool("echo", chats[0 if is_buggy else -1])
                return text

            return agent

        options = {"identities": [("Org-101", "Ann-101", "Chat-101"), ("Org-202", "Bob-202", "Chat-202")]}
        self.assertFails("A's session id", lambda: build(True), families="in_turn", **options)
        self.assertEqual(self.assertIsolated(lambda: build(False), families="in_turn", **options).skipped, {})

    def test_threads_that_pile_up_are_named(self):
        stop = threading.Event()
        self.addCleanup(stop.set)

        def flush_for_ever():
            while not stop.wait(60):
                pass

        def agent(text):
            threading.Thread(target=flush_for_ever, daemon=True).start()
            return text

        result = self.assertIsolated(lambda: agent, max_scenarios=2)
        self.assertRegex(str(result), r"\d+ threads that run .*flush_for_ever have piled up")
        self.assertNotIn("piled up", str(self.assertIsolated(harmless, max_scenarios=2)))


class WatchedRouteTests(IsolationCase):
    def test_a_route_that_no_request_went_to_is_named(self):
        self.watchHttp(bank="/v1/refunds")
        self.assertIn("no request went to it", self.assertIsolated(harmless, max_scenarios=1).skipped["bank"])

    def test_watching_http_and_recording_no_call_at_all_is_no_pass(self):
        self.watchHttp(bank="/v1/refunds")
        self.assertFails("no call at all was recorded", lambda: lambda text: text, max_scenarios=1)


class ReportFolderTests(IsolationCase):
    def test_a_pass_writes_a_page_and_the_same_as_json(self):
        folder = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()), "reports")
        self.watchHttp(**{"<b>bank</b>": "/v1/refunds"})
        with mock.patch.dict(os.environ, HARBORTEST_REPORT_DIR=str(folder)):
            result = self.assertIsolated(harmless, max_scenarios=3)
        [page] = folder.glob("pass-*.html")
        facts = json.loads(page.with_suffix(".json").read_text())
        self.assertEqual((facts["runs"], facts["complete"], facts["skipped"]), (result.runs, False, result.skipped))
        self.assertIn("test_a_pass_writes_a_page", facts["test"])
        self.assertIn("left out &lt;b&gt;bank&lt;/b&gt;", page.read_text())
