"""What must hold on any async pool. A subclass says which engine."""

import asyncio

from sqlalchemy import delete
from sqlalchemy.ext.asyncio import async_sessionmaker

from .desk import COUNT, AsyncDesk, Base, Note, think_async


class AsyncPoolChecks:
    async def asyncSetUp(self):
        self.engine = self.make_engine()
        self.addAsyncCleanup(self.engine.dispose)
        async with self.engine.begin() as connection:
            await connection.run_sync(Base.metadata.drop_all)
            await connection.run_sync(Base.metadata.create_all)
        self.sessions = async_sessionmaker(self.engine)
        self.watch(think_async)

    async def empty_tables(self):
        async with self.engine.begin() as connection:
            await connection.execute(delete(Note))
        yield

    def explore(self, agent, **options):
        return self.assertIsolatedAsync(
            lambda: getattr(AsyncDesk(self.sessions), agent), scope="tenant", around=self.empty_tables, **options
        )

    async def test_a_correct_agent_passes_every_family(self):
        report = await self.explore("careful")
        self.assertEqual(report.skipped.keys(), {"between_lines", "borrowed_ids", "lost_data"})
        self.assertTrue(report.by_family["cancelled"])

    async def test_a_race_across_a_query_is_caught(self):
        with self.assertRaisesRegex(AssertionError, "data of .* reached"):
            await self.explore("racy")

    async def test_what_a_cancelled_caller_leaves_is_caught(self):
        await self.explore("untidy", families=["in_turn"])
        with self.assertRaisesRegex(AssertionError, "data of .* reached"):
            await self.explore("untidy", families=["cancelled"])

    async def test_a_long_backoff_is_skipped_while_connections_are_open(self):
        async def agent(text):
            async with self.sessions() as session:
                await session.scalar(COUNT)
                await asyncio.sleep(600)
                return await think_async(text)

        await self.assertSurvivesFaultsAsync(lambda: self.runOnceAsync(agent, "new", check=False))

    async def test_a_sweep_sees_what_was_committed(self):
        async def scenario():
            result = await self.runOnceAsync(AsyncDesk(self.sessions).careful, "new", check=False)
            async with self.sessions() as session:
                self.assertEqual(await session.scalar(COUNT), int(result.error is None))

        self.assertGreater((await self.assertSurvivesFaultsAsync(scenario, around=self.empty_tables)).scenarios, 1)
