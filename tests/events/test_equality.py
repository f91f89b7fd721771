"""called() compares an argument as == would have at the time of the call."""

import unittest
from collections import OrderedDict, deque, namedtuple
from dataclasses import dataclass, field
from unittest import mock

from harbortest import Harness, called, match
from tests.support import failure_of

Point = namedtuple("Point", "x y")


@dataclass(frozen=True)
class Refund:
    order: int
    note: str = field(default="", compare=False)


@dataclass(frozen=True)
class Charge:
    order: int
    note: str = ""


class Plain:
    def __init__(self, value):
        self.value = value


class Slotted:
    __slots__ = ()


class ShopClient(Plain):
    def close(self): ...


class Email:
    def __init__(self, text):
        self._text = text

    def __eq__(self, other):
        return isinstance(other, Email) and self._text.lower() == other._text.lower()


class Containing(str):
    def __eq__(self, other):
        return isinstance(other, str) and str(self) in other


def act(what): ...


class EqualityTests(unittest.TestCase):
    def setUp(self):
        self.harness = self.enterContext(Harness())
        self.harness.watch(act)

    def test_every_pair_of_values_matches_just_if_it_is_equal(self):
        values = [
            *(Refund(17), Refund(17, "late"), Refund(18), Charge(17), {"order": 17, "note": ""}),
            *([Refund(17)], [Charge(17)], {Refund(1), Refund(2)}, {Refund(2), Refund(1)}, {Charge(1), Charge(2)}),
            *(Point(1, 2), (1, 2), [1, 2], deque([1, 2]), deque([1, 2]), {"x": 1, "y": 2}, OrderedDict(x=1, y=2)),
            *(Plain(1), Plain(1), Slotted(), Slotted(), ShopClient(1), ShopClient(1), "<ShopClient>"),
            *(Email("A@b"), Email("a@B"), Email("c@d"), ValueError("a"), ValueError("a"), len, max),
        ]
        for passed in values:
            log = self.harness.run_once(act, passed).log
            for wanted in values:
                with self.subTest(passed=passed, wanted=wanted):
                    self.assertEqual(bool(log.select(called("act", what=wanted))), wanted == passed)
            self.assertTrue(log.select(called("act", what=mock.ANY)))

    def test_a_matcher_may_be_a_subclass_of_str(self):
        log = self.harness.run_once(act, "green tea").log
        self.assertEqual([len(log.select(called("act", what=Containing(word)))) for word in ("tea", "milk")], [1, 0])

    def test_a_later_change_does_not_alter_the_match(self):
        email = Email("a@b")
        log = self.harness.run_once(act, email).log
        email._text = "c@d"
        self.assertEqual([len(log.select(called("act", what=each))) for each in (Email("A@B"), email)], [1, 0])

    def test_match_also_takes_the_plain_data_that_the_payload_shows(self):
        log = self.harness.run_once(lambda _: Refund(17)).log
        wanted = ({"order": 17, "note": ""}, Refund(17), Charge(17))
        self.assertEqual([len(log.select(match("run.completed", output=each))) for each in wanted], [1, 1, 0])

    def test_a_failure_says_why_two_values_that_look_alike_differ(self):
        for passed, wanted, why in [
            (Charge(17), Refund(17), "what: a Charge, not a Refund"),
            (Plain(1), Plain(1), "another Plain, a class with no __eq__"),
        ]:
            result = self.harness.run_once(act, passed)
            self.assertIn(why, failure_of(self.harness.assert_sequence, result, [called("act", what=wanted)]))

    def test_a_run_of_a_test_refuses_a_redactor_of_its_own(self):
        self.assertRaisesRegex(TypeError, "redactor", self.harness.run_once, act, redactor=dict)
