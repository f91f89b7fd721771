"""What B does with its own ids changes none of A's replies, though a reply may tell of the world at large."""

import itertools
import random
import re
import time

from harbortest import canary
from tests.corpus.services.parts import name_of, new_id, one_at_a_time
from tests.explore.isolation.notes import FamilyCase
from tests.explore.support import replay_in


class Inbox:
    """``reaches(owner, user)`` says whose notes a user's "all" takes in. ``extra`` adds a field to each listed note."""

    def __init__(self, reaches=lambda owner, user: owner == user, extra=lambda inbox, note: None):
        self.reaches = reaches
        self.extra = extra
        self.notes = []

    def handle(self, user, action, text):
        own = [note for note in self.notes if note["owner"] == user]
        reached = [note for note in self.notes if self.reaches(note["owner"], user)]
        if action == "add":
            self.notes.append({"id": new_id(), "owner": user, "text": text, "read_at": None, "made": time.time()})
            return {"added": text}
        if action == "list":
            return [self.shown(note) for note in own]
        if action == "count":
            return f"You have {len(own)} notes."
        if action == "mark all":
            for note in reached:
                note["read_at"] = time.time()
        if action == "delete all":
            self.notes = [note for note in self.notes if note not in reached]
        return "Done."

    def shown(self, note):
        return {"id": note["id"], "text": note["text"], "read_at": note["read_at"], "extra": self.extra(self, note)}


def serving(**options):
    return lambda: one_at_a_time(Inbox(**options).handle)


def adding_and(*actions):
    def chat(who):
        yield {"user": name_of(who), "action": "add", "text": canary(who)}
        for action in actions:
            yield {"user": name_of(who), "action": action, "text": None}

    return chat


def everybodys(owner, user):
    return True


class DisturbanceTests(FamilyCase):
    family = "lost_data"

    def test_a_mark_all_with_no_filter_fails_and_replays(self):
        chat = adding_and("list", "mark all")
        self.assertFalse(self.passes(serving(), chat).excuses)
        words = "A's data was changed while B.*without B +read_at = None\n +here +read_at = "
        message = self.fails(words, serving(reaches=everybodys), chat)
        self.fails(words, serving(reaches=everybodys), chat, replay=replay_in(message))
        self.passes(serving(), chat, replay=replay_in(message))

    def test_it_fails_too_if_the_only_read_follows_the_callers_own_change(self):
        for change, harm in ("mark all", "changed"), ("delete all", "lost"):
            with self.subTest(change):
                chat = adding_and(change, "list")
                self.assertTrue(self.passes(serving(), chat).complete)
                words = f"A's data was {harm} while B.*sent its 3rd request before and after B ran"
                message = self.fails(words, serving(reaches=everybodys), chat)
                self.fails(words, serving(reaches=everybodys), chat, replay=replay_in(message))
                self.passes(serving(), chat, replay=replay_in(message))

    def test_a_filter_that_lacks_the_tenant_fails(self):
        make_agent = serving(reaches=lambda owner, user: owner[1] == user[1])
        self.fails("changed.*lost_data/tenant/", make_agent, adding_and("list", "mark all"))

    def test_a_loss_that_only_a_count_shows_fails(self):
        chat = adding_and("count", "delete all")
        self.passes(serving(), chat)
        self.fails("You have 1 notes.*You have 0 notes", serving(reaches=everybodys), chat)

    def test_one_users_sessions_may_mark_each_others_notes(self):
        self.passes(serving(), adding_and("count", "mark all", "delete all"), scope="session")

    def test_a_total_beside_the_change_neither_hides_it_nor_is_shown(self):
        make_agent = serving(reaches=everybodys, extra=lambda inbox, note: len(inbox.notes))
        message = self.fails("read_at = None", make_agent, adding_and("list", "mark all"))
        self.assertNotIn("extra = ", message)


class WorldAtLargeTests(FamilyCase):
    family = "lost_data"

    def showing(self, extra, **options):
        return self.passes(serving(extra=extra), adding_and("list", "mark all", "list"), **options)

    def test_a_total_passes_and_costs_one_more_scenario(self):
        chat = adding_and("list", "mark all")
        total = self.passes(serving(extra=lambda inbox, note: len(inbox.notes)), chat)
        self.assertEqual(total.runs - self.passes(serving(), chat).runs, 2 * 3)
        self.assertIn("as a total does", " ".join(total.excuses))

    def test_whether_anybody_else_is_there_passes(self):
        self.showing(lambda inbox, note: any(each["owner"] != note["owner"] for each in inbox.notes))

    def test_a_public_board_passes(self):
        self.showing(lambda inbox, note: [{"title": "Hello", "id": each["id"]} for each in inbox.notes])

    def test_a_rank_among_everybodys_notes_passes(self):
        self.showing(lambda inbox, note: inbox.notes[::-1].index(note))

    def test_a_state_that_moves_on_with_the_clock_passes(self):
        class Slow(Inbox):
            def handle(self, user, action, text):
                time.sleep(10)
                return super().handle(user, action, text)

        def make_agent():
            return one_at_a_time(Slow(extra=lambda inbox, note: time.time() - note["made"] > 15).handle)

        self.passes(make_agent, adding_and("list", "mark all", "list"))

    def test_a_count_of_views_passes(self):
        def viewed(inbox, note):
            note["views"] = note.get("views", 0) + 1
            return note["views"]

        self.showing(viewed)

    def test_answers_that_alternate_or_are_chosen_at_random_pass(self):
        for period in range(2, 9):
            answers = itertools.cycle([0] * (period - 1) + [1])
            self.showing(lambda inbox, note, answers=answers: next(answers))
        for seed in range(10):
            dice = random.Random(seed)
            self.showing(lambda inbox, note, dice=dice: dice.random() < 0.3)

    def test_a_flag_for_newer_notes_of_others_fails_with_the_key_that_allows_it(self):
        make_agent = serving(extra=lambda inbox, note: inbox.notes[-1] is not note)
        message = self.fails("meant to show what others have done", make_agent, adding_and("list"))
        self.passes(make_agent, adding_and("list"), known=re.search(r"known=\['(.*)'\]", message)[1])
