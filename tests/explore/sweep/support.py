"""A shop with two tools, for the tests of assertSurvivesFaults."""

import time

from harbortest import HarborTestCase, call_tool


def retry(attempts, function, *args):
    for attempt in attempts:
        try:
            return function(*args)
        except Exception:
            time.sleep(60 + attempt)
    return None


class SweepCase(HarborTestCase):
    def setUp(self):
        super().setUp()
        self.refunds = {}
        self.catalog.register(lambda order: {"id": order}, name="get_order")
        self.catalog.register(lambda key: self.refunds.setdefault(key, 5), name="refund")

    def scenario_of(self, agent, holds=lambda result: True):
        def scenario():
            self.refunds.clear()
            result = self.runOnce(agent, check=False)
            self.assertLessEqual(len(self.refunds), 1)
            self.assertTrue(holds(result), "the promise was broken")

        return scenario

    def refunding(self, keys):
        return self.scenario_of(lambda _: retry(range(3), lambda: call_tool("refund", next(keys))))
