"""A sweep finds a retry that repeats an effect or hides a failure."""

import contextlib
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harbortest import (
    call_tool,
)
from tests.explore.support import replay_in
from tests.explore.sweep.support import SweepCase, retry
from tests.support import failure_of


class RetryTests(SweepCase):
    def test_a_retry_that_refunds_twice_is_found_and_its_replay_finds_it_again(self):
        scenario = self.refunding(itertools.count())
        message = failure_of(self.assertSurvivesFaults, scenario)
        self.assertIn("the scenario failed when the 1st call of refund timed out after taking effect", message)
        self.assertIn("self.assertLessEqual(len(self.refunds), 1)\nAssertionError: 2 not less than", message)
        self.assertIn("tool.failed refund (injected)", message)
        self.assertEqual(replay_in(message), "refund#1:timeout:lost")
        again = failure_of(self.assertSurvivesFaults, scenario, replay=replay_in(message))
        self.assertEqual(again.splitlines()[0], message.splitlines()[0])

    def test_an_agent_with_an_idempotency_key_survives_every_fault(self):
        result = self.assertSurvivesFaults(self.refunding(itertools.repeat("key")), depth=2)
        self.assertEqual(result.by_family, {"no_fault": 1, "one_fault": 11, "outage": 6, "several_faults": 110})
        self.assertTrue(result.complete)

    def test_an_outage_finds_retries_that_run_out_and_report_success(self):
        def agent(_):
            retry(range(3), call_tool, "refund", "key")
            return "refunded"

        message = failure_of(self.assertSurvivesFaults, self.scenario_of(agent, lambda result: self.refunds))
        self.assertIn("1st call of refund lost its connection, and so did each later call", message)

    def test_a_stream_is_broken_part_way(self):
        self.catalog.register(lambda: iter("abc"), name="letters")

        def agent(_):
            sent = []
            retry(range(2), lambda: sent.extend(call_tool("letters")))
            return "".join(sent)

        scenario = self.scenario_of(agent, lambda result: result.output == "abc")
        self.assertIn("part-way through its stream", failure_of(self.assertSurvivesFaults, scenario))

    def test_a_retry_in_the_background_has_ended_before_the_scenario_asserts(self):
        def in_background(keys):
            def refund():
                time.sleep(1)
                for _ in range(2):
                    with contextlib.suppress(Exception):
                        return call_tool("refund", next(keys))
                return None

            return self.scenario_of(lambda _: threading.Thread(target=refund).start())

        self.assertIn("after taking effect", failure_of(self.assertSurvivesFaults, in_background(itertools.count())))
        self.assertTrue(self.assertSurvivesFaults(in_background(itertools.repeat("key"))).complete)

    def test_a_slow_call_lands_after_the_agent_has_given_up_on_it(self):
        def with_deadline(is_idempotent):
            def agent(_):
                pool = ThreadPoolExecutor(2)
                for attempt in range(2):
                    with contextlib.suppress(TimeoutError):
                        return pool.submit(call_tool, "refund", "key" if is_idempotent else attempt).result(5)
                return None

            return self.scenario_of(agent)

        self.assertIn("refund was slow", failure_of(self.assertSurvivesFaults, with_deadline(False), errors="slow"))
        self.assertSurvivesFaults(with_deadline(True), errors="slow")
