"""Every way to show a payload or a failure, given odd values and secrets."""

import os
import pathlib
import pickle
import tempfile
import threading
import traceback
import unittest
from unittest import mock

import numpy

from harbortest import (
    Harness,
    Limits,
    assert_event_count,
    assert_no_leaks,
    assert_sequence,
    call_tool,
    canary,
    emit,
    match,
    run_once,
)
from tests.support import BOB, PATIENCE

SECRET = "zq81Xk"
SECRETS = {"api_key": SECRET, "note": f"Bearer {SECRET}", "url": f"postgres://ann:{SECRET}@db/shop"}


class Hostile:
    def refuse(self, *args):
        raise RuntimeError

    __repr__ = __getattr__ = __eq__ = __hash__ = refuse


def odd_values():
    cycle, shared = [], []
    cycle.append(cycle)
    for _ in range(60):
        shared = [shared, shared]
    return {
        "a cycle": cycle,
        "shared references": shared,
        "a hostile object": Hostile(),
        "surrogates and escapes": {"\ud800\x1b[2J": "\ud800\x1b[2J<script>"},
        "NaN": float("nan"),
        "a huge number": 10**5000,
        "odd keys": {(1,): {2}},
        "arrays": [numpy.arange(6).reshape(2, 3), numpy.array(["a"]), numpy.zeros(200_000)],
        "a text built to slow a regex": "Bearer" + " " * 20_000 + "a://" * 20_000 + "token=" * 20_000,
    }


class ShowingTests(unittest.TestCase):
    def setUp(self):
        self.pages = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(mock.patch.dict(os.environ, HARBORTEST_REPORT_DIR=str(self.pages)))

    def failure(self, words, check, *args, **kwargs):
        """Return what a test runner prints of a check's failure, which must hold ``words``."""
        try:
            check(*args, **kwargs)
        except Exception as error:
            text = "".join(traceback.format_exception(error))
        else:
            self.fail(f"{check.__name__} passed")
        self.assertIn(words, text)
        return text

    def views(self, harness, value):
        """Yield the text of everything that can show ``value``."""
        harness.catalog.register(lambda value: value, name="echo")
        kept = []

        def plain(_):
            return call_tool("echo", value)

        def leaky(text):
            kept.append(text)
            return call_tool("echo", {**value, "kept": kept})

        def crashing(_):
            plain(_)
            raise LookupError

        def endless(_):
            while True:
                plain(_)

        def scenario():
            self.assertIsNotNone(harness.run_once(plain).output)

        result = harness.run_once(lambda _: [plain(_), canary(BOB)], value)
        log = result.log
        yield from (repr(result), str(log), repr(log), repr(list(log)), str(pickle.loads(pickle.dumps(log))))
        self.assertNotIn(SECRET.encode(), pickle.dumps(log))
        yield self.failure("tool.invoked", assert_sequence, log, [match("tool.invoked", args={"other": value})])
        yield self.failure("tool.invoked", assert_event_count, log, "tool.invoked", 2)
        yield self.failure("tool.invoked", log.wait_for, "never", 0)
        yield self.failure("reached", assert_no_leaks, log)
        yield self.failure("LookupError", harness.run_once, crashing, value)
        yield self.failure("limit of 3 calls", harness.run_once, endless, value, limits=Limits(calls=3))
        yield self.failure("reached", harness.assert_isolated, lambda: leaky)
        yield self.failure("call of echo", harness.assert_survives_faults, scenario)

    def test_no_view_breaks_or_shows_a_secret(self):
        for name, value in odd_values().items():
            with self.subTest(name), Harness() as harness:
                for text in self.views(harness, {**SECRETS, "value": value}):
                    self.assertNotIn(SECRET, text)
                    self.assertTrue(text.replace("\n", "").isprintable(), ascii(text))
                    self.assertLess(len(text), 20_000)
        pages = [page.read_text("utf-8") for page in self.pages.iterdir()]
        self.assertGreater(len(pages), len(odd_values()))
        for page in pages:
            for unwanted in (SECRET, "<script", "\x1b"):
                self.assertNotIn(unwanted, page)

    def test_one_odd_event_is_shown_briefly(self):
        for name, value in odd_values().items():
            with self.subTest(name):
                log = run_once(lambda value: emit("a", value=value), value).log
                for text in (str(log), repr(log[2]), str(pickle.loads(pickle.dumps(log)))):
                    self.assertTrue(text.replace("\n", "").isprintable())
                    self.assertLess(len(text), 1000)

    def test_a_dict_that_another_thread_changes_is_recorded_whole(self):
        changing, done = {"fixed": [1]}, threading.Event()

        def change():
            while not done.is_set():
                for number in range(50):
                    changing[number] = [number]
                for number in range(50):
                    del changing[number]

        thread = threading.Thread(target=change)
        thread.start()
        self.addCleanup(thread.join, PATIENCE)
        self.addCleanup(done.set)
        seen_changing = 0
        with Harness() as harness:
            while seen_changing < 3000:
                self.assertTrue(thread.is_alive())
                recorded = harness.bus.publish("a", {"value": changing}).payload["value"]
                self.assertEqual(recorded["fixed"], [1])
                seen_changing += len(recorded) > 1
