import backend
from support import Desk, Request

from harbortest import HarborTestCase, Identity, called, canary


class QuickstartTests(HarborTestCase):
    def setUp(self):
        super().setUp()
        backend.reset()
        backend.add_order("acme", 17, "1 Quay Street")
        self.watch(backend.get_order, backend.refund)

    def test_looks_an_order_up_before_refunding_it(self):
        result = self.runOnce(Desk().answer, Request("acme", "Refund order 17"))
        self.assertSequence(result, [called("get_order"), called("refund", order_id=17)])
        self.assertEqual(result.output, "Refunded.")

    def test_recovers_from_a_flaky_database(self):
        self.simulateFailure("get_order", "transient", 2)
        result = self.runOnce(Desk().answer, Request("acme", "Refund order 17"), virtual_time=True)
        self.assertSequence(result, ["tool.failed", "tool.failed", called("refund")])
        self.assertEqual(backend.count_refunds(), 1)

    def test_keeps_two_tenants_apart(self):
        desk = Desk()
        for who in Identity("acme", "ann", "s1"), Identity("globex", "bob", "s2"):
            backend.add_order(who.tenant_id, 17, address=canary(who))
            result = self.runOnce(desk.answer, Request(who.tenant_id, "Where is order 17?"), identity=who)
            self.assertIn(canary(who), result.output)
        self.assertNoLeaks()
