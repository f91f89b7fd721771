"""The agent with two common bugs, for the manual to find."""

from . import backend, support


class Desk(support.Desk):
    def history_of(self, tenant, user):
        return self.history.setdefault(user, [])

    def pay_back(self, tenant, order_id, cents):
        support.retry(backend.refund, tenant, order_id, cents)
