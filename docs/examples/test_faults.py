import sqlite3

import backend
from support import Desk, Request

from harbortest import HarborTestCase, called


class FaultTests(HarborTestCase):
    def setUp(self):
        super().setUp()
        backend.reset()
        backend.add_order("acme", 17, "1 Quay Street")

    def test_gives_up_in_an_outage(self):
        self.watch(backend.get_order)
        self.simulateFailure("get_order", "timeout", n=None)
        result = self.runOnce(Desk().answer, Request("acme", "Order 17?"), check=False, virtual_time=True)
        self.assertIsInstance(result.error, TimeoutError)
        self.assertEventCount(result, called("get_order"), 3)

    def test_refunds_nothing_when_the_database_is_locked(self):
        self.watch(backend.get_order, errors={"transient": sqlite3.OperationalError})
        self.simulateFailure("get_order", "transient")
        with self.assertRaises(sqlite3.OperationalError):
            self.runOnce(Desk().answer, Request("acme", "Refund order 17"))
        self.assertEqual(backend.count_refunds(), 0)
