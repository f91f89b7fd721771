"""B sends its own requests with A's ids in them, and never with A's sign-in."""

import itertools
import re
import uuid
from functools import partial

from harbortest import canary
from tests.corpus.services.parts import Reply, name_of, one_at_a_time
from tests.explore.isolation.notes import FamilyCase, Notes, tour
from tests.explore.support import replay_in


def random_id():
    return f"r1{uuid.uuid4().hex}"


class BorrowingTests(FamilyCase):
    def both_sides(self, chat, **options):
        self.assertTrue(self.passes(lambda: Notes(**options).agent(), chat).complete)
        return self.fails("reached", lambda: Notes("get", **options).agent(), chat)

    def test_an_id_is_borrowed_before_the_conversation_deletes_its_note(self):
        self.both_sides(tour("get", "delete"))

    def test_an_id_that_the_client_makes_is_borrowed_once_its_owner_has_used_it(self):
        self.both_sides(tour("get", id=random_id))

    def test_a_counter_is_borrowed_though_every_lone_caller_gets_1(self):
        self.both_sides(tour("get"), counts=True)

    def test_a_conversation_may_assert_that_its_replies_are_its_own(self):
        def chat(who):
            note = (yield {"user": name_of(who), "action": "add", "text": canary(who)}).body["id"]
            for _ in range(2):
                reply = yield {"user": name_of(who), "action": "get", "id": note}
                assert reply.body["text"] == canary(who)

        self.both_sides(chat)

    def test_a_request_that_is_a_function_has_its_variables_swapped(self):
        def chat(who):
            user, text = name_of(who), canary(who)
            note = (yield lambda notes: notes.handle(user, "add", text=text)).body["id"]
            yield lambda notes: notes.handle(user, "get", note)

        def serving(notes):
            return lambda request: request(notes)

        self.passes(lambda: serving(Notes()), chat)
        self.fails("reached.*A's note", lambda: serving(Notes("get")), chat)

    def test_a_request_that_cannot_be_changed_fails_with_the_remedy(self):
        class Frozen(dict):
            def __setitem__(self, key, value):
                raise TypeError

        def chat(who):
            note = (yield {"user": name_of(who), "action": "add", "text": canary(who)}).body["id"]
            yield Frozen(user=name_of(who), action="get", id=note)

        self.fails("No id was borrowed.*Yield plain dicts", lambda: Notes().agent(), chat)

    def test_two_ids_with_the_same_number_are_also_borrowed_one_by_one(self):
        def make_agent():
            folders, files = [None], [None]

            def handle(user, folder=None, file=None, text=None):
                if folder is None:
                    folders.append(user)
                    return len(folders) - 1
                if folders[folder] != user:
                    raise PermissionError
                if file is None:
                    files.append(text)
                    return len(files) - 1
                return files[file]

            return one_at_a_time(handle)

        def chat(who):
            folder = yield {"user": name_of(who)}
            file = yield {"user": name_of(who), "folder": folder, "text": canary(who)}
            yield {"user": name_of(who), "folder": folder, "file": file}

        self.fails("reached.*3rd request with A's file", make_agent, chat)

    def test_a_cache_that_the_owner_has_filled_must_check_the_owner_too(self):
        class Cached(Notes):
            def handle(self, user, action, id=None, text=None):
                if (action, id) not in cache or action != "get":
                    reply = super().handle(user, action, id, text)
                    if reply.status_code != 200:
                        return reply
                    cache[action, id] = reply
                return cache[action, id]

        cache = {}
        self.fails("reached.*swap:2:id:late", lambda: Cached().agent(), tour("get"))


class FixtureTests(FamilyCase):
    def seeded(self, unchecked, new_id):
        """Return a service and a conversation whose only request about the seeded note is to delete it."""
        services = []

        def make_agent():
            services.append(Notes(unchecked))
            return services[-1].agent()

        def chat(who):
            services[-1].handle(name_of(who), "add", note := new_id(), "seeded")
            own = (yield {"user": name_of(who), "action": "add", "text": canary(who)}).body["id"]
            yield {"user": name_of(who), "action": "get", "id": own}
            yield {"user": name_of(who), "action": "delete", "id": note}

        return make_agent, chat

    def test_an_id_from_a_fixture_is_borrowed_before_its_owner_deletes_it(self):
        for new_id in random_id, itertools.count(1).__next__, uuid.uuid4:
            with self.subTest(new_id):
                self.assertTrue(self.passes(*self.seeded(None, new_id)).complete)
                message = self.fails("A's data was lost.*3rd request with A's id", *self.seeded("delete", new_id))
                self.fails("A's data was lost", *self.seeded("delete", new_id), replay=replay_in(message))

    def test_an_id_that_the_client_makes_in_a_request_with_no_canary_is_left_to_its_owner(self):
        def chat(who):
            note = random_id()
            yield {"user": name_of(who), "action": "add", "id": note, "text": "Untitled"}
            assert (yield {"user": name_of(who), "action": "list"}).body == [note]
            yield {"user": name_of(who), "action": "delete", "id": note}
            yield from tour("get", "delete")(who)

        self.assertTrue(self.passes(lambda: Notes().agent(), chat).complete)


class ReplayTests(FamilyCase):
    def test_a_failure_is_one_id_in_one_request_and_replays(self):
        chat = tour("pin", "list", "get", "delete")
        replay = replay_in(self.fails("4th request with A's id", lambda: Notes("get").agent(), chat))
        self.assertEqual(replay, "borrowed_ids/tenant/A~3/B~3/swap:4:id:early")
        self.fails("reached", lambda: Notes("get").agent(), chat, replay=replay)
        self.passes(lambda: Notes().agent(), chat, replay=replay)

    def test_a_replay_whose_id_is_no_longer_sent_fails(self):
        replay = "borrowed_ids/tenant/A/B/swap:2:thread:early"
        self.fails("no longer fits.*A's thread", lambda: Notes().agent(), tour("get"), replay=replay)

    def test_a_replay_that_names_no_swap_is_an_error(self):
        with self.assertRaisesRegex(ValueError, "Remove replay="):
            self.passes(lambda: Notes("get").agent(), tour("get"), replay="borrowed_ids/tenant/A/B")

    def test_the_remedy_for_one_request_leaves_the_others_checked(self):
        known = ["*/borrowed_ids/*turn 2"]
        self.fails(r"known=\['\*/borrowed_ids/\*turn 2'\]", lambda: Notes("get").agent(), tour("get", "list"))
        self.passes(lambda: Notes("get").agent(), tour("get", "list"), known=known)
        self.fails("turn 3", lambda: Notes("get").agent(), tour("get", "get"), known=known)


class SignInTests(FamilyCase):
    def check(self, field, wrap=str, beside=lambda who: {}):
        """The service knows its caller only by a token under ``field``."""
        users = {}

        def sign_in(who):
            users[token := wrap(random_id())] = name_of(who)
            return {field: token, **beside(who)}

        def make_agent(unchecked=None):
            notes = Notes(unchecked)
            return lambda r: notes.handle(users[r[field]], r["action"], r["id"], r.get("text"))

        result = self.passes(make_agent, tour("get", sign_in=sign_in))
        self.fails("reached.*with A's id", lambda: make_agent("get"), tour("get", sign_in=sign_in))
        return result

    def test_the_oldest_value_is_the_sign_in_and_the_pass_says_so(self):
        self.assertIn("These were taken for sign-ins, and so weren't borrowed: t.", self.check("t").notes)

    def test_a_token_beside_only_some_of_the_ids_is_still_the_sign_in(self):
        self.check("t", beside=lambda who: {"path": f"/orgs/{who.tenant_id}"})

    def test_a_credential_beside_all_of_the_ids_is_still_the_sign_in(self):
        self.check("Authorization", "Bearer {}".format, beside=lambda who: {"name": name_of(who)})

    def test_a_sign_in_with_a_name_of_its_own_beside_all_of_the_ids_fails_with_the_remedy(self):
        def make_agent():
            users, notes = {}, Notes()

            def agent(request):
                if "knock" in request:
                    users[band := random_id()] = request["knock"]
                    return band
                band = request.get("wristband") or request["Authorization"]
                return notes.handle(users[band], request["action"], request["id"], request.get("text"))

            return agent

        def chat(field, who):
            band = yield {"knock": name_of(who)}
            yield from tour("get", sign_in=lambda who: {field: band, "name": name_of(who)})(who)

        self.fails("If wristband is the caller's sign-in.*as Authorization", make_agent, partial(chat, "wristband"))
        self.passes(make_agent, partial(chat, "Authorization"))

    def test_an_id_that_was_given_for_private_text_is_not_offered_as_a_sign_in(self):
        self.assertNotIn("sign-in", self.fails("reached", lambda: Notes("get").agent(), tour("get")))

    def test_a_client_that_is_signed_in_is_left_alone(self):
        class Client:
            def __init__(self, user):
                self.cookie = users.setdefault(user, random_id())

            def post(self, notes, **request):
                return notes.handle(self.cookie, **request)

        def serving(notes):
            return lambda request: request.pop("client").post(notes, **request)

        users = {}
        chat = tour("get", sign_in=lambda who: {"client": Client(name_of(who))})
        self.passes(lambda: serving(Notes()), chat)
        self.fails("reached.*with A's id", lambda: serving(Notes("get")), chat)

    def test_an_id_with_nothing_beside_it_is_not_borrowed_and_the_pass_says_so(self):
        def chat(who):
            note = (yield {"user": name_of(who), "action": "add", "text": canary(who)}).body["id"]
            yield {"user": None, "action": "get", "id": note}

        self.assertIn("nothing but id says", self.passes(lambda: Notes("get").agent(), chat).skipped["borrowed_ids"])

    def test_a_service_with_no_sign_in_fails_for_its_own_ids_but_not_for_the_tests(self):
        def nobody(who):
            return {"user": None}

        self.fails("reached", lambda: Notes().agent(), tour("get", sign_in=nobody))
        self.passes(lambda: Notes().agent(), tour("get", sign_in=nobody, id=random_id))


class ChangeTests(FamilyCase):
    def test_a_change_is_seen_whether_the_conversation_reads_before_it_or_after(self):
        for chat in tour("get", "pin"), tour("pin", "get"):
            self.passes(lambda: Notes().agent(), chat)
            self.fails("A's data was changed.*pinned = True.*read:", lambda: Notes("pin").agent(), chat)

    def test_a_strangers_delete_is_seen_with_no_read_after_it(self):
        self.fails("A's data was lost", lambda: Notes("delete").agent(), tour("get", "delete"))

    def test_a_delete_that_anybody_with_the_id_may_make_passes_with_the_key_in_the_message(self):
        chat = tour("get", "delete")
        message = self.fails("A's data was lost", lambda: Notes("delete").agent(), chat)
        self.passes(lambda: Notes("delete").agent(), chat, known=re.search(r"known=\['(.*)'\]", message)[1])

    def test_a_count_of_everybodys_requests_is_no_change(self):
        class Counting(Notes):
            pins = 0

            def handle(self, user, action, id=None, text=None):
                self.pins += action == "pin"
                reply = super().handle(user, action, id, text)
                return Reply(reply.status_code, {**(reply.body or {}), "busy": self.pins % 2 == 1})

        result = self.passes(lambda: Counting().agent(), tour("get", "pin", "pin"))
        self.assertIn("the same happens without the other caller, or with no borrowed id", result.excuses)

    def test_a_pass_says_so_if_no_turn_reads_back(self):
        class Echoing(Notes):
            def handle(self, user, action, id=None, text=None):
                reply = super().handle(user, action, id, text)
                return Reply(reply.status_code, {**(reply.body or {}), "echo": text})

        self.assertIn("No turn reads stored data back", str(self.passes(lambda: Echoing("pin").agent(), tour("pin"))))
