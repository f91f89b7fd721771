"""An id that neither the test nor the agent reads is one that the product doesn't have."""

from harbortest import canary
from tests.corpus.parts import me
from tests.explore.isolation.notes import FamilyCase


def notes_by(key):
    def make_agent():
        notes = {}

        def agent(request):
            notes.setdefault(key(request), []).append(request["text"])
            return list(notes[key(request)])

        return agent

    return make_agent


def ask(who, **more):
    return {"user": who.user_id, "text": canary(who), **more}


BY_USER = notes_by(lambda request: request["user"])


class NoTenantsTests(FamilyCase):
    family = ("in_turn", "lookalike_ids")

    def test_notes_kept_by_user_pass_and_the_pass_says_why(self):
        self.assertIn("Nothing reads a caller's tenant", str(self.passes(BY_USER, ask)))

    def test_users_are_still_kept_apart_also_with_lookalike_ids(self):
        self.fails("reached", notes_by(lambda request: None), ask)
        self.fails("reached.*letter case", notes_by(lambda request: request["user"].lower()), ask)

    def test_a_store_that_outlives_the_agent_may_show_the_user_called_default_their_own_notes(self):
        def ask_as_user(who):
            return {"user": who.user_id, "text": canary(who, "user")}

        correct = BY_USER()
        self.passes(lambda: correct, ask_as_user, scope="user")
        careless = notes_by(lambda request: request["user"] or "default")()
        self.fails("reached.*is empty", lambda: careless, ask_as_user, scope="user")

    def test_a_product_with_only_sessions_passes(self):
        self.passes(BY_USER, lambda who: {"user": who.session_id, "text": canary(who)}, scope="session")

    def test_a_tenant_that_the_test_reads_in_any_way_must_be_kept_apart(self):
        for read in (lambda who: who.tenant_id, str, repr, hash, vars):
            with self.subTest(read):
                self.fails("differ in tenant only", BY_USER, lambda who, read=read: read(who) and ask(who))

    def test_a_tenant_that_the_agent_could_read_must_be_kept_apart(self):
        self.fails("differ in tenant only", BY_USER, lambda who: ask(who, caller=who))
        self.fails("differ in tenant only", notes_by(lambda request: me().user_id), ask)
