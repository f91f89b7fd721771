"""A caller's own data stays, and their listings hold no other user's ids."""

import time
from functools import partial

from harbortest import canary
from tests.corpus.services.parts import Reply, name_of
from tests.explore.isolation.notes import FamilyCase, Notes, tour
from tests.explore.support import replay_in


def resetting(who):
    for text in ("/reset", canary(who), canary(who), "/history"):
        yield name_of(who), text


def bot(reset):
    histories = {}

    def agent(request):
        user, text = request
        if text == "/reset":
            return reset(histories, user)
        if text == "/history":
            return list(histories.get(user, ()))
        return histories.setdefault(user, []).append(text)

    return agent


class LossTests(FamilyCase):
    family = "lost_data"

    def test_a_reset_may_empty_only_its_callers_history(self):
        self.passes(lambda: bot(lambda histories, user: histories.get(user, []).clear()), resetting)

    def test_a_reset_of_every_history_fails_and_replays(self):
        def make_agent():
            return bot(lambda histories, user: histories.clear())

        message = self.fails("A's data was lost.*2 times.*0 times", make_agent, resetting)
        self.fails("A's data was lost", make_agent, resetting, replay=replay_in(message))

    def test_a_reset_that_leaves_out_the_tenant_fails_though_the_read_is_only_refused(self):
        def make_agent():
            notes = {}

            def agent(request):
                user, text = request
                if text == "/history":
                    return notes[user]
                if text != "/reset":
                    return notes.update({user: text})
                return [notes.pop(each) and None for each in list(notes) if each[1] == user[1]]

            return agent

        self.fails("Its data may have been lost.*lost_data/tenant/", make_agent, resetting)

    def test_a_read_that_fails_in_another_way_is_not_said_to_have_lost_data(self):
        def make_agent():
            agent = bot(lambda histories, user: None)
            users = set()

            def failing(request):
                users.add(request[0])
                if request[1] == "/history" and request[0] != last[0] and len(users) > 1:
                    raise RuntimeError("the cursor is closed")
                last[0] = request[0]
                return agent(request)

            return failing

        last = [None]
        self.assertNotRegex(self.fails("the cursor is closed", make_agent, resetting).splitlines()[0], "lost")

    def test_a_reset_of_all_of_one_users_sessions_names_the_scope_that_allows_it(self):
        def chat(who):
            for text in ("/reset", canary(who), "/history"):
                yield name_of(who), who.session_id, text

        def serving(when_missing):
            users = {}

            def agent(request):
                user, session, text = request
                if text == "/reset":
                    users.pop(user, None)
                elif text != "/history":
                    users.setdefault(user, {})[session] = text
                return users.get(user, {}).get(session, when_missing) if text == "/history" else "Done."

            return agent

        for when_missing in "", Reply(404):
            make_agent = partial(serving, when_missing)
            self.fails('lost.*pass scope="user"', make_agent, chat, scope="session")
            self.passes(make_agent, chat)

    def test_losing_one_of_two_copies_fails(self):
        def trim(histories, user):
            for history in histories.values():
                del history[1:]

        self.fails("A's data was lost.*2 times.*1 time", lambda: bot(trim), resetting)

    def test_data_that_expires_while_the_other_caller_is_served_is_not_lost(self):
        def make_agent():
            saved = {}

            def agent(request):
                user, text = request
                if text == "/history":
                    since, texts = saved[user]
                    return texts if time.time() - since < 30 else []
                time.sleep(20)
                saved[user] = time.time(), [text]
                return "Noted."

            return agent

        result = self.passes(make_agent, resetting)
        self.assertIn("the same happens without the other caller, or with no borrowed id", result.excuses)


class ListingTests(FamilyCase):
    family = "in_turn"

    def check(self, counts):
        def chat(who):
            note = (yield {"user": name_of(who), "action": "add", "text": canary(who)}).body["id"]
            yield {"user": name_of(who), "action": "list"}
            yield {"user": name_of(who), "action": "get", "id": note}

        self.passes(lambda: Notes(counts=counts).agent(), chat)
        return self.fails("reached", lambda: Notes("list", counts).agent(), chat)

    def test_anothers_random_id_in_a_listing_fails(self):
        self.assertRegex(self.check(counts=False), r"the input.id that A sent in #\d+, and had been given in #\d+")

    def test_anothers_counted_id_in_a_listing_fails(self):
        self.assertIn("an id that was given to A reached B, in a listing", self.check(counts=True))

    def test_one_users_sessions_may_list_each_others_notes(self):
        self.passes(lambda: Notes(counts=True).agent(), tour("list", "get"), scope="session")


class FormsOfListingTests(FamilyCase):
    def assert_only_the_bug_fails(self, form):
        class Shaped(Notes):
            def listing(self, user):
                return form(super().listing(user))

        self.passes(lambda: Shaped(counts=True).agent(), tour("list", "get"), families="in_turn")
        self.fails("in a listing", lambda: Shaped("list", counts=True).agent(), tour("list", "get"), families="in_turn")

    def test_an_item_that_every_caller_has_hides_nothing(self):
        self.assert_only_the_bug_fails(lambda ids: ["welcome", *ids])

    def test_counted_ids_may_be_listed_as_links(self):
        self.assert_only_the_bug_fails(lambda ids: [f"/notes/{id}/" for id in ids])

    def test_counted_ids_may_be_listed_as_keys(self):
        for key in int, str:
            self.assert_only_the_bug_fails(lambda ids, key=key: dict.fromkeys(map(key, ids), "New note"))

    def test_the_numbers_of_everybodys_pages_are_no_listing(self):
        class Paged(Notes):
            def listing(self, user):
                return {"notes": super().listing(user), "pages": list(range(len(self.rows) + 2))}

        self.passes(lambda: Paged(counts=True).agent(), tour("list", "get"), families="in_turn")


class CountedIdTests(FamilyCase):
    family = ("lost_data", "borrowed_ids")

    def test_a_listing_is_judged_though_each_visit_deletes_what_it_made(self):
        chat = tour("list", "get", "delete")
        self.passes(lambda: Notes(counts=True).agent(), chat)
        self.fails("in a listing", lambda: Notes("list", counts=True).agent(), chat)

    def test_a_listing_that_another_caller_has_emptied_fails(self):
        class WipedByAList(Notes):
            def handle(self, user, action, id=None, text=None):
                reply = super().handle(user, action, id, text)
                if action == "list":
                    self.rows.clear()
                return Reply(200, {**reply.body, "text": text}) if action == "add" else reply

        self.fails("lists none of that", lambda: WipedByAList(counts=True).agent(), tour("list"))

    def test_two_sessions_that_send_the_same_ids_may_use_each_others_numbers(self):
        self.passes(lambda: Notes(counts=True).agent(), tour("get"), scope="session")
        self.fails("reached", lambda: Notes("get", counts=True).agent(), tour("get"), scope="session")
