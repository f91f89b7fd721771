"""Agents whose tenant lives on their PostgreSQL connection."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

from asgiref.sync import sync_to_async
from django.db import connection, connections, transaction
from django.test import SimpleTestCase, TestCase, TransactionTestCase

from harbortest import HarborTestCase, Harness, canary, current_run
from tests.integrations.django_project.models import Note
from tests.integrations.django_project.shop import save, texts
from tests.support import ANN, BOB, failure_of

LEAK = "data of .* reached"
TABLE = Note._meta.db_table
shared = {}


def sql(statement, *values):
    with connection.cursor() as cursor:
        cursor.execute(statement, values)
        return [row[0] for row in cursor] if cursor.description else None


def tenant():
    return current_run().identity.tenant_id


def think():
    pass


def choose_tenant():
    sql("SELECT set_config('app.tenant', %s, false)", tenant())


def read_as_reader():
    with transaction.atomic():
        sql("SET LOCAL ROLE reader")
        notes = texts()
        sql("RESET ROLE")
    return notes


def by_row_security(_):
    choose_tenant()
    think()
    return read_as_reader()


def by_attribute(_):
    connection.tenant = tenant()
    think()
    return texts(tenant=connection.tenant)


def racy(_):
    shared["notes"] = texts(tenant=tenant())
    think()
    return shared["notes"]


def under_a_lock(text):
    sql("SELECT pg_advisory_lock(1)")
    try:
        return racy(text)
    finally:
        sql("SELECT pg_advisory_unlock(1)")


class Tenants(HarborTestCase):
    def setUp(self):
        sql("CREATE ROLE reader")
        self.addCleanup(sql, f"DROP POLICY own ON {TABLE}; DROP OWNED BY reader; DROP ROLE reader")
        sql(f"GRANT SELECT ON {TABLE} TO reader; ALTER TABLE {TABLE} ENABLE ROW LEVEL SECURITY")
        sql(f"CREATE POLICY own ON {TABLE} USING (tenant = current_setting('app.tenant', true))")
        for who in ANN, BOB:
            save(who.tenant_id, canary(who, "tenant"))
        sql("SET CONSTRAINTS ALL IMMEDIATE")
        self.watch(think)

    def explore(self, agent):
        return self.assertIsolated(lambda: agent, scope="tenant", identities=[ANN, BOB])

    def forgetful_agent(self):
        """Its pool's job reads as whichever tenant the last job chose."""
        pool = self.enterContext(ThreadPoolExecutor(1))
        self.addCleanup(pool.submit, connections.close_all)

        def agent(text):
            choose_tenant()
            notes = pool.submit(read_as_reader).result()
            pool.submit(choose_tenant).result()
            return text, notes

        return agent

    def assertLeaks(self, agent):
        self.assertRegex(failure_of(self.explore, agent), LEAK)


class OwnConnectionTests(Tenants, TransactionTestCase):
    def test_correct_agents_pass_in_overlap(self):
        skipped = {"lookalike_ids", "borrowed_ids", "cancelled", "lost_data", "the rule on ids"}
        for agent in by_row_security, by_attribute, under_a_lock:
            with self.subTest(agent.__name__):
                self.assertEqual(self.explore(agent).skipped.keys(), skipped)

    def test_a_race_inside_a_transaction_is_caught(self):
        self.assertLeaks(transaction.atomic(racy))

    def test_the_tenant_that_a_pools_thread_was_left_with_is_caught(self):
        self.assertLeaks(self.forgetful_agent())


class LentConnectionTests(Tenants, TestCase):
    def test_correct_agents_pass_and_the_report_gives_the_remedy(self):
        for agent in by_row_security, by_attribute, under_a_lock, sync_to_async(by_row_security):
            with self.subTest(agent.__name__):
                report = self.explore(agent)
                for family in "interleaved", "between_lines", "after_fault":
                    self.assertIn("TransactionTestCase", report.skipped[family])
                self.assertNotIn("interleaved", report.by_family)

    def test_the_report_says_that_a_pools_stale_tenant_cannot_show(self):
        self.assertIn("TransactionTestCase", self.explore(self.forgetful_agent()).skipped["in_turn"])
        self.assertNotIn("in_turn", self.explore(by_row_security).skipped)

    def test_callers_who_use_only_the_orm_still_overlap(self):
        self.assertLeaks(racy)

    def test_the_tests_own_sql_does_not_count(self):
        message = failure_of(self.assertIsolated, lambda: racy, lambda _: sql("SELECT 1"), identities=[ANN, BOB])
        self.assertIn("interleaved", message)

    def test_a_tenant_that_is_chosen_too_late_is_caught(self):
        def agent(text):
            notes = read_as_reader()
            choose_tenant()
            return text, notes

        self.assertLeaks(agent)

    def test_a_check_that_could_only_overlap_is_refused(self):
        with self.assertRaisesRegex(ValueError, "TransactionTestCase"):
            self.assertIsolated(lambda: by_row_security, identities=[ANN, BOB], families=["interleaved"])


class ClosingTests(TransactionTestCase):
    def test_no_connection_outlasts_the_test(self):
        def on_a_thread(_):
            thread = threading.Thread(target=note_connection)
            thread.start()
            thread.join()

        def note_connection(_=None):
            texts()
            opened.append(connection.connection)

        opened = []
        with Harness() as harness:
            for agent in note_connection, on_a_thread, sync_to_async(note_connection):
                harness.run_once(agent)
            harness.run_once(lambda _: asyncio.to_thread(note_connection))
        self.assertEqual([each.closed for each in opened], [True] * 4)

    def test_a_users_pool_keeps_its_connection(self):
        pool = self.enterContext(ThreadPoolExecutor(1))
        self.addCleanup(pool.submit, connections.close_all)
        with Harness() as harness:
            inside = harness.run_once(lambda _: pool.submit(sql, "SELECT pg_backend_pid()").result()).output
        self.assertEqual(pool.submit(sql, "SELECT pg_backend_pid()").result(), inside)

    def test_queries_are_counted(self):
        with Harness() as harness, self.assertNumQueries(1):
            harness.run_once(lambda _: texts())


class NoDatabaseTests(HarborTestCase, SimpleTestCase):
    def test_queries_stay_forbidden(self):
        with self.assertRaisesRegex(AssertionError, "not allowed"):
            self.runOnce(lambda _: texts())
