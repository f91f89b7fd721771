"""The awaitable checks under IsolatedAsyncioTestCase, pytest-asyncio and anyio's plugin."""

import unittest

from harbortest import HarborTestCase

from ..integrations import require
from ..integrations.processes import EXAMPLES, ROOT, python
from ..support import run_case

require("fastapi", "flask", "httpx", "pytest", "pytest_asyncio")

from .awaited import Service, check_race, check_retry, check_worker  # noqa: E402


class UnittestTests(HarborTestCase, unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        self.service = await self.enterAsyncContext(Service().running())

    async def test_a_race_in_a_handler_is_found(self):
        self.assertTrue((await check_race(self.assertIsolatedAsync, self.service, False)).complete)
        with self.assertRaisesRegex(AssertionError, "(?s)reached.*interleaved"):
            await check_race(self.assertIsolatedAsync, self.service, True)

    async def test_a_leak_in_the_lifespans_worker_is_found(self):
        self.assertTrue((await check_worker(self.watch, self.assertIsolatedAsync, self.service, False)).complete)
        with self.assertRaisesRegex(AssertionError, "(?s)reached.*after_fault"):
            await check_worker(self.watch, self.assertIsolatedAsync, self.service, True)

    async def test_a_sweep_skips_the_workers_backoff_and_finds_a_repeat(self):
        kit = self.watch, self.runOnceAsync, self.assertSurvivesFaultsAsync
        self.assertTrue((await check_retry(*kit, self.service, False)).complete)
        with self.assertRaisesRegex(AssertionError, "charged twice"):
            await check_retry(*kit, self.service, True)

    async def test_an_async_around_starts_the_service_for_each_scenario(self):
        service = Service()
        self.assertTrue((await check_race(self.assertIsolatedAsync, service, False, around=service.running)).complete)
        self.assertTrue(service.client.is_closed)
        with self.assertRaisesRegex(AssertionError, "reached"):
            await check_race(self.assertIsolatedAsync, service, True, around=service.running)

    async def test_an_async_around_works_in_a_sweep(self):
        service, kit = Service(), (self.watch, self.runOnceAsync, self.assertSurvivesFaultsAsync)
        self.assertTrue((await check_retry(*kit, service, False, around=service.running)).complete)
        with self.assertRaisesRegex(AssertionError, "charged twice"):
            await check_retry(*kit, service, True, around=service.running)


class ForgottenAwaitTests(unittest.TestCase):
    def test_each_check_fails_its_test(self):
        class Forgetful(HarborTestCase, unittest.IsolatedAsyncioTestCase):
            async def test_isolation(self):
                self.assertIsolatedAsync(lambda: str)

            async def test_recovery(self):
                self.assertSurvivesFaultsAsync(list)

        [(_, isolation), (_, recovery)] = run_case(Forgetful).failures
        self.assertIn("assertIsolatedAsync never ran", isolation)
        self.assertIn("assertSurvivesFaultsAsync never ran", recovery)


class PytestTests(unittest.TestCase):
    def pytest(self, path, *options):
        return python("-m", "pytest", "-q", "-p", "no:cacheprovider", str(path), *options)

    def check_outcomes(self, *options):
        output = self.pytest(ROOT / "tests/web/pytest_cases.py", *options)
        self.assertRegex(output, r"\n6 passed, (\d+ warnings?, )?1 error")
        self.assertIn("never ran", output)

    def test_under_pytest_asyncio(self):
        self.check_outcomes("-p", "no:anyio", "--asyncio-mode=auto")

    def test_under_anyios_plugin(self):
        self.check_outcomes("-p", "no:asyncio", "-o", "anyio_mode=auto")

    def test_the_docs_example_passes(self):
        self.assertRegex(self.pytest(EXAMPLES / "test_pytest_async_example.py"), r"\n1 passed")
