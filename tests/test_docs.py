"""Runs the manual's examples. HARBORTEST_UPDATE_DOCS=1 rewrites the failure messages that it shows."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path

import harbortest
from harbortest._events.event import KIT_EVENTS

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "docs/examples"
README = ROOT / "README.rst"


def read(path):
    return path.read_text(encoding="utf-8")


def as_block(text):
    return textwrap.indent(text, "   ")


def message_in(output):
    """Return the failure's message, less the folders and the carets, which vary with the Python version."""
    message = re.search(r"^AssertionError: .*?\n(?=\n-{70}\nRan )", output, re.M | re.S)[0]
    message = re.sub(r"\b[0-9a-f]{32}\b", "5322033910f1441b9f5f9946c6cead30", message)  # A service's random id.
    return re.sub(r'(?<=File ")[^"]*[/\\]|^ +[~^]+\n', "", message, flags=re.M)


def update(path, message):
    if path.exists():
        README.write_text(read(README).replace(as_block(read(path)), as_block(message)), encoding="utf-8")
    path.write_text(message, encoding="utf-8")


class InACopy(unittest.TestCase):
    """Runs examples in a temporary copy of their folder."""

    examples = EXAMPLES

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory())) / "examples"
        shutil.copytree(self.examples, self.folder, ignore=shutil.ignore_patterns("frameworks", "__pycache__"))

    def run_unittest(self, *arguments, status, **variables):
        package_folder = str(Path(harbortest.__file__).parents[1])
        environment = {**os.environ, "PYTHONPATH": package_folder, "PYTHON_COLORS": "0", "HARBORTEST_REPORT_DIR": ""}
        environment.pop("COVERAGE_PROCESS_CONFIG", None)  # Run it as a reader would. Coverage doubles a check's time.
        done = subprocess.run(
            [sys.executable, "-m", "unittest", *arguments],
            cwd=self.folder,
            env=environment | variables,
            capture_output=True,
            text=True,
            timeout=300,
        )
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stderr

    def check_failing_examples(self):
        examples = sorted(self.examples.glob("failing_*.py"))
        self.assertTrue(examples)
        self.maxDiff = None
        for example in examples:
            with self.subTest(example.name):
                message, shown = message_in(self.run_unittest(example.stem, status=1)), example.with_suffix(".txt")
                if os.environ.get("HARBORTEST_UPDATE_DOCS") == "1":
                    update(shown, message)
                self.assertEqual(read(shown), message, "Set HARBORTEST_UPDATE_DOCS=1 to accept the new message.")


class ExampleTests(InACopy):
    def test_discovery_runs_every_passing_example_and_no_failing_one(self):
        count = sum(read(path).count("def test_") for path in EXAMPLES.glob("test_*.py"))
        self.assertIn(f"Ran {count} tests", self.run_unittest("discover", status=0))

    def test_each_failing_example_prints_the_message_shown(self):
        self.check_failing_examples()

    def test_each_fix_shown_makes_its_example_pass(self):
        draft = read(EXAMPLES / "draft.py")
        for example, method in (
            ("failing_leak", "look_up"),
            ("failing_refund", "pay_back"),
            ("failing_recovery", "pay_back"),
        ):
            with self.subTest(example):
                (self.folder / "draft.py").write_text(f"{draft}\n    {method} = Desk.{method}\n", encoding="utf-8")
                self.run_unittest(example, status=0)

    def test_a_failure_names_its_page_in_the_report_folder(self):
        output = self.run_unittest("failing_leak", status=1, HARBORTEST_REPORT_DIR="reports")
        [page] = (self.folder / "reports").iterdir()
        self.assertIn(page.name, output)

    def test_the_agent_never_imports_the_kit(self):
        for name in "backend.py", "support.py", "draft.py":
            self.assertNotIn("harbortest", read(EXAMPLES / name))


class PageTests(unittest.TestCase):
    def test_the_readme_shows_the_real_example_and_its_failure(self):
        source = read(EXAMPLES / "service/failing_routes.py")
        self.assertIn(as_block(source[source.index("def sign_in") :]), read(README))
        self.assertIn(as_block(read(EXAMPLES / "service/failing_routes.txt")), read(README))

    def test_the_readme_lists_every_page(self):
        pages = {f"docs/{path.name}" for path in ROOT.glob("docs/*.rst")} - {"docs/index.rst"}
        self.assertEqual(set(re.findall(r"docs/\w+\.rst", read(README))), pages)

    def test_the_event_reference_has_every_type_and_field(self):
        rows = read(ROOT / "docs/events.rst").split("* - ")
        for kind, fields in KIT_EVENTS.items():
            with self.subTest(kind):
                self.assertIn(f"``{kind}``", "".join(rows))
                row = next(
                    row
                    for row in rows
                    if row.startswith(f"``{kind.replace('model.', 'tool.').replace('memory.', 'tool.')}``")
                )
                self.assertEqual(tuple(re.findall(r"``(\w+)``", row.splitlines()[1])), fields)
