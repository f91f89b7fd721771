"""A delete that reads its caller's id as a prefix or a pattern loses the data of a caller with a look-alike id."""

import re

from harbortest import canary
from tests.corpus.services.parts import Reply
from tests.explore.isolation.notes import FamilyCase
from tests.explore.support import replay_in


def chat(who):
    for text in (canary(who), "/read", "/clear"):
        yield f"{who.tenant_id}/{who.user_id}", text


def notebook(matches, when_missing, accepts=lambda user: True):
    notes = {}

    def agent(request):
        user, text = request
        if not accepts(user):
            return Reply(400)
        if text == "/read":
            return Reply(200, notes[user]) if user in notes else when_missing
        if text == "/clear":
            for owner in [owner for owner in notes if matches(owner, user)]:
                del notes[owner]
        else:
            notes[user] = text
        return Reply(200)

    return lambda: agent


def like(owner, user):
    return re.fullmatch(user.replace("_", ".").replace("%", ".*"), owner)


class PatternTests(FamilyCase):
    family = "lookalike_ids"

    def test_a_delete_by_prefix_or_pattern_fails_and_replays(self):
        for matches in str.startswith, like:
            for when_missing in Reply(200, ""), Reply(404):
                with self.subTest(matches=matches, when_missing=when_missing):
                    make_agent = notebook(matches, when_missing)
                    message = self.fails("lost", make_agent, chat)
                    self.fails("lost", make_agent, chat, replay=replay_in(message))

    def test_a_delete_by_the_exact_id_passes(self):
        self.assertTrue(self.passes(notebook(str.__eq__, Reply(404)), chat).complete)

    def test_a_service_that_refuses_such_ids_passes(self):
        self.passes(notebook(like, Reply(404), accepts=lambda user: not re.search("[_%]", user)), chat)
