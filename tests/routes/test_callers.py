"""Who the callers are, how they sign in, and how their credentials are kept apart."""

import asyncio
import itertools
import unittest
from typing import Annotated

from tests.routes.support import Me, Rows, Titled, WalkTestCase, blamed, notes_app, sign_in
from tests.support import failure_of

# isort: split
import httpx
from fastapi import Cookie, Depends, FastAPI, Header, HTTPException, Response
from fastapi.responses import RedirectResponse
from fastapi.testclient import TestClient


def with_tenant(who):
    return {"Authorization": f"Bearer {who.tenant_id}/{who.user_id}/{who.session_id}"}


def keyed_by(*kept):
    """Return a service that files its notes under some of a caller's three ids."""
    app = FastAPI()
    notes = Rows()

    def key(me):
        return [me.split("/")[position] for position in kept]

    @app.post("/notes")
    async def create(body: Titled, me: Me):
        return notes.add(key(me), title=body.title)

    @app.get("/notes")
    async def index(me: Me):
        return notes.of(key(me))

    return app


class BoundaryTests(WalkTestCase):
    def test_a_key_that_lacks_the_tenant_is_caught(self):
        message = self.assertTellsApart(
            lambda bug: keyed_by(1) if bug else keyed_by(0, 1), "GET /notes", sign_in=with_tenant
        )
        self.assertIn("B is a user of another tenant, with the same user id", message)

    def test_a_tenants_users_may_share_only_under_that_scope(self):
        self.assertIn('pass scope="tenant"', self.failure(keyed_by(0), sign_in=with_tenant))
        self.walk(keyed_by(0), sign_in=with_tenant, scope="tenant")
        self.assertEqual(blamed(self.failure(keyed_by(), sign_in=with_tenant, scope="tenant")), ["GET /notes"])

    def test_sessions_are_kept_apart_only_under_that_scope(self):
        self.assertIn("another session", self.failure(keyed_by(0, 1), sign_in=with_tenant, scope="session"))
        self.walk(keyed_by(0, 1, 2), sign_in=with_tenant, scope="session")

    def test_a_read_or_a_delete_that_takes_its_callers_id_as_a_prefix_is_caught(self):
        def build(bug, ids):
            app = FastAPI()
            notes = Rows()

            def key(me):
                return ":".join(me.split("/")[:ids])

            def rows_of(me, method):
                prefix = key(me) if bug == method else f"{key(me)}:"
                return [row for row in notes.values() if row["owner"].startswith(prefix)]

            @app.post("/notes")
            async def create(body: Titled, me: Me):
                return notes.add(f"{key(me)}:", title=body.title)

            @app.get("/notes")
            async def index(me: Me):
                return rows_of(me, "GET")

            @app.delete("/notes")
            async def clear(me: Me):
                for row in rows_of(me, "DELETE"):
                    del notes[row["id"]]

            return app

        for ids, scope in enumerate(("tenant", "user", "session"), 1):
            self.walk(build(None, ids), with_tenant, scope=scope)
            for method in ("GET", "DELETE"):
                with self.subTest(scope=scope, method=method):
                    message = self.failure(build(method, ids), sign_in=with_tenant, scope=scope)
                    self.assertEqual(blamed(message), [f"{method} /notes"])
                    self.assertIn(f"B's {scope} id is the start of A's", message)

    def test_user_ids_that_are_unique_across_tenants_raise_no_alarm(self):
        users = {}

        def sign_up(who):
            assert who.user_id not in users, "taken"
            users[who.user_id] = who.tenant_id
            return with_tenant(who)

        self.assertIn("since sign_in can't make one", self.walk(keyed_by(1), sign_in=sign_up).notes[0])


def with_cookies(is_buggy):
    """Return a service whose CSRF token changes with each write, and its way to sign in."""
    app = FastAPI()
    notes = Rows()
    tokens = {}
    serials = itertools.count(10**9)

    async def reader(session: Annotated[str, Cookie()] = ""):
        if session not in tokens:
            raise HTTPException(403)
        return session

    async def writer(response: Response, me=Depends(reader), x_csrftoken: Annotated[str, Header()] = ""):  # noqa: B008
        if x_csrftoken != tokens[me]:
            raise HTTPException(403)
        tokens[me] = str(next(serials))
        response.set_cookie("csrftoken", tokens[me], expires=3600)
        response.set_cookie("session", me)
        return me

    @app.post("/login", include_in_schema=False)
    async def login(name: str, response: Response):
        tokens[name] = "first"
        response.set_cookie("session", name)

    @app.post("/notes")
    async def create(body: Titled, me: Annotated[str, Depends(writer)]):
        return notes.add(me, title=body.title)

    @app.get("/notes/{id}")
    async def get(id: str, me: Annotated[str, Depends(reader)]):
        return notes.find(id, me, checks=not is_buggy)

    @app.get("/mine", include_in_schema=False)
    async def mine(me: Annotated[str, Depends(reader)]):
        return notes.of(me)

    @app.get("/notes")
    async def index():
        return RedirectResponse("/mine", 302)

    return app


class CookieTests(WalkTestCase):
    def check(self, is_buggy, wrap):
        with TestClient(with_cookies(is_buggy)) as client:

            def log_in(who):
                session = client.post("/login", params={"name": who.user_id}).cookies["session"]
                return {"Cookie": f"session={session}; csrftoken=first"}

            return self.assertRoutesIsolated(wrap(client.request), log_in)

    def test_callers_keep_their_own_cookies_and_tokens_though_the_client_has_one_jar(self):
        for wrap in (lambda send: send, lambda send: lambda **keywords: send(**keywords)):
            self.assertEqual(set(self.check(False, wrap).checked), {"POST /notes", "GET /notes", "GET /notes/{id}"})
            self.assertEqual(blamed(failure_of(self.check, True, wrap)), ["GET /notes/{id}"])


class SigningOutTests(WalkTestCase):
    def test_a_route_that_ends_a_session_is_learned_whatever_its_name(self):
        def build(is_buggy):
            app, _ = notes_app(unchecked=["delete"] if is_buggy else [])
            ended = set()

            @app.middleware("http")
            async def refuse_ended(request, call_next):
                return (
                    Response(status_code=401)
                    if request.headers.get("authorization") in ended
                    else await call_next(request)
                )

            @app.post("/farewell")
            async def farewell(body: Titled, me: Me):
                ended.add(f"Bearer {me}")

            return app

        self.assertTellsApart(build, "DELETE /notes/{id}")

    def test_a_service_that_lets_nobody_in_is_no_pass(self):
        message = self.failure(notes_app()[0], sign_in=lambda who: {}, allow_unreached="*")
        self.assertIn("no operation could be checked", message)

    def test_a_caller_who_may_not_write_is_told_so_before_all_the_reads(self):
        app = FastAPI()
        for number in range(12):
            app.get(f"/health/{number}")(lambda: "ok")

        @app.post("/notes")
        async def create(body: Titled, me: Me):
            raise HTTPException(403, "viewers may not write")

        self.assertRegex(self.failure(app), r"could be checked.*\n\n  POST /notes: 403 .*viewers may not write")


class AwaitedTests(WalkTestCase, unittest.IsolatedAsyncioTestCase):
    async def check(self, app):
        loop = asyncio.get_running_loop()

        async def sign_in_here(who):
            self.assertIs(asyncio.get_running_loop(), loop)
            return sign_in(who)

        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://service.invalid") as client:
            return await self.assertRoutesIsolatedAsync(client.request, sign_in_here)

    async def test_an_async_client_works_on_the_tests_own_loop(self):
        self.assertEqual(len((await self.check(notes_app()[0])).checked), 5)
        with self.assertRaisesRegex(AssertionError, "PATCH /notes/{id}: B destroyed"):
            await self.check(notes_app(unchecked=["rename"])[0])

    async def test_a_cancelled_test_ends_the_walk(self):
        app, _ = notes_app()
        has_begun = asyncio.Event()

        @app.get("/slow")
        async def slow():
            has_begun.set()
            await asyncio.Event().wait()

        walk = asyncio.ensure_future(self.check(app))
        await has_begun.wait()
        walk.cancel()
        with self.assertRaises(asyncio.CancelledError):
            await walk
