"""What the tests of the walk share: small real services, and ways to read a verdict."""

import importlib.util
import itertools
import os
import re
import unittest
import uuid
from typing import Annotated

from harbortest import HarborTestCase
from tests.support import failure_of


def require(*modules):
    """Skip the importing test module unless its libraries are installed. In tox they must be."""
    missing = [name for name in modules if importlib.util.find_spec(name) is None]
    if missing and os.environ.get("HARBORTEST_REQUIRE_FRAMEWORKS"):
        raise ImportError(f"These tests need {missing}.")
    if missing:
        raise unittest.SkipTest(f"needs {', '.join(missing)}")


require("fastapi", "httpx", "python_multipart")

from fastapi import Depends, FastAPI, Header, HTTPException  # noqa: E402
from fastapi.testclient import TestClient  # noqa: E402
from pydantic import BaseModel  # noqa: E402


def sign_in(who):
    return {"Authorization": f"Bearer {who.user_id}"}


async def _signed_in(authorization: Annotated[str, Header()] = ""):
    if not authorization.startswith("Bearer "):
        raise HTTPException(401)
    return authorization.removeprefix("Bearer ")


Me = Annotated[str, Depends(_signed_in)]


class Titled(BaseModel):
    title: str


class Rows(dict):
    """A table whose rows have owners. Its ids are the same in every run."""

    def __init__(self, name="row", *, counts=False):
        self._ids = itertools.count(1)
        if not counts:
            self._ids = (str(uuid.uuid5(uuid.NAMESPACE_OID, f"{name}{n}")) for n in itertools.count())

    def add(self, owner, **fields):
        row = {"id": next(self._ids), "owner": owner, **fields}
        self[str(row["id"])] = row
        return row

    def find(self, id, owner, *, checks=True):
        row = self.get(str(id))
        if row is None or (checks and row["owner"] != owner):
            raise HTTPException(404, "not found")
        return row

    def of(self, owner):
        return [row for row in list(self.values()) if row["owner"] == owner]


def add_resource(app, path, *, unchecked=(), counts=False, **defaults):
    """Add create, list, get, rename and delete. Those named in ``unchecked`` forget the owner."""
    rows = Rows(path, counts=counts)

    @app.post(path, status_code=201)
    async def create(body: Titled, me: Me):
        return rows.add(me, title=body.title, **{name: make() for name, make in defaults.items()})

    @app.get(path)
    async def index(me: Me):
        return list(rows.values()) if "list" in unchecked else rows.of(me)

    @app.get(path + "/{id}")
    async def get(id: str, me: Me):
        return rows.find(id, me, checks="get" not in unchecked)

    @app.patch(path + "/{id}", status_code=204)
    async def rename(id: str, body: Titled, me: Me):
        rows.find(id, me, checks="rename" not in unchecked)["title"] = body.title

    @app.delete(path + "/{id}", status_code=204)
    async def delete(id: str, me: Me):
        del rows[str(rows.find(id, me, checks="delete" not in unchecked)["id"])]

    return rows


def notes_app(**options):
    app = FastAPI()
    return app, add_resource(app, "/notes", **options)


def blamed(message):
    """Return the operations that a failure lists as faulty."""
    return re.findall(r'replay="([^"]+)"', message)


class WalkTestCase(HarborTestCase):
    def walk(self, app, sign_in=sign_in, **options):
        with TestClient(app) as client:
            return self.assertRoutesIsolated(client.request, sign_in, **options)

    def failure(self, app, **options):
        return failure_of(self.walk, app, **options)

    def assertTellsApart(self, build, operation, **options):
        """``build(True)`` has a bug in one operation, and ``build(False)`` is its correct twin."""
        coverage = self.walk(build(False), **options)
        self.assertTrue(coverage.complete, coverage)
        message = self.failure(build(True), **options)
        self.assertEqual(blamed(message), [operation], message)
        return message
