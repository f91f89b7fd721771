"""A call that is still running when the scenario ends is a failure, unless it is in the background by design."""

import asyncio
import threading

from harbortest import (
    call_tool,
)
from tests.explore.sweep.support import SweepCase, retry
from tests.support import failure_of


class InFlightTests(SweepCase):
    def test_a_sibling_call_left_in_flight_is_found(self):
        self.catalog.register(asyncio.sleep, name="export")
        self.catalog.register(asyncio.sleep, name="notify")

        async def gathering(_):
            await asyncio.gather(call_tool("export", 60), call_tool("notify", 1))

        async def grouped(_):
            async with asyncio.TaskGroup() as group:
                group.create_task(call_tool("export", 60))
                group.create_task(call_tool("notify", 1))

        message = failure_of(self.assertSurvivesFaults, self.scenario_of(gathering), tools="notify")
        self.assertIn("left export in flight", message)
        self.assertSurvivesFaults(self.scenario_of(grouped))

    def test_an_instant_sibling_is_still_in_flight_when_the_other_call_fails(self):
        async def instant():
            pass

        async def wrapped(name):
            return await asyncio.create_task(call_tool(name))

        async def agent(cancels):
            tasks = [asyncio.create_task(wrapped(name)) for name in ("export", "notify")]
            try:
                await asyncio.gather(*tasks)
            finally:
                for task in tasks if cancels else ():
                    task.cancel()

        self.catalog.register(instant, name="export")
        self.catalog.register(instant, name="notify")
        message = failure_of(self.assertSurvivesFaults, lambda: self.runOnce(agent, False, check=False), tools="notify")
        self.assertIn("left export in flight", message)
        self.assertSurvivesFaults(lambda: self.runOnce(agent, True, check=False))

    def test_a_background_call_that_the_scenario_waits_for_is_not_left_in_flight(self):
        def scenario():
            gate = threading.Event()
            self.catalog.register(lambda: gate.wait(), name="audit")
            thread = threading.Thread(target=retry, args=(range(2), call_tool, "audit"))
            self.runOnce(lambda _: thread.start())
            gate.set()
            thread.join()

        self.assertTrue(self.assertSurvivesFaults(scenario).complete)

    def test_a_call_in_the_background_by_design_does_not_excuse_an_abandoned_one(self):
        for name in ("audit", "export", "notify"):
            self.catalog.register(asyncio.sleep, name=name)
        background = []

        async def agent(others):
            background.append(asyncio.create_task(call_tool("audit", 10)))
            await asyncio.gather(*(call_tool(name, 5) for name in others), call_tool("notify", 1))

        self.assertSurvivesFaults(lambda: self.runOnce(agent, [], check=False), tools="notify")
        message = failure_of(
            self.assertSurvivesFaults, lambda: self.runOnce(agent, ["export"], check=False), tools="notify"
        )
        self.assertIn("left export in flight", message)

    def test_a_call_that_outlasts_the_scenario_is_left_in_flight_even_with_no_fault(self):
        self.catalog.register(asyncio.sleep, name="audit")
        background = []

        async def agent(_):
            background.append(asyncio.create_task(call_tool("audit", 600)))
            await asyncio.sleep(1)

        message = failure_of(self.assertSurvivesFaults, self.scenario_of(agent))
        self.assertIn("left audit in flight with no fault", message)
