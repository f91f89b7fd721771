"""The parts that find ids in a request, and tell what changed in a reply."""

import dataclasses
import http.cookiejar
import unittest
import uuid

from harbortest import canary
from harbortest._explore.replies.facts import Fact, SteadyFacts, facts_of
from harbortest._explore.replies.handles import each_then_all, find_handles, swapped
from harbortest._explore.replies.wording import UsualAnswers, words_of

ANN = canary(("acme", "ann", "chat"))
BOB = canary(("acme", "bob", "chat"))


@dataclasses.dataclass(frozen=True, slots=True)
class Ask:
    thread: uuid.UUID
    data: bytes


def jar_with(value):
    jar = http.cookiejar.CookieJar()
    flags = (None, False, "shop.invalid", True, False, "/", True, False, None, True, None, None, {})
    jar.set_cookie(http.cookiejar.Cookie(0, "thread", value, *flags))
    return jar


class HandleTests(unittest.TestCase):
    def test_an_id_is_swapped_only_where_it_differs(self):
        own = {"url": "/v1/notes/1/lines/31", "json": {"note": 1, "page": 1, "text": BOB}}
        other = {"url": "/v1/notes/2/lines/30", "json": {"note": 2, "page": 1, "text": ANN}}
        note, line = find_handles(own, other)
        expected = {"url": "/v1/notes/2/lines/31", "json": {"note": 2, "page": 1, "text": BOB}}
        self.assertEqual(swapped(own, [note]), expected)
        self.assertEqual(swapped(own, [note, line])["url"], other["url"])
        self.assertEqual(own["url"], "/v1/notes/1/lines/31")
        self.assertEqual(each_then_all([note, line]), [(note,), (line,), (note, line)])

    def test_ids_are_found_in_objects_bytes_and_cookie_jars(self):
        own = (Ask(uuid.UUID(int=1), b"file=a1"), jar_with("t1"))
        other = (Ask(uuid.UUID(int=2), b"file=b2"), jar_with("t2"))
        ask, jar = swapped(own, find_handles(own, other))
        self.assertEqual(ask, other[0])
        self.assertEqual([cookie.value for cookie in jar], ["t2"])
        self.assertEqual([cookie.value for cookie in own[1]], ["t1"])

    def test_a_request_that_holds_itself_is_read_once(self):
        own, other = {"id": 1}, {"id": 2}
        own["self"], other["self"] = own, other
        self.assertEqual(len(find_handles(own, other)), 1)


class FactTests(unittest.TestCase):
    def test_only_a_steady_field_can_change(self):
        def note(views, chat, time):
            return facts_of({"views": views, "chat": chat, "seenAt": time})

        steady = SteadyFacts(note(1, "open", 5), note(2, "open", 5))
        self.assertFalse(steady.change_in(note(3, "open", 6)))
        self.assertEqual(steady.change_in(note(3, "closed", 6)).lost, [Fact(("chat",), "open")])

    def test_a_time_that_was_empty_and_is_set_is_a_change(self):
        before = facts_of({"deleted_at": None})
        self.assertTrue(SteadyFacts(before, before).change_in(facts_of({"deleted_at": 17})))

    def test_order_and_headers_are_no_facts_and_json_text_is(self):
        one = {"status": 200, "headers": {"etag": "a"}, "body": '[{"n": 1}, {"n": 2}]'}
        other = {"status": 200, "headers": {"etag": "b"}, "body": [{"n": 2}, {"n": 1}]}
        self.assertEqual(facts_of(one), facts_of(other))

    def test_facts_can_be_kept_to_the_records_that_are_the_callers(self):
        reply = {"total": 9, "items": [{"title": ANN, "tags": ["red"]}, {"title": BOB, "tags": ["blue"]}]}
        facts = facts_of(reply, lambda value: value == ANN)
        self.assertEqual(set(facts), {Fact(("items", "title"), ANN), Fact(("items", "tags"), "red")})


class WordingTests(unittest.TestCase):
    def test_an_answer_is_usual_whatever_its_ids(self):
        usual = UsualAnswers([words_of(f"Refund r81723 sent for {ANN} in 0.25 s")])
        self.assertTrue(usual.has(words_of(f"Refund r90455 sent for {BOB} in 11.5 s")))
        failed = words_of(f"Refund E4001 refused for {BOB} in 0.5 s")
        self.assertEqual([word.value for word in usual.new_in(failed)], ["#####", "refused"])
        self.assertEqual([word.value for word in usual.missing_from(failed)], ["######", "sent"])
