"""Starts a PostgreSQL on loopback, in a temporary folder."""

import os
import shutil
import socket
import subprocess
import tempfile
import unittest
from contextlib import contextmanager
from pathlib import Path
from unittest import mock


def find_programs():
    """Return the folder of the server's programs. Debian keeps them off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if found is None:
        missing = RuntimeError if os.environ.get("HARBORTEST_REQUIRE_POSTGRES") else unittest.SkipTest
        raise missing("PostgreSQL's server is not installed: initdb was not found")
    return Path(found).resolve().parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def running_postgres():
    """Run a server for a block, and name it in the variables that its clients read."""
    programs, port = find_programs(), free_port()
    owner = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None  # The server refuses to run as root.
    others = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    ours = {"PGHOST": "127.0.0.1", "PGPORT": str(port), "PGUSER": "postgres"}

    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, others | ours, clear=True):

        def run(program, *arguments):
            command = [programs / program, "--pgdata=data", *arguments]
            done = subprocess.run(command, cwd=folder, user=owner, capture_output=True, text=True, timeout=120)
            if done.returncode:
                logs = [log.read_text() for log in Path(folder).glob("log")]
                raise RuntimeError("\n".join([f"{program} failed:", done.stderr, *logs]))

        if owner:
            shutil.chown(folder, owner)
        run("initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-locale", "--no-sync")
        run("pg_ctl", "start", "--wait", "--log=log", "-o", f'-h 127.0.0.1 -p {port} -k "" -F')
        try:
            yield
        finally:
            run("pg_ctl", "stop", "--wait", "--mode=immediate")
