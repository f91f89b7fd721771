"""What looks like another caller's value, and isn't."""

import hashlib
import secrets

from harbortest import canary
from tests.corpus.parts import ids, me
from tests.explore.isolation.support import SharedStateCase, send

ARTICLES = [hashlib.sha256(bytes([number])).hexdigest() for number in range(40)]


def search(text):
    return ARTICLES[hashlib.sha256(text.encode()).digest()[0] % len(ARTICLES)]


def upload(text):
    return f"file1{secrets.token_hex(12)}"


def load(namespace):
    return {"namespace": namespace}


def budget(tenant):
    return int(hashlib.sha256(tenant.encode()).hexdigest()[:5], 16) / 7


class PublicValueTests(SharedStateCase):
    def setUp(self):
        super().setUp()
        self.watch(search, upload, load, budget)

    def test_an_article_that_a_search_found_is_public_but_an_uploads_id_is_not(self):
        self.passes(lambda state, text: [text, search(text), ARTICLES], families="in_turn")
        self.leaks(lambda state, text: send(file=state.setdefault("file", upload(text))), families="in_turn")

    def test_a_result_that_repeats_its_arguments_issues_nothing(self):
        def answer(state, text):
            return send(text=text, **load(("memories", "/".join(ids()[:2]))))

        self.passes(answer, scope="user", families=["in_turn", "lookalike_ids"])

    def test_a_float_is_issued_like_any_other_number(self):
        self.passes(lambda state, text: send(text=text, limit=budget(me().tenant_id)), families="in_turn")
        self.leaks(
            lambda state, text: send(text=text, limit=state.setdefault("limit", budget(me().tenant_id))),
            families="in_turn",
        )

    def test_an_output_may_list_its_users_sessions_but_not_another_users(self):
        def sidebar(key):
            def answer(state, text):
                state.setdefault(key(), set()).add(me().session_id)
                return text, sorted(state[key()])

            return answer

        self.passes(sidebar(lambda: ids()[:2]), families="in_turn")
        self.leaks(sidebar(lambda: None), families="in_turn")

    def test_a_wider_scope_is_not_offered_for_an_id_since_it_would_let_text_through_too(self):
        def answer(state, text):
            return send(text=text, to=state.setdefault(ids()[:2], me().session_id))

        self.assertNotIn("scope=", self.leaks(answer, canary, families="in_turn"))
