"""The public names: which they are, that they are documented, and what importing them costs."""

import re
import unittest
from pathlib import Path

import harbortest
from tests.integrations.processes import python

EXPORTS = """
    BusClosedError Coverage
    ErrorClass Event EventBus EventLog Exploration FaultInjector HarborError HarborTestCase Harness
    Identity IdentityIncompleteError InvalidAgentError Leak LimitExceededError Limits NoActiveRunError PatternRedactor
    Run RunResult RunTimeoutError SimulatedFailure StackConstructionError Subscription Tool ToolCatalog
    ToolInvalidArgsError ToolNotFoundError any_order assert_event_count assert_no_leaks assert_sequence call_tool
    called canary current_run emit find_leaks match run_once run_once_async simulate_failure
"""

LIBRARIES = """
    agents anyio attr celery django httpx httpx2 langchain langchain_core langgraph mcp numpy openai pandas
    pydantic_ai pytest requests sqlalchemy
"""


class ExportTests(unittest.TestCase):
    def test_the_exports_are_these_and_no_others(self):
        self.assertCountEqual(harbortest.__all__, EXPORTS.split())
        self.assertCountEqual([name for name in vars(harbortest) if not name.startswith("_")], EXPORTS.split())

    def test_each_has_a_docstring_of_its_own(self):
        for name in harbortest.__all__:
            with self.subTest(name):
                docstring = getattr(harbortest, name).__doc__
                self.assertTrue(docstring)
                self.assertFalse(docstring.startswith(f"{name}("), "a dataclass or a named tuple made this one up")

    def test_each_is_in_the_reference(self):
        reference = (Path(__file__).parents[1] / "docs/reference.rst").read_text(encoding="utf-8")
        documented = re.findall(
            r"^\.\. (?:auto)?(?:class|exception|function):: (?:harbortest\.)?(\w+)", reference, re.M
        )
        self.assertEqual(set(harbortest.__all__) - set(documented), set())

    def test_the_errors_share_one_root(self):
        for name in harbortest.__all__:
            if name.endswith(("Error", "Failure")):
                with self.subTest(name):
                    self.assertTrue(issubclass(getattr(harbortest, name), harbortest.HarborError))

    def test_importing_the_kit_asks_for_no_framework(self):
        # A finder sees the attempt too, so this holds whether or not the frameworks are installed.
        program = """if True:
            import sys
            class Spy:
                def find_spec(name, path, target=None):
                    print(name)
            sys.meta_path.insert(0, Spy)
            import harbortest
            print("imported")"""
        asked_for = python("-c", program).split()
        self.assertEqual((asked_for[0], asked_for[-1]), ("harbortest", "imported"))
        self.assertEqual(set(asked_for) & set(LIBRARIES.split()), set())
