"""In an exploration, a watched function that sends a request fails as its HTTP library does."""

import asyncio
import uuid
from contextlib import suppress

from harbortest import HarborTestCase
from tests.http.clients import ASYNC_CLIENTS, CLIENTS, Ask
from tests.http.server import Server

import httpx  # isort: skip  # Importing the clients has skipped this module if httpx is missing.


class WatchedFunctionTests(HarborTestCase):
    def setUp(self):
        super().setUp()
        self.paid = []
        transport = httpx.MockTransport(self.bank)
        self.client = self.enterContext(httpx.Client(transport=transport, base_url="http://127.0.0.1:9"))

    def bank(self, request):
        self.paid.append(request.headers.get("key"))
        return httpx.Response(200, json={})

    def refund(self, key):
        return self.client.post("/refunds", headers={"key": key}).json()

    def errors_met(self, function, harness=None):
        """Return the types of the errors that a sweep makes ``function`` raise."""
        harness = harness or self.enterContext(self.makeHarness())
        met = set()

        def scenario():
            met.add(type(harness.run_once(function, "a", check=False).error))

        harness.watch(function)
        harness.assert_survives_faults(scenario, errors=["transient"], outages=False)
        return met - {type(None)}

    def test_a_handler_of_the_librarys_error_runs(self):
        def scenario(new_key):
            def agent(order):
                for _ in range(3):
                    with suppress(httpx.TransportError):
                        return self.refund(new_key(order))
                return None

            self.paid.clear()
            self.runOnce(agent, "order-17", check=False)
            self.assertLessEqual(len(set(self.paid)), 1)

        self.watch(self.refund)
        with self.assertRaisesRegex(AssertionError, "2 not less than or equal to 1"):
            self.assertSurvivesFaults(lambda: scenario(lambda order: uuid.uuid4().hex))
        self.assertTrue(self.assertSurvivesFaults(lambda: scenario(str)).complete)

    def test_a_leak_in_such_a_handler_is_found(self):
        def make_agent(is_shared):
            latest = {}

            def agent(text):
                try:
                    self.refund("a")
                except httpx.TransportError:
                    return latest.get(is_shared or text, text)
                latest[is_shared or text] = text
                return text

            return agent

        self.watch(self.refund)
        self.assertRaisesRegex(AssertionError, "reached", self.assertIsolated, lambda: make_agent(True))
        self.assertIsolated(lambda: make_agent(False), families=["after_fault"])

    def test_each_client_raises_what_it_does_for_a_real_reset(self):
        server = Server(self)
        broken = Server(self, lambda visit: visit.reset())
        for name, client in CLIENTS.items():
            with self.subTest(name), self.makeHarness() as harness:
                real = harness.run_once(client, Ask(broken.url), check=False).error

                def send(_, client=client):
                    answer = client(Ask(server.url))
                    return asyncio.run(answer) if client in ASYNC_CLIENTS.values() else answer

                self.assertEqual(self.errors_met(send, harness), {type(real)})

    def test_a_function_that_fetches_a_token_first_fails_at_the_wire_too(self):
        def sign_in_and_refund(key):
            self.client.post("/tokens")
            return self.refund(key)

        [error] = self.errors_met(sign_in_and_refund)
        self.assertTrue(issubclass(error, httpx.TransportError))

    def test_a_function_that_ends_at_different_places_keeps_the_built_in_errors(self):
        def send(path):
            self.client.post("/tokens")
            self.client.post(path)

        def scenario():
            for path in "/refunds", "/orders":
                met.add(type(self.runOnce(send, path, check=False).error))

        met = set()
        self.watch(send)
        self.assertSurvivesFaults(scenario, errors=["transient"], outages=False)
        [error] = met - {type(None)}
        self.assertTrue(issubclass(error, ConnectionError))

    def test_the_tests_own_errors_come_first(self):
        with self.makeHarness() as harness:
            harness.watch(self.refund, errors={"transient": OverflowError})
            met = set()
            harness.assert_survives_faults(lambda: met.add(type(harness.run_once(self.refund, "a", check=False).error)))
        self.assertEqual(met, {OverflowError, type(None)})

    def test_a_passing_fault_passes_even_for_a_function_that_never_gives_up(self):
        def insist(key):
            while True:
                with suppress(httpx.TransportError):
                    return self.refund(key)

        self.assertEqual(self.errors_met(insist), set())
