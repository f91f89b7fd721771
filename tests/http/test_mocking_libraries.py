# ruff: noqa: E402
"""A request that a mocking library answers is still seen, whether the mock or ``watchHttp`` comes first."""

import asyncio
import gzip
import http.client
import io
import tempfile
from contextlib import ExitStack, closing, contextmanager
from unittest import mock

from harbortest import called
from tests.http.clients import ASYNC_CLIENTS, CLIENTS, NO_CERTIFICATES, Ask, aiohttp, outcome_of, requests
from tests.http.leaking import SeenCase
from tests.http.server import Server, events
from tests.integrations import require

require("boto3", "moto", "requests_mock", "responses", "respx", "vcr")

import boto3
import botocore.config
import botocore.exceptions
import httpx
import moto
import requests_mock
import responses
import respx
import vcr


class MockCase(SeenCase):
    def setUp(self):
        super().setUp()
        self.server = Server(self)
        self.url = f"{self.server.url}/charges"

    def in_each_order(self, mocking, check):
        """Call ``check(harness)`` under ``mocking()``, which is entered before ``watch_http`` and then after it."""
        for is_mock_first in (True, False):
            with self.subTest(is_mock_first=is_mock_first), ExitStack() as stack:
                if is_mock_first:
                    stack.enter_context(mocking())
                harness = stack.enter_context(self.makeHarness())
                harness.watch_http(pay="/charges")
                if not is_mock_first:
                    stack.enter_context(mocking())
                check(harness)

    def check(self, mocking, send):
        self.in_each_order(mocking, lambda harness: self.assertSeen(harness, send))
        self.in_each_order(mocking, lambda harness: self.assertLeakIsFound(harness, send))
        self.assertEqual(self.server.received, [])

    def by_requests(self, text):
        with requests.Session() as session:
            session.trust_env = False
            return session.post(self.url, data=text).status_code


class RequestsTests(MockCase):
    @contextmanager
    def requests_mock(self):
        with requests_mock.Mocker() as mocker:
            mocker.post(self.url, json={})
            yield

    def test_a_leak_is_found_under_requests_mock(self):
        self.check(self.requests_mock, self.by_requests)

    def test_a_request_that_requests_mock_lets_through_is_one_call(self):
        self.watchHttp(pay="/charges")
        with requests_mock.Mocker(real_http=True) as mocker:
            self.assertEventCount(self.runOnce(self.by_requests, "unmatched"), called("pay"), 1)
            mocker.post(self.url, status_code=201)
            mocked = self.runOnce(self.by_requests, "matched")
            self.assertEqual(mocked.output, 201)
            self.assertEventCount(mocked, called("pay"), 1)
        with requests_mock.Mocker() as mocker:
            self.assertEventCount(self.runOnce(self.by_requests, "refused", check=False), called("pay"), 1)
            mocker.post(self.url, real_http=True)
            self.assertEventCount(self.runOnce(self.by_requests, "let through"), called("pay"), 1)

    def test_a_caller_can_be_paused_though_requests_mock_holds_a_lock(self):
        self.watchHttp(pay="/charges")
        with self.requests_mock():
            exploration = self.assertIsolated(lambda: lambda text: self.by_requests(text) and text)
        self.assertTrue(exploration.complete)

    def test_a_leak_is_found_under_responses(self):
        @contextmanager
        def mocking():
            with responses.RequestsMock() as mocked:
                mocked.post(self.url, json={})
                yield

        self.check(mocking, self.by_requests)


class HttpxTests(MockCase):
    def test_a_leak_is_found_under_respx_at_either_level(self):
        def send(text):
            with httpx.Client(trust_env=False, verify=NO_CERTIFICATES) as client:
                return client.post(self.url, content=text).status_code

        for level in ("httpcore", "httpx"):

            @contextmanager
            def mocking(level=level):
                with respx.mock(using=level) as router:
                    router.post(self.url).respond(json={})
                    yield

            self.check(mocking, send)


class CassetteTests(MockCase):
    def cassette(self, **options):
        return vcr.use_cassette(self.path, allow_playback_repeats=True, **options)

    def new_path(self):
        self.path = f"{self.enterContext(tempfile.TemporaryDirectory())}/cassette.yaml"

    def test_each_client_is_seen_as_a_cassette_is_recorded_and_played(self):
        for name, client in CLIENTS.items():

            def send(text, client=client):
                answer = client(Ask(self.url, body=text.encode()))
                return (asyncio.run(answer) if client in ASYNC_CLIENTS.values() else answer).status

            with self.subTest(name):
                self.new_path()
                self.in_each_order(self.cassette, lambda harness, send=send: self.assertSeen(harness, send))
                self.assertEqual(len(self.server.received), 1)
                self.server.received.clear()
                self.check(lambda: self.cassette(record_mode="none"), send)

    def test_a_bare_connection_is_seen_under_a_cassette(self):
        def send(text):
            with closing(http.client.HTTPConnection("127.0.0.1", self.server.server_port)) as connection:
                connection.request("POST", "/charges", text)
                return connection.getresponse().status

        self.new_path()
        self.in_each_order(self.cassette, lambda harness: self.assertSeen(harness, send))
        self.assertEqual(len(self.server.received), 1)

    def test_a_played_reply_reads_as_it_does_without_the_kit(self):
        for answer in (
            lambda visit: visit.reply(gzip.compress(b"{}"), headers={"Content-Encoding": "gzip"}),
            lambda visit: visit.stream(events(1, 2)),
        ):
            self.server.answer = answer
            for name, client in CLIENTS.items():
                with self.subTest(name), self.makeHarness() as harness:
                    self.new_path()
                    with self.cassette():
                        harness.run_once(client, Ask(self.url))
                    with self.cassette():
                        unwatched = harness.run_once(client, Ask(self.url)).output
                        harness.watch_http()
                        self.assertEqual(harness.run_once(client, Ask(self.url)).output.body, unwatched.body)

    def test_requests_are_still_seen_once_the_cassette_is_gone(self):
        self.new_path()
        with self.cassette():
            self.watchHttp(pay="/charges")
        for name, client in CLIENTS.items():
            with self.subTest(name):
                self.assertEventCount(self.runOnce(client, Ask(self.url)), called("pay"), 1)


class AiohttpTests(MockCase):
    def test_a_mock_of_the_sessions_own_method_is_seen(self):
        """This is how aioresponses patches it."""

        async def answer(session, method, url, **options):
            return mock.Mock(
                status=200, reason="OK", headers={}, connection=None, read=mock.AsyncMock(return_value=b"")
            )

        async def post(text):
            async with aiohttp.ClientSession() as session:
                return (await session.post(self.url, json={"text": text})).status

        def mocking():
            return mock.patch.object(aiohttp.ClientSession, "_request", side_effect=answer, autospec=True)

        self.check(mocking, lambda text: asyncio.run(post(text)))


class MotoTests(MockCase):
    @contextmanager
    def bucket(self):
        with mock.patch.dict("os.environ", MOTO_S3_CUSTOM_ENDPOINTS=self.server.url), moto.mock_aws():
            config = botocore.config.Config(retries={"max_attempts": 1}, proxies={})
            self.s3 = boto3.client("s3", "us-east-1", endpoint_url=self.server.url, config=config)
            self.s3.create_bucket(Bucket="charges")
            yield

    def put(self, text):
        try:
            reply = self.s3.put_object(Bucket="charges", Key="a", Body=io.BytesIO(text.encode()))
        except botocore.exceptions.ClientError as error:
            reply = error.response
        return reply["ResponseMetadata"]["HTTPStatusCode"]

    def test_a_leak_is_found_under_moto(self):
        self.check(self.bucket, self.put)

    def test_a_retry_sends_the_whole_file_again_and_a_download_is_recorded(self):
        def download(_):
            return self.s3.get_object(Bucket="charges", Key="a")["Body"].read()

        self.watchHttp(pay="/charges")
        with self.bucket():
            self.simulateFailure("pay", "transient")
            self.assertEventCount(self.runOnce(self.put, "green tea", virtual_time=True), called("pay"), 2)
            result = self.runOnce(download)
        self.assertEqual((result.output, outcome_of(result)["result"]["body"]), (b"green tea", "green tea"))
