"""What watchHttp records of a request and its reply, for each library."""

import base64
import gzip
import importlib
import io
import subprocess
import sys
import threading
import urllib.request

from harbortest import HarborTestCase, ToolNotFoundError, called, canary
from tests.http.clients import (
    ASYNC_CLIENTS,
    CLIENTS,
    SYNC_CLIENTS,
    Ask,
    aiohttp,
    by_requests,
    by_urllib,
    each_client,
    outcome_of,
    requests,
    urllib3,
)
from tests.http.server import Server, events
from tests.integrations import require
from tests.integrations.conformance import calls_in, run_example
from tests.support import ANN, BOB, PATIENCE, failure_of


def args_of(result):
    [call] = [event for event in result.log if event.type.endswith(".invoked")]
    return call.payload["args"]


class RecordingCase(HarborTestCase):
    def setUp(self):
        super().setUp()
        self.server = Server(self)
        self.ask = Ask(f"{self.server.url}/charges?id=7")


class RequestTests(RecordingCase):
    @each_client
    def test_a_request_and_its_reply_are_one_call(self, harness, client):
        result = harness.run_once(client, self.ask)
        self.assertEqual(calls_in(result), [("tool.invoked", "pay"), ("tool.completed", "pay")])
        harness.assert_event_count(result, called("pay", method="POST", url=self.ask.url, body={"cents": 5}), 1)
        self.assertEqual(args_of(result)["headers"]["content-type"], "application/json")
        want = {"status": 200, "headers": result.output.headers, "body": {"ok": True}}
        self.assertEqual(outcome_of(result)["result"], want)

    def test_watching_changes_nothing_that_is_sent_or_received(self):
        for name, client in CLIENTS.items():
            with self.subTest(name):
                unwatched = self.runOnce(client, self.ask).output
                with self.makeHarness() as harness:
                    harness.watch_http()
                    self.assertEqual(harness.run_once(client, self.ask).output, unwatched)
                self.assertEqual(*self.server.received[-2:])

    @each_client
    def test_a_status_of_400_or_more_is_a_failed_call(self, harness, client):
        for status, error_class in {404: "permanent", 429: "rate_limited", 502: "5xx"}.items():
            self.server.answer = lambda visit, status=status: visit.reply({"why": "no"}, status)
            end = outcome_of(harness.run_once(client, self.ask))
            self.assertEqual((end["type"], end["error_class"], end["simulated"]), ("tool.failed", error_class, False))
            self.assertEqual(end["result"]["body"], {"why": "no"})

    @each_client
    def test_a_compressed_reply_is_recorded_as_it_is_meant(self, harness, client):
        packed, headers = gzip.compress(b'{"a": 1}'), {"Content-Encoding": "gzip"}
        for answer in (
            lambda visit: visit.reply(packed, headers=headers),
            lambda visit: visit.stream([packed[:9], packed[9:]], "application/json", headers=headers),
        ):
            self.server.answer = answer
            result = harness.run_once(client, self.ask)
            self.assertEqual(outcome_of(result)["result"]["body"], {"a": 1})
            self.assertEqual(result.output.body, packed if client is by_urllib else b'{"a": 1}')

    def test_brotli_and_zstd_are_unpacked_too(self):
        require("brotli", "zstandard")
        self.watchHttp()
        for encoding, module in {"br": "brotli", "zstd": "zstandard"}.items():
            packed = importlib.import_module(module).compress(b'{"a": 1}')
            ask = self.ask._replace(body=packed, headers={"content-encoding": encoding})
            self.assertEqual(args_of(self.runOnce(by_urllib, ask))["body"], {"a": 1})

    def test_an_upload_is_recorded_and_still_arrives(self):
        async def pieces():
            yield b"ab"
            yield b"cd"

        self.watchHttp()
        uploads = [(client, iter([b"ab", b"cd"])) for client in SYNC_CLIENTS.values()]
        uploads += [(client, io.BytesIO(b"abcd")) for client in (*SYNC_CLIENTS.values(), CLIENTS["aiohttp"])]
        uploads += [(client, pieces()) for client in ASYNC_CLIENTS.values()]
        for client, body in uploads:
            with self.subTest(client=client, body=body):
                result = self.runOnce(client, self.ask._replace(body=body))
                self.assertEqual((args_of(result)["body"], self.server.received[-1].body), ("abcd", b"abcd"))

    def test_each_kind_of_body_is_read(self):
        self.watchHttp()
        form = urllib3.encode_multipart_formdata({"note": "hi", "file": ("a.txt", b"text")})
        for (body, content_type), want in [
            ((b"a=1&b=x+y&a=2", "application/x-www-form-urlencoded"), {"a": ["1", "2"], "b": "x y"}),
            ((b'{"a": 1}', "application/x-www-form-urlencoded"), {"a": 1}),
            (form, {"note": "hi", "file": {"filename": "a.txt", "content": "text"}}),
            (("é".encode("latin-1"), "text/plain; charset=latin-1"), "é"),
            ((b"{broken", "application/json"), "{broken"),
            ((b"\xff\x00", "image/png"), b"\xff\x00"),
            ((None, "text/plain"), None),
        ]:
            with self.subTest(content_type):
                ask = self.ask._replace(body=body, headers={"content-type": content_type})
                self.assertEqual(args_of(self.runOnce(by_requests, ask))["body"], want)

    def test_each_hop_of_a_redirect_is_a_call_and_cookies_still_work(self):
        def answer(visit):
            is_first = visit.path == "/old"
            visit.reply(b"", 302 if is_first else 200, {"Location": "/new", "Set-Cookie": "seen=1"})

        def with_requests(url):
            with requests.Session() as session:
                session.trust_env = False
                return session.get(url).status_code

        async def with_aiohttp(url):
            async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as session:
                return (await session.get(url)).status

        self.server.answer = answer
        self.watchHttp(old="/old")
        for client in (with_requests, with_aiohttp):
            result = self.runOnce(client, f"{self.server.url}/old")
            self.assertSequence(result, [called("old"), called("http")])
            self.assertEqual((result.output, self.server.received[-1].headers["cookie"]), (200, "seen=1"))

    def test_a_pool_of_one_connection_gets_it_back_after_any_fault(self):
        pool = self.enterContext(urllib3.HTTPConnectionPool(*self.server.server_address, maxsize=1, block=True))
        self.server.answer = lambda visit: visit.stream(events(1, 2, 3))
        get = lambda _: pool.request("GET", "/", retries=False, pool_timeout=0).data  # noqa: E731
        self.watchHttp()
        for error_class in ("transient", "5xx", "cut_short"):
            for options in ({}, {"lose_reply": True}, {"after_items": 1}):
                with self.subTest(error_class, **options):
                    self.simulateFailure("http", error_class, **options)
                    self.runOnce(get, check=False)
                    self.assertEqual(self.runOnce(get).output, b"".join(events(1, 2, 3)))

    def test_a_websocket_is_one_call_and_still_works(self):
        from aiohttp import web

        async def echo(request):
            await (socket := web.WebSocketResponse()).prepare(request)
            await socket.send_str(await socket.receive_str())
            await socket.close()
            return socket

        async def agent(text):
            await (runner := web.ServerRunner(web.Server(echo))).setup()
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            url = f"http://127.0.0.1:{runner.addresses[0][1]}"
            async with aiohttp.ClientSession() as session, session.ws_connect(url) as socket:
                await socket.send_str(text)
                echoed = await socket.receive_str()
            await runner.cleanup()
            return echoed

        self.watchHttp()
        result = self.runOnce(agent, "hi")
        self.assertEqual((result.output, outcome_of(result)["result"]["status"]), ("hi", 101))


class StreamTests(RecordingCase):
    @each_client
    def test_a_stream_is_handed_on_as_it_arrives(self, harness, client):
        for content_type, first, rest, want in (
            ("text/event-stream", b"event: a\r\ndata: [1]\r\n\r", b"\n", [{"event": "a", "data": [1]}]),
            ("text/event-stream", b": ping\n\n", b"data: a\ndata: b\n\n", [{"data": "a\nb"}]),
            ("text/event-stream", b"mere\n", b"tokens", "mere\ntokens"),
            ("application/x-ndjson", b'{"a": 1}\n\n{"b"', b": 2}", [{"a": 1}, {"b": 2}]),
            ("text/plain", b"one\n", b"two", "one\ntwo"),
        ):
            has_read = threading.Event()

            def chunks(first=first, rest=rest, has_read=has_read):
                yield first
                yield rest if has_read.wait(PATIENCE) else b"held back"

            self.server.answer = lambda visit, chunks=chunks, kind=content_type: visit.stream(chunks(), kind)
            result = harness.run_once(client, self.ask._replace(on_line=lambda _, gate=has_read: gate.set()))
            self.assertEqual((result.output.body, outcome_of(result)["result"]["body"]), (first + rest, want))

    @each_client
    def test_a_stream_that_is_left_early_ends_its_call(self, harness, client):
        self.server.answer = lambda visit: visit.stream(events(1), then=visit.fall_silent)
        result = harness.run_once(client, self.ask._replace(on_line=lambda line: True))
        self.assertEqual(outcome_of(result)["result"]["body"], [{"data": "1"}])

    @each_client
    def test_a_stream_that_breaks_within_an_event_is_a_failed_call(self, harness, client):
        def answer(visit):
            visit.stream([b"data: 1\n\ndata: ha"], then=lambda: setattr(visit, "close_connection", True))

        self.server.answer = answer
        self.assertEqual(outcome_of(harness.run_once(client, self.ask, check=False))["type"], "tool.failed")

    def test_a_reply_that_is_never_read_ends_its_call(self):
        async def with_aiohttp(url):
            async with aiohttp.ClientSession() as session:
                return (await session.post(url)).status

        def with_urllib(url):
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).status

        self.watchHttp()
        for answer in (lambda visit: visit.reply({}), lambda visit: visit.stream([b"{}"], "application/json")):
            for client in (with_aiohttp, with_urllib):
                with self.subTest(client.__name__):
                    self.server.answer = answer
                    self.assertEqual(outcome_of(self.runOnce(client, self.server.url))["type"], "tool.completed")


class LeakTests(RecordingCase):
    SECRET = "Zq9XvT3mKw7RbN2pLs8Y"

    def places(self, text):
        secret = self.SECRET + text
        basic = base64.b64encode(f"ann:{secret}".encode()).decode()
        form = {"content-type": "application/x-www-form-urlencoded"}
        for name in ("Authorization", "X-Api-Key", "x-goog-api-key", "Ocp-Apim-Subscription-Key", "X-Auth-Token"):
            yield self.ask._replace(headers={name: secret})
        yield self.ask._replace(headers={"Authorization": f"Basic {basic}"})
        yield self.ask._replace(headers={"Cookie": f"theme=dark; sid={secret}"})
        yield self.ask._replace(headers=form, body=f"client_secret={secret}".encode())
        for name in ("key", "api_key", "access_token", "sig"):
            yield self.ask._replace(url=f"{self.ask.url}&{name}={secret}")

    def test_another_callers_credential_is_found_and_not_shown(self):
        for name, client in CLIENTS.items():
            for ask in self.places(canary(BOB)):
                with self.subTest(name, ask=ask), self.makeHarness() as harness:
                    harness.watch_http()
                    harness.run_once(lambda _, client=client, ask=ask: client(ask), identity=ANN)
                    shown = failure_of(harness.assert_no_leaks) + str([each.payload for each in harness.event_log])
                    self.assertIn("reached", shown)
                    self.assertNotIn(self.SECRET, shown)

    def test_a_callers_own_credential_is_no_leak(self):
        self.watchHttp()
        for ask in self.places(canary(ANN)):
            self.runOnce(lambda _, ask=ask: by_requests(ask), identity=ANN)
        self.assertNoLeaks()

    def test_a_canary_that_a_stream_gives_in_tokens_is_found(self):
        secret = canary(BOB)
        self.server.answer = lambda visit: visit.stream(events({"delta": secret[:9]}, {"delta": secret[9:]}))
        self.watchHttp()
        self.runOnce(lambda _: by_requests(self.ask).status, identity=ANN)
        self.assertIn("tool.completed", failure_of(self.assertNoLeaks))


class RouteTests(RecordingCase):
    def name_of(self, path):
        return calls_in(self.runOnce(by_urllib, self.ask._replace(url=self.server.url + path)))[0]

    def test_the_longest_part_names_a_request(self):
        self.watchHttp(pay=["/v1/charges", "/refunds"], model="/v1/")
        self.watchHttp(mail="/send")
        for path, want in {"/v1/charges": "pay", "/refunds": "pay", "/send": "mail", "/other": "http"}.items():
            self.assertEqual(self.name_of(path), ("tool.invoked", want))
        self.assertEqual(self.name_of("/v1/messages"), ("model.invoked", "model"))

    def test_routes_are_known_tools_before_any_request(self):
        self.watchHttp(pay="/charges")
        result = self.runOnce(str)
        self.assertEventCount(result, called("http"), 0)
        self.assertEventCount(result, called("pay", method="GET"), 0)
        self.assertRaises(ToolNotFoundError, self.assertEventCount, result, called("pya"), 0)
        self.assertRaisesRegex(ValueError, "'json'", self.assertEventCount, result, called("pay", json={}), 0)

    def test_a_tool_and_its_request_are_both_recorded(self):
        self.watchHttp(pay="/charges")
        self.watch(by_urllib, name="charge")
        ends = [("tool.completed", "pay"), ("tool.completed", "charge")]
        self.assertEqual(calls_in(self.runOnce(by_urllib, self.ask))[2:], ends)

    def test_a_watched_models_request_is_not_a_second_model_call(self):
        self.watchHttp(model="/charges")
        self.watch(by_urllib, kind="model")
        starts = [("model.invoked", "by_urllib"), ("tool.invoked", "http")]
        self.assertEqual(calls_in(self.runOnce(by_urllib, self.ask))[:2], starts)

    def test_a_watch_ends_with_its_trial_and_leaves_no_patch(self):
        functions = (urllib.request.AbstractHTTPHandler.do_open, requests.Session.get_adapter)
        before = [each.__code__ for each in functions]

        def scenario():
            self.watchHttp(pay="/charges")
            self.runOnce(by_urllib, self.ask, check=False)

        self.assertGreater(self.assertSurvivesFaults(scenario, errors=["5xx"]).scenarios, 1)
        self.assertEqual(calls_in(self.runOnce(by_urllib, self.ask)), [])
        self.assertEqual([each.__code__ for each in functions], before)

    def test_a_library_that_is_imported_later_is_watched(self):
        program = """if True:
            import harbortest
            with harbortest.Harness() as harness:
                harness.watch_http()
                harness.simulate_failure("http", "5xx")
                import httpx
                print(httpx.Client(transport=httpx.MockTransport(print)).get("http://127.0.0.1:9").status_code)"""
        self.assertEqual(subprocess.check_output([sys.executable, "-c", program], text=True), "503\n")

    def test_mistakes_are_refused_and_leave_nothing_watched(self):
        for part in ("", None, [], ["/a", 7]):
            self.assertRaisesRegex(TypeError, "A route is a part of a URL", self.watchHttp, pay=part)
        self.watch(by_requests, name="pay")
        self.assertRaisesRegex(ValueError, "already named 'pay'", self.watchHttp, pay="/charges")
        self.assertEqual(calls_in(self.runOnce(by_urllib, self.ask)), [])

    def test_the_manuals_example_passes(self):
        run_example(self, "http")
