from unittest.mock import ANY

import backend
from support import Desk, Request

from harbortest import HarborTestCase, any_order, call_tool, called, emit, match


class OrderTests(HarborTestCase):
    def test_a_run_gives_its_output_log_and_error(self):
        output, log, error = self.runOnce(Desk().answer, Request("acme", "Hello"))
        self.assertEqual((output, error), ("I can't find that order.", None))
        self.assertSequence(log, ["run.started", "run.completed"])

    def test_looks_an_order_up_only_once(self):
        backend.add_order("acme", 17, "1 Quay Street")
        self.watch(backend.get_order, backend.refund)
        desk = Desk()
        for _ in range(2):
            self.runOnce(desk.answer, Request("acme", "Where is order 17?"))
        self.assertEventCount(self.event_log, called("get_order", order_id=17), 1)
        self.assertEventCount(self.event_log, called("refund"), 0)

    def test_tools_by_name_and_events_of_its_own(self):
        def agent(city):
            emit("plan.made", steps=2)
            return [call_tool("weather", day) for day in (f"{city} today", f"{city} tomorrow")]

        self.catalog.register(lambda query: "rain", name="weather")
        result = self.runOnce(agent, "Oslo")
        both = any_order(called("weather", query="Oslo tomorrow"), called("weather", query=ANY))
        self.assertSequence(result, [match("plan.made", steps=2), both, "run.completed"])
