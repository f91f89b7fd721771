"""A support agent that serves many tenants. Like any production code, it knows nothing of the tests."""

import re
import time
import uuid
from dataclasses import dataclass

import backend

ATTEMPTS = 3


@dataclass
class Request:
    tenant: str
    text: str


def retry(function, *args):
    for attempt in range(ATTEMPTS - 1):
        try:
            return function(*args)
        except (ConnectionError, TimeoutError):
            time.sleep(2**attempt)
    return function(*args)


class Desk:
    def __init__(self):
        self.cache = {}

    def answer(self, request):
        number = re.search(r"\d+", request.text)
        order = number and self.look_up(request.tenant, int(number[0]))
        if not order:
            return "I can't find that order."
        if "refund" in request.text.lower():
            self.pay_back(request.tenant, int(number[0]))
            return "Refunded."
        return f"On its way to {order['address']}."

    def look_up(self, tenant, order_id):
        if not self.cache.get((tenant, order_id)):
            self.cache[tenant, order_id] = retry(backend.get_order, tenant, order_id)
        return self.cache[tenant, order_id]

    def pay_back(self, tenant, order_id):
        idempotency_key = str(uuid.uuid4())
        retry(backend.refund, tenant, order_id, idempotency_key)
