import unittest

import backend
from support import Desk, Request

from harbortest import HarborTestCase, Harness, Identity, assert_no_leaks, assert_sequence, called, canary


class ShopTestCase(unittest.TestCase):
    def setUp(self):
        backend.reset()
        self.desk = Desk()


class MixinTests(HarborTestCase, ShopTestCase):
    def test_each_tenant_gets_an_answer(self):
        for who in Identity("acme", "ann", "s1"), Identity("globex", "bob", "s2"):
            backend.add_order(who.tenant_id, 17, address=canary(who))
            with self.actingAs(who) as run:
                run.output = self.desk.answer(Request(who.tenant_id, "Where is order 17?"))
            self.assertIn("On its way", run.output)
        self.assertNoLeaks()


class PlainTests(ShopTestCase):
    def test_looks_the_order_up(self):
        with Harness() as harness:
            harness.watch(backend.get_order)
            result = harness.run_once(self.desk.answer, Request("acme", "Where is order 17?"))
        assert_sequence(result, [called("get_order", tenant="acme")])
        assert_no_leaks(result)
