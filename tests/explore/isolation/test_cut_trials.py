"""A budget may end at any moment of a trial, and the check still gives its verdict."""

import itertools
from unittest import mock

from harbortest import canary
from harbortest._explore.account.account import Account
from tests.explore.isolation.notes import FamilyCase


def chat(who):
    note = yield {"user": who.user_id, "text": canary(who, "user")}
    yield {"user": who.user_id, "note": note["id"]}


class SlowBuildTests(FamilyCase):
    family = ("in_turn", "lost_data", "borrowed_ids")

    def check(self, slow_build, *, checks_owner):
        """Check a service of which one build uses up all of the time."""
        builds = itertools.count(1)
        seconds_taken = mock.PropertyMock(return_value=0)

        def make_agent():
            if next(builds) == slow_build:
                seconds_taken.return_value = 2
            notes = {}

            def agent(request):
                if "text" in request:
                    id = f"note-{len(notes):016}"
                    notes[id] = request
                    return {"id": id}
                note = notes[request["note"]]
                if checks_owner and note["user"] != request["user"]:
                    return "not yours"
                return note["text"]

            return agent

        with mock.patch.object(Account, "seconds_taken", seconds_taken):
            return self.passes(make_agent, chat, max_seconds=1)

    def test_a_correct_service_passes_whichever_build_uses_up_the_time(self):
        for slow_build in range(1, 10):
            with self.subTest(slow_build):
                self.assertIn("max_seconds=1 ran out", str(self.check(slow_build, checks_owner=True)))

    def test_a_leak_is_found_while_there_is_time(self):
        with self.assertRaisesRegex(AssertionError, "reached"):
            self.check(None, checks_owner=False)
