"""Helpers that the test modules share."""

import unittest

from harbortest import Identity

ANN = Identity("acme", "ann", "s1")
BOB = Identity("globex", "bob", "s2")

PATIENCE = 30
"""Seconds to wait on a gate that should open at once. It only keeps a broken kit from hanging the suite."""


def run_case(case_class):
    """Run an inner TestCase and return its unittest.TestResult."""
    result = unittest.TestResult()
    unittest.TestLoader().loadTestsFromTestCase(case_class).run(result)
    return result


def failure_of(check, *args, **kwargs):
    """Return the message with which ``check`` fails, and fail if it passes."""
    try:
        check(*args, **kwargs)
    except AssertionError as error:
        return str(error)
    raise AssertionError(f"{getattr(check, '__name__', check)} passed, but should have failed")
