from django.contrib.auth.models import User
from django.db import transaction
from django.test import TestCase

from harbortest import HarborTestCase, current_run


@transaction.atomic
def remember(tenant, text):
    User.objects.update_or_create(username=tenant, defaults={"first_name": text})
    return User.objects.get(username=tenant)


def agent(text):
    return remember(current_run().identity.tenant_id, text)


class MemoryTests(HarborTestCase, TestCase):
    def test_the_agent_writes_in_the_tests_transaction(self):
        self.runOnce(agent, "Ann")
        self.assertEqual(User.objects.get().first_name, "Ann")

    def test_tenants_never_see_each_other(self):
        self.watch(remember)
        self.assertIsolated(lambda: agent, scope="tenant")
        self.assertFalse(User.objects.exists())  # Each scenario was rolled back.
