import unittest

from shop import backend, draft, support
from test_quickstart import ANN, BOB, agent_for

from harbortest import (
    HarborTestCase,
    Harness,
    PatternRedactor,
    any_order,
    assert_no_leaks,
    call_tool,
    called,
    canary,
    emit,
    match,
)


class Recipes(HarborTestCase):
    def setUp(self):
        super().setUp()
        backend.reset()

    def test_an_ordinary_check_misses_the_leak(self):
        agent = agent_for(draft.Desk())
        for who in (ANN, BOB):
            result = self.runOnce(agent, f"I am {who.user_id}", identity=who)
            self.assertEqual(result.output, f"You asked about: I am {who.user_id}")

    def test_catalog_tools_and_own_events(self):
        def agent(order_id):
            order = call_tool("get_order", "acme", order_id)
            emit("order.found", item=order["item"])

        self.catalog.register(backend.get_order)
        result = self.runOnce(agent, 17)
        self.assertSequence(result, [any_order(match("order.found", item="anvil"), called("get_order"))])

    def test_private_strings(self):
        self.watch(backend.get_order)
        for who in (ANN, BOB):
            self.runOnce(agent_for(support.Desk()), "refund order 17", identity=who)
        self.assertNoLeaks(scope="tenant", private={ANN: ["anvil"], BOB: ["laser"]})

    def test_a_lost_reply(self):
        self.watch(backend.refund)
        self.simulateFailure("refund", "timeout", lose_reply=True, when=lambda args: args["order_id"] == 17)
        self.runOnce(agent_for(support.Desk()), "refund order 17", identity=ANN, virtual_time=True)
        self.assertEventCount(self.event_log, called("refund"), 2)
        self.assertEqual(len(backend.refunds()), 1)


class LegacyBase(unittest.TestCase):
    def setUp(self):  # It doesn't call super().
        self.desk = support.Desk()


class AdoptedTests(LegacyBase, HarborTestCase):
    def test_an_existing_test_gains_a_leak_check(self):
        self.watch(backend.summarise)
        for who in (ANN, BOB):
            with self.actingAs(who) as run:
                run.output = self.desk.answer(who.tenant_id, who.user_id, canary(who))
        self.assertNoLeaks()


class UnchangedTests(LegacyBase):
    def test_with_no_new_base_class(self):
        harness = self.enterContext(Harness())
        for who in (ANN, BOB):
            harness.run_once(agent_for(self.desk), canary(who), identity=who)
        assert_no_leaks(harness.event_log)


class RedactionTests(HarborTestCase):
    def makeHarness(self):
        return Harness(redactor=PatternRedactor(extra_keys=["pin"], extra_patterns=[r"\d{16}"]))

    def test_own_secrets_are_masked(self):
        result = self.runOnce(lambda _: {"pin": 1234, "note": "card 4111111111111111"})
        self.assertEqual(result.log[-1].payload["output"], {"pin": "***", "note": "card ***"})
