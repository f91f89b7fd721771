"""A run is followed into a service: pauses, faults, attribution and virtual time work in its handlers."""

from contextlib import ExitStack, asynccontextmanager, contextmanager

from harbortest import HarborTestCase, called

from ..integrations import require
from ..support import ANN, failure_of
from .desks import Racing, Retrying, Untidy, charge, charges

require("fastapi", "flask", "asgiref", "httpx")

import httpx  # noqa: E402
from fastapi.testclient import TestClient  # noqa: E402

from .apps import asgi_app, mail, wsgi_app  # noqa: E402

URL = "http://127.0.0.1"


class Followed:
    """The tests of one way in. ``serve(desk)`` is a context manager that gives the agent."""

    path = "/sync"

    def setUp(self):
        super().setUp()
        self.watch(charge, mail)

    def get_with(self, client):
        return lambda text: client.get(URL + self.path, params={"text": text})

    def order(self, desk, **options):
        charges.clear()
        with self.serve(desk) as agent:
            return self.runOnce(agent, "tea", identity=ANN, **options)

    def isolate(self, kind, is_buggy, **options):
        return self.assertIsolated(lambda: self.serve(kind(is_buggy)), scope="tenant", **options)

    def sweep(self, is_buggy):
        def scenario():
            self.order(Retrying(is_buggy))
            self.assertLessEqual(len(charges["tea"]), 1, "charged twice")

        return self.assertSurvivesFaults(scenario, tools=["charge"])

    def test_a_race_is_found(self):
        self.assertRegex(failure_of(self.isolate, Racing, True), "(?s)reached.*(interleaved|between_lines)")

    def test_the_twin_with_no_race_passes(self):
        self.assertTrue(self.isolate(Racing, False, families=["interleaved", "between_lines"]).complete)

    def test_a_leak_after_a_fault_is_found(self):
        self.assertRegex(failure_of(self.isolate, Untidy, True, families=["after_fault"]), "(?s)reached.*after_fault")

    def test_the_tidy_twin_passes_every_family(self):
        self.assertTrue(self.isolate(Untidy, False).complete)

    def test_a_repeated_charge_is_found(self):
        self.assertRegex(failure_of(self.sweep, True), "(?s)charged twice.*replay=")

    def test_the_twin_that_keeps_its_key_passes(self):
        self.assertTrue(self.sweep(False).complete)

    def test_its_calls_count_as_the_runs(self):
        result = self.order(Retrying())
        self.assertEventCount(result, called("charge", order="tea"), 1)
        self.assertIn("charge", failure_of(self.assertEventCount, result, called("charge"), 0))

    def test_its_backoff_is_skipped(self):
        self.simulateFailure("charge")
        result = self.order(Retrying(), virtual_time=True)
        self.assertSequence(result, [called("charge"), "tool.failed", called("charge"), "tool.completed"])


class ClientEnteredInSetUpTests(Followed, HarborTestCase):
    def setUp(self):
        super().setUp()
        self.client = self.enterContext(TestClient(asgi_app()))

    @contextmanager
    def serve(self, desk):
        self.client.app.desk = desk
        yield self.get_with(self.client)


class ClientEnteredInSetUpAsyncHandlerTests(ClientEnteredInSetUpTests):
    path = "/async"


class WorkerStartedInSetUpTests(ClientEnteredInSetUpTests):
    path = "/worker"


class ClientEnteredInMakeAgentTests(Followed, HarborTestCase):
    @contextmanager
    def serve(self, desk):
        with TestClient(asgi_app(desk)) as client:
            yield self.get_with(client)


class ClientEnteredInMakeAgentAsyncHandlerTests(ClientEnteredInMakeAgentTests):
    path = "/async"


class WorkerStartedInMakeAgentTests(ClientEnteredInMakeAgentTests):
    path = "/worker"


class SyncBackgroundTaskTests(ClientEnteredInMakeAgentTests):
    path = "/background/sync"


class AsyncBackgroundTaskTests(ClientEnteredInMakeAgentTests):
    path = "/background/async"


class ClientNotEnteredTests(Followed, HarborTestCase):
    @contextmanager
    def serve(self, desk):
        yield self.get_with(TestClient(asgi_app(desk)))


class ClientNotEnteredAsyncHandlerTests(ClientNotEnteredTests):
    path = "/async"


class WebSocketTests(Followed, HarborTestCase):
    @contextmanager
    def serve(self, desk):
        def talk(text):
            with client.websocket_connect("/socket") as socket:
                socket.send_text(text)
                return socket.receive_text()

        with TestClient(asgi_app(desk)) as client:
            yield talk


class WebSocketOpenedEarlierTests(Followed, HarborTestCase):
    @contextmanager
    def serve(self, desk):
        def talk(text):
            if not idle:
                idle.append(sockets.enter_context(client.websocket_connect("/socket")))
            socket = idle.pop()
            socket.send_text(text)
            reply = socket.receive_text()
            idle.append(socket)
            return reply

        with TestClient(asgi_app(desk)) as client, ExitStack() as sockets:
            idle = [sockets.enter_context(client.websocket_connect("/socket")) for _ in range(2)]
            yield talk


class AsgiTransportTests(Followed, HarborTestCase):
    @asynccontextmanager
    async def serve(self, desk):
        app = asgi_app(desk)
        async with app.router.lifespan_context(app), httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
            yield self.get_with(client)

    def order(self, desk, **options):
        async def agent(text):
            async with self.serve(desk) as get:
                return await get(text)

        charges.clear()
        return self.runOnce(agent, "tea", identity=ANN, **options)


class AsgiTransportAsyncHandlerTests(AsgiTransportTests):
    path = "/async"


class AsgiTransportWorkerTests(AsgiTransportTests):
    path = "/worker"


class AsgiTransportBackgroundTaskTests(AsgiTransportTests):
    path = "/background/sync"


class WsgiTransportTests(Followed, HarborTestCase):
    @contextmanager
    def serve(self, desk):
        with httpx.Client(transport=httpx.WSGITransport(wsgi_app(desk))) as client:
            yield self.get_with(client)


class FlaskClientTests(Followed, HarborTestCase):
    @contextmanager
    def serve(self, desk):
        client = wsgi_app(desk).test_client()
        yield lambda text: client.get(self.path, query_string={"text": text})


class FlaskClientAsyncHandlerTests(FlaskClientTests):
    path = "/async"
