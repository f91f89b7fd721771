"""Runs another test runner in a process and a folder of its own."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "docs/examples/frameworks"


def python(*arguments):
    """Return all that Python prints when given these arguments."""
    path = os.pathsep.join([str(ROOT), str(EXAMPLES)])
    with tempfile.TemporaryDirectory() as folder:
        return subprocess.run(
            [sys.executable, "-B", *arguments],
            cwd=folder,
            env={**os.environ, "PYTHONPATH": path, "NO_COLOR": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        ).stdout
