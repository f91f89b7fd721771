"""Runs the cases of django_project with Django's own runner."""

import unittest

from . import require
from .processes import python

require("django")

PROJECT = "tests.integrations.django_project"


def django_test(*arguments):
    return python("-m", "django", "test", f"--settings={PROJECT}.settings", *arguments)


class DjangoTests(unittest.TestCase):
    def assertPasses(self, output):
        if "\nOK\n" not in output or "Ran 0" in output:
            self.fail(output)

    def test_runs_and_trials_share_the_tests_transaction(self):
        self.assertPasses(django_test(f"{PROJECT}.cases"))

    def test_the_test_clients_are_followed(self):
        self.assertPasses(django_test(f"{PROJECT}.requests"))

    def test_djangos_objects_are_recorded(self):
        self.assertPasses(django_test(f"{PROJECT}.shapes"))

    def test_the_parallel_runner_reports_failing_subtests(self):
        require("tblib")
        output = django_test(f"{PROJECT}.failing", "--parallel=2")
        self.assertIn("FAILED (failures=2, errors=2)", output)
        self.assertIn("never.sent", output)

    def test_django_without_settings_is_left_alone(self):
        program = """if True:
            import django.conf, django.db, harbortest
            with harbortest.Harness() as harness:
                harness.assert_isolated(lambda: str.upper, families=["in_turn"])
            print(django.conf.settings.configured)"""
        self.assertEqual(python("-c", program), "False\n")

    def test_the_docs_example_passes(self):
        self.assertPasses(django_test("test_django_example"))
