"""Each buggy agent fails, with a report that leads back to its bug."""

from tests.corpus.agents import BUGS, crowds, wrong_recipient
from tests.corpus.support import for_each
from tests.explore.support import IsolationCase, replay_in
from tests.support import failure_of

NEED_A_CROWD = [
    crowds.evicted_caller_still_points_at_a_reused_slot,
    crowds.evicted_session_recycled_without_a_reset,
    crowds.evicted_session_spilled_under_the_newcomers_name,
]
NEED_MORE_THAN_TURNS = [build for build, family in BUGS.items() if family != "in_turn"]
# Its late task overlaps with the next caller's run, with no pause.
NEED_MORE_THAN_TURNS.remove(wrong_recipient.follow_up_sent_to_the_latest_chat)


@for_each(BUGS)
class FoundByItsFamilyAndAgainByItsReplayTests(IsolationCase):
    def check(self, build):
        message = failure_of(self.explore, build, False, families=BUGS[build])
        self.assertRegex(message, r"(?s)^(shared code mixed )?data of .*<-- leak")
        again = failure_of(self.explore, build, False, replay=replay_in(message))
        self.assertIn("<-- leak", again)
        self.assertEqual(replay_in(again), replay_in(message))


@for_each(BUGS)
class FoundUnderTheDefaultsAndShrunkTests(IsolationCase):
    def check(self, build):
        message = failure_of(self.explore, build, False)
        self.assertIn("<-- leak", message)
        steps = replay_in(message).split("/")[2:]
        self.assertLessEqual(sum("@" in step for step in steps), 2)
        if build not in NEED_A_CROWD:
            self.assertEqual(len({step[0] for step in steps}), 2)


@for_each(NEED_MORE_THAN_TURNS)
class MissedByCallersInTurnTests(IsolationCase):
    """This shows that the agent does need the family that it is listed under."""

    def check(self, build):
        self.assertEqual(list(self.explore(build, False, families="in_turn").by_family), ["in_turn"])
