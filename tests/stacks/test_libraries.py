"""Each library is turned on before the kit is imported, after that, and in the middle of a test."""

import unittest

from ..integrations import require
from ..integrations.processes import python


class LibraryTests(unittest.TestCase):
    def check(self, library, module, expected=r"\Apassed\n\Z"):
        require(module)
        for when in "before", "after", "midway":
            with self.subTest(when):
                self.assertRegex(python("-W", "ignore", "-m", "tests.stacks.program", library, when), expected)

    def test_sentry_changes_no_verdict(self):
        self.check("sentry", "sentry_sdk")

    def test_opentelemetry_changes_no_verdict(self):
        require("opentelemetry", "opentelemetry.instrumentation")
        self.check("opentelemetry", "opentelemetry.instrumentation.threading")

    def test_freezegun_changes_no_verdict(self):
        self.check("freezegun", "freezegun")

    def test_time_machine_changes_no_verdict(self):
        self.check("time_machine", "time_machine")

    def test_vcrpy_changes_no_verdict(self):
        self.check("vcrpy", "vcr")

    def test_requests_mock_changes_no_verdict(self):
        self.check("requests_mock", "requests_mock")

    def test_moto_changes_no_verdict(self):
        self.check("moto", "moto")

    def test_nest_asyncio_changes_no_verdict(self):
        self.check("nest_asyncio", "nest_asyncio")

    def test_gevent_is_refused_by_name(self):
        self.check("gevent", "gevent", "refused: .* gevent has monkey-patched")

    def test_eventlet_is_refused_by_name(self):
        self.check("eventlet", "eventlet", "refused: .* eventlet has monkey-patched")
