"""A check that takes a while shows how far it has got."""

import contextlib
import io
import select

from harbortest import HarborTestCase
from tests.corpus.parts import me

A_WHILE = 2.1
"""Real seconds. A terminal shows progress after two."""


class Terminal(io.StringIO):
    def isatty(self):
        return True


class ProgressTests(HarborTestCase):
    def output_on(self, stream, seconds):
        """Return what a check writes to ``stream`` if its first scenario with two callers takes ``seconds``."""
        delays = [seconds]

        def make_agent():
            callers = set()

            def agent(text):
                callers.add(me())
                if len(callers) > 1 and delays:
                    select.select([], [], [], delays.pop())
                return text

            return agent

        with contextlib.redirect_stderr(stream):
            self.assertIsolated(make_agent, scope="tenant", families="in_turn", virtual_time=False)
        return stream.getvalue()

    def test_a_long_check_draws_one_line_on_a_terminal_and_erases_it(self):
        output = self.output_on(Terminal(), A_WHILE)
        self.assertRegex(output, r"^\n\r\x1b\[Kharbortest: assertIsolated: \d+ scenarios and .* now in_turn")
        self.assertEqual((output.count("\n"), output[-4:]), (1, "\r\x1b[K"))

    def test_that_line_is_not_drawn_elsewhere(self):
        self.assertEqual(self.output_on(io.StringIO(), A_WHILE), "")

    def test_a_short_check_draws_nothing(self):
        self.assertEqual(self.output_on(Terminal(), 0), "")

    def test_a_long_check_prints_a_plain_line_where_there_is_no_terminal(self):
        output = self.output_on(io.StringIO(), 10.1)
        self.assertRegex(output, r"^\nharbortest: assertIsolated: \d+ scenarios and \d+ runs in \d+ s, now in_turn\n")
        self.assertNotIn("\x1b", output)
