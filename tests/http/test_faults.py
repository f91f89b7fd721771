"""An injected fault beside the real one from a server on loopback, for each library."""

import asyncio
import functools
import gzip
import threading
import time

from harbortest import HarborTestCase
from tests.http.clients import ASYNC_CLIENTS, CLIENTS, Ask, as_json, by_requests, each_client, outcome_of
from tests.http.server import Server, Visit, events
from tests.support import PATIENCE

BRIEFLY = 0.05
EVENTS = events(*({"n": n} for n in range(4)))
STATUSES = {"5xx": 503, "rate_limited": 429, "unauthorized": 401, "permanent": 400}


class FaultCase(HarborTestCase):
    def setUp(self):
        super().setUp()
        self.server = Server(self)
        self.ask = Ask(f"{self.server.url}/charges")


class DifferentialTests(FaultCase):
    def real(self, client, answer, ask):
        """Return the run of a request that nothing watches."""
        server = Server(self, answer)
        return self.runOnce(client, ask._replace(url=server.url), check=False)

    def compare(self, error_class, answer, ask=None, **options):
        """Check for each library that the fault raises the type that ``answer`` does, watched or not."""
        ask = ask or self.ask
        for name, client in CLIENTS.items():
            with self.subTest(name):
                real = self.real(client, answer, ask).error
                self.assertIsNotNone(real)
                with self.makeHarness() as harness:
                    harness.watch_http(pay="/charges")
                    watched = harness.run_once(client, ask._replace(url=Server(self, answer).url), check=False)
                    self.assertIs(type(watched.error), type(real))
                    self.assertEqual(outcome_of(watched)["type"], "tool.failed")
                    harness.simulate_failure("pay", error_class, **options)
                    patient = ask if error_class == "slow" else ask._replace(timeout=PATIENCE)
                    injected = harness.run_once(client, patient, check=False, virtual_time=error_class == "slow")
                self.assertIs(type(injected.error), type(real))
                self.assertTrue(outcome_of(injected)["simulated"])

    def test_transient_is_a_reset(self):
        self.compare("transient", lambda visit: visit.reset())
        self.assertEqual(self.server.received, [])

    def test_a_lost_reply_is_a_reset_after_the_request_arrived(self):
        self.compare("transient", lambda visit: visit.reset(), lose_reply=True)
        self.assertEqual(len(self.server.received), len(CLIENTS))

    def test_timeout_is_the_clients_own(self):
        self.compare("timeout", lambda visit: visit.fall_silent(), self.ask._replace(timeout=BRIEFLY))

    def test_slow_fires_the_clients_timeout(self):
        self.compare("slow", lambda visit: visit.fall_silent(), self.ask._replace(timeout=BRIEFLY))

    def test_a_stream_is_reset_between_events(self):
        has_read = threading.Semaphore(0)
        ask = self.ask._replace(on_line=lambda line: line == b"\n" and has_read.release())
        self.server.answer = lambda visit: visit.stream(EVENTS)

        def answer(visit):
            while has_read.acquire(blocking=False):
                pass
            visit.stream(EVENTS[:1], then=lambda: (has_read.acquire(timeout=PATIENCE), visit.reset()))

        self.compare("transient", answer, ask, after_items=1)

    def test_a_stream_times_out_between_events(self):
        self.server.answer = lambda visit: visit.stream(EVENTS)
        silent = lambda visit: visit.stream(EVENTS[:1], then=visit.fall_silent)  # noqa: E731
        self.compare("timeout", silent, self.ask._replace(timeout=4 * BRIEFLY), after_items=1)

    def test_a_status_arrives_as_a_servers_does(self):
        for error_class, status in STATUSES.items():
            for name, client in CLIENTS.items():
                with self.subTest(name, error_class=error_class):
                    with self.makeHarness() as harness:
                        harness.watch_http(pay="/charges")
                        harness.simulate_failure("pay", error_class)
                        result = harness.run_once(client, self.ask)
                    headers = {"Retry-After": "1"} if status == 429 else {}
                    answer = functools.partial(Visit.reply, body=result.output.body, status=status, headers=headers)
                    self.assertEqual(result.output, self.real(client, answer, self.ask).output)
                    self.assertIn(error_class, as_json(result.output)["error"]["message"])
                    end = outcome_of(result)
                    self.assertEqual((end["error_class"], end["simulated"]), (error_class, True))
                    self.assertEqual(end["result"]["status"], status)
        self.assertEqual(self.server.received, [])

    def test_a_stream_that_is_cut_short_ends_as_a_short_one_does(self):
        self.server.answer = lambda visit: visit.stream(EVENTS)
        for name, client in CLIENTS.items():
            with self.subTest(name):
                real = self.real(client, lambda visit: visit.stream(EVENTS[:2]), self.ask)
                with self.makeHarness() as harness:
                    harness.watch_http(pay="/charges")
                    harness.simulate_failure("pay", "cut_short", after_items=2)
                    self.assertEqual(harness.run_once(client, self.ask).output, real.output)

    def test_a_body_that_really_ends_early_raises_as_it_does_unwatched(self):
        def answer(visit):
            visit.close_connection = True
            visit.begin(200, {"Content-Length": 100})
            visit.wfile.write(b"half")

        for name, client in CLIENTS.items():
            with self.subTest(name):
                real = self.real(client, answer, self.ask)
                with self.makeHarness() as harness:
                    harness.watch_http()
                    watched = harness.run_once(client, self.ask._replace(url=Server(self, answer).url), check=False)
                self.assertEqual((type(watched.error), watched.output), (type(real.error), real.output))
                self.assertEqual(outcome_of(watched)["type"], "tool.failed")


class FaultTests(FaultCase):
    @each_client
    def test_a_refusal_can_take_the_reply_of_a_request_that_arrived(self, harness, client):
        harness.simulate_failure("pay", "5xx", lose_reply=True)
        self.assertEqual(harness.run_once(client, self.ask).output.status, 503)
        self.assertEqual(len(self.server.received), 1)

    @each_client
    def test_a_stream_breaks_between_events_however_it_was_cut_up(self, harness, client):
        whole = b"".join(EVENTS)
        for answer in (
            lambda visit: visit.stream([whole]),
            lambda visit: visit.stream(whole[start : start + 5] for start in range(0, len(whole), 5)),
            lambda visit: visit.stream([gzip.compress(whole)], headers={"Content-Encoding": "gzip"}),
        ):
            self.server.answer, lines = answer, []
            harness.simulate_failure("pay", "5xx", after_items=2)
            result = harness.run_once(client, self.ask._replace(on_line=lines.append), check=False)
            self.assertIsNotNone(result.error)
            self.assertEqual(b"".join(lines), b"".join(EVENTS[:2]))
            self.assertEqual(outcome_of(result)["result"]["body"], [{"data": {"n": 0}}, {"data": {"n": 1}}])

    @each_client
    def test_a_whole_body_that_is_cut_short_arrives_halved(self, harness, client):
        for answer in (
            lambda visit: visit.reply(b'["ab","cde"]'),
            lambda visit: visit.reply(gzip.compress(b'["ab","cde"]'), headers={"Content-Encoding": "gzip"}),
            lambda visit: visit.stream([b'["ab",', b'"cde"]'], "application/json"),
        ):
            self.server.answer = answer
            harness.simulate_failure("pay", "cut_short")
            self.assertEqual(harness.run_once(client, self.ask).output.body, b'["ab",')

    @each_client
    def test_a_slow_request_with_no_timeout_is_held_and_then_succeeds(self, harness, client):
        harness.simulate_failure("pay", "slow")
        result = harness.run_once(client, self.ask._replace(timeout=None), virtual_time=True)
        self.assertEqual(as_json(result.output), {"ok": True})

    @each_client
    def test_a_refused_head_request_has_no_body(self, harness, client):
        harness.simulate_failure("pay", "5xx")
        answer = harness.run_once(client, self.ask._replace(method="HEAD", body=None)).output
        self.assertEqual((answer.status, answer.body), (503, b""))

    def test_a_cancelled_run_ends_in_the_request(self):
        self.watchHttp(pay="/charges")
        for name, client in ASYNC_CLIENTS.items():
            with self.subTest(name):
                self.simulateFailure("pay", "cancelled")
                self.assertIsInstance(self.runOnce(client, self.ask, check=False).error, asyncio.CancelledError)
        self.assertEqual(self.server.received, [])

    def test_a_sweep_finds_a_repeated_charge_and_passes_one_with_a_key(self):
        def agent(ask):
            for _ in range(3):
                try:
                    if by_requests(ask).status < 500:
                        return
                except OSError:
                    time.sleep(1)

        def scenario(key):
            self.server.received.clear()
            self.runOnce(agent, self.ask._replace(headers=key), check=False)
            charges = {each.headers.get("idempotency-key", index) for index, each in enumerate(self.server.received)}
            self.assertLessEqual(len(charges), 1, "charged twice")

        self.watchHttp(pay="/charges")
        self.assertSurvivesFaults(lambda: scenario({"idempotency-key": "k"}))
        with self.assertRaisesRegex(AssertionError, "charged twice"):
            self.assertSurvivesFaults(lambda: scenario({}))
