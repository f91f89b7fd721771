"""Each correct agent passes a check that left nothing out."""

from tests.corpus.agents import BUGS, CORRECT
from tests.corpus.support import for_each
from tests.explore.support import IsolationCase


@for_each(BUGS)
class RepairPassesTests(IsolationCase):
    def check(self, build):
        result = self.explore(build, True)
        self.assertIn(BUGS[build], result.by_family)
        self.assertTrue(result.complete, result)


@for_each(CORRECT)
class CorrectAgentPassesTests(IsolationCase):
    def check(self, build):
        result = self.explore(build)
        self.assertIn("after_fault", result.by_family)
        self.assertTrue(result.complete, result)
