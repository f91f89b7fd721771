"""A listing that loops over a shared dict is found to race, though each conversation deletes what it has made."""

from harbortest import call_tool, canary
from tests.corpus.services.parts import name_of
from tests.explore.isolation.notes import FamilyCase
from tests.explore.support import replay_in


def by_comprehension(rows, user):
    return [text for owner, text in rows.items() if owner == user]


def by_loop(rows, user):
    texts = []
    for owner, text in rows.items():
        if owner == user:
            texts.append(text)
    return texts


def from_a_copy(rows, user):
    return [text for owner, text in rows.copy().items() if owner == user]


def serving(listing, on_delete=lambda: None):
    def make_agent():
        rows = {}

        def agent(request):
            user, action, text = request
            if action == "list":
                return listing(rows, user)
            if action == "add":
                rows[user] = text
            if action == "delete":
                del rows[user]
                on_delete()
            return None

        return agent

    return make_agent


def chat(who):
    yield name_of(who), "add", canary(who)
    yield name_of(who), "list", None
    yield name_of(who), "delete", None


class ListingRaceTests(FamilyCase):
    family = "between_lines"

    def test_a_loop_over_the_shared_dict_fails_and_replays(self):
        for listing in by_comprehension, by_loop:
            with self.subTest(listing.__name__):
                message = self.fails("changed size during iteration", serving(listing), chat)
                self.fails("changed size", serving(listing), chat, replay=replay_in(message))

    def test_it_fails_too_if_the_delete_is_the_only_turn_with_a_call(self):
        self.catalog.register(lambda: None, name="unindex")
        self.fails("changed size", serving(by_comprehension, lambda: call_tool("unindex")), chat)

    def test_a_loop_over_a_copy_passes(self):
        self.assertTrue(self.passes(serving(from_a_copy), chat).complete)
