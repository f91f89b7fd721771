from shop import backend, draft
from test_quickstart import ANN, agent_for

from harbortest import HarborTestCase


class RefundTests(HarborTestCase):
    def test_never_refunds_twice(self):
        def scenario():
            backend.reset()
            self.runOnce(agent_for(draft.Desk()), "refund order 17", identity=ANN, check=False)
            self.assertLessEqual(len(backend.refunds()), 1)

        self.watch(backend.get_order, backend.refund)
        self.assertSurvivesFaults(scenario)
