"""Runs TestCases and the Harness fixture under pytest, in one process and in two."""

import unittest

from . import require
from .processes import EXAMPLES, ROOT, python

require("pytest", "xdist")


def pytest(path, *options):
    return python("-m", "pytest", "-q", "-p", "no:cacheprovider", str(path), *options)


class PytestTests(unittest.TestCase):
    def test_each_outcome_is_reported(self):
        for options in ([], ["-n", "2"]):
            with self.subTest(options=options):
                output = pytest(ROOT / "tests/integrations/pytest_cases.py", *options)
                self.assertRegex(output, r"2 failed, 2 passed, 1 skipped, (\d+ warnings?, )?1 error")
                self.assertIn("never.sent", output)
                self.assertIn('replay="', output)
                self.assertNotIn("harbortest/_checks", output)

    def test_the_docs_example_passes(self):
        self.assertRegex(pytest(EXAMPLES / "test_pytest_example.py"), r"\n2 passed")
