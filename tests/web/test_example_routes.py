"""The example service's one test of its routes passes, and unchanged it catches each owner check that is removed."""

import re
import runpy
import shutil
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from tests.integrations import require
from tests.integrations.processes import ROOT
from tests.support import run_case
from tests.web.owner_checks import OTHER_CHECKS, THREAD_CHECKS, remove

require("fastapi", "httpx", "python_multipart")

SERVICE = ROOT / "docs/examples/service"


class OwnerCheckTests(unittest.TestCase):
    def run_without(self, *removals):
        """Run the example's test on an edited copy, in this process, which saves importing FastAPI each time."""
        with tempfile.TemporaryDirectory() as parent:
            folder = shutil.copytree(SERVICE, Path(parent, "service"))
            remove(folder, removals)
            with mock.patch.object(sys, "path", [str(folder), *sys.path]):
                example = runpy.run_path(str(folder / "test_routes.py"))
            for path in folder.glob("*.py"):
                sys.modules.pop(path.stem, None)
            return run_case(example["RouteTests"])

    def test_the_correct_service_passes(self):
        result = self.run_without()
        self.assertEqual((result.testsRun, result.errors + result.failures), (1, []))

    def test_each_check_that_is_removed_is_caught_on_its_route(self):
        for name, removal in (THREAD_CHECKS | OTHER_CHECKS).items():
            with self.subTest(name):
                result = self.run_without(removal)
                self.assertEqual((result.errors, len(result.failures)), ([], 1))
                self.assertRegex(result.failures[0][1], rf"(?ms)^{re.escape(removal.operation)}: B .*replay=")

    def test_checks_that_are_removed_together_are_all_named(self):
        [(_, message)] = self.run_without(*THREAD_CHECKS.values()).failures
        expected = {removal.operation for removal in THREAD_CHECKS.values()}
        self.assertEqual(set(re.findall(r'replay="([^"]+)"', message)), expected)

    def test_every_use_of_the_check_is_among_those_removed(self):
        source = (SERVICE / "routes.py").read_text(encoding="utf-8")
        self.assertEqual(source.count(": OwnThread") + source.count("await own_thread("), len(THREAD_CHECKS))
