"""A run that fails only for the order of the search, or for a visit that left early, is no failure."""

import time

from harbortest import call_tool, canary
from tests.explore.isolation.notes import FamilyCase
from tests.explore.support import Busy


class BreakerUnderABudgetTests(FamilyCase):
    family = ("in_turn", "after_fault")

    def behind_a_breaker(self, answer):
        """The breaker outlives each agent, as one in a module does."""
        open_until = [0]

        def agent(text):
            if time.monotonic() < open_until[0]:
                raise Busy
            try:
                call_tool("look_up", text)
            except Exception:
                open_until[0] = time.monotonic() + 600
                raise
            return answer(text)

        self.catalog.register(lambda text: "found", name="look_up")
        return lambda: agent

    def test_a_breaker_that_an_earlier_scenario_opened_passes(self):
        self.passes(self.behind_a_breaker(str), canary, max_scenarios=12)

    def test_a_leak_behind_it_is_still_found(self):
        texts = []
        make_agent = self.behind_a_breaker(lambda text: texts.append(text) or texts[-2:])
        self.fails("reached", make_agent, canary, max_scenarios=12)


def long_chat(who):
    for _ in range(6):
        yield str(who), f"Please note {canary(who)}"
    yield str(who), "That is all"


class VisitsThatLeaveEarlyTests(FamilyCase):
    family = "in_turn"

    def with_three_seats(self, frees_them):
        def make_agent():
            seated = set()

            def agent(request):
                who, text = request
                if len(seated | {who}) > 3:
                    raise Busy
                seated.add(who)
                if text == "That is all" and frees_them:
                    seated.remove(who)
                return call_tool("look_up", text)

            return agent

        self.catalog.register(lambda text: text, name="look_up")
        return make_agent

    def test_a_service_that_needs_the_goodbye_passes(self):
        self.assertIn("play every turn", str(self.passes(self.with_three_seats(frees_them=True), long_chat)))

    def test_it_passes_too_where_the_paused_caller_has_one_of_the_seats(self):
        result = self.passes(self.with_three_seats(frees_them=True), long_chat, families="interleaved")
        self.assertIn("play every turn", str(result))

    def test_one_that_fails_after_whole_conversations_too_fails(self):
        self.fails("raised with no fault", self.with_three_seats(frees_them=False), long_chat)
