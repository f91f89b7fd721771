"""Builds the package and uses it outside the checkout. It installs things, so only ``tox -e packaging`` runs it."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
SWITCH = "HARBORTEST_TEST_PACKAGING"


def run(*command, cwd):
    """Return what the command prints. It doesn't get the switch, or the sdist's suite would build an sdist too."""
    env = {name: value for name, value in os.environ.items() if name not in (SWITCH, "PYTHONPATH")}
    done = subprocess.run(command, cwd=cwd, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise AssertionError(f"{' '.join(map(str, command))} failed:\n{done.stdout}")
    return done.stdout


@unittest.skipUnless(os.environ.get(SWITCH), "run it with tox -e packaging")
class PackagingTests(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.source = folder / "source"
        # What an earlier build left behind could hide a file that the package lacks.
        leftovers = shutil.ignore_patterns(".*", "*.egg-info", "build", "dist", "__pycache__")
        shutil.copytree(ROOT, cls.source, ignore=leftovers)
        shutil.copy(ROOT / ".gitignore", cls.source)
        run(sys.executable, "-m", "build", "--outdir", folder, cls.source, cwd=folder)
        [cls.wheel], [cls.sdist] = folder.glob("*.whl"), folder.glob("*.tar.gz")

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def python_with(self, requirement):
        """Return the Python of a new environment that holds only this requirement."""
        venv.create(self.folder / "venv", symlinks=os.name == "posix")
        python = self.folder / "venv" / ("bin/python" if os.name == "posix" else "Scripts/python.exe")
        run(sys.executable, "-m", "pip", "--python", python, "install", requirement, cwd=self.folder)
        return python

    def assertPasses(self, output):
        self.assertRegex(output, r"\nRan [1-9]\d* tests? in .*\n\nOK")

    def assertQuickstartPasses(self, requirement):
        shutil.copytree(ROOT / "docs/examples", self.folder / "examples")
        discover = "-m", "unittest", "discover", "-s", "examples", "-p", "test_quickstart.py"
        self.assertPasses(run(self.python_with(requirement), *discover, cwd=self.folder))

    def test_the_wheel_holds_the_whole_package_and_nothing_else(self):
        with zipfile.ZipFile(self.wheel) as wheel:
            names = [name for name in wheel.namelist() if ".dist-info/" not in name]
        modules = [path.relative_to(ROOT).as_posix() for path in ROOT.glob("harbortest/**/*.py")]
        self.assertCountEqual(names, [*modules, "harbortest/py.typed"])

    def test_the_quickstart_passes_from_the_wheel(self):
        self.assertQuickstartPasses(self.wheel)

    def test_the_quickstart_passes_from_a_git_url(self):
        git = "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"
        for command in (["init"], ["add", "."], ["commit", "-m", "All files"]):
            run(*git, *command, cwd=self.source)
        self.assertQuickstartPasses(f"git+{self.source.as_uri()}")

    def test_the_sdist_passes_its_own_tests(self):
        run(sys.executable, "-m", "tarfile", "--extract", self.sdist, cwd=self.folder)
        unpacked = self.folder / self.sdist.name.removesuffix(".tar.gz")
        self.assertPasses(run(self.python_with(f"{unpacked}[test]"), "-m", "unittest", "tests.core", cwd=unpacked))
