"""Races are still found where another library changes how tasks or the loop run."""

import textwrap
import unittest

from ..integrations import require
from ..integrations.processes import python

CHECK = """
with Harness() as harness:
    print(harness.assert_isolated(lambda: Desk().careful, families=["interleaved"], scope="tenant").complete)
    print("reached" in failure_of(harness.assert_isolated, lambda: Desk().racy, families=["interleaved"]))
"""


class EventLoopTests(unittest.TestCase):
    def assertVerdictsAreRight(self, desk):
        imports = "import asyncio\nfrom harbortest import Harness\nfrom tests.support import failure_of\n"
        self.assertEqual(python("-c", imports + textwrap.dedent(desk) + CHECK), "True\nTrue\n")

    def test_another_caller_runs_inside_a_nested_run_of_the_loop(self):
        require("nest_asyncio")
        self.assertVerdictsAreRight("""
            import nest_asyncio
            nest_asyncio.apply()
            async def look_up(): await asyncio.sleep(0.01)
            class Desk:
                async def careful(self, text):
                    asyncio.run(look_up())
                    return text
                async def racy(self, text):
                    self.text = text
                    asyncio.run(look_up())
                    return self.text
        """)

    def test_a_task_is_paused_though_sentrys_task_factory_wraps_it(self):
        require("sentry_sdk")
        self.assertVerdictsAreRight("""
            import sentry_sdk
            from sentry_sdk.integrations.asyncio import patch_asyncio
            sentry_sdk.init(dsn="", auto_enabling_integrations=False)
            class Desk:
                async def in_task(self, text):
                    self.text = text
                    await asyncio.sleep(0)
                    return text, self.text
                async def ask(self, text):
                    if asyncio.get_running_loop().get_task_factory() is None: patch_asyncio()
                    return await asyncio.create_task(self.in_task(text))
                async def careful(self, text): return (await self.ask(text))[0]
                async def racy(self, text): return (await self.ask(text))[1]
        """)
