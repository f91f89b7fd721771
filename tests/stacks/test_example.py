"""The manual's example service, checked in a process where Sentry or freezegun is on."""

import os
import unittest

from ..integrations import require
from ..integrations.processes import ROOT, python

require("fastapi", "httpx", "sentry_sdk", "freezegun")

PROGRAM = """
import functools, sys, unittest
import pydantic.v1  # FastAPI imports it late, and it can't be imported under freezegun, with or without the kit.
from harbortest import HarborTestCase
from tests.stacks import libraries
sys.path.insert(0, {folder!r})
import test_assistant
HarborTestCase.assertIsolatedAsync = functools.partialmethod(HarborTestCase.assertIsolatedAsync, **{options})
with libraries.{library}():
    unittest.main(test_assistant, argv=["", "-k", "test_users_never_see_each_other"])
"""

OPTIONS = {} if os.environ.get("HARBORTEST_COMPLETE_CHECKS") else {"families": ["borrowed_ids"]}
"""Every family takes half a minute, so that is left for a release."""


class ExampleServiceTests(unittest.TestCase):
    def check(self, library):
        program = PROGRAM.format(folder=str(ROOT / "docs/examples/service"), library=library, options=OPTIONS)
        self.assertRegex(python("-c", program), r"Ran 1 test .*\n\nOK\n")

    def test_it_passes_with_sentry(self):
        self.check("sentry")

    def test_it_passes_under_freezegun(self):
        self.check("freezegun")
