"""A "current user" is found when only the framework runs between the code that sets it and the code that reads it."""

import asyncio
from types import SimpleNamespace

from harbortest import HarborTestCase

from ..integrations import require
from ..support import failure_of

require("fastapi", "httpx")

import anyio  # noqa: E402
import httpx  # noqa: E402
from fastapi import Depends, FastAPI, Request  # noqa: E402
from fastapi.responses import StreamingResponse  # noqa: E402
from fastapi.testclient import TestClient  # noqa: E402

OVERLAPS = ["interleaved", "between_lines", "cancelled"]


def in_a_sync_dependency(app, state_of):
    def sign_in(request: Request, text: str):
        state_of(request).text = text

    @app.get("/", dependencies=[Depends(sign_in)])
    async def reply(request: Request):
        return state_of(request).text


def before_a_sync_handler(app, state_of):
    async def sign_in(request: Request, text: str):
        state_of(request).text = text

    @app.get("/", dependencies=[Depends(sign_in)])
    def reply(request: Request):
        return state_of(request).text


def in_a_middleware(app, state_of):
    @app.middleware("http")
    async def sign_in(request, call_next):
        state_of(request).text = request.query_params["text"]
        return await call_next(request)

    @app.get("/")
    async def reply(request: Request):
        return state_of(request).text


def before_a_streamed_reply(app, state_of):
    @app.get("/")
    async def reply(request: Request, text: str):
        async def events():
            yield state_of(request).text

        state_of(request).text = text
        return StreamingResponse(events())


def over_test_client(app):
    with TestClient(app) as client:
        yield lambda text: client.get("/", params={"text": text})


async def over_asgi_transport(app):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
        yield lambda text: client.get("http://127.0.0.1/", params={"text": text})


class CurrentUserTests(HarborTestCase):
    def check(self, add_routes):
        def isolate(serve, state_of):
            app = FastAPI()
            add_routes(app, state_of)
            return self.assertIsolated(lambda: serve(app), scope="tenant", families=OVERLAPS)

        for serve in over_test_client, over_asgi_transport:
            with self.subTest(serve.__name__):
                self.assertIn("reached", failure_of(isolate, serve, lambda request: request.app.state))
                self.assertTrue(isolate(serve, lambda request: request.state).complete)

    def test_in_a_sync_dependency(self):
        self.check(in_a_sync_dependency)

    def test_before_a_sync_handler(self):
        self.check(before_a_sync_handler)

    def test_in_a_middleware(self):
        self.check(in_a_middleware)

    def test_before_a_streamed_reply(self):
        self.check(before_a_streamed_reply)

    def test_a_task_that_anyio_cancels_while_it_is_held_back_still_takes_its_first_step(self):
        async def agent(text):
            state = SimpleNamespace()

            async def child():
                state.text = text
                await asyncio.Event().wait()

            async with anyio.create_task_group() as group:
                group.start_soon(child)
                group.cancel_scope.cancel()
            return state.text

        self.assertTrue(self.assertIsolated(lambda: agent, scope="tenant", families=OVERLAPS).complete)
