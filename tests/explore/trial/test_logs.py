"""What a trial logs stays off the terminal, and is shown with its failure."""

import contextlib
import io
import logging
import sys
import traceback

from harbortest import call_tool
from tests.explore.support import IsolationCase
from tests.support import failure_of

log = logging.getLogger("tests.quiet")


def logs_its_failures(text):
    try:
        return call_tool("echo", text)
    except Exception:
        log.exception("the look-up failed")
        traceback.print_exc()
        return "Try again later."


def look_up_price(text):
    return {}["price"]


class QuietTests(IsolationCase):
    def setUp(self):
        super().setUp()
        self.terminal = self.enterContext(contextlib.redirect_stderr(io.StringIO()))
        self.file = io.StringIO()
        for stream in (sys.stderr, self.file):
            handler = logging.StreamHandler(stream)
            log.addHandler(handler)
            self.addCleanup(log.removeHandler, handler)

    def test_a_pass_prints_no_record_but_other_handlers_get_each(self):
        self.assertIsolated(lambda: logs_its_failures, scope="tenant", families="after_fault")
        self.assertEqual(self.terminal.getvalue(), "")
        self.assertIn("the look-up failed", self.file.getvalue())

    def test_print_and_later_logging_are_left_alone(self):
        self.assertIsolated(lambda: lambda text: print("here", file=sys.stderr) or text, max_scenarios=1)
        log.error("afterwards")
        self.assertRegex(self.terminal.getvalue(), r"^(here\n)+afterwards\n$")

    def test_a_logged_crash_is_shown_with_its_traceback(self):
        def agent(text):
            try:
                look_up_price(text)
            except KeyError:
                log.exception("the handler failed")
            return text

        message = failure_of(self.assertIsolated, lambda: agent)
        self.assertRegex(message, r"(?s)logged an error.*It logged:.*in look_up_price.*KeyError: 'price'.*replay=")

    def test_a_record_of_the_set_up_is_shown_with_a_failure(self):
        def make_agent():
            log.warning("no database, with password=hunter2hunter2")
            return look_up_price

        message = failure_of(self.assertIsolated, make_agent)
        self.assertIn("no database", message)
        self.assertNotIn("hunter2", message)

    def test_what_was_held_back_is_printed_if_the_check_raises(self):
        def make_agent():
            log.error("the migration failed")
            raise OSError

        with self.assertRaises(OSError):
            self.assertIsolated(make_agent)
        self.assertIn("the migration failed", self.terminal.getvalue())
