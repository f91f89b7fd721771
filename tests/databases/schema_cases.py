"""django-tenants, which keeps a schema on the connection. Its backend needs a process of its own."""

import django
from django.conf import settings

settings.configure(
    DATABASES={"default": {"ENGINE": "django_tenants.postgresql_backend", "NAME": "postgres"}},
    DATABASE_ROUTERS=["django_tenants.routers.TenantSyncRouter"],
    INSTALLED_APPS=["django.contrib.contenttypes", "tests.integrations.django_project"],
    TENANT_APPS=["tests.integrations.django_project"],
)
django.setup()

from django.db import connection, transaction  # noqa: E402
from django_tenants.utils import schema_context  # noqa: E402

from harbortest import HarborTestCase, canary  # noqa: E402
from tests.integrations.django_project.shop import texts  # noqa: E402
from tests.support import ANN, BOB, failure_of  # noqa: E402

from .django_cases import LEAK, TABLE, sql, tenant, think  # noqa: E402


def by_schema(_):
    with schema_context(tenant()):
        think()
        return texts()


def keeping_the_first_schema(_):
    if connection.schema_name == "public":
        connection.set_schema(tenant())
    return texts()


class SchemaTests(HarborTestCase):
    def setUp(self):
        for who in ANN, BOB:
            sql(f"CREATE SCHEMA {who.tenant_id}")
            self.addCleanup(sql, f"DROP SCHEMA {who.tenant_id} CASCADE")
            sql(f"CREATE TABLE {who.tenant_id}.{TABLE} AS SELECT '{canary(who, 'tenant')}' AS text")
        self.watch(think)

    def explore(self, agent):
        return self.assertIsolated(lambda: agent, scope="tenant", identities=[ANN, BOB])

    def test_a_correct_agent_passes_in_overlap(self):
        self.assertNotIn("interleaved", self.explore(by_schema).skipped)

    def test_inside_the_tests_transaction_the_report_gives_the_remedy(self):
        with transaction.atomic():
            self.assertIn("TransactionTestCase", self.explore(by_schema).skipped["interleaved"])

    def test_a_stale_schema_is_caught(self):
        self.assertRegex(failure_of(self.explore, keeping_the_first_schema), LEAK)
