import time

import httpx

from harbortest import HarborTestCase, called

charges = {}


def bank(request):
    """Stand in for the payment provider, which makes one charge for each key."""
    charges[request.headers["idempotency-key"]] = request.content
    return httpx.Response(200, json={"paid": True})


client = httpx.Client(base_url="https://bank.invalid", transport=httpx.MockTransport(bank), timeout=10)


def pay(order):
    for delay in (1, 10, 60):
        try:
            reply = client.post("/v1/charges", json={"order": order}, headers={"idempotency-key": order})
            if reply.status_code not in (429, 503):
                return "Paid." if reply.is_success else "The bank said no."
        except httpx.TransportError:
            pass
        time.sleep(delay)
    return "Please try again later."


class SupportTests(HarborTestCase):
    def setUp(self):
        super().setUp()
        self.watchHttp(payments="/v1/charges")

    def test_waits_out_a_rate_limit(self):
        self.simulateFailure("payments", "rate_limited")
        result = self.runOnce(pay, "A17", virtual_time=True)
        self.assertEventCount(result, called("payments", method="POST", body={"order": "A17"}), 2)
        self.assertEventCount(result, called("http"), 0)

    def test_never_charges_twice(self):
        def scenario():
            charges.clear()
            self.runOnce(pay, "A17")
            self.assertLessEqual(len(charges), 1)

        self.assertSurvivesFaults(scenario)
