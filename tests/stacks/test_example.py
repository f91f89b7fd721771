"""The manual's example service, checked in a process where Sentry or freezegun is on."""

import os
import unittest

from ..integrations import require
from ..integrations.processes import ROOT, python

require("fastapi", "httpx", "sentry_sdk", "freezegun")

PROGRAM = """
import functools, sys, unittest
from tests.stacks import libraries
sys.path.insert(0, {folder!r})
import harbortest
if {budget}:
    check = harbortest.HarborTestCase.assertIsolated
    harbortest.HarborTestCase.assertIsolated = lambda *args, **options: check(*args, **options, max_scenarios={budget})
import test_assistant
with libraries.{library}():
    unittest.main(test_assistant, argv=["", "-k", "test_users_never_see_each_other"])
"""

BUDGET = None if os.environ.get("HARBORTEST_COMPLETE_CHECKS") else 12
"""A complete check takes half a minute, so that is left for a release."""


class ExampleServiceTests(unittest.TestCase):
    def check(self, library):
        program = PROGRAM.format(folder=str(ROOT / "docs/examples/service"), library=library, budget=BUDGET)
        self.assertRegex(python("-c", program), r"Ran 1 test .*\n\nOK\n")

    def test_it_passes_with_sentry(self):
        self.check("sentry")

    def test_it_passes_under_freezegun(self):
        self.check("freezegun")
