"""Which code has stops between its lines, and how those get on with other tracers."""

import importlib
import pathlib
import sys
import tempfile
import threading

import coverage

from harbortest import HarborTestCase, Harness
from tests.corpus.agents import races
from tests.support import failure_of


class InstalledCodeTests(HarborTestCase):
    def setUp(self):
        super().setUp()
        folder = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()), "site-packages", "vendor_desk")
        folder.mkdir(parents=True)
        (folder / "__init__.py").write_text(
            "class Desk:\n def run(self, text):\n  self.text = text\n  return self.text"
        )
        sys.path.append(str(folder.parent))
        self.addCleanup(sys.path.remove, str(folder.parent))
        self.addCleanup(sys.modules.pop, "vendor_desk")
        self.library = importlib.import_module("vendor_desk")

    def test_the_agents_own_package_has_stops_wherever_it_is(self):
        self.assertIn("between_lines", failure_of(self.assertIsolated, self.library.Desk))

    def test_another_package_has_stops_only_if_it_is_named(self):
        def make_agent():
            desk = self.library.Desk()
            return lambda text: desk.run(text)

        self.assertIsolated(make_agent, scope="tenant")
        for packages in [self.library], "vendor_desk":
            self.assertIn("before __init__.py:4", failure_of(self.assertIsolated, make_agent, packages=packages))


class TracerTests(HarborTestCase):
    def find_the_race(self, harness):
        def make_agent():
            return races.ids_from_a_read_then_write_counter(False)

        self.assertIn("between_lines", failure_of(harness.assert_isolated, make_agent, families=["between_lines"]))

    def test_coverage_sees_the_lines_that_the_scheduler_stops_at(self):
        def measure(action):
            meter = coverage.Coverage(data_file=None, config_file=False, include=races.__file__)
            with meter.collect(), Harness() as harness:
                action(harness)
            return meter.get_data().lines(races.__file__)

        in_turn = measure(
            lambda harness: harness.run_once(lambda _: races.ids_from_a_read_then_write_counter(False)(""))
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
