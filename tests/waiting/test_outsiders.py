"""Threads from before a run, such as a database driver's, which may answer it at any moment."""

import threading
import unittest
from unittest import mock

from harbortest._waiting import outsiders
from harbortest._waiting.clock import Clock
from harbortest._waiting.threads import Wait


class LateAnswerTests(unittest.TestCase):
    def test_an_outsider_that_answers_and_goes_idle_after_a_stall_still_counts(self):
        clock, answered = Clock(list), threading.Event()
        clock.threads.states[-1] = Wait(answered.is_set)
        # The moment between the stall and the look at outsiders is too short to hit with real threads.
        with mock.patch.object(outsiders, "may_any_answer", return_value=False):
            self.assertFalse(clock.may_outsider_answer())
            answered.set()
            self.assertTrue(clock.may_outsider_answer())
