"""In assertRecovers, what a watched function sends counts: its keys, and its own retries."""

import uuid
from contextlib import suppress

from tests.explore.recovery.support import RecoveryCase
from tests.http import clients  # noqa: F401

import httpx  # isort: skip  # Importing the clients has skipped this module if httpx is missing.


class FunctionsThatSendTests(RecoveryCase):
    def setUp(self):
        super().setUp()
        transport = httpx.MockTransport(lambda request: httpx.Response(200, json={}))
        self.client = self.enterContext(httpx.Client(transport=transport, base_url="http://127.0.0.1:9"))

    def paying(self, attempts, make_key):
        """Watch a function that tries so often, with the key that it makes of its order."""

        def pay(order):
            for attempt in range(1, attempts + 1):
                try:
                    reply = self.client.post("/payments", json={"idempotency_key": make_key(order)})
                    return reply.raise_for_status().json()
                except httpx.TransportError:
                    if attempt == attempts:
                        raise
            return None

        self.watch(pay)
        return pay

    def test_its_own_retry_with_a_new_key_repeats_the_effect(self):
        pay = self.paying(3, lambda order: uuid.uuid4().hex)
        self.assertFails("pay took effect 3 times", lambda: lambda text: pay(text), effects=["pay"])

    def test_its_own_retry_with_one_key_passes(self):
        pay = self.paying(3, str)
        self.assertPasses(lambda: lambda text: pay(text), effects=["pay"])

    def test_a_key_that_only_its_request_has_covers_the_agents_retry(self):
        def agent(text):
            with suppress(httpx.TransportError):
                return pay(text)
            return pay(text)

        pay = self.paying(1, str)
        self.assertPasses(lambda: agent, effects=["pay"])

    def test_its_own_retries_keep_a_promise_if_there_are_enough(self):
        pay = self.paying(3, str)
        self.assertPasses(lambda: lambda text: pay(text), retries={"pay": 2})
        self.assertFails("gave up after 3", lambda: lambda text: pay(text), retries={"pay": 3})

    def paying_with_a_token(self, make_key):
        def pay(order):
            for _ in range(3):
                with suppress(httpx.TransportError):
                    self.client.post("/tokens")
                    path = f"/orders/{order}/payments"
                    return self.client.post(path, json={"idempotency_key": make_key(order)}).raise_for_status().json()
            raise TimeoutError

        self.watch(pay)
        return lambda: lambda text: pay(uuid.uuid4().int)

    def test_its_own_retry_repeats_the_effect_though_it_fetches_a_token_first(self):
        make_agent = self.paying_with_a_token(lambda order: uuid.uuid4().hex)
        self.assertFails("pay took effect 3 times", make_agent, effects=["pay"])

    def test_a_token_that_each_attempt_fetches_is_no_effect(self):
        self.assertPasses(self.paying_with_a_token(str), effects=["pay"], retries={"pay": 2})
