"""A library that the kit can't patch stops only a run that uses it."""

import importlib.util
import sys
import unittest
from unittest import mock

from harbortest import HarborError, HarborTestCase
from tests.integrations.processes import python

WITH_STUBS = """
import sys, types
from unittest import mock
from harbortest import Harness, called

def refund(text):
    return "refunded"

for name in (
    "agents.run_context aiohttp.web_protocol anyio asgiref.sync asyncpg celery django.db django.test.client fastmcp "
    "langchain_core mcp.server openai pydantic_ai sqlalchemy.engine uvicorn"
).split():
    sys.modules[name] = sys.modules[name.partition(".")[0]] = {stub}
with Harness() as harness:
    harness.watch(refund)
    harness.assert_event_count(harness.run_once(refund, "17"), called("refund"), 1)
    print(harness.assert_isolated(lambda: refund, families=["in_turn"]).complete)
"""


class StubTests(unittest.TestCase):
    def test_a_module_that_only_has_a_librarys_name_stops_nothing(self):
        for stub in "types.ModuleType(name)", "mock.MagicMock()", "None":
            with self.subTest(stub):
                self.assertEqual(python("-c", WITH_STUBS.format(stub=stub)).strip(), "True")


@unittest.skipUnless(importlib.util.find_spec("sqlalchemy"), "sqlalchemy is not installed")
class MissingNameTests(HarborTestCase):
    def setUp(self):
        super().setUp()
        import sqlalchemy

        self.engine = sqlalchemy.create_engine("sqlite://", poolclass=sqlalchemy.NullPool)
        self.slots = dict(vars(sqlalchemy.Engine))
        self.enterContext(mock.patch.object(sqlalchemy.Connection, "_commit_impl"))
        del sqlalchemy.Connection._commit_impl

    def test_a_run_that_does_not_use_the_library_passes_and_leaves_no_patch(self):
        self.assertEqual(self.runOnce(str.upper, "a").output, "A")
        self.assertEqual(dict(vars(sys.modules["sqlalchemy"].Engine)), self.slots)

    def test_a_run_that_uses_it_is_stopped_even_if_it_catches_errors(self):
        def agent(_):
            try:
                self.engine.connect().close()
            except Exception:
                return "sorry"

        self.assertRaisesRegex(HarborError, "release of sqlalchemy.*_commit_impl", self.runOnce, agent)
