"""A check's first run gets more time while it shows progress, and one that shows none is a hang."""

import logging
import select

from tests.explore.support import IsolationCase

OPTIONS = {"families": "in_turn", "max_scenarios": 1, "timeout": 1}


def warming_up(after_each_step):
    is_warm = False

    def agent(text):
        nonlocal is_warm
        if not is_warm:
            is_warm = True
            for _ in range(15):
                select.select([], [], [], 0.1)  # Real time.
                after_each_step()
        return text

    return lambda: agent


class ColdRunTests(IsolationCase):
    def test_a_first_run_that_logs_its_progress_is_no_hang(self):
        make_agent = warming_up(lambda: logging.getLogger("shop").info("loading"))
        self.assertEqual(self.assertIsolated(make_agent, **OPTIONS).scenarios, 1)

    def test_a_first_run_that_stays_silent_ends_at_its_timeout(self):
        self.assertFails("hung.*raise timeout=", warming_up(lambda: None), **OPTIONS)
