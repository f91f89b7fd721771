"""Django and SQLAlchemy's async pools on a real PostgreSQL."""

import unittest

from harbortest import HarborTestCase
from tests.integrations import require
from tests.integrations.processes import python

from .postgres import running_postgres

require("django", "django_tenants", "psycopg", "sqlalchemy", "asyncpg", "greenlet")

from sqlalchemy.ext.asyncio import create_async_engine  # noqa: E402

from .async_pools import AsyncPoolChecks  # noqa: E402


def setUpModule():
    unittest.enterModuleContext(running_postgres())


class DjangoTests(unittest.TestCase):
    def assertPasses(self, cases):
        output = python("-m", "django", "test", "--noinput", f"--settings={__package__}.django_settings", cases)
        self.assertRegex(output, r"Ran [1-9].*\n\nOK\n")
        self.assertNotIn("Traceback", output)  # As when the database can't be destroyed.

    def test_a_tenant_may_live_on_the_connection(self):
        self.assertPasses(f"{__package__}.django_cases")

    def test_a_tenant_may_have_a_schema(self):
        self.assertRegex(python("-m", "unittest", f"{__package__}.schema_cases"), r"Ran [1-9].*\n\nOK\n")

    def test_the_test_clients_are_followed(self):
        self.assertPasses("tests.integrations.django_project.requests")


class AsyncpgTests(AsyncPoolChecks, HarborTestCase, unittest.IsolatedAsyncioTestCase):
    def make_engine(self):
        return create_async_engine("postgresql+asyncpg:///postgres")


class PsycopgTests(AsyncPoolChecks, HarborTestCase, unittest.IsolatedAsyncioTestCase):
    def make_engine(self):
        return create_async_engine("postgresql+psycopg:///postgres")
