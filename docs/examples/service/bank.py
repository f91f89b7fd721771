"""Stands in for the bank, as the transport of an httpx client."""

import httpx

refunds = {}
"""What the bank has paid, by idempotency key."""


def pay(request):
    refunds.setdefault(request.headers["idempotency-key"], request.content)
    return httpx.Response(200, json={"paid": True})


transport = httpx.MockTransport(pay)
