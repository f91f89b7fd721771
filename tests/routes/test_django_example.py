"""The manual's gate of a Django service passes under Django's own runner, and catches a bug of each kind."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from tests.integrations import require

require("drf_spectacular")

ROOT = Path(__file__).parents[2]


class DjangoGateTests(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory())) / "service"
        shutil.copytree(ROOT / "docs/examples/django_service", self.folder, ignore=shutil.ignore_patterns("*.pyc"))

    def plant(self, name, correct, wrong):
        path = self.folder / "hiring" / name
        source = path.read_text(encoding="utf-8")
        self.assertIn(correct, source)
        path.write_text(source.replace(correct, wrong), encoding="utf-8")

    def run_gate(self, *arguments, status):
        environment = {**os.environ, "PYTHONPATH": str(ROOT), "HARBORTEST_REPORT_DIR": ""}
        environment.pop("COVERAGE_PROCESS_CONFIG", None)  # Coverage doubles a check's time.
        command = [sys.executable, "-m", "django", "test", "--settings=settings", *arguments]
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True, timeout=600)
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stderr

    def test_the_service_passes_all_three_checks(self):
        self.assertIn("Ran 3 tests", self.run_gate(status=0))

    def test_a_query_with_no_owner_fails_the_routes(self):
        self.plant("views.py", "filter(recruiter=self.request.user)", "all()")
        self.assertIn("GET /candidates/{id}/: B read A's data", self.run_gate("-k", "routes", status=1))

    def test_a_shared_cache_key_fails_isolation(self):
        self.plant("agent.py", ":{candidate.id}", "")
        self.assertRegex(self.run_gate("-k", "isolation", status=1), "AssertionError: data of .* reached")

    def test_a_new_key_for_the_retry_fails_recovery(self):
        self.plant("agent.py", "key)  # The same", "uuid.uuid4().hex)  # Not the same")
        self.assertIn("took effect 2 times", self.run_gate("-k", "recovery", status=1))
