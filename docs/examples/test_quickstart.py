from shop import backend, support

from harbortest import HarborTestCase, Identity, called, canary, current_run

ANN = Identity("acme", "ann", "chat-1")
BOB = Identity("globex", "bob", "chat-2")


def agent_for(desk):
    """Call the desk as a web handler would, for whoever the run belongs to."""

    def agent(text):
        who = current_run().identity
        return desk.answer(who.tenant_id, who.user_id, text)

    return agent


class SupportTests(HarborTestCase):
    def setUp(self):
        super().setUp()
        backend.reset()
        self.watch(backend.get_order, backend.refund, backend.summarise)
        self.agent = agent_for(support.Desk())

    def test_looks_an_order_up_before_refunding_it(self):
        result = self.runOnce(self.agent, "refund order 17", identity=ANN)
        self.assertEqual(result.output, "Your anvil is refunded.")
        self.assertSequence(result, [called("get_order", order_id=17), called("refund", cents=4200)])

    def test_recovers_from_a_flaky_database(self):
        self.simulateFailure("get_order", "transient", 2)
        result = self.runOnce(self.agent, "refund order 17", identity=ANN, virtual_time=True)
        self.assertSequence(result, ["tool.failed", "tool.failed", called("refund")])
        self.assertEventCount(result, called("refund"), 1)

    def test_keeps_two_callers_apart(self):
        for who in (ANN, BOB):
            self.runOnce(self.agent, f"My card is {canary(who)}", identity=who)
        self.assertNoLeaks()

    def test_callers_never_see_each_other_however_they_meet(self):
        self.assertIsolated(lambda: agent_for(support.Desk()), scope="user")

    def test_never_refunds_twice_whatever_fails(self):
        def scenario():
            backend.reset()
            self.runOnce(self.agent, "refund order 17", identity=ANN, check=False)
            self.assertLessEqual(len(backend.refunds()), 1)

        self.assertSurvivesFaults(scenario)
