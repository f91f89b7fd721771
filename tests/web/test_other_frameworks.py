"""The responses of WebTest, Falcon and Quart, and requests that cross a socket into aiohttp's server."""

import asyncio
import json
from contextlib import asynccontextmanager
from unittest import IsolatedAsyncioTestCase

from harbortest import HarborTestCase, called, canary
from tests.integrations import require
from tests.support import ANN, BOB, failure_of

require("aiohttp", "bottle", "falcon", "fastapi", "flask", "httpx", "quart", "webtest")

import bottle  # noqa: E402
import falcon.testing  # noqa: E402
import httpx  # noqa: E402
import quart  # noqa: E402
import webtest  # noqa: E402
from aiohttp import ClientTimeout, test_utils, web  # noqa: E402

from .test_conversations import BORROWED, Threads, complete, name_of  # noqa: E402

OPTIONS = {"scope": "user", "families": ["in_turn", "borrowed_ids"]}


def answer(threads, token, body):
    """Return a body and a status. A request with no token signs in."""
    if not token:
        return {"access_token": threads.sign_in(body["user"])}, 200
    return threads.chat(threads.sessions[token.removeprefix("Bearer ")], **body)


def chat(who):
    reply = yield {}, {"user": name_of(who)}
    headers = {"Authorization": f"Bearer {reply.data_read['access_token']}"}
    reply = yield headers, {"text": canary(who)}
    yield headers, {"text": "And?", "thread": reply.data_read["thread"]}


def bottle_app(threads):
    app = bottle.Bottle()

    @app.post("/")
    def handle():
        body, bottle.response.status = answer(threads, bottle.request.get_header("Authorization"), bottle.request.json)
        return body

    return app


def through_webtest(threads):
    def post(request):
        response = webtest.TestApp(app).post_json("/", request[1], headers=request[0], expect_errors=True)
        response.data_read = response.json
        return response

    app = bottle_app(threads)
    return post


def through_falcon(threads):
    def post(request):
        result = falcon.testing.simulate_post(app, "/", headers=request[0], json=request[1])
        result.data_read = result.json
        return result

    app = bottle_app(threads)
    return post


def through_quart(threads):
    app = quart.Quart(__name__)

    @app.post("/")
    async def handle():
        return answer(threads, quart.request.headers.get("Authorization"), await quart.request.get_json())

    async def post(request):
        response = await app.test_client().post("/", headers=request[0], json=request[1])
        response.data_read = await response.get_json()
        return response

    return post


class ResponseTests(HarborTestCase):
    def test_an_unchecked_owner_is_shown_in_the_body_and_a_refusal_passes(self):
        for through in through_webtest, through_falcon, through_quart:
            with self.subTest(through.__name__):
                message = failure_of(self.assertIsolated, lambda: through(Threads(None)), chat, **OPTIONS)  # noqa: B023
                self.assertRegex(message, r"(?s)output\.body.*borrowed_ids.*output=<200 .*A's canary")
                self.assertTrue(self.assertIsolated(lambda: through(Threads(404)), chat, **OPTIONS).complete)  # noqa: B023

    def test_a_webtest_response_can_be_read_after_its_run(self):
        result = self.runOnce(through_webtest(Threads(404)), ({}, {"user": "ann"}))
        self.assertEqual(result.output.json, json.loads(result.output.text))
        self.assertIn("access_token", result.output.json)

    def test_a_token_in_the_bytes_of_an_unknown_reply_is_not_borrowed(self):
        class Reply:
            def __init__(self, body, status):
                self.content, self.status_code = json.dumps(body).encode(), status

            data_read = property(lambda self: json.loads(self.content))

        def isolate(refusal):
            def make_agent():
                threads = Threads(refusal)
                return lambda request: Reply(*answer(threads, request[0].get("Authorization"), request[1]))

            return self.assertIsolated(make_agent, chat, **OPTIONS)

        self.assertTrue(isolate(404).complete)
        self.assertRegex(failure_of(isolate, None), BORROWED)

    def test_the_record_that_httpx_logs_is_shown_only_if_it_leaks(self):
        def get(text):
            return client.get(f"http://127.0.0.1/{canary(ANN)}").status_code

        client = self.enterContext(httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200))))
        result = self.runOnce(get, "Hi", identity=ANN)
        self.assertEventCount(result, "log.record", 1)
        self.assertNotIn("HTTP Request", str(result.log))
        self.runOnce(get, "Hi", identity=BOB)
        message = failure_of(self.assertNoLeaks)
        self.assertRegex(message, "log.record .*HTTP Request.*<-- leak")
        self.assertEqual(message.count("logger='httpx'"), 1)


@asynccontextmanager
async def aiohttp_client(handler, method="POST"):
    app = web.Application()
    app.router.add_route(method, "/", handler)
    async with test_utils.TestClient(test_utils.TestServer(app), timeout=ClientTimeout()) as client:
        yield client


@asynccontextmanager
async def through_aiohttp(threads):
    async def handle(request):
        try:
            body, status = answer(threads, request.headers.get("Authorization"), await request.json())
        except Exception:
            raise web.HTTPBadGateway from None
        return web.json_response(body, status=status)

    async def post(request):
        response = await client.post("/", headers=request[0], json=request[1])
        response.data_read = await response.json()
        return response

    async with aiohttp_client(handle) as client:
        yield post


class AiohttpTests(HarborTestCase, IsolatedAsyncioTestCase):
    def setUp(self):
        super().setUp()
        self.watch(complete, kind="model")
        self.watchHttp()

    async def test_a_leak_that_reaches_only_the_model_is_found(self):
        with self.assertRaisesRegex(AssertionError, "(?s)reached.*model.invoked.*borrowed_ids"):
            await self.assertIsolatedAsync(lambda: through_aiohttp(Threads(403, True)), chat, **OPTIONS)

    async def test_the_correct_twin_passes_every_family(self):
        exploration = await self.assertIsolatedAsync(lambda: through_aiohttp(Threads(403)), chat, scope="user")
        self.assertTrue(exploration.complete)

    async def test_a_handlers_call_is_its_runs_on_a_connection_that_is_kept_alive(self):
        async def handle(request):
            return web.Response(text=complete([await request.text()]))

        async with aiohttp_client(handle) as client:
            for who in ANN, BOB:
                await self.runOnceAsync(lambda text: client.post("/", data=text), "Hi", identity=who)
        self.assertEqual([event.identity for event in self.event_log.select("model.invoked")], [ANN, BOB])
        self.assertEventCount(self.event_log, called("http"), 0)

    async def test_a_route_can_name_the_test_clients_request(self):
        self.watchHttp(service="127.0.0.1")
        async with through_aiohttp(Threads(403)) as post:
            result = await self.runOnceAsync(post, ({}, {"user": "ann"}))
        self.assertEventCount(result, called("service"), 1)

    async def test_a_sweep_fails_the_handlers_calls_and_not_the_test_clients(self):
        async def handle(request):
            try:
                return web.Response(text=complete(["Hi"]))
            except Exception:
                await asyncio.sleep(60)  # Twice the deadline of a run.
                return web.Response(text="Sorry")

        async def scenario():
            async with aiohttp_client(handle) as client:
                result = await self.runOnceAsync(lambda path: client.post(path), "/")
                texts.add(await result.output.text())

        texts = set()
        self.assertTrue((await self.assertSurvivesFaultsAsync(scenario)).complete)
        self.assertEqual(texts, {"Hi", "Sorry"})

    async def test_a_websocket_serves_later_runs(self):
        async def handle(request):
            socket = web.WebSocketResponse()
            await socket.prepare(request)
            async for message in socket:
                await socket.send_str(complete([message.data]))
            return socket

        async def connect(path):
            nonlocal socket
            socket = await client.ws_connect(path)

        async def ask(text):
            await socket.send_str(text)
            return await socket.receive_str()

        socket = None
        async with aiohttp_client(handle, "GET") as client:
            await self.runOnceAsync(connect, "/", identity=ANN)
            result = await self.runOnceAsync(ask, canary(BOB), identity=BOB)
            await socket.close()
        self.assertEventCount(result, "model.invoked", 1)
        self.assertEventCount(self.event_log, called("http"), 0)
        self.assertNoLeaks()
