"""Where a fault enters: under the user's own retries, and over any mock."""

import io
from unittest import mock

from harbortest import HarborTestCase, called
from tests.http.clients import NO_CERTIFICATES, aiohttp, outcome_of, requests, urllib3
from tests.http.server import Server
from tests.integrations import require
from tests.integrations.conformance import calls_in

require("responses", "respx")

import httpx  # noqa: E402
import httpx2  # noqa: E402
import responses  # noqa: E402
import respx  # noqa: E402

RETRIED = [("tool.invoked", "pay"), ("tool.failed", "pay"), ("tool.invoked", "pay"), ("tool.completed", "pay")]


class ByHand(httpx.BaseTransport, httpx.AsyncBaseTransport):
    def handle_request(self, request):
        return httpx.Response(200, json={"ok": True})

    async def handle_async_request(self, request):
        return self.handle_request(request)


class Twice(httpx.BaseTransport):
    def __init__(self, inner):
        self.inner = {"all": inner}
        self.close = inner.close

    def handle_request(self, request):
        reply = self.inner["all"].handle_request(request)
        return reply if reply.is_success else self.inner["all"].handle_request(request)


class TwiceByExtending(httpx.HTTPTransport):
    def handle_request(self, request):
        reply = super().handle_request(request)
        return reply if reply.is_success else super().handle_request(request)


class AdapterByHand(requests.adapters.BaseAdapter):
    def send(self, request, **kwargs):
        response = requests.Response()
        response.status_code, response.raw, response.request = 200, io.BytesIO(b'{"ok": true}'), request
        return response

    def close(self):
        pass


class SenderCase(HarborTestCase):
    def setUp(self):
        super().setUp()
        self.server = Server(self)
        self.url = f"{self.server.url}/charges"
        self.watchHttp(pay="/charges")

    def check_mocked(self, get):
        """Check that a request is recorded once, and that a fault takes the place of the mock's reply."""
        result = self.runOnce(get, self.url)
        self.assertEqual((result.output.json(), outcome_of(result)["result"]["body"]), ({"ok": True},) * 2)
        self.simulateFailure("pay", "5xx")
        self.assertEqual(self.runOnce(get, self.url).output.status_code, 503)

    def check_retried(self, get, error_class="5xx"):
        self.simulateFailure("pay", error_class)
        self.assertEqual(calls_in(self.runOnce(get, self.url)), RETRIED)


class HttpxTests(SenderCase):
    def client(self, transport, library=httpx):
        return self.enterContext(library.Client(transport=transport, trust_env=False))

    def test_a_mock_transport(self):
        for library in (httpx, httpx2):
            transport = library.MockTransport(lambda _, library=library: library.Response(200, json={"ok": True}))
            self.check_mocked(self.client(transport, library).get)
            self.check_mocked(library.AsyncClient(transport=transport).get)

    def test_a_mocks_own_response_is_handed_back(self):
        reply = httpx.Response(200, json={})
        self.assertIs(self.client(httpx.MockTransport(lambda _: reply)).get(self.url), reply)

    def test_a_transport_written_by_hand(self):
        self.check_mocked(self.client(ByHand()).get)
        self.check_mocked(httpx.AsyncClient(transport=ByHand()).get)

    def test_a_transport_whose_method_is_a_mock(self):
        with mock.patch.object(httpx.HTTPTransport, "handle_request", side_effect=ByHand().handle_request):
            real = httpx.HTTPTransport(verify=NO_CERTIFICATES)
            self.check_mocked(self.client(real).get)
            self.check_mocked(self.client(Twice(real)).get)

    def test_respx(self):
        with respx.mock as router:
            route = router.get(self.url).respond(json={"ok": True})
            self.check_mocked(self.client(httpx.HTTPTransport(verify=NO_CERTIFICATES)).get)
            self.check_mocked(httpx.AsyncClient(verify=NO_CERTIFICATES, trust_env=False).get)
            self.assertEqual((route.call_count, self.server.received), (2, []))

    def test_a_retrying_transport_sees_the_fault(self):
        for transport in (
            Twice(httpx.HTTPTransport(verify=NO_CERTIFICATES)),
            Twice(ByHand()),
            TwiceByExtending(verify=NO_CERTIFICATES),
        ):
            with self.subTest(transport):
                self.check_retried(self.client(transport).get)

    def test_a_request_to_an_app_is_outgoing_only_if_a_route_names_it(self):
        def bank(environ, start_response):
            start_response("200 OK", [])
            return [b"paid"]

        async def service(scope, receive, send):
            reply = self.client(httpx.WSGITransport(bank)).get(self.url)
            await send({"type": "http.response.start", "status": reply.status_code})
            await send({"type": "http.response.body", "body": reply.content})

        client = httpx.AsyncClient(transport=httpx.ASGITransport(service), base_url=self.server.url)
        result = self.runOnce(client.get, "/chat")
        self.assertEqual((result.output.text, calls_in(result)), ("paid", RETRIED[2:]))
        self.assertEventCount(self.runOnce(client.get, "/charges"), called("pay"), 2)


class RequestsTests(SenderCase):
    def session(self, adapter=None):
        session = self.enterContext(requests.Session())
        session.trust_env = False
        if adapter:
            session.mount("http://", adapter)
        return session

    def retrying(self):
        return self.session(requests.adapters.HTTPAdapter(max_retries=urllib3.Retry(1, status_forcelist=[503])))

    def check_retries(self):
        for error_class, exhausted in {
            "5xx": requests.exceptions.RetryError,
            "transient": requests.ConnectionError,
            "timeout": requests.ConnectionError,
        }.items():
            with self.subTest(error_class):
                self.check_retried(self.retrying().get, error_class)
                self.simulateFailure("pay", error_class, 2)
                self.assertIs(type(self.runOnce(self.retrying().get, self.url, check=False).error), exhausted)
        self.simulateFailure("pay", "timeout")
        self.assertIs(type(self.runOnce(self.retrying().post, self.url, check=False).error), requests.ReadTimeout)
        self.simulateFailure("pay", "5xx")
        self.assertEqual(self.runOnce(self.retrying().post, self.url).output.status_code, 503)

    def test_the_retries_of_urllib3_see_the_fault(self):
        self.check_retries()

    def test_responses_with_and_without_retries(self):
        with responses.RequestsMock() as mocked:
            mocked.get(self.url, json={"ok": True}, headers={"Set-Cookie": "seen=1"})
            self.check_mocked((session := self.session()).get)
            self.assertEqual((len(mocked.calls), session.cookies["seen"]), (1, "1"))
            self.check_retries()
        self.assertEqual(self.server.received, [])

    def test_a_request_that_a_mock_lets_through_is_one_call(self):
        with responses.RequestsMock() as mocked:
            mocked.add_passthru(self.url)
            self.check_mocked(self.session().get)
        self.assertEqual(len(self.server.received), 1)

    def test_an_adapter_written_by_hand(self):
        self.check_mocked(self.session(AdapterByHand()).get)

    def test_an_adapter_whose_method_is_a_mock(self):
        with mock.patch.object(requests.adapters.HTTPAdapter, "send", side_effect=AdapterByHand().send):
            self.check_mocked(self.session().get)


class AiohttpTests(SenderCase):
    def test_a_retrying_middleware_sees_the_fault(self):
        async def twice(request, handler):
            reply = await handler(request)
            return reply if reply.ok else await handler(request)

        async def get(url):
            async with aiohttp.ClientSession(middlewares=[twice]) as session, session.get(url, timeout=9) as reply:
                return await reply.json()

        self.check_retried(get)
