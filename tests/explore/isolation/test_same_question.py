"""Callers also ask the very same thing."""

from harbortest import canary
from tests.corpus.services.parts import name_of
from tests.explore.isolation.notes import FamilyCase
from tests.explore.support import replay_in


class SameQuestionTests(FamilyCase):
    family = "same_question"

    def setUp(self):
        super().setUp()
        self.plans = {}

    def ask(self, who):
        self.plans[name_of(who)] = canary(who, "user")
        return name_of(who), f"What is my plan? I am {canary(who)}"

    def caching(self, key):
        cache = {}
        return lambda request: cache.setdefault(key(request), self.plans[request[0]])

    def test_a_cache_by_caller_and_question_passes(self):
        self.passes(lambda: self.caching(lambda request: request), self.ask)

    def test_a_cache_by_the_question_alone_fails_only_in_this_family_and_replays(self):
        def make_agent():
            return self.caching(lambda request: request[1])

        self.passes(make_agent, self.ask, families="in_turn")
        message = self.fails("reached.*asked the very same", make_agent, self.ask)
        self.fails("reached", make_agent, self.ask, replay=replay_in(message))

    def test_a_conversation_that_asserts_its_echo_passes_and_the_pass_says_what_it_left_out(self):
        def chat(who):
            assert canary(who) in (yield canary(who))
            yield "And?"

        self.assertIn("make_input raised", self.passes(lambda: str, chat).skipped["same_question"])
