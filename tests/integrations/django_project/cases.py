"""Runs, trials and checks under Django's test cases."""

import asyncio
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from asgiref.sync import sync_to_async
from django.core.cache import cache
from django.db import close_old_connections, connection, connections, transaction
from django.test import SimpleTestCase, TestCase, TransactionTestCase

from harbortest import HarborTestCase, Identity, canary, current_run
from tests.support import ANN, BOB, failure_of

from .models import Note
from .shop import save, texts


def write(text):
    save("acme", text)
    return texts()


def write_in_a_pool(text):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(write, text).result()


def write_in_a_thread(text):
    thread = threading.Thread(target=save, args=["acme", text])
    thread.start()
    thread.join()
    return texts()


async def write_async(text):
    await Note.objects.acreate(tenant="acme", text=text)
    return [note.text async for note in Note.objects.all()]


def careful(text):
    tenant = str(current_run().identity.tenant_id)
    with transaction.atomic(durable=True):
        save(tenant, text)
    with suppress(KeyError), transaction.atomic():
        save(tenant, "draft")
        time.sleep(0.01)
        raise KeyError
    found = texts(tenant=tenant)
    assert text in found and "draft" not in found, found
    return found


def careless(text):
    save(current_run().identity.tenant_id, text)
    return list(Note.objects.all())


class Borrowing:
    databases = frozenset({"default", "archive"})

    @classmethod
    def setUpTestData(cls):
        save("acme", "fixture")

    @classmethod
    def tearDownClass(cls):
        super().tearDownClass()
        assert not any(Note.objects.using(alias).exists() for alias in cls.databases), "a row was committed"

    def test_every_thread_of_a_run_shares_the_tests_transaction(self):
        agents = [write, write_in_a_pool, write_in_a_thread, write_async, lambda text: asyncio.to_thread(write, text)]
        for number, agent in enumerate(agents):
            for inline in (False, True):
                with self.subTest(agent=number, inline=inline), transaction.atomic():
                    with self.assertNumQueries(2):
                        self.assertEqual(self.runOnce(agent, "new", inline=inline).output, ["fixture", "new"])
                    transaction.set_rollback(True)
        self.assertEqual(texts(), ["fixture"])
        self.assertFalse(connection.allow_thread_sharing)

    def test_a_pool_gets_its_own_connection_back(self):
        with ThreadPoolExecutor(1) as pool:
            own = pool.submit(lambda: connections["default"]).result()
            self.runOnce(lambda text: pool.submit(write, text).result(), "new")
            self.assertIs(pool.submit(lambda: connections["default"]).result(), own)

    def test_runs_nest(self):
        self.assertEqual(self.runOnce(lambda text: self.runOnce(write, text).output, "new").output, ["fixture", "new"])

    def test_an_agent_cannot_close_the_tests_connection(self):
        def agent(_):
            Note.objects.using("archive").create()
            connections["archive"].close()
            connections.close_all()
            close_old_connections()

        self.runOnce(agent)
        self.assertEqual(Note.objects.using("archive").count(), 1)

    def test_each_trial_is_rolled_back_in_every_database(self):
        def scenario():
            self.runOnce(lambda _: (Note.objects.using("archive").create(), write("new")), check=False)
            self.assertEqual(Note.objects.using("archive").count(), 1)

        self.watch(save)
        self.assertGreater(self.assertSurvivesFaults(scenario).scenarios, 1)
        self.assertEqual((texts(), Note.objects.using("archive").count()), (["fixture"], 0))


class KitFirstTests(Borrowing, HarborTestCase, TestCase):
    pass


class DjangoFirstTests(Borrowing, TestCase, HarborTestCase):
    pass


class CheckTests(HarborTestCase, TestCase):
    def setUp(self):
        self.watch(save, texts)

    def test_a_correct_agent_with_transactions_is_isolated(self):
        for number, agent in enumerate([careful, sync_to_async(careful), lambda t: asyncio.to_thread(careful, t)]):
            with self.subTest(agent=number):
                self.assertIsolated(lambda agent=agent: agent, scope="tenant")
        self.assertEqual(texts(), [])

    def test_no_caller_is_paused_inside_its_own_transaction(self):
        def agent(text):
            self.assertEqual(len(connection.savepoint_ids), depth)
            with transaction.atomic():
                return save("acme", text)

        depth = len(connection.savepoint_ids) + 1
        report = self.assertIsolated(lambda: agent, scope="tenant", families=["interleaved", "between_lines"])
        self.assertRegex(report.skipped["interleaved"], "^callers share .* TransactionTestCase")
        self.assertRegex(report.skipped["between_lines"], "^in part: .* TransactionTestCase")

    def test_a_race_around_raw_sql_is_caught(self):
        def agent(text):
            with connection.cursor() as cursor:
                agent.row = cursor.execute("SELECT %s", [text]).fetchone()
            return agent.row

        self.assertIn("reached", failure_of(self.assertIsolated, lambda: agent))

    def test_state_that_shows_only_in_overlap_is_no_leak(self):
        def agent(text):
            under_way.append(text)
            texts()
            is_busy = len(under_way) > 1
            holder = connection if is_busy else threading.local()
            holder.note = text
            texts()
            under_way.remove(text)
            return holder.note

        under_way = []
        message = failure_of(self.assertIsolated, lambda: agent, families=["interleaved"])
        self.assertIn("TransactionTestCase", message)
        self.assertNotIn("reached", message)

    def test_a_query_without_the_tenant_is_caught(self):
        self.assertIn("reached", failure_of(self.assertIsolated, lambda: careless, scope="tenant"))

    def test_transactions_of_one_runs_threads_do_not_undo_each_other(self):
        def agent(_):
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(careful, "abcdefgh"))

        self.runOnce(agent)
        self.assertCountEqual(texts(), "abcdefgh")

    def test_a_transaction_can_wait_for_a_thread_that_queries(self):
        self.assertEqual(self.runOnce(transaction.atomic(write_in_a_pool), "new", timeout=4).output, ["new"])

    def test_a_double_charge_is_found(self):
        def agent(text):
            try:
                save("acme", text)
            except ConnectionError:
                save("acme", text)

        def scenario():
            self.runOnce(agent, "charge", check=False)
            self.assertLessEqual(Note.objects.count(), 1)

        self.assertIn("2 not less than or equal to 1", failure_of(self.assertSurvivesFaults, scenario))

    def test_int_and_uuid_ids_reach_the_agent_and_the_check(self):
        for make in (int, lambda number: uuid.UUID(int=number)):
            callers = [Identity(make(number), make(7), make(8)) for number in (1, 2)]
            with self.subTest(callers=callers):
                seen = self.runOnce(lambda _: current_run().identity.tenant_id, identity=callers[0]).output
                self.assertEqual(seen, make(1))
                self.assertIsolated(lambda: careful, identities=callers, families=["in_turn"])
                self.assertIn("reached", failure_of(self.assertIsolated, lambda: careless, identities=callers))

    def test_the_test_client_acts_as_a_caller(self):
        Note.objects.create(tenant="acme", text=canary(ANN))
        with self.actingAs(BOB) as run:
            run.output = self.client.get("/notes", {"tenant": "globex"})
        self.assertNoLeaks()
        with self.actingAs(BOB) as run:
            run.output = self.client.get("/notes")
        self.assertIn("output.body", failure_of(self.assertNoLeaks))

    async def test_an_async_test_shares_its_transaction(self):
        self.assertEqual((await self.runOnceAsync(write_async, "a")).output, ["a"])
        self.assertEqual(self.runOnce(write, "b").output, ["a", "b"])
        self.assertIsolated(lambda: sync_to_async(careful), scope="tenant", max_scenarios=12)
        self.assertEqual(await Note.objects.acount(), 2)

    async def test_the_threads_of_an_async_run_share_the_transaction(self):
        await Note.objects.acreate(text="a")
        self.assertEqual((await self.runOnceAsync(lambda t: asyncio.to_thread(write, t), "b")).output, ["a", "b"])

    def test_the_threads_of_a_block_share_the_transaction(self):
        write("a")
        with self.actingAs(ANN):
            self.assertEqual(write_in_a_pool("b"), ["a", "b"])


class CommittingTests(HarborTestCase, TransactionTestCase):
    def test_a_run_commits_and_its_queries_count(self):
        def agent(text):
            with transaction.atomic():
                transaction.on_commit(lambda: save("acme", text))

        self.runOnce(agent, "committed")
        with self.assertNumQueries(1):
            self.assertEqual(self.runOnce(lambda _: texts()).output, ["committed"])


class NoDatabaseTests(HarborTestCase, SimpleTestCase):
    def test_runs_work_and_queries_stay_forbidden(self):
        self.assertIsolated(lambda: str.upper, families=["in_turn"])
        with self.assertRaisesRegex(AssertionError, "not allowed"):
            self.runOnce(write, "new")


class CacheTests(HarborTestCase, TestCase):
    def setUp(self):
        cache.set("greeting", "Hello")
        self.addCleanup(cache.clear)

    def check_a_cache(self, key_of):
        def agent(text):
            row, _ = Note.objects.get_or_create(tenant=current_run().identity.tenant_id)
            return cache.get("greeting") + cache.get_or_set(key_of(row), text)

        self.assertIsolated(lambda: agent, scope="tenant", families=["in_turn"])

    def test_an_entry_keyed_by_a_primary_key_is_rolled_back_with_its_row(self):
        self.check_a_cache(lambda row: f"note:{row.pk}")
        self.assertEqual(cache.get_many(["greeting", "note:1"]), {"greeting": "Hello"})

    def test_an_entry_that_tenants_share_is_still_a_leak(self):
        with self.assertRaisesRegex(AssertionError, "differ in tenant"):
            self.check_a_cache(lambda row: "note")
