"""The agent: it refunds orders and answers questions."""

import re
import time
import uuid

from . import backend


def retry(function, *args, **kwargs):
    for delay in (1, 10, 60):
        try:
            return function(*args, **kwargs)
        except (ConnectionError, TimeoutError):
            time.sleep(delay)
    return function(*args, **kwargs)


class Desk:
    def __init__(self):
        self.history = {}

    def answer(self, tenant, user, text):
        if asked := re.search(r"refund order (\d+)", text):
            return self.refund(tenant, int(asked[1]))
        history = self.history_of(tenant, user)
        history.append(text)
        return retry(backend.summarise, list(history))

    def history_of(self, tenant, user):
        return self.history.setdefault((tenant, user), [])

    def refund(self, tenant, order_id):
        order = retry(backend.get_order, tenant, order_id)
        if order is None:
            return "There is no such order."
        self.pay_back(tenant, order_id, order["cents"])
        return f"Your {order['item']} is refunded."

    def pay_back(self, tenant, order_id, cents):
        request_id = uuid.uuid4().hex  # One key for all attempts.
        retry(backend.refund, tenant, order_id, cents, request_id)
