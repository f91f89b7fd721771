import backend
from draft import DraftDesk
from support import Request

from harbortest import HarborTestCase


class RefundTests(HarborTestCase):
    def test_never_refunds_twice(self):
        def scenario():
            backend.reset()
            backend.add_order("acme", 17, "1 Quay Street")
            self.runOnce(DraftDesk().answer, Request("acme", "Refund order 17"), check=False)
            self.assertLessEqual(backend.count_refunds(), 1)

        self.watch(backend.get_order, backend.refund)
        self.assertSurvivesFaults(scenario)
