import asyncio
import contextlib
import contextvars
import functools
import itertools
import socket
import sqlite3
import subprocess
import sys
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor

from harbortest import ErrorClass, HarborTestCase, InvalidAgentError, ToolNotFoundError, call_tool
from tests.explore.test_isolation import replay_in
from tests.support import PATIENCE, failure_of


class GatewayDown(Exception):
    pass


def retry(attempts, function, *args):
    for attempt in attempts:
        try:
            return function(*args)
        except Exception:
            time.sleep(60 + attempt)
    return None


class SweepCase(HarborTestCase):
    def setUp(self):
        super().setUp()
        self.refunds = {}
        self.catalog.register(lambda order: {"id": order}, name="get_order")
        self.catalog.register(lambda key: self.refunds.setdefault(key, 5), name="refund")

    def scenario_of(self, agent, holds=lambda result: True):
        def scenario():
            self.refunds.clear()
            result = self.runOnce(agent, check=False)
            self.assertLessEqual(len(self.refunds), 1)
            self.assertTrue(holds(result), "the promise was broken")

        return scenario

    def refunding(self, keys):
        return self.scenario_of(lambda _: retry(range(3), lambda: call_tool("refund", next(keys))))


class FindingTests(SweepCase):
    def test_a_retry_that_refunds_twice_is_found_and_its_replay_finds_it_again(self):
        scenario = self.refunding(itertools.count())
        message = failure_of(self.assertSurvivesFaults, scenario)
        self.assertIn("the scenario failed when the 1st call of refund timed out after taking effect", message)
        self.assertIn("self.assertLessEqual(len(self.refunds), 1)\nAssertionError: 2 not less than", message)
        self.assertIn("tool.failed refund (injected)", message)
        self.assertEqual(replay_in(message), "refund#1:timeout:lost")
        again = failure_of(self.assertSurvivesFaults, scenario, replay=replay_in(message))
        self.assertEqual(again.splitlines()[0], message.splitlines()[0])

    def test_an_idempotency_key_survives(self):
        result = self.assertSurvivesFaults(self.refunding(itertools.repeat("key")), depth=2)
        self.assertEqual(result.by_family, {"no_fault": 1, "one_fault": 11, "outage": 6, "several_faults": 110})
        self.assertTrue(result.complete)

    def test_an_outage_finds_a_retry_loop_that_never_ends(self):
        scenario = self.scenario_of(lambda _: retry(itertools.count(), call_tool, "refund", "key"))
        self.assertIn("called refund 200 times without giving up", failure_of(self.assertSurvivesFaults, scenario))
        self.assertTrue(self.assertSurvivesFaults(scenario, outages=False).complete)

    def test_an_endless_loop_outside_any_run_is_found_too(self):
        refund = self.catalog.resolve("refund")
        message = failure_of(self.assertSurvivesFaults, lambda: retry(itertools.count(), refund, "key"))
        self.assertIn("200 times", message)

    def test_a_large_batch_may_call_a_failing_tool_more_than_200_times(self):
        scenario = self.scenario_of(lambda _: [retry(range(2), call_tool, "get_order", n) for n in range(150)])
        self.assertTrue(self.assertSurvivesFaults(scenario, errors=["timeout"]).complete)

    def test_an_outage_finds_retries_that_run_out_and_report_success(self):
        def agent(_):
            retry(range(3), call_tool, "refund", "key")
            return "refunded"

        message = failure_of(self.assertSurvivesFaults, self.scenario_of(agent, lambda result: self.refunds))
        self.assertIn("1st call of refund lost its connection, and so did each later call", message)

    def test_depth_two_reaches_a_call_that_only_a_fault_brings_about(self):
        def agent(_):
            try:
                return call_tool("get_order", 1)
            except Exception:
                return call_tool("refund", "key")

        scenario = self.scenario_of(agent, lambda result: result.error is None)
        self.assertSurvivesFaults(scenario)
        message = failure_of(self.assertSurvivesFaults, scenario, depth=2)
        self.assertRegex(message, "1st call of get_order lost .*; then 1st call of refund lost")
        failure_of(self.assertSurvivesFaults, scenario, replay=replay_in(message))

    def test_a_stream_is_broken_part_way(self):
        self.catalog.register(lambda: iter("abc"), name="letters")

        def agent(_):
            sent = []
            retry(range(2), lambda: sent.extend(call_tool("letters")))
            return "".join(sent)

        scenario = self.scenario_of(agent, lambda result: result.output == "abc")
        self.assertIn("part-way through its stream", failure_of(self.assertSurvivesFaults, scenario))

    def test_a_crash_in_a_task_that_nobody_awaits_is_found(self):
        def sending_receipts(fallback):
            async def send_receipt():
                try:
                    order = call_tool("get_order", 17)
                except Exception:
                    order = fallback
                return order["id"]

            async def agent(_):
                return asyncio.create_task(send_receipt()) and "done"

            return self.scenario_of(agent)

        message = failure_of(self.assertSurvivesFaults, sending_receipts(None))
        self.assertRegex(message, "(?s)a task that crashed.*in send_receipt.*TypeError")
        self.assertSurvivesFaults(sending_receipts({"id": 0}))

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

    def test_a_background_call_that_the_scenario_waits_for_is_not_left_in_flight(self):
        def scenario():
            gate = threading.Event()
            self.catalog.register(lambda: gate.wait(), name="audit")
            thread = threading.Thread(target=retry, args=(range(2), call_tool, "audit"))
            self.runOnce(lambda _: thread.start())
            gate.set()
            thread.join()

        self.assertTrue(self.assertSurvivesFaults(scenario).complete)

    def test_a_hang_shows_where_it_is(self):
        gate = threading.Event()
        self.addCleanup(gate.set)

        def wait_if_it_fails(_=None):
            if retry([0], self.catalog.resolve("refund"), "key") is None:
                gate.wait()

        for scenario in (wait_if_it_fails, self.scenario_of(wait_if_it_fails)):
            with self.subTest(scenario.__name__):
                message = failure_of(self.assertSurvivesFaults, scenario, replay="refund#1:5xx:before", timeout=0.5)
                self.assertIn("the scenario hung when the 1st call of refund got a 5xx reply", message)
                self.assertIn("gate.wait()", message)

    def test_a_deadlock_is_reported_with_no_deadline_at_all(self):
        program = """if True:
            import threading, harbortest
            with harbortest.Harness() as harness:
                harness.assert_survives_faults(threading.Event().wait, timeout=None)"""
        self.assertIn(
            "nothing is left to wake one",
            subprocess.run(
                [sys.executable, "-c", program], capture_output=True, text=True, timeout=2 * PATIENCE
            ).stderr,
        )

    def test_the_pass_with_no_fault_must_work_and_make_calls(self):
        def plans_in_vain():
            self.simulateFailure("refund")
            self.runOnce(lambda _: call_tool("get_order", 1))

        def generator():
            yield

        for scenario, words in [
            (self.scenario_of(lambda _: call_tool("refund", "key") / 0), "had a run that failed with no fault"),
            (lambda: 1 / 0, "failed with no fault injected"),
            (self.scenario_of(lambda _: None), "made no recorded call"),
            (plans_in_vain, "failure of refund that never fired"),
            (generator, "Remove its yield"),
        ]:
            with self.subTest(words):
                self.assertIn(words, failure_of(self.assertSurvivesFaults, scenario))


class EvidenceTests(SweepCase):
    def test_a_call_that_a_warm_cache_keeps_from_recurring_fails_until_around_clears_it(self):
        cached = functools.cache(lambda: retry([0], call_tool, "get_order", 1))
        scenario = self.scenario_of(lambda _: cached())
        self.assertRegex(
            failure_of(self.assertSurvivesFaults, scenario), "(?s)1st call of get_order again.*around=.*tools="
        )

        @contextlib.contextmanager
        def cold():
            cached.cache_clear()
            yield

        self.assertTrue(self.assertSurvivesFaults(scenario, around=cold).complete)

    def test_a_crash_is_not_a_way_to_give_up(self):
        def raising(error):
            def agent(_):
                if retry([0], call_tool, "get_order", 1) is None:
                    raise error

            return self.scenario_of(agent)

        for error in NameError, AttributeError, TypeError, AssertionError, ExceptionGroup("", [TypeError()]):
            with self.subTest(error):
                self.assertIn("had a run that crashed", failure_of(self.assertSurvivesFaults, raising(error)))
        self.assertGreater(self.assertSurvivesFaults(raising(LookupError)).excused, 0)
        self.assertSurvivesFaults(self.scenario_of(lambda _: call_tool("get_order", 1)), errors=[TypeError])

    def test_a_scenario_that_returns_false_is_refused(self):
        def scenario():
            return self.runOnce(lambda _: call_tool("get_order", 1), check=False).error is None

        self.assertIn("Assert instead", failure_of(self.assertSurvivesFaults, scenario))

    def test_a_retry_that_is_bounded_by_time_is_not_endless_but_one_with_no_sleep_is(self):
        def for_five_minutes(_):
            end = time.monotonic() + 300
            while time.monotonic() < end:
                with contextlib.suppress(Exception):
                    return call_tool("get_order", 1)
                time.sleep(1)
            return None

        def spinning(_):
            while True:
                with contextlib.suppress(Exception):
                    return call_tool("get_order", 1)

        self.assertSurvivesFaults(self.scenario_of(for_five_minutes), errors="timeout")
        self.assertIn("10,000 times", failure_of(self.assertSurvivesFaults, self.scenario_of(spinning)))

    def test_the_scenarios_own_calls_never_fail_if_it_starts_a_run(self):
        get_order = self.catalog.resolve("get_order")

        def scenario():
            get_order(1)
            self.runOnce(lambda _: call_tool("get_order", 2), check=False)
            with ThreadPoolExecutor() as pool:
                pool.submit(get_order, 3).result()

        self.assertEqual(self.assertSurvivesFaults(scenario, errors="5xx", outages=False).scenarios, 3)

    def test_a_budget_fails_every_call_once_before_any_twice(self):
        def agent(_):
            for order in range(7):
                call_tool("get_order", order)
            return retry([0], call_tool, "refund", "key") or "refunded"

        scenario = self.scenario_of(agent, lambda result: result.error or self.refunds)
        self.assertIn("1st call of refund", failure_of(self.assertSurvivesFaults, scenario, max_scenarios=9))

    def test_a_retry_in_the_background_has_ended_before_the_scenario_asserts(self):
        def in_background(keys):
            def refund():
                time.sleep(1)
                for _ in range(2):
                    with contextlib.suppress(Exception):
                        return call_tool("refund", next(keys))
                return None

            return self.scenario_of(lambda _: threading.Thread(target=refund).start())

        self.assertIn("after taking effect", failure_of(self.assertSurvivesFaults, in_background(itertools.count())))
        self.assertTrue(self.assertSurvivesFaults(in_background(itertools.repeat("key"))).complete)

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

    def test_a_slow_call_lands_after_the_agent_has_given_up_on_it(self):
        def with_deadline(is_idempotent):
            def agent(_):
                pool = ThreadPoolExecutor(2)
                for attempt in range(2):
                    with contextlib.suppress(TimeoutError):
                        return pool.submit(call_tool, "refund", "key" if is_idempotent else attempt).result(5)
                return None

            return self.scenario_of(agent)

        self.assertIn("refund was slow", failure_of(self.assertSurvivesFaults, with_deadline(False), errors="slow"))
        self.assertSurvivesFaults(with_deadline(True), errors="slow")

    def test_an_hour_passes_quickly_beside_a_ticker_and_an_idle_socket(self):
        self.catalog.register(asyncio.sleep, name="think")
        near, _ = map(self.enterContext, socket.socketpair())

        async def agent(_):
            asyncio.get_running_loop().add_reader(near, int)
            began, thinking = time.monotonic(), asyncio.create_task(call_tool("think", 0))
            while not thinking.done():
                await asyncio.sleep(0.01)
            asyncio.get_running_loop().remove_reader(near)
            waits.append((time.monotonic() - began) // 3600)

        waits = []
        self.assertSurvivesFaults(self.scenario_of(agent), errors="slow")
        self.assertEqual(waits, [0, 1])

    def test_classes_that_cannot_apply_are_left_out_and_never_pass_alone(self):
        scenario = self.scenario_of(lambda _: call_tool("refund", "key"))
        self.assertEqual(*(self.assertSurvivesFaults(scenario, errors=each).scenarios for each in (ErrorClass, None)))
        self.assertRaisesRegex(
            ValueError, "nothing was failed", self.assertSurvivesFaults, scenario, errors="cancelled"
        )


class OptionTests(SweepCase):
    def errors_raised(self, *tools, **options):
        raised = set()

        def agent(_):
            for tool in tools:
                try:
                    call_tool(tool, 1)
                except Exception as error:
                    raised.add((tool, getattr(error, "error_class", type(error))))

        self.assertSurvivesFaults(self.scenario_of(agent), **options)
        return raised

    def test_tools_and_errors_narrow_the_sweep(self):
        raised = self.errors_raised("get_order", "refund", tools=["refund"], errors=["5XX", GatewayDown])
        self.assertEqual(raised, {("refund", "5xx"), ("refund", GatewayDown)})

    def test_a_tools_own_errors_replace_the_default_four(self):
        self.catalog.register(abs, name="charge", errors={"transient": GatewayDown})
        self.assertEqual(self.errors_raised("charge"), {("charge", GatewayDown)})

    def test_a_replay_can_name_an_exception_type_and_an_odd_tool(self):
        self.catalog.register(abs, name='pay/"now" #1:x')
        scenario = self.scenario_of(lambda _: call_tool('pay/"now" #1:x', 1), lambda result: result.error is None)
        message = failure_of(self.assertSurvivesFaults, scenario, errors=[GatewayDown])
        again = failure_of(self.assertSurvivesFaults, scenario, errors=[GatewayDown], replay=replay_in(message))
        self.assertIn("raised GatewayDown before taking effect", again)

    def test_each_trial_has_a_fresh_log_and_a_copy_of_the_context_inside_around(self):
        trial, entered = contextvars.ContextVar("trial", default=None), []

        @contextlib.contextmanager
        def around():
            entered.append(trial.get())
            trial.set(len(entered))
            yield

        def scenario():
            self.assertEqual((trial.get(), len(self.event_log)), (len(entered), 1))
            self.runOnce(lambda _: call_tool("refund", "key"), check=False)

        result = self.assertSurvivesFaults(scenario, around=around)
        self.assertEqual(entered, [None] * result.scenarios)

    def test_inline_keeps_the_scenario_on_the_tests_thread_and_on_virtual_time(self):
        db = self.enterContext(contextlib.closing(sqlite3.connect(":memory:")))

        def scenario():
            db.execute("select 1")
            self.runOnce(lambda _: retry(range(2), call_tool, "refund", "key"), inline=True)

        self.assertIn("same thread", failure_of(self.assertSurvivesFaults, scenario))
        self.assertTrue(self.assertSurvivesFaults(scenario, inline=True).complete)

    def test_the_budget_is_kept(self):
        result = self.assertSurvivesFaults(self.refunding(itertools.repeat("key")), max_scenarios=3)
        self.assertEqual((result.scenarios, result.complete), (3, False))

    def test_bad_options_name_the_cause(self):
        good = self.refunding(itertools.repeat("key"))
        for scenario, options, error, words in [
            (None, {}, InvalidAgentError, "function of no arguments"),
            (good, {"tools": ["refnud"]}, ToolNotFoundError, "Did you mean 'refund'"),
            (good, {"tools": []}, ValueError, "nothing to inject"),
            (good, {"errors": ["sluggish"]}, ValueError, "Unknown error class"),
            (good, {"errors": [GatewayDown()]}, TypeError, "not an instance"),
            (good, {"depth": 0}, ValueError, "at least 1"),
            (good, {"max_scenarios": 1}, ValueError, "Raise it"),
            (good, {"replay": "refund#2:timeout:lost"}, ValueError, "no longer fits"),
        ]:
            with self.subTest(words), self.assertRaisesRegex(error, words):
                self.assertSurvivesFaults(scenario, **options)


class AsyncTestTests(SweepCase, unittest.IsolatedAsyncioTestCase):
    async def test_an_async_scenario_runs_on_virtual_time(self):
        asyncio.get_running_loop().slow_callback_duration = float("inf")  # An exploration holds the loop.

        async def agent(keys):
            for key in keys:
                with contextlib.suppress(Exception):
                    return call_tool("refund", key)
                await asyncio.sleep(2 * PATIENCE)
            return None

        async def scenario(keys):
            self.refunds.clear()
            await self.runOnceAsync(agent, keys)
            self.assertLessEqual(len(self.refunds), 1)

        self.assertSurvivesFaults(lambda: scenario("aa"))
        self.assertIn("after taking effect", failure_of(self.assertSurvivesFaults, lambda: scenario("ab")))
