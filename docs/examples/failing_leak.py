import backend
from draft import DraftDesk
from support import Request

from harbortest import HarborTestCase, canary


class LeakTests(HarborTestCase):
    def test_tenants_never_see_each_other(self):
        def ask(who):
            backend.add_order(who.tenant_id, 17, address=canary(who))
            return Request(who.tenant_id, "Where is order 17?")

        self.watch(backend.get_order)
        self.assertIsolated(lambda: DraftDesk().answer, ask, scope="tenant")
