"""A tear-down that fails after a fault is a failure, unless it only passes that fault on."""

import contextlib

from harbortest import call_tool
from tests.explore.support import IsolationCase, replay_in
from tests.support import failure_of


def pooled(is_buggy):
    """Return a ``make_agent`` whose tear-down asserts that each connection came back."""

    def make_agent():
        taken = []

        def agent(text):
            taken.append("connection")
            try:
                reply = call_tool("echo", text)
            except Exception:
                if not is_buggy:
                    taken.pop()
                raise
            taken.pop()
            return reply

        yield agent
        assert not taken, "a connection was never given back"

    return make_agent


class TearDownTests(IsolationCase):
    def isolate(self, make_agent, **options):
        return self.assertIsolated(make_agent, scope="tenant", families="after_fault", **options)

    def test_an_assertion_after_a_fault_fails_and_replays(self):
        message = failure_of(self.isolate, pooled(is_buggy=True))
        self.assertRegex(message, "(?s)^a tear-down failed.*never given back")
        self.assertIn("never given back", failure_of(self.isolate, pooled(is_buggy=True), replay=replay_in(message)))

    def test_the_repair_passes(self):
        self.assertTrue(self.isolate(pooled(is_buggy=False)).complete)

    def test_so_it_is_with_a_context_manager_in_around(self):
        results = []

        @contextlib.contextmanager
        def all_worked():
            results.clear()
            yield
            assert all(result.error is None for result in results), "a run failed"

        def scenario():
            results.append(self.runOnce(lambda text: call_tool("echo", text), check=False))

        message = failure_of(self.assertSurvivesFaults, scenario, around=all_worked)
        self.assertRegex(message, "(?s)a tear-down failed when the 1st call of echo.*a run failed.*replay=")

    def test_one_that_raises_the_injected_error_again_is_excused(self):
        def make_agent():
            errors = []

            def agent(text):
                try:
                    return call_tool("echo", text)
                except Exception as error:
                    errors.append(error)
                    raise

            yield agent
            if errors:
                raise RuntimeError("the worker ended badly") from errors[0]

        self.assertIn("a tear-down only raised the injected error again", self.isolate(make_agent).excuses)
