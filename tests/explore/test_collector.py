"""A check leaves the garbage collector as the test had set it."""

import gc

from tests.explore.support import IsolationCase, harmless


class CollectorTests(IsolationCase):
    def setUp(self):
        super().setUp()
        self.addCleanup(gc.set_threshold, *gc.get_threshold())

    def test_its_thresholds_are_as_before_once_the_check_has_ended(self):
        before = gc.get_threshold()
        self.assertIsolated(harmless, families="in_turn")
        self.assertEqual(gc.get_threshold(), before)

    def test_it_stays_off_if_the_test_has_turned_it_off(self):
        gc.set_threshold(0)
        before = gc.get_threshold()
        seen = set()

        def make_agent():
            seen.add(gc.get_threshold()[0])
            return harmless()

        self.assertIsolated(make_agent, families="in_turn")
        self.assertEqual(seen, {0})
        self.assertEqual(gc.get_threshold(), before)
