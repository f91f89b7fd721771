"""SQLAlchemy on SQLite, in each usual test set-up."""

import os
import sys
import tempfile
import traceback
from contextlib import contextmanager
from unittest import IsolatedAsyncioTestCase

from harbortest import HarborError, HarborTestCase
from harbortest._context.sites import is_user_frame
from tests.integrations import require
from tests.integrations.processes import python
from tests.support import failure_of

require("sqlalchemy", "aiosqlite", "greenlet")

from sqlalchemy import StaticPool, create_engine, delete, event  # noqa: E402
from sqlalchemy.ext.asyncio import create_async_engine  # noqa: E402
from sqlalchemy.orm import sessionmaker  # noqa: E402

from .async_pools import AsyncPoolChecks  # noqa: E402
from .desk import COUNT, Base, Desk, Note, think  # noqa: E402

LEAK = "data of .* reached"


class SetUp(HarborTestCase):
    def use(self, url, **options):
        self.engine = create_engine(url, **options)
        self.addCleanup(self.engine.dispose)
        Base.metadata.create_all(self.engine)
        self.sessions = sessionmaker(self.engine)
        self.watch(think, Desk.save)

    def use_a_file(self):
        self.use(f"sqlite:///{self.enterContext(tempfile.TemporaryDirectory())}/test.db")
        event.listen(self.engine, "checkout", lambda driver, *_: driver.execute("PRAGMA synchronous=OFF"))

    @contextmanager
    def around(self):
        with self.sessions.begin() as session:
            session.execute(delete(Note))
        yield

    def count(self):
        with self.sessions() as session:
            return session.scalar(COUNT)

    def explore(self, agent):
        return self.assertIsolated(lambda: getattr(Desk(self.sessions), agent), scope="tenant", around=self.around)

    def sweep(self, agent, **options):
        def scenario():
            self.runOnce(getattr(Desk(self.sessions), agent), "new", check=False, **options)
            self.assertLessEqual(self.count(), 1)

        return self.assertSurvivesFaults(scenario, around=self.around, **options)


class WorkingChecks:
    def test_the_test_sees_what_a_run_wrote(self):
        self.assertEqual(self.runOnce(Desk(self.sessions).careful, "new").output, ["new"])
        self.assertEqual(self.count(), 1)

    def test_a_query_without_the_tenant_is_caught(self):
        self.assertRegex(failure_of(self.explore, "without_the_tenant"), LEAK)

    def test_a_sweep_finds_a_double_write_and_passes_its_twin(self):
        self.assertIn("2 not less than or equal to 1", failure_of(self.sweep, "saving_twice"))
        self.assertGreater(self.sweep("careful").scenarios, 1)


class OwnConnectionChecks(WorkingChecks):
    def test_a_correct_agent_passes_every_family(self):
        self.assertEqual(self.explore("careful").skipped.keys(), {"borrowed_ids", "cancelled", "lost_data"})

    def test_a_race_inside_a_session_is_caught(self):
        self.assertRegex(failure_of(self.explore, "racy"), LEAK)


class SharedConnectionChecks(WorkingChecks):
    def test_callers_in_one_transaction_give_the_remedy_and_no_leak(self):
        message = failure_of(self.explore, "in_one_transaction")
        self.assertIn("Give each session a connection of its own", message)
        self.assertNotRegex(message, LEAK)


class FileTests(OwnConnectionChecks, SetUp):
    def setUp(self):
        self.use_a_file()

    def test_sqlalchemys_generated_code_is_not_the_users(self):
        def note_files(_):
            files.update(
                frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()) if is_user_frame(frame)
            )

        files = set()
        event.listen(self.sessions, "before_commit", note_files)
        self.runOnce(Desk(self.sessions).save, "new")
        self.assertIn("desk.py", map(os.path.basename, files))
        self.assertEqual([file for file in files if not os.path.exists(file)], [])

    def test_a_caller_may_wait_for_anothers_write_lock(self):
        self.assertTrue(self.explore("in_one_transaction").by_family["interleaved"])


class StaticPoolTests(OwnConnectionChecks, SharedConnectionChecks, SetUp):
    def setUp(self):
        self.use("sqlite://", poolclass=StaticPool, connect_args={"check_same_thread": False})


class JoinedChecks(WorkingChecks):
    def setUp(self):
        self.use_a_file()
        connection = self.enterContext(self.engine.connect())
        connection.exec_driver_sql("BEGIN")
        self.sessions = sessionmaker(connection, join_transaction_mode=self.mode)

    def test_a_correct_agent_passes_in_turn_and_gets_the_remedy_in_overlap(self):
        self.assertIn("connection of its own", failure_of(self.explore, "careful"))
        self.assertIsolated(lambda: Desk(self.sessions).careful, scope="tenant", families=["in_turn", "lookalike_ids"])

    def test_a_race_never_passes(self):
        self.assertRegex(failure_of(self.explore, "racy"), f"{LEAK}|connection of its own")

    def test_a_race_outside_a_session_is_caught(self):
        def agent(text):
            agent.text = text
            Desk(self.sessions).save(text)
            return agent.text

        self.assertRegex(failure_of(self.assertIsolated, lambda: agent, scope="tenant"), LEAK)


class JoinedTests(JoinedChecks, SharedConnectionChecks, SetUp):
    mode = "create_savepoint"


class JoinedWithoutSavepointsTests(JoinedChecks, SetUp):
    mode = "rollback_only"


class DatabaseForEachThreadTests(SetUp):
    def setUp(self):
        self.use("sqlite://")

    def test_a_run_is_refused_even_if_it_catches_errors(self):
        with self.assertRaisesRegex(HarborError, "poolclass=StaticPool"):
            self.runOnce(Desk(self.sessions).hiding_errors, "new", check=False)

    def test_explorations_give_the_remedy(self):
        self.assertIn("poolclass=StaticPool", failure_of(self.explore, "hiding_errors"))
        self.assertIn("poolclass=StaticPool", failure_of(self.sweep, "careful"))

    def test_the_tests_own_code_on_a_worker_gets_the_remedy(self):
        self.assertIn("poolclass=StaticPool", failure_of(self.assertSurvivesFaults, self.count))

    def test_a_run_cannot_take_an_unused_engine_from_the_test(self):
        with self.assertRaisesRegex(HarborError, "poolclass=StaticPool"):
            self.runOnce(Base.metadata.create_all, create_engine("sqlite://"))

    def test_inline_runs_work(self):
        self.assertEqual(self.runOnce(Desk(self.sessions).careful, "new", inline=True).output, ["new"])
        self.assertIn("2 not less than or equal to 1", failure_of(self.sweep, "saving_twice", inline=True))

    def test_a_run_may_have_a_database_of_its_own(self):
        def agent(text):
            engine = create_engine("sqlite://")
            Base.metadata.create_all(engine)
            notes = Desk(sessionmaker(engine)).careful(text)
            engine.dispose()
            return notes

        self.assertEqual(self.runOnce(agent, "new").output, ["new"])


class AsyncFileTests(AsyncPoolChecks, HarborTestCase, IsolatedAsyncioTestCase):
    def make_engine(self):
        return create_async_engine(f"sqlite+aiosqlite:///{self.enterContext(tempfile.TemporaryDirectory())}/test.db")


class AsyncMemoryTests(AsyncPoolChecks, HarborTestCase, IsolatedAsyncioTestCase):
    def make_engine(self):
        return create_async_engine("sqlite+aiosqlite://")

    async def test_a_correct_agent_passes_every_family(self):
        report = await self.explore("careful")
        self.assertIn("connection of its own", report.skipped["cancelled"])

    async def test_a_race_across_a_query_is_caught(self):
        with self.assertRaisesRegex(AssertionError, f"{LEAK}|connection of its own"):
            await self.explore("racy")


class ExampleTests(HarborTestCase):
    def test_the_docs_example_passes(self):
        self.assertRegex(python("-m", "unittest", "test_sqlalchemy_example"), r"Ran 1 test.*\n\nOK\n")
