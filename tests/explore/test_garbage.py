import gc

from tests.explore.test_isolation import IsolationCase, harmless


class CollectorTests(IsolationCase):
    def thresholds_in_a_check_that_begins_with(self, first):
        usual, seen = gc.get_threshold(), set()
        self.addCleanup(gc.set_threshold, *usual)
        gc.set_threshold(first)

        def make_agent():
            seen.add(gc.get_threshold()[0])
            return harmless()

        self.assertIsolated(make_agent, families=["in_turn"])
        self.assertEqual(gc.get_threshold(), (first, *usual[1:]))
        return seen

    def test_it_runs_less_often_during_a_check_and_as_before_afterwards(self):
        self.assertGreater(max(self.thresholds_in_a_check_that_begins_with(700)), 700)

    def test_it_stays_off_if_the_test_has_turned_it_off(self):
        self.assertEqual(self.thresholds_in_a_check_that_begins_with(0), {0})
