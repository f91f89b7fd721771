"""The checks that every framework passes.

A framework's test module fills in an :class:`Adapter`, and then says::

    class ConformanceTests(Conformance, HarborTestCase):
        adapter = MyAdapter()
"""

import inspect
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from harbortest import called, canary, current_run
from tests.support import ANN, run_case


class Built(NamedTuple):
    """An agent that an adapter built."""

    targets: tuple
    """What a user would pass to ``watch``."""
    ask: Callable
    """``ask(text, key=None)`` returns the answer. It is an ``async def`` unless the entry point is sync."""


class Adapter:
    """Builds a scripted agent in one framework.

    The agent calls each tool in order, as ``tool(text=<the latest question>)``, and answers with
    their results joined by ``" | "``. Its model keeps no state: it goes by the prompt alone.
    """

    modes = ("async",)
    """The entry points, such as "async", "sync" and "stream". The first is used where one is enough."""
    has_model = True
    """Whether a model is called, once before each tool and once for the answer."""
    has_history = True
    """Whether ``build`` takes ``history=True``."""
    retries_tools = True
    """Whether ``retry=True`` has a tool that raised ConnectionError called again."""
    is_quick = True
    """Whether a complete check of an agent with one tool takes about five seconds of CPU, or less."""

    def build(self, tools, *, mode, retry=False, history=False):
        """Return a :class:`Built` from plain sync functions.

        ``retry`` turns on the framework's own retry of tools and of the model, for at least three attempts.
        With ``history``, ``ask(text, key)`` keeps the conversation under ``key`` in the framework's own store.
        """
        raise NotImplementedError

    def three_steps(self, mode=None):
        """Return the correct agent that the suite and the benchmark use."""
        return self.build(TOOLS, mode=mode or self.modes[0])


def find_order(text: str) -> str:
    """Find an order."""
    return f"order for {text}"


def refund(text: str) -> str:
    """Refund an order."""
    return f"refunded {text}"


def notify(text: str) -> str:
    """Tell the customer."""
    return f"sent {text}"


TOOLS = (find_order, refund, notify)
ANSWER = "order for 17 | refunded 17 | sent 17"


def calls_in(result):
    """Return the type and name of each tool and model event of a run."""
    return [(event.type, event.payload["tool"]) for event in result.log if event.type.startswith(("tool.", "model."))]


def run_example(test, name):
    """Run a framework's example from the manual, and fail ``test`` unless it passes."""
    path = Path(__file__).parents[2] / f"docs/examples/frameworks/test_{name}_example.py"
    with mock.patch.object(sys, "path", [*sys.path, str(path.parent)]):  # It may import the scripted model.
        example = runpy.run_path(str(path))
    result = run_case(example["SupportTests"])
    test.assertGreater(result.testsRun, 0)
    test.assertEqual(result.errors + result.failures, [])


def tenant_and_user():
    identity = current_run().identity
    return identity.tenant_id, identity.user_id


class Conformance:
    """Mix into a HarborTestCase, and set ``adapter``."""

    adapter: Adapter

    def watched(self, tools=TOOLS, *, mode=None, **options):
        built = self.adapter.build(tools, mode=mode or self.adapter.modes[0], **options)
        self.watch(*built.targets)
        return built.ask

    def in_each_mode(self, check, tools=TOOLS, **options):
        """Call ``check(harness, ask)`` for each entry point, with nothing left over from the last."""
        for mode in self.adapter.modes:
            with self.subTest(mode=mode), self.makeHarness() as harness:
                built = self.adapter.build(tools, mode=mode, **options)
                harness.watch(*built.targets)
                check(harness, built.ask)

    def assert_leak_is_caught(self, make_agent, **options):
        with self.assertRaisesRegex(AssertionError, r"(?s)data of \S+ reached .*replay="):
            self.assertIsolated(make_agent, scope="tenant", **options)

    def test_records_the_order_of_calls_with_their_arguments(self):
        def check(harness, ask):
            result = harness.run_once(ask, "17")
            self.assertEqual(result.output, ANSWER)
            self.assertSequence(result, [called(tool.__name__, text="17") for tool in TOOLS])
            self.assertEqual(
                [event.payload["args"] for event in result.log.select("tool.invoked")], [{"text": "17"}] * 3
            )
            self.assertEqual(
                " | ".join(event.payload["result"] for event in result.log.select("tool.completed")), ANSWER
            )
            with self.assertRaises(AssertionError):
                self.assertSequence(result, [called("refund"), called("find_order")])

        self.in_each_mode(check)

    def test_gives_one_pair_of_events_a_call(self):
        model = [("model.invoked", "model"), ("model.completed", "model")] if self.adapter.has_model else []
        want = list(model)
        for tool in TOOLS:
            want += [("tool.invoked", tool.__name__), ("tool.completed", tool.__name__), *model]

        def check(harness, ask):
            result = harness.run_once(ask, "17")
            self.assertEqual(calls_in(result), want)
            if model:
                self.assertIn("refunded 17", str(result.log.select("model.invoked")[-1].payload["args"]))
                self.assertIn("refunded", str(result.log.select("model.completed")[-1].payload["result"]))

        self.in_each_mode(check)

    def test_recovers_from_two_transient_faults_on_virtual_time(self):
        def check(harness, ask):
            for name, kind in faulty:
                harness.simulate_failure(name, "transient", 2)
                result = harness.run_once(ask, "17", virtual_time=True)
                self.assertEqual(result.output, ANSWER)
                self.assertEqual(
                    [each for each in calls_in(result) if "failed" in each[0]], [(f"{kind}.failed", name)] * 2
                )

        faulty = [("refund", "tool")] * self.adapter.retries_tools + [("model", "model")] * self.adapter.has_model
        if not faulty:
            self.skipTest("this framework retries nothing")
        self.in_each_mode(check, retry=True)

    def test_an_injected_fault_looks_as_a_real_one_does(self):
        real_errors = []

        def refund(text: str) -> str:
            """Refund an order."""
            if real_errors:
                raise real_errors.pop()
            return f"refunded {text}"

        def outcome(harness, ask):
            result = harness.run_once(ask, "17", check=False, virtual_time=True)
            self.assertIn(("tool.failed", "refund"), calls_in(result))
            return calls_in(result), result.output, type(result.error), str(result.error)

        def check(harness, ask):
            real_errors.append(ConnectionError("the bank is down"))
            real = outcome(harness, ask)
            harness.simulate_failure("refund", error=ConnectionError("the bank is down"))
            self.assertEqual(outcome(harness, ask), real)

        for retry in (False, True):
            with self.subTest(retry=retry):
                self.in_each_mode(check, (find_order, refund), retry=retry)

    def test_a_release_far_above_the_tested_ones_is_watched_if_it_has_every_name(self):
        built = self.adapter.three_steps()
        with mock.patch("importlib.metadata.version", return_value="999.0"):
            self.watch(*built.targets)
        self.assertEventCount(self.runOnce(built.ask, "17"), called("refund"), 1)

    def test_a_correct_agent_passes_a_complete_check(self):
        if not self.adapter.is_quick:
            self.skipTest("a complete check of this framework takes too long")
        ask = self.watched([find_order])
        self.assertTrue(self.assertIsolated(lambda: ask).complete)

    def test_a_correct_agent_passes_the_first_scenarios_through_each_entry_point(self):
        def check(harness, ask):
            self.assertGreater(harness.assert_isolated(lambda: ask, max_scenarios=10).scenarios, 5)

        self.in_each_mode(check)

    def test_catches_a_cache_key_without_the_tenant(self):
        cache = {}

        def find_order(text: str) -> str:
            """Find an order."""
            return cache.setdefault(key_of(*tenant_and_user()), text)

        def make_agent():
            cache.clear()
            return ask

        ask = self.watched([find_order])
        key_of = lambda tenant, user: (tenant, user)  # noqa: E731
        self.assertIsolated(make_agent, scope="tenant", families=["in_turn"])
        key_of = lambda tenant, user: user  # noqa: E731
        self.assert_leak_is_caught(make_agent)

    def test_catches_a_global_current_tenant(self):
        current = {}

        def sign_in(text: str) -> str:
            """Sign the caller in."""
            current["tenant"] = current_run().identity
            return "welcome"

        def read_account(text: str) -> str:
            """Read the caller's account."""
            return canary(current["tenant"], "tenant")

        ask = self.watched([sign_in, read_account])
        self.assertIsolated(lambda: ask, scope="tenant", families=["in_turn"])
        self.assert_leak_is_caught(lambda: ask)

    def test_catches_a_shared_history_key(self):
        if not self.adapter.has_history:
            self.skipTest("this framework keeps no history")

        def keyed_by(key_of):
            def make_agent():
                ask = self.watched([find_order], history=True)

                def agent(text):
                    return ask(text, key_of(*tenant_and_user()))

                async def async_agent(text):
                    return await agent(text)

                return async_agent if inspect.iscoroutinefunction(ask) else agent

            return make_agent

        self.assertIsolated(keyed_by(lambda *ids: repr(ids)), scope="tenant", families=["in_turn"])
        self.assert_leak_is_caught(keyed_by(lambda tenant, user: str(user)))

    def test_catches_a_retried_refund(self):
        if not self.adapter.retries_tools:
            self.skipTest("this framework doesn't retry tools")
        refunds = []

        def refund(text: str) -> str:
            """Refund an order."""
            if not (is_idempotent and text in refunds):
                refunds.append(text)
            return "refunded"

        def scenario():
            refunds.clear()
            self.runOnce(ask, "17", identity=ANN, check=False)
            self.assertLessEqual(len(refunds), 1, "refunded twice")

        ask = self.watched([refund], retry=True)
        options = {"tools": ["refund"], "errors": ["transient"], "outages": False}
        is_idempotent = True
        self.assertSurvivesFaults(scenario, **options)
        is_idempotent = False
        with self.assertRaisesRegex(AssertionError, "refunded twice"):
            self.assertSurvivesFaults(scenario, **options)
