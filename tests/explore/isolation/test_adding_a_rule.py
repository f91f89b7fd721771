"""The architecture page's new rule works as the page says, in a copy of the package: one new file and one list."""

import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
import unittest

import harbortest

PROGRAM = """
from harbortest import Harness

def make_agent():
    served = set()
    return lambda text: "" if served.add(text) or len(served) > 1 else text

with Harness() as harness:
    harness.assert_isolated(make_agent)
"""


class NewRuleTests(unittest.TestCase):
    def test_its_finding_is_shrunk_and_given_a_replay(self):
        folder = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()))
        shutil.copytree(pathlib.Path(harbortest.__file__).parent, folder / "harbortest")
        rules = folder / "harbortest/_explore/isolation/rules"
        shutil.copy(pathlib.Path(__file__).with_name("example_rule.txt"), rules / "empty_replies.py")
        with (rules / "__init__.py").open("a") as listing:
            listing.write("from .empty_replies import RepliesAreNotEmpty\nRULES += (RepliesAreNotEmpty,)\n")
        # Coverage must not measure the copy, whose files are gone by the time of its report.
        env = {name: value for name, value in os.environ.items() if not name.startswith("COVERAGE_")}
        command = [sys.executable, "-c", PROGRAM]
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=120)
        self.assertRegex(done.stderr, r'(?s)AssertionError: the agent gave an empty reply.*"in_turn/tenant/A/B"')
