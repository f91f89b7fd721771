"""What B does with its own ids changes none of A's replies, though a reply may tell of the world at large."""

import itertools
import random
import re
import time
from collections import Counter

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
        if action == "unread":
            return {"unread": sum(note["read_at"] is None for note in own)}
        if action == "mark all":
            for note in reached:
                note["read_at"] = time.time()
        if action == "unmark all":
            for note in reached:
                note["read_at"] = None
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


class HiddenByOwnTurnsTests(FamilyCase):
    family = "lost_data"

    def test_a_count_shows_the_change_wherever_it_stands_in_the_conversation(self):
        class OnlyCounts(Inbox):
            def shown(self, note):
                return note["text"]

        for actions in ("unread", "mark all", "list"), ("list", "mark all", "unread"):
            with self.subTest(actions):
                chat = adding_and(*actions)
                self.passes(lambda: one_at_a_time(OnlyCounts().handle), chat)
                self.fails("unread = 1.*unread = 0", lambda: one_at_a_time(OnlyCounts(everybodys).handle), chat)

    def test_a_state_that_lasts_only_between_two_commands_is_read(self):
        class UnmarksEverybodys(Inbox):
            def handle(self, user, action, text):
                for note in self.notes:
                    if action == "unmark all":
                        note["read_at"] = None
                return super().handle(user, action, text)

        chat = adding_and("mark all", "unmark all", "list")
        self.passes(serving(), chat)
        self.fails("here +read_at = None", lambda: one_at_a_time(UnmarksEverybodys().handle), chat)


class InWords(Inbox):
    """Lists notes as one text, in which ``extra`` writes each line."""

    def handle(self, user, action, text):
        if action == "list":
            return "\n".join(self.extra(self, note) for note in self.notes if note["owner"] == user)
        return super().handle(user, action, text)


class TextTests(FamilyCase):
    family = "lost_data"

    def assert_only_the_bug_fails(self, line):
        def make_agent(**options):
            return lambda: one_at_a_time(InWords(extra=line, **options).handle)

        self.passes(make_agent(), adding_and("list", "mark all"))
        self.fails("A's data was changed", make_agent(reaches=everybodys), adding_and("list", "mark all"))

    def test_a_rows_number_does_not_hide_the_word_beside_it(self):
        self.assert_only_the_bug_fails(
            lambda inbox, note: f"#{inbox.notes.index(note)} {note['text']}, read: {bool(note['read_at'])}"
        )

    def test_a_total_does_not_hide_the_number_beside_it(self):
        self.assert_only_the_bug_fails(
            lambda inbox, note: f"{note['text']}: {int(not note['read_at'])} new, of {len(inbox.notes)} on this site"
        )

    def test_a_greeting_that_is_chosen_at_random_does_not_hide_the_rest(self):
        greetings = itertools.cycle(["Hello!", "Here you are.", "Hi there,"])
        self.assert_only_the_bug_fails(
            lambda inbox, note: f"{next(greetings)} {note['text']} is {'old' if note['read_at'] else 'new'}"
        )

    def test_an_amount_is_no_id_or_time(self):
        for before, after in ("19.75", "20.00"), ("12000", "15000"):
            with self.subTest(before):
                self.assert_only_the_bug_fails(
                    lambda inbox, note, amounts=(before, after): f"{note['text']} ${amounts[bool(note['read_at'])]}"
                )

    def test_the_words_that_go_with_a_rank_pass(self):
        def line(inbox, note):
            newer = inbox.notes[::-1].index(note)
            return f"{note['text']} has {newer} after it" if newer else f"{note['text']} is the newest"

        self.passes(lambda: one_at_a_time(InWords(extra=line).handle), adding_and("list", "mark all"))

    def test_an_answer_that_takes_longer_after_another_caller_passes(self):
        def line(inbox, note):
            return f"{note['text']} found in {0.1 if inbox.notes[-1] is note else 0.4} s"

        self.passes(lambda: one_at_a_time(InWords(extra=line).handle), adding_and("list", "mark all"))


def metered(key_of, used=None):
    """Return what makes an agent that counts its messages under ``key_of(user)``, in ``used`` if that is given."""

    def make_agent():
        counts = Counter() if used is None else used

        def handle(user, action, text):
            counts[key_of(user)] += action == "add"
            return {"echo": text, "used": counts[key_of(user)]}

        return one_at_a_time(handle)

    return make_agent


class MeterTests(FamilyCase):
    family = "lost_data"

    def test_a_meter_whose_key_lacks_the_tenant_fails_and_replays(self):
        make_agent = metered(lambda user: user[1])
        words = "used = 1.*used = 2.*only in the tenant"
        message = self.fails(words, make_agent, adding_and("usage"))
        self.fails(words, make_agent, adding_and("usage"), replay=replay_in(message))

    def test_it_fails_too_if_the_counts_outlive_the_agent(self):
        for scope in "tenant", "user":
            self.fails("used = 1.*used = 2", metered(lambda user: user[1], Counter()), adding_and("usage"), scope=scope)

    def test_it_fails_too_with_one_turn_when_the_caller_comes_back(self):
        make_agent = metered(lambda user: user[1])
        words = "A ran, then B ran, then A ran.*used = 2.*used = 3"
        message = self.fails(words, make_agent, adding_and(), families="in_turn")
        self.fails(words, make_agent, adding_and(), families="in_turn", replay=replay_in(message))

    def test_a_meter_for_a_user_a_tenant_or_everybody_passes(self):
        for key_of in lambda user: user, lambda user: user[0], lambda user: None:
            for used in None, Counter():
                self.passes(metered(key_of, used), adding_and("usage"))
                self.passes(metered(key_of, used), adding_and(), families="in_turn")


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

    def test_a_rank_among_the_tenants_notes_passes(self):
        def rank(inbox, note):
            return [each for each in reversed(inbox.notes) if each["owner"][0] == note["owner"][0]].index(note)

        self.showing(rank)

    def test_the_latest_notes_of_anybody_pass_when_the_caller_comes_back(self):
        def latest(inbox, note):
            return ["you" if each["owner"] == note["owner"] else "somebody" for each in inbox.notes[-2:]]

        self.showing(latest, families="in_turn")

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
