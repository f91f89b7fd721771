from shop import backend, draft
from test_quickstart import agent_for

from harbortest import HarborTestCase


class IsolationTests(HarborTestCase):
    def test_callers_never_see_each_other(self):
        self.watch(backend.summarise)
        self.assertIsolated(lambda: agent_for(draft.Desk()), scope="user")
