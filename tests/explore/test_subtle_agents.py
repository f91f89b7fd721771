from tests.explore import backends
from tests.explore.correct_agents import AGENTS
from tests.explore.subtle_agents import MECHANISMS
from tests.explore.test_isolation import IsolationCase, replay_in
from tests.support import failure_of


class VerdictTests(IsolationCase):
    def setUp(self):
        super().setUp()
        for tool in backends.TOOLS:
            self.catalog.register(tool)

    def test_each_bug_is_found_by_its_family_and_again_by_its_replay(self):
        for family, build in MECHANISMS:
            with self.subTest(build.__name__):
                message = failure_of(self.explore, build, False, families=[family])
                self.assertIn("<-- leak", message)
                self.assertIn("<-- leak", failure_of(self.explore, build, False, replay=replay_in(message)))

    def test_each_repair_passes_under_the_defaults(self):
        for family, build in MECHANISMS:
            with self.subTest(build.__name__):
                self.assertIn(family, self.explore(build, True).by_family)

    def test_each_correct_agent_passes_under_the_defaults(self):
        for build in AGENTS:
            with self.subTest(build.__name__):
                self.assertIn("after_fault", self.explore(build).by_family)
