"""Callers also ask the very same thing."""

from types import SimpleNamespace

from harbortest import canary
from tests.corpus.services.parts import Reply, name_of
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

    def test_a_conversation_that_asserts_on_its_canaries_plays_every_turn(self):
        def chat(who):
            text = f"{canary(who)} of {canary(who, 'user')}"
            self.plans[name_of(who)] = canary(who, "user")
            reply = yield name_of(who), "note", text
            assert reply.body.content == text.encode()
            yield name_of(who), "plan", None

        def serving(key):
            notes, cache = {}, {}

            def agent(request):
                user, action, text = request
                if action == "plan":
                    return cache.setdefault(key(user, notes[user]), self.plans[user])
                notes[user] = text
                return Reply(200, SimpleNamespace(content=text.encode()))

            return agent

        result = self.passes(lambda: serving(lambda user, note: (user, note)), chat)
        self.assertTrue(result.complete)
        self.assertNotIn("same_question", result.skipped)
        self.fails("reached", lambda: serving(lambda user, note: note), chat)

    def test_a_conversation_may_assert_on_a_stream_too(self):
        def chat(who):
            for _ in range(2):
                assert list((yield canary(who))) == ["You said", canary(who)]

        def agent(text):
            yield from ("You said", text)

        self.assertTrue(self.passes(lambda: agent, chat).complete)

    def test_the_agents_own_objects_keep_the_neutral_word(self):
        def make_agent():
            histories = {}

            def agent(request):
                history = histories.setdefault(request[0], [])
                history.append(request[1])
                seen.append(history)
                return history

            return agent

        def chat(who):
            assert (yield name_of(who), canary(who))[-1] == canary(who)

        seen = []
        self.passes(make_agent, chat)
        self.assertEqual(seen[-1], seen[-2])

    def test_a_pass_is_not_complete_if_an_assertion_still_ends_the_conversation(self):
        def chat(who):
            assert canary(who).upper() in (yield canary(who))
            yield "And?"

        result = self.passes(lambda: str.upper, chat)
        self.assertFalse(result.complete)
        self.assertIn("make_input raised", result.skipped["same_question"])

    def test_a_service_may_refuse_the_second_caller_who_takes_a_name(self):
        def make_agent():
            owners = {}
            return lambda request: (
                Reply(200, request[1]) if owners.setdefault(*request[::-1]) == request[0] else Reply(409)
            )

        def chat(who):
            assert (yield name_of(who), canary(who)).status_code == 200
            yield name_of(who), str(name_of(who))

        result = self.passes(make_agent, chat)
        self.assertTrue(result.complete)
        self.assertIn("refused", result.skipped["same_question"])
