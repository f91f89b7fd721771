"""Plain functions that return an awaitable or a future: the call ends, and fails, when that does."""

import asyncio
import threading
from collections.abc import Awaitable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor

from harbortest import HarborTestCase, SimulatedFailure

from ..support import PATIENCE
from . import outcomes, payloads, shop


class FutureTests(HarborTestCase):
    def setUp(self):
        super().setUp()
        self.effects = []
        pool = self.enterContext(ThreadPoolExecutor(1))

        def pay(amount):
            self.effects.append(amount)
            return f"paid {1 / amount}"

        def submit(amount) -> "Future[str]":
            return pool.submit(pay, amount)

        def give(future):
            return future

        self.submit, self.give = submit, give
        self.watch(submit, give)

    def test_the_outcome_is_recorded_before_anyone_hears_of_it(self):
        future, heard = Future(), []
        future.add_done_callback(lambda _: heard.extend(outcomes(self.event_log)))
        self.assertIs(self.give(future), future)
        self.assertEqual(outcomes(self.event_log), ["invoked give"])
        future.set_result("late")
        self.assertEqual(heard, ["invoked give", "completed give"])
        self.assertEqual(payloads(self.event_log, "tool.completed", "result"), ["late"])

    def test_an_error_or_a_cancellation_is_a_failed_call(self):
        self.assertRaises(ZeroDivisionError, self.submit(0).result, PATIENCE)
        cancelled = self.give(Future())
        cancelled.cancel()
        self.assertRaises(CancelledError, cancelled.result)
        self.assertEventCount(self.event_log, "tool.failed", 2)

    def test_a_fault_comes_at_the_result_before_the_effect_or_after_it(self):
        for lose_reply, effects in (False, []), (True, [1]):
            self.simulateFailure("submit", lose_reply=lose_reply)
            self.assertIsInstance(self.submit(1).exception(PATIENCE), SimulatedFailure)
            self.assertEqual(self.effects, effects)
        self.assertEqual(payloads(self.event_log, "tool.failed", "simulated"), [True, True])

    def test_its_text_can_be_cut_short(self):
        self.simulateFailure("submit", "cut_short")
        self.assertEqual(self.submit(1).result(PATIENCE), "paid")

    def test_a_slow_one_lets_the_agent_give_up_and_then_takes_effect(self):
        done = threading.Event()

        def agent(_):
            future = self.submit(1)
            future.add_done_callback(lambda _: done.set())
            self.assertRaises(TimeoutError, future.result, 5)
            self.assertEqual(self.effects, [])

        self.simulateFailure("submit", "slow")
        self.runOnce(agent, virtual_time=True)
        self.assertTrue(done.wait(PATIENCE))
        self.assertEqual(self.effects, [1])


def annotated(url) -> Awaitable[str]:
    return shop.fetch(url)


def as_coroutine(url):
    return shop.fetch(url)


def as_task(url):
    return asyncio.create_task(shop.fetch(url))


async def gather_pages(tool):
    pages = await asyncio.gather(tool("a"), tool("b"), return_exceptions=True)
    return [page for page in pages if isinstance(page, str)]


class Client:
    host = "cache"

    def __await__(self):
        yield


class AwaitableTests(HarborTestCase):
    def test_an_annotation_puts_the_fault_at_the_await(self):
        self.watch(annotated)
        self.simulateFailure("annotated")
        self.assertEqual(self.runOnce(gather_pages, annotated).output, ["page b"])

    def test_it_also_comes_where_the_result_is_entered_or_iterated(self):
        async def enter(_):
            pending = annotated("a")
            with self.assertRaises(ConnectionError):
                async with pending:
                    pass
            pending = annotated("a")
            with self.assertRaises(ConnectionError):
                await anext(aiter(pending))

        self.watch(annotated)
        self.simulateFailure("annotated", n=2)
        self.assertEventCount(self.runOnce(enter), "tool.failed", 2)

    def test_a_slow_call_does_not_block_the_loop(self):
        async def agent(_):
            await asyncio.wait_for(annotated("a"), 5)

        self.watch(annotated)
        self.simulateFailure("annotated", "slow")
        self.assertIsInstance(self.runOnce(agent, virtual_time=True, check=False).error, TimeoutError)

    def test_a_sweep_learns_what_a_function_returns_and_passes_a_correct_agent(self):
        for tool in as_coroutine, as_task:

            def scenario(tool=tool):
                self.watch(tool)
                self.assertLessEqual({*self.runOnce(gather_pages, tool).output}, {"page a", "page b"})

            with self.subTest(tool.__name__):
                self.assertSurvivesFaults(scenario, errors=["transient"])

    def test_a_sweep_catches_a_handler_that_is_only_around_the_call(self):
        async def agent(_):
            try:
                pending = as_coroutine("a")
            except ConnectionError:
                return None
            return await pending

        self.watch(as_coroutine)
        with self.assertRaisesRegex(AssertionError, "before taking effect"):
            self.assertSurvivesFaults(lambda: self.runOnce(agent), errors=["transient"])

    def test_a_function_that_returns_an_awaitable_client_fails_at_the_call(self):
        def connect() -> Client:
            return Client()

        self.watch(connect)
        self.simulateFailure("connect", skip=1)
        self.assertEqual(connect().host, "cache")
        self.assertRaises(ConnectionError, connect)

    def test_a_function_that_returns_several_kinds_fails_at_the_call(self):
        def either(is_async):
            return shop.fetch("a") if is_async else "page"

        self.watch(either)
        self.assertEqual((asyncio.run(either(True)), either(False)), ("page a", "page"))
        self.simulateFailure("either")
        self.assertRaises(ConnectionError, either, False)
