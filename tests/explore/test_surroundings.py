"""How an exploration gets on with the terminal and with other tracers."""

import contextlib
import io
import sys
import threading
from unittest import mock

import coverage

from harbortest import HarborTestCase, Harness
from tests.explore import leaky_agents
from tests.support import failure_of


class Terminal(io.StringIO):
    def isatty(self):
        return True


class ProgressTests(HarborTestCase):
    def output_on(self, stream):
        with contextlib.redirect_stderr(stream):
            self.assertIsolated(lambda: str, families=["in_turn"])
        return stream.getvalue()

    @mock.patch("harbortest._explore.progress._QUIET_SECONDS", 0)
    def test_a_long_exploration_draws_one_line_on_a_terminal_and_erases_it(self):
        output = self.output_on(Terminal())
        self.assertTrue(output.startswith("\nharbortest: scenario 1 (in_turn)"), output)
        self.assertEqual((output.count("\n"), output[-4:]), (1, "\r\x1b[K"))

    @mock.patch("harbortest._explore.progress._QUIET_SECONDS", 0)
    def test_nothing_is_written_elsewhere(self):
        self.assertEqual(self.output_on(io.StringIO()), "")

    @mock.patch("harbortest._explore.progress._QUIET_SECONDS", 3600)
    def test_a_short_exploration_draws_nothing(self):
        self.assertEqual(self.output_on(Terminal()), "")


class TracerTests(HarborTestCase):
    def find_the_race(self, harness):
        def make_agent():
            return leaky_agents.ids_from_a_read_then_write_counter(False)

        self.assertIn("between_lines", failure_of(harness.assert_isolated, make_agent, families=["between_lines"]))

    def test_coverage_sees_the_lines_that_the_scheduler_stops_at(self):
        def measure(action):
            meter = coverage.Coverage(data_file=None, config_file=False, include=leaky_agents.__file__)
            with meter.collect(), Harness() as harness:
                action(harness)
            return meter.get_data().lines(leaky_agents.__file__)

        in_turn = measure(
            lambda harness: harness.run_once(lambda _: leaky_agents.ids_from_a_read_then_write_counter(False)(""))
        )
        self.assertGreater(len(in_turn), 5)
        self.assertLessEqual(set(in_turn), set(measure(self.find_the_race)))

    def test_another_tracer_goes_on_getting_events(self):
        events = set()

        def tracer(frame, event, arg):
            if frame.f_code.co_name == "agent":
                events.add(event)
            return tracer

        self.addCleanup(threading.settrace, threading.gettrace())
        threading.settrace(tracer)
        before = sys.gettrace()
        with Harness() as harness:
            self.find_the_race(harness)
        self.assertEqual((events, sys.gettrace()), ({"call", "line", "return"}, before))
