"""Runs the manual's examples. Set HARBORTEST_UPDATE_DOCS=1 to rewrite the failures that it shows."""

import os
import re
import subprocess
import sys
import textwrap
import unittest
from pathlib import Path

import harbortest

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "docs" / "examples"


def run_example(*modules):
    environment = {**os.environ, "PYTHONPATH": str(Path(harbortest.__file__).parents[1]), "NO_COLOR": "1"}
    environment.pop("HARBORTEST_REPORT_DIR", None)
    command = [sys.executable, "-m", "unittest", *modules]
    return subprocess.run(command, cwd=EXAMPLES, env=environment, capture_output=True, text=True).stderr


class ExampleTests(unittest.TestCase):
    def test_the_examples_pass(self):
        self.assertRegex(run_example("test_quickstart", "test_recipes"), r"Ran 12 tests in .*\n\nOK\n")

    def test_each_failure_shown_is_the_real_one(self):
        for name in ("find_leak", "find_double_refund"):
            with self.subTest(name):
                output = run_example(name).replace(f"{EXAMPLES.resolve()}{os.sep}", "")
                message = re.search(r'^AssertionError: .*replay="[^"]+"\n', output, re.DOTALL | re.MULTILINE)[0]
                shown = EXAMPLES / f"{name}.txt"
                if os.environ.get("HARBORTEST_UPDATE_DOCS"):
                    shown.write_text(message)
                self.assertEqual(shown.read_text(), message)

    def test_the_readme_shows_that_test_and_the_start_and_end_of_its_failure(self):
        readme, failure = (ROOT / "README.rst").read_text(), (EXAMPLES / "find_leak.txt").read_text().split("\n\n")
        for text in ((EXAMPLES / "find_leak.py").read_text(), *failure[:2], failure[-1]):
            self.assertIn(textwrap.indent(text, "    "), readme)

    def test_ci_runs_the_readmes_second_command(self):
        _, checks = re.findall(r"^ +\$ (.*)$", (ROOT / "README.rst").read_text(), re.MULTILINE)
        self.assertIn(f"\n{checks}\n", (ROOT / ".ci" / "run").read_text())

    def test_the_example_agent_never_imports_the_kit(self):
        sources = [path.read_text() for path in (EXAMPLES / "shop").glob("*.py")]
        self.assertEqual([re.findall(r"(?m)^(?:import|from) harbortest", source) for source in sources], [[]] * 4)
