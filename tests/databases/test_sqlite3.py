"""A plain SQLite connection, which belongs to the thread that made it."""

import sqlite3
from contextlib import closing, suppress

from harbortest import HarborTestCase
from tests.support import failure_of

REMEDY = "check_same_thread=False"


class BoundConnectionTests(HarborTestCase):
    def setUp(self):
        self.database = self.enterContext(closing(sqlite3.connect(":memory:")))

    def echo(self, text):
        return self.database.execute("select ?", [text]).fetchone()[0]

    def hide_errors(self, text):
        with suppress(sqlite3.Error):
            self.echo(text)
        return text

    def test_a_run_gives_the_remedy_even_if_it_catches_the_error(self):
        for agent in self.echo, self.hide_errors:
            with self.subTest(agent.__name__), self.assertRaisesRegex(sqlite3.ProgrammingError, REMEDY):
                self.runOnce(agent, "new", check=False)

    def test_explorations_give_the_remedy(self):
        self.assertIn(REMEDY, failure_of(self.assertIsolated, lambda: self.hide_errors))
        self.assertIn(REMEDY, failure_of(self.assertSurvivesFaults, lambda: self.runOnce(self.hide_errors)))
        self.assertIn(REMEDY, failure_of(self.assertSurvivesFaults, lambda: self.echo("the scenario's own query")))

    def test_each_remedy_works(self):
        self.assertEqual(self.runOnce(self.echo, "new", inline=True).output, "new")
        self.database = self.enterContext(closing(sqlite3.connect(":memory:", check_same_thread=False)))
        self.assertEqual(self.runOnce(self.echo, "new").output, "new")

    def test_other_errors_are_the_agents_to_handle(self):
        self.assertEqual(self.runOnce(self.hide_errors, ["not text"], inline=True).output, ["not text"])

    def test_garbage_that_a_run_collects_is_not_its_fault(self):
        class Garbage:
            def __del__(_):
                self.hide_errors("closing")

        self.assertIsNone(self.runOnce(list.clear, [Garbage()]).error)
