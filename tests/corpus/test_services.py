"""Each service gets the right verdict under the defaults, and each failure replays."""

from tests.corpus.services import BUGGY, CORRECT
from tests.corpus.support import for_each
from tests.explore.support import IsolationCase, replay_in
from tests.support import failure_of


@for_each(BUGGY)
class BuggyServiceFailsTests(IsolationCase):
    def check(self, build):
        message = failure_of(self.assertIsolated, *build(False), scope="user")
        self.assertRegex(message, f"(?s){BUGGY[build]}")
        again = failure_of(self.assertIsolated, *build(False), scope="user", replay=replay_in(message))
        self.assertRegex(again, f"(?s){BUGGY[build]}")
        self.assertIsolated(*build(True), scope="user", replay=replay_in(message))


@for_each(BUGGY)
class RepairedServicePassesTests(IsolationCase):
    def check(self, build):
        result = self.assertIsolated(*build(True), scope="user")
        self.assertTrue(result.complete, result)


@for_each(CORRECT)
class CorrectServicePassesTests(IsolationCase):
    def check(self, build):
        result = self.assertIsolated(*build(), scope="user")
        self.assertIn("borrowed_ids", result.by_family)
