"""An agent that sends everyone's messages with each request, and its correct twin."""

from harbortest import HarborTestCase, called
from tests.http.clients import outcome_of


class SeenCase(HarborTestCase):
    """Its checks take ``send(text)``, which makes one request to the route ``pay`` and returns the reply's status."""

    def assertSeen(self, harness, send):
        """Check that a request is one call with its body, and that a fault takes the place of its reply."""
        result = harness.run_once(send, "green tea")
        self.assertEqual(result.output, 200)
        harness.assert_event_count(result, called("pay"), 1)
        self.assertIn("green tea", str(result.log.select("tool.invoked")[0].payload["args"]["body"]))
        self.assertEqual(outcome_of(result)["result"]["status"], 200)
        harness.simulate_failure("pay", "permanent")
        self.assertEqual(harness.run_once(send, "green tea").output, 400)

    def assertLeakIsFound(self, harness, send, families=("in_turn",)):
        def make_agent(keeps_history):
            history = []

            def agent(text):
                history.append(text)
                send(" ".join(history) if keeps_history else text)
                return text

            return agent

        with self.assertRaisesRegex(AssertionError, "reached"):
            harness.assert_isolated(lambda: make_agent(True), families=["in_turn"])
        harness.assert_isolated(lambda: make_agent(False), families=families)
