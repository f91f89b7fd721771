"""A watch records the same calls whether another library patches the framework before the kit or after it."""

import copy
import unittest
from unittest import mock

from harbortest import HarborTestCase, called
from tests.integrations import require
from tests.integrations.processes import python

require("agents", "langchain", "mcp", "pydantic_ai", "sentry_sdk", "sqlalchemy")

UNDER_SENTRY = """
import importlib, sentry_sdk
from sentry_sdk.transport import Transport
from harbortest import Harness
from tests.integrations.conformance import Conformance, calls_in

class Nowhere(Transport):
    def capture_envelope(self, envelope):
        pass

def calls(adapter, after_watching):
    with Harness() as harness:
        built = adapter.three_steps()
        harness.watch(*built.targets)
        after_watching()
        harness.simulate_failure("refund")
        return calls_in(harness.run_once(built.ask, "17", check=False))

def start_sentry():
    sentry_sdk.init(dsn="http://key@127.0.0.1:9/1", transport=Nowhere, traces_sample_rate=1.0)

names = "langchain", "mcp", "openai", "pydantic_ai", "openai_agents"
modules = [importlib.import_module(f"tests.integrations.test_{name}") for name in names]
adapters = [module.ConformanceTests.adapter for module in modules]
without = [calls(adapter, lambda: None) for adapter in adapters]
print("same:", calls(adapters[-1], start_sentry) == without[-1])
print("same:", [calls(adapter, lambda: None) for adapter in adapters] == without)
"""


class SentryTests(unittest.TestCase):
    def test_each_framework_gives_the_same_events_whether_sentry_starts_before_or_after_the_watch(self):
        printed = python("-c", UNDER_SENTRY)
        self.assertEqual(printed.count("same: True"), 2, printed)


class CopyTests(HarborTestCase):
    def test_a_copy_of_a_watched_model_is_recorded_and_another_model_is_not(self):
        from tests.integrations.test_openai_agents import Script

        self.watch(model := Script())
        for other, count in (copy.copy(model), 1), (Script(), 0):
            arguments = None, [{"role": "user", "content": "Hi"}], None, []
            result = self.runOnce(lambda _, other=other, arguments=arguments: other.get_response(*arguments))
            self.assertEventCount(result, called("model"), count)


class MockTests(HarborTestCase):
    def test_a_mock_of_a_patched_method_gets_its_calls_and_the_method_is_restored(self):
        import sqlalchemy

        engine = sqlalchemy.create_engine("sqlite://")
        original = vars(sqlalchemy.Engine)["raw_connection"]

        def connect_to_a_mock(_):
            with mock.patch.object(sqlalchemy.Engine, "raw_connection", return_value="after"):
                return engine.raw_connection()

        self.assertEqual(self.runOnce(connect_to_a_mock).output, "after")
        with mock.patch.object(sqlalchemy.Engine, "raw_connection", return_value="before") as fake:
            self.assertEqual(self.runOnce(lambda _: engine.raw_connection()).output, "before")
        fake.assert_called_once_with()
        self.assertIs(vars(sqlalchemy.Engine)["raw_connection"], original)
