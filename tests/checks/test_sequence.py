import asyncio
import itertools
import unittest
from unittest.mock import ANY

from hypothesis import given, settings
from hypothesis import strategies as st

from harbortest import EventBus, any_order, assert_event_count, assert_sequence, called, match
from tests.support import ANN, failure_of, run_case


def log_of(*rows):
    bus = EventBus()
    return [bus.publish(kind, payload, identity=ANN) for kind, payload in rows]


LOG = log_of(("tool.invoked", {"tool": "refund", "call_id": 1, "args": {"order": 17}}), ("paid", {"to": {"a": 1}}))
FIELDS = st.dictionaries(st.sampled_from("xy"), st.integers(0, 1))


class SequenceTests(unittest.TestCase):
    @settings(derandomize=True, database=None, deadline=None, max_examples=200)
    @given(st.lists(FIELDS, max_size=6), st.lists(st.lists(FIELDS, max_size=3), max_size=2))
    def test_it_agrees_with_trying_every_order(self, payloads, groups):
        def fits(order):
            rest = iter(payloads)
            return all(any(want.items() <= found.items() for found in rest) for want in itertools.chain(*order))

        log = log_of(*(("a", payload) for payload in payloads))
        want = [any_order(*(match("a", **fields) for fields in group)) for group in groups]
        if any(map(fits, itertools.product(*map(itertools.permutations, groups)))):
            assert_sequence(log, want)
        else:
            self.assertRaises(AssertionError, assert_sequence, log, want)

    def test_any_needs_the_field_to_be_there(self):
        assert_sequence(LOG, [called("refund", order=ANY), match("paid", to={"a": ANY})])
        for entry in (called("refund", typo=ANY), match("paid", to={"b": ANY})):
            self.assertRaises(AssertionError, assert_sequence, LOG, [entry])

    def test_a_failure_names_the_entry_and_the_closest_event(self):
        for want, words in [
            ([called("refund", order=18)], "entry 1 of 1, called('refund', order=18), is missing"),
            ([called("refund", order=18)], "#1 tool.invoked refund(order=17) (it differs in order)"),
            (["paid", called("refund")], "it came too early"),
            (["paid", "paid"], "already matched by another entry"),
            ([called("refnd")], "nothing called 'refnd'. Did you mean 'refund'?"),
        ]:
            self.assertIn(words, failure_of(assert_sequence, LOG, want))

    def test_bad_input_is_refused(self):
        for log, want in [(LOG, "paid"), (LOG, {"paid"}), (LOG, [3]), (["paid"], LOG), (None, [])]:
            self.assertRaises(TypeError, assert_sequence, log, want)

    def test_counts_are_exact(self):
        assert_event_count(LOG, "paid", 1)
        self.assertIn("expected 2 events matching 'paid', found 1", failure_of(assert_event_count, LOG, "paid", 2))

    def test_a_count_is_a_whole_number(self):
        self.assertRaisesRegex(TypeError, "whole number", assert_event_count, LOG, "paid", "1")
        self.assertRaisesRegex(ValueError, "at least 0", assert_event_count, LOG, "paid", -1)

    def test_a_missing_await_is_named(self):
        self.assertRaisesRegex(TypeError, "an await is missing", assert_sequence, asyncio.sleep(0), [])

    def test_an_entry_prints_as_it_was_written(self):
        entry = any_order("paid", called("login", password="x"))
        self.assertEqual(repr(entry), "any_order('paid', called('login', password='***'))")

    def test_a_typo_cannot_pass_as_zero(self):
        for pattern in ("tool.faild", "refund", match("tool.invoked", order=17)):
            self.assertRaises(ValueError, assert_event_count, LOG, pattern, 0)

    def test_a_failure_points_at_the_users_line(self):
        class Inner(unittest.TestCase):
            def test(self):
                assert_sequence(LOG, ["absent"])

        self.assertNotIn("asserting.py", run_case(Inner).failures[0][1])
