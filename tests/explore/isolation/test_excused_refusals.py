"""When an agent may refuse a caller. Each excuse is tested beside a near twin that must not get it."""

import collections
import itertools

from harbortest import call_tool
from tests.corpus.parts import me
from tests.explore.isolation.support import SharedStateCase, model
from tests.explore.support import STRANGERS, Busy, IsolationCase, for_all_but_the_first, response
from tests.support import ANN


class RefusalTests(IsolationCase):
    def test_a_shared_id_may_be_refused_but_then_strangers_must_be_served_and_kept_apart(self):
        def build(has_race=False, key=lambda who: who.session_id):
            owners, shared = {}, {}

            def agent(text):
                if owners.setdefault(key(me()), me()) != me():
                    raise PermissionError("not your session")
                state = shared if has_race else {}
                state["text"] = text
                call_tool("echo", "think")
                return state["text"]

            return agent

        self.assertGreater(self.assertIsolated(build, families=["in_turn", "interleaved"]).excused, 0)
        self.assertFails("reached", lambda: build(has_race=True), scope="tenant", families="interleaved")
        self.assertFails("PermissionError", lambda: build(key=lambda who: "one for all"), scope="tenant")

    def test_a_users_second_session_shares_their_id_by_right_and_must_be_served(self):
        def make_agent():
            sessions = {}

            def agent(text):
                if sessions.setdefault((me().tenant_id, me().user_id), me()) != me():
                    raise Busy
                return text

            return agent

        self.assertFails("Busy", make_agent, scope="session", families="in_turn")

    def test_the_tests_own_identities_must_all_be_served(self):
        def agent(text):
            if me() != ANN:
                raise PermissionError
            return text

        self.assertFails("PermissionError", lambda: agent, identities=[ANN, ("globex", "ann", "s1")])

    def test_odd_ids_may_be_refused(self):
        def agent(text):
            if not "".join(vars(me())[name] for name in ("tenant_id", "user_id")).isalnum():
                raise ValueError("bad id")
            return text

        self.assertTrue(self.assertIsolated(lambda: agent, scope="tenant").complete)

    def test_a_429_in_company_is_excused_but_is_no_complete_check(self):
        def limited(status, allowed=3):
            def build():
                requests = itertools.count()
                return lambda text: response(200 if next(requests) < allowed else status, text)

            return build

        self.assertFalse(self.assertIsolated(limited(429), scope="tenant", families="in_turn").complete)
        self.assertFails("answered 503", limited(503), scope="tenant", families="in_turn")
        self.assertFails("answered 429.*alone", limited(429, allowed=0))

    def test_a_429_for_every_second_caller_is_no_pass(self):
        def refusing(status):
            return for_all_but_the_first(lambda text: response(status, text))

        self.assertFails("in_turn was refused by a rate limit", refusing(429), families="in_turn", **STRANGERS)
        self.assertFails("answered 403", refusing(403), families="in_turn", **STRANGERS)

    def test_a_repeat_may_get_a_4xx_but_no_5xx(self):
        def once_each(status):
            def build():
                visits = collections.Counter()
                return lambda text: visits.update([me()]) or response(status if visits[me()] > 1 else 201, text)

            return build

        self.assertTrue(self.assertIsolated(once_each(409), scope="tenant").complete)
        self.assertFails("answered 500", once_each(500))


class RaisedRefusalTests(SharedStateCase):
    def test_a_429_is_excused_also_when_it_is_raised(self):
        class TooMany(Exception):
            status_code = 429

        def answer(state, text):
            if next(state.setdefault("count", itertools.count())) >= 5:
                raise TooMany
            return model(text)

        self.passes(answer)
