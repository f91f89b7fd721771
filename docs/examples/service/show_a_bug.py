"""Runs the test in failing_routes.py and prints its failure. It succeeds only if the draft's bug is found."""

import unittest

import failing_routes


class ShowABug(unittest.TestCase):
    def test_the_missing_owner_check_is_found(self):
        result = unittest.TestResult()
        failing_routes.RouteTests("test_no_route_crosses_users").run(result)
        self.assertEqual(result.errors, [])
        [(_, message)] = result.failures
        print(f"harbortest found the bug in draft.py:\n\n{message}")
        self.assertIn("GET /files/{file_id}/preview", message)
