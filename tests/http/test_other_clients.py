# ruff: noqa: E402
"""A request of a less usual client is recorded too. If it can't be read, no leak check passes."""

import asyncio
import functools
import http.client
import io

from harbortest import called, canary
from tests.http.clients import outcome_of
from tests.http.leaking import SeenCase
from tests.http.server import Server, events
from tests.integrations import require
from tests.support import ANN, PATIENCE

require("curl_cffi", "httpcore", "pycurl", "tornado")

import httpcore
import pycurl
from curl_cffi import requests as curl_requests
from pycurl import Curl
from tornado import httpclient

DIRECT = {"http": "", "https": ""}


class OtherClientTests(SeenCase):
    def setUp(self):
        super().setUp()
        self.server = Server(self)
        self.url = f"{self.server.url}/charges"

    def connection(self, timeout=PATIENCE):
        connection = http.client.HTTPConnection("127.0.0.1", self.server.server_port, timeout=timeout)
        self.addCleanup(connection.close)
        return connection

    def by_http_client(self, text, timeout=PATIENCE):
        connection = self.connection(timeout)
        connection.request("POST", "/charges", text)
        with connection.getresponse() as response:
            response.read()
            return response.status

    def by_curl_cffi(self, text, timeout=PATIENCE):
        return curl_requests.post(self.url, json={"text": text}, timeout=timeout, proxies=DIRECT).status_code

    def by_async_curl_cffi(self, text, timeout=PATIENCE):
        async def post():
            async with curl_requests.AsyncSession(proxies=DIRECT) as session:
                return (await session.post(self.url, data={"text": text}, timeout=timeout)).status_code

        return asyncio.run(post())

    def by_tornado(self, text, timeout=PATIENCE):
        async def post():
            try:
                client = httpclient.AsyncHTTPClient()
                return (await client.fetch(self.url, method="POST", body=text, request_timeout=timeout)).code
            except httpclient.HTTPClientError as error:
                if error.response is None:
                    raise
                return error.code

        return asyncio.run(post())

    def by_httpcore(self, text, timeout=PATIENCE):
        extensions = {"timeout": {"read": timeout}}
        return httpcore.request("POST", self.url, content=text.encode(), extensions=extensions).status

    def by_async_httpcore(self, text, timeout=PATIENCE):
        async def post():
            extensions = {"timeout": {"read": timeout}}
            async with httpcore.AsyncConnectionPool() as pool:
                return (await pool.request("POST", self.url, content=text.encode(), extensions=extensions)).status

        return asyncio.run(post())

    def clients(self):
        return (
            self.by_http_client,
            self.by_curl_cffi,
            self.by_async_curl_cffi,
            self.by_httpcore,
            self.by_async_httpcore,
            self.by_tornado,
        )

    def test_a_request_is_a_call_and_a_leak_in_it_is_found(self):
        for send in self.clients():
            with self.subTest(send.__name__), self.makeHarness() as harness:
                harness.watch_http(pay="/charges")
                self.assertSeen(harness, send)
                self.assertLeakIsFound(harness, send)

    def test_a_fault_raises_what_a_real_failure_does(self):
        self.watchHttp(pay="/charges")
        for error_class, answer, timeout in (
            ("transient", lambda visit: visit.reset(), PATIENCE),
            ("timeout", lambda visit: visit.fall_silent(), 0.05),
        ):
            self.server.answer = answer
            for send in self.clients():
                with self.subTest(send.__name__, error_class=error_class):
                    real = self.runOnce(functools.partial(send, timeout=timeout), "a", check=False).error
                    self.simulateFailure("pay", error_class)
                    self.assertIs(type(self.runOnce(send, "a", check=False).error), type(real))

    def test_a_bare_connection_can_be_used_again_after_a_lost_reply_and_a_stream(self):
        def twice(connection):
            connection.request("GET", "/charges")
            self.assertRaises(ConnectionResetError, connection.getresponse)
            for _ in range(2):
                connection.request("GET", "/charges")
                body = connection.getresponse().read()
            return body

        self.server.answer = lambda visit: visit.stream(events(1))
        self.watchHttp(pay="/charges")
        self.simulateFailure("pay", lose_reply=True)
        self.assertEqual(self.runOnce(twice, self.connection()).output, events(1)[0])

    def test_curl_cffis_sessions_give_their_headers_and_parameters(self):
        session = self.enterContext(curl_requests.Session(headers={"x-a": "1"}, params={"p": "2"}, proxies=DIRECT))
        self.watchHttp(pay="/charges")
        result = self.runOnce(lambda url: session.get(url, params={"q": "3"}, headers={"x-b": "4"}), self.url)
        self.assertEventCount(result, called("pay", url=f"{self.url}?p=2&q=3", headers={"x-a": "1", "x-b": "4"}), 1)
        self.assertEqual(result.log.select("run.completed")[0].payload["output"], outcome_of(result)["result"])

    def by_pycurl(self, text):
        curl = Curl()
        for option, value in {pycurl.URL: self.url, pycurl.POSTFIELDS: text, pycurl.PROXY: ""}.items():
            curl.setopt(option, value)
        curl.setopt(pycurl.WRITEDATA, io.BytesIO())
        curl.perform()
        curl.close()

    def line_by_line(self, text):
        connection = self.connection()
        connection.putrequest("POST", "/charges")
        connection.putheader("Content-Length", len(text))
        connection.endheaders(text.encode())
        connection.getresponse().read()

    def test_a_request_that_cannot_be_read_is_counted_and_fails_the_leak_check(self):
        for send in (self.by_pycurl, self.line_by_line):
            with self.subTest(send.__name__), self.makeHarness() as harness:
                harness.watch_http(pay="/charges")
                result = harness.run_once(send, canary(ANN), identity=ANN)
                harness.assert_event_count(result, called("pay"), 1)
                self.assertRaisesRegex(AssertionError, "Watch your own function", harness.assert_no_leaks, result)
                harness.watch(send)
                harness.assert_no_leaks(harness.run_once(send, canary(ANN), identity=ANN))
        self.assertEqual((Curl.__module__, pycurl.Curl), ("pycurl", Curl))
