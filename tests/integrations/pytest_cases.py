"""Tests for pytest to run. Those named for a failure must fail."""

import pytest
from test_pytest_example import harbor, look_up  # noqa: F401

from harbortest import HarborTestCase


class Cases(HarborTestCase):
    def test_passes(self):
        self.watch(look_up)
        self.simulateFailure("look_up")
        self.assertSequence(self.runOnce(look_up, "tea", check=False), ["tool.failed"])

    def test_fails_on_order(self):
        self.assertSequence(self.runOnce(look_up, "tea"), ["never.sent"])


@pytest.mark.usefixtures("harbor")
class TestFixture:
    @pytest.fixture(autouse=True)
    def keep(self, request):
        self.harness = request.getfixturevalue("harbor")

    def test_is_skipped_by_the_agent(self):
        self.harness.run_once(lambda _: pytest.skip("not today"), check=False)

    def test_fails_on_a_leak(self):
        history = []
        self.harness.assert_isolated(lambda: lambda text: history.append(text) or history)

    def test_fails_at_teardown_on_an_unused_fault(self):
        self.harness.watch(look_up)
        self.harness.simulate_failure("look_up")
        self.harness.run_once(str, "tea")
