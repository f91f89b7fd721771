"""Django and SQLAlchemy's async pools on a real PostgreSQL."""

import asyncio
import unittest
from contextlib import closing

from harbortest import HarborTestCase
from tests.integrations import require
from tests.integrations.processes import python

from .postgres import running_postgres

require("django", "django_tenants", "psycopg", "sqlalchemy", "asyncpg", "greenlet")

import asyncpg  # noqa: E402
import psycopg  # noqa: E402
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

    def test_time_does_not_jump_past_a_query_or_a_notification(self):
        async def agent(_):
            connection, notified = await asyncpg.connect(), asyncio.Event()
            async with asyncio.timeout(600):
                await connection.execute("SELECT pg_sleep(0.05)")
                await connection.add_listener("news", lambda *_: notified.set())
                sender.pgconn.send_query(b"SELECT pg_sleep(0.05); NOTIFY news")  # The loop never sees this socket.
                await notified.wait()
            await connection.close()

        sender = self.enterContext(closing(psycopg.connect()))
        self.assertIsNone(self.runOnce(agent, virtual_time=True).error)


class PsycopgTests(AsyncPoolChecks, HarborTestCase, unittest.IsolatedAsyncioTestCase):
    def make_engine(self):
        return create_async_engine("postgresql+psycopg:///postgres")
