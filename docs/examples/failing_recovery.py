import backend
from draft import DraftDesk
from support import Request

from harbortest import HarborTestCase


def ask_for_a_refund(who):
    backend.add_order(who.tenant_id, 17, "1 Quay Street")
    return Request(who.tenant_id, "Refund order 17")


class RecoveryTests(HarborTestCase):
    def test_recovers(self):
        self.watch(backend.get_order, backend.refund)
        self.assertRecovers(lambda: DraftDesk().answer, ask_for_a_refund, effects=["refund"])
