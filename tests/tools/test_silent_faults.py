"""The faults that raise no error of their own: slow, cancelled and cut short."""

import asyncio
import threading
import time

from harbortest import ErrorClass, HarborTestCase, Harness
from harbortest._context.current import open_tests
from harbortest._context.hooks import Hooks

from ..support import PATIENCE
from . import outcomes, payloads, shop


class Case(HarborTestCase):
    def setUp(self):
        super().setUp()
        self.steps = steps = []

        def save(value):
            steps.append("saved")
            return value

        async def send(suspends):
            steps.append("sent")
            if suspends:
                await asyncio.sleep(0)
            steps.append("acknowledged")

        def words(count):
            yield from "abc"[:count]

        async def tokens(count):
            try:
                for token in "abc"[:count]:
                    steps.append(token)
                    yield token
            finally:
                steps.append("closed")

        self.save, self.send, self.words, self.tokens = save, send, words, tokens
        self.watch(save, send, words, tokens)

    def assert_cannot_fire(self, error_class, act, why):
        with self.assertRaisesRegex(AssertionError, f"never fired: .*{why}"), Harness() as harness:
            harness.watch(shop.get_order)
            harness.simulate_failure("get_order", error_class)
            self.assertEqual(act(harness), {"id": 1, "full": False})


class SlowTests(Case):
    def test_a_call_that_nothing_interrupts_succeeds(self):
        self.simulateFailure("save", "slow")
        result = self.runOnce(self.save, 1, virtual_time=True)
        self.assertEqual((result.output, outcomes(result.log)), (1, ["invoked save", "completed save"]))

    def test_the_agents_deadline_comes_before_the_effect_or_after_it(self):
        async def agent(_):
            await asyncio.wait_for(self.send(False), 5)

        for lose_reply, steps in (False, []), (True, ["sent", "acknowledged"]):
            self.simulateFailure("send", "slow", lose_reply=lose_reply)
            self.assertIsInstance(self.runOnce(agent, virtual_time=True, check=False).error, TimeoutError)
            self.assertEqual(self.steps, steps)

    def test_a_call_left_behind_takes_effect_after_its_run(self):
        def agent(_):
            thread = threading.Thread(target=self.save, args=[1])
            thread.start()
            thread.join(5)
            self.steps.append("gave up")
            threads.append(thread)

        threads = []
        self.simulateFailure("save", "slow")
        self.runOnce(agent, virtual_time=True)
        threads[0].join(PATIENCE)
        self.assertEqual(self.steps, ["gave up", "saved"])

    def test_a_stream_stalls_after_some_items_and_then_goes_on(self):
        def agent(_):
            began = time.monotonic()
            threading.Timer(600, int).start()
            return [(word, round((time.monotonic() - began) / 600)) for word in self.words(3)]

        self.simulateFailure("words", "slow", after_items=1)
        self.assertEqual(self.runOnce(agent, virtual_time=True).output, [("a", 0), ("b", 1), ("c", 1)])

    def test_it_needs_a_run(self):
        self.assert_cannot_fire("slow", lambda harness: shop.get_order(1), "outside any run")


class CancelledTests(Case):
    def cancel(self, tool, agent, input=None, **options):
        self.steps.clear()
        self.simulateFailure(tool, "cancelled", **options)
        result = self.runOnce(agent, input, check=False)
        self.assertIsInstance(result.error, asyncio.CancelledError)
        return result

    def test_it_comes_before_the_body(self):
        result = self.cancel("send", self.send, True)
        self.assertEqual(self.steps, [])
        self.assertEqual(payloads(result.log, "tool.failed", "error_class"), ["cancelled"])
        self.assertEqual(payloads(result.log, "tool.failed", "simulated"), [True])

    def test_with_a_lost_reply_it_comes_at_the_first_suspension_or_after_the_body(self):
        for suspends, steps in (True, ["sent"]), (False, ["sent", "acknowledged"]):
            result = self.cancel("send", self.send, suspends, lose_reply=True)
            self.assertEqual((self.steps, outcomes(result.log)), (steps, ["invoked send", "failed send"]))

    def test_it_reaches_a_call_in_a_nested_task(self):
        async def agent(_):
            async with asyncio.TaskGroup() as group:
                group.create_task(asyncio.wait_for(self.send(False), PATIENCE))

        self.cancel("send", agent)
        self.assertEqual(self.steps, [])

    def test_a_shielded_call_goes_on(self):
        async def agent(_):
            task = asyncio.ensure_future(self.send(True))
            try:
                await asyncio.shield(task)
            finally:
                await task

        self.cancel("send", agent)
        self.assertEqual(self.steps, ["sent", "acknowledged"])

    def test_a_sync_call_cannot_be_interrupted_but_its_run_is_cancelled(self):
        async def agent(_):
            self.save(1)

        self.cancel("save", agent)
        self.assertEqual(self.steps, ["saved"])

    def test_it_comes_part_way_through_a_stream(self):
        for options in {"after_items": 1}, {"lose_reply": True}:
            self.cancel("tokens", self.tokens, 3, **options)
            self.assertEqual(self.steps, ["a", "closed"])

    def test_it_needs_an_async_run(self):
        self.assert_cannot_fire("cancelled", lambda harness: harness.run_once(shop.get_order, 1).output, "async run")


class CutShortTests(Case):
    def test_text_and_bytes_arrive_halved(self):
        self.simulateFailure("save", "cut_short", n=2)
        self.assertEqual([self.save("abcde"), self.save(b"ab"), self.save("ab")], ["ab", b"a", "ab"])
        self.assertEqual(payloads(self.event_log, "tool.completed", "result"), ["ab", b"a", "ab"])

    def test_a_stream_ends_early_with_no_error(self):
        for stream in self.words, self.tokens:
            for after_items, items in (None, ["a"]), (0, []), (2, ["a", "b"]):
                with self.subTest(stream.__name__, after_items=after_items):
                    self.simulateFailure(stream.__name__, "cut_short", after_items=after_items)
                    result = self.runOnce(stream, 3)
                    self.assertEqual([result.output, *payloads(result.log, "tool.completed", "result")], [items] * 2)

    def test_it_needs_something_to_cut(self):
        self.assert_cannot_fire("cut_short", lambda harness: shop.get_order(1), "nothing to cut")
        with self.assertRaisesRegex(AssertionError, "nothing to cut"), Harness() as harness:
            harness.watch(self.words)
            harness.simulate_failure("words", "cut_short")
            self.assertEqual(list(self.words(1)), ["a"])


class ExplorationTests(Case):
    """What an exploration asks of the call path."""

    def setUp(self):
        super().setUp()
        self.calls = calls = []

        class Listener(Hooks):
            def fault_for(self, call):
                calls.append(call)

        open_tests[-1].hooks = Listener()

    def test_a_call_says_which_classes_it_could_suffer(self):
        def possible(agent, input, **options):
            self.runOnce(agent, input, **options)
            return [each for each in ErrorClass if self.calls[-1].can_suffer(each)][6:]

        self.assertEqual(possible(self.save, 1), [])
        self.assertEqual(possible(self.save, "text", virtual_time=True), ["slow", "cut_short"])
        self.assertEqual(possible(self.tokens, 1), ["cancelled"])
        self.assertEqual(possible(self.tokens, 2), ["cancelled", "cut_short"])

    def test_a_tools_own_errors_replace_the_defaults_that_raise(self):
        self.watch(self.words, errors={"timeout": KeyError})
        self.save(list(self.words(1)))
        own, usual = (call.spec.default_errors() for call in self.calls)
        self.assertEqual((own, usual), (["timeout", "slow"], list(ErrorClass)[:7]))

    def test_instant_async_calls_are_in_flight_together(self):
        async def agent(_):
            await asyncio.gather(self.send(False), self.send(False))

        self.assertEqual(outcomes(self.runOnce(agent).log), ["invoked send"] * 2 + ["completed send"] * 2)
