"""``assertRoutesIsolated`` beside Schemathesis's check across users, on the same apps in another process."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
from starlette.routing import compile_path

from harbortest import Harness, Identity
from tests.web.owner_checks import THREAD_CHECKS

from .measure import duration

ROOT = Path(__file__).parents[2]
LIMIT_SECONDS = 900
RECORD_BUGS = {f"{method} /{noun}/{{id}}" for method in ("GET", "PUT", "DELETE") for noun in ("notes", "prompts")}

# Each has its title, its name in served_apps, and the operations that have a bug.
APPS = [
    ("Example service", "example", set()),
    ("Example service", "example", {removal.operation for removal in THREAD_CHECKS.values()}),
    ("Records", "2", set()),
    ("Records", "2", RECORD_BUGS),
    ("Records", "20", set()),
]


def sign_in(name, who):
    if name == "example":
        return {"x-tenant": who.tenant_id, "x-user": who.user_id}
    return {"Authorization": f"Bearer token-{who.tenant_id}-{who.user_id}"}


def run_harbortest(name, url):
    """Return the operations that it reports, and its CPU time."""
    start = time.process_time()
    reported = []
    with httpx.Client(base_url=url, trust_env=False) as client, Harness() as harness:
        try:
            harness.assert_routes_isolated(client.request, lambda who: sign_in(name, who))
        except AssertionError as failure:
            reported = re.findall(r"^([A-Z]+ /[^\s:]*)", str(failure), re.M)
            assert reported, failure
    return reported, time.process_time() - start


def run_schemathesis(name, url):
    """Do as ``run_harbortest`` does, with two users of one tenant as peers, and every default but the seed."""
    from schemathesis.cli import schemathesis

    users = []
    for user in "ann", "bob":
        headers = sign_in(name, Identity("acme", user, "chat"))
        users.append({"name": user, "fixedHeaders": [{"name": key, "value": value} for key, value in headers.items()]})
    Path("users.json").write_text(json.dumps({"auth": users}))
    Path("schemathesis.toml").write_text('[auth.wfc]\npath = "users.json"\npeers = ["ann", "bob"]\n')
    options = ["--checks=object_level_authorization", "--seed=1", "--report=junit", "--report-junit-path=report.xml"]
    start = time.process_time()
    with contextlib.suppress(SystemExit), contextlib.redirect_stdout(sys.stderr):
        schemathesis.main(["run", f"{url}/openapi.json", *options])
    seconds = time.process_time() - start
    # A failure of the stateful phase is filed under no operation, so go by the request that each failure shows.
    paths = re.findall(r"Owner: GET ([^\s?]+)", Path("report.xml").read_text(encoding="utf-8"))
    templates = httpx.get(f"{url}/openapi.json", trust_env=False).json()["paths"]
    return [f"GET {each}" for each in templates for path in paths if compile_path(each)[0].match(path)], seconds


CHECKERS = {"harbortest": run_harbortest, "Schemathesis": run_schemathesis}


@contextlib.contextmanager
def served(name, is_buggy):
    """Give the URL of a new server."""
    command = [sys.executable, "-m", f"{__package__}.served_apps", name, "buggy" if is_buggy else "correct"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.send_signal(signal.SIGINT)


def check_in_a_new_process(checker, name, url):
    """Its folder is new too, since Schemathesis keeps what it has learned there."""
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [sys.executable, "-m", __name__, checker, name, url],
            cwd=folder,
            env={**os.environ, "PYTHONPATH": str(ROOT)},
            capture_output=True,
            text=True,
            timeout=LIMIT_SECONDS,
        )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def row(checker, title, name, bugs):
    with served(name, bool(bugs)) as url, httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        operations = sum(map(len, client.get("/openapi.json").json()["paths"].values()))
        reported, seconds = check_in_a_new_process(checker, name, url)
        counts = client.get("/counts").json()
    found = f"{len(bugs.intersection(reported))} of {len(bugs)}"
    reached = f"{len(counts['reached'])} of {operations}"
    others = str(len(set(reported) - bugs))
    return [title, checker, duration(seconds), found, others, reached, f"{counts['requests'] / operations:.1f}"]


def rows():
    yield ["App", "Checker", "CPU", "Bugs found", "Other reports", "Operations reached", "Requests for each"]
    for app in APPS:
        for checker in CHECKERS:
            yield row(checker, *app)


if __name__ == "__main__":
    checker, name, url = sys.argv[1:]
    print(json.dumps(CHECKERS[checker](name, url)))
