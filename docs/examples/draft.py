"""The support agent with two bugs, which the failing_*.py examples find."""

import backend
from support import Desk, retry


class DraftDesk(Desk):
    def look_up(self, tenant, order_id):
        if not self.cache.get(order_id):
            self.cache[order_id] = retry(backend.get_order, tenant, order_id)
        return self.cache[order_id]

    def pay_back(self, tenant, order_id):
        retry(backend.refund, tenant, order_id)
