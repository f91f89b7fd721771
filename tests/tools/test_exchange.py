"""What integrations build on: taps, a call's parent, replies that are failures, and faults handed down."""

import asyncio
import functools
import time
import unittest
from dataclasses import dataclass

from harbortest import ErrorClass, HarborTestCase, Harness, called
from harbortest._tools.call import current_call
from harbortest._tools.exchange import BadReply, Exchange
from harbortest._tools.streams import record_stream
from harbortest._tools.watch import WatchOptions

from . import attempt, outcomes, payloads, shop


def where():
    call, names = current_call(), []
    while call:
        names.append(call.spec.name)
        call = call.parent
    return names


class ParentTests(HarborTestCase):
    def test_a_call_knows_the_calls_around_it(self):
        def inner():
            return where()

        async def outer(_):
            return await asyncio.to_thread(inner), await asyncio.create_task(in_task())

        async def in_task():
            return inner()

        self.watch(inner, outer)
        self.assertEqual(self.runOnce(outer).output, (["inner", "outer"],) * 2)
        self.assertEqual(inner(), ["inner"])

    def test_a_streams_reader_is_not_within_its_call(self):
        def words():
            yield where()
            yield where()

        async def tokens():
            yield where()
            yield where()

        async def agent(_):
            return [(each, where()) for each in words()], [(each, where()) async for each in tokens()]

        self.watch(words, tokens)
        self.assertEqual(self.runOnce(agent).output, ([(["words"], [])] * 2, [(["tokens"], [])] * 2))

    def test_a_task_that_outlives_a_call_is_no_longer_within_it(self):
        async def later():
            return where()

        async def start():
            return [asyncio.create_task(later())]

        async def agent(_):
            return await (await start())[0]

        self.watch(start)
        self.assertEqual(self.runOnce(agent).output, [])


class TapTests(unittest.TestCase):
    def test_taps_go_inside_a_watch_act_once_and_leave_nothing(self):
        code, seen = shop.get_order.__code__, []

        def double(proceed, order_id, **options):
            seen.append(where())
            return proceed(order_id * 2, **options)

        with Harness() as harness:
            for _ in range(2):
                harness._watches.tap(shop.get_order, around=double)
            self.assertEqual((shop.get_order(1)["id"], outcomes(harness.event_log)), (2, []))
            harness.watch(shop.get_order)
            self.assertEqual((shop.get_order(2)["id"], seen), (4, [[], ["get_order"]]))
        self.assertIs(shop.get_order.__code__, code)


@dataclass
class Response:
    status: int
    body: object = ()
    is_closed: bool = False


class Request(Exchange):
    takes_delegated_fault, is_plain = True, False

    def __init__(self, time_limit):
        self.time_limit = time_limit

    def simulate(self, error_class, *, is_midway):
        return Response(503) if error_class == "5xx" and not is_midway else BrokenPipeError(error_class)

    def discard(self, reply):
        reply.is_closed = True

    def failure_in(self, reply):
        return BadReply("refused", ErrorClass.PERMANENT) if reply.status == 400 else None

    def follow(self, reply, call):
        reply.body = record_stream(iter(reply.body), call)

    def describe(self, reply, items):
        return {"status": reply.status, "body": items}


class DelegatingCall(Exchange):
    def delegates(self, error_class):
        return True


class SdkError(Exception):
    pass


class WireCase(unittest.TestCase):
    is_recorded = True

    def setUp(self):
        self.harness = self.enterContext(Harness())
        self.log, self.served = self.harness.event_log, []
        self.spec = self.harness._watches.declare("http")

    def serve(self, status):
        self.served.append(Response(status, "abc"))
        return self.served[-1]

    async def serve_async(self, status):
        return self.serve(status)

    def request(self, status=200, timeout=None, is_async=False):
        send = functools.partial(self.serve_async if is_async else self.serve, status)
        options = {"is_async": is_async, "is_recorded": self.is_recorded}
        return self.harness._watches.record(self.spec, {"status": status}, send, Request(timeout), **options)

    def failures(self, kind="tool"):
        return [(each.payload["error_class"], each.payload["simulated"]) for each in self.log.select(f"{kind}.failed")]


class ReplyTests(WireCase):
    def test_a_call_lasts_as_long_as_its_body(self):
        reply = self.request()
        self.assertEqual(outcomes(self.log), ["invoked http"])
        self.assertEqual("".join(reply.body), "abc")
        self.assertEqual(payloads(self.log, "tool.completed", "result"), [{"status": 200, "body": list("abc")}])
        self.harness.assert_event_count(self.log, called("http", status=400), 0)

    def test_a_real_reply_can_be_a_failure(self):
        self.assertEqual("".join(self.request(400).body), "abc")
        self.assertEqual(self.failures(), [("permanent", False)])

    def test_a_fault_can_be_a_reply(self):
        self.harness.simulate_failure("http", "5xx", n=2)
        self.assertEqual(self.request().status, 503)
        self.assertEqual(asyncio.run(self.request(is_async=True)).status, 503)
        self.assertEqual((self.failures(), self.served), ([("5xx", True)] * 2, []))
        self.assertEqual(payloads(self.log, "tool.failed", "result"), [{"status": 503, "body": None}] * 2)

    def test_a_lost_reply_is_released(self):
        self.harness.simulate_failure("http", "5xx", n=2, lose_reply=True)
        replies = self.request(), asyncio.run(self.request(is_async=True))
        self.assertEqual([each.status for each in replies], [503, 503])
        self.assertEqual([each.is_closed for each in self.served], [True, True])

    def test_a_body_breaks_with_the_librarys_error(self):
        self.harness.simulate_failure("http", "5xx", after_items=2)
        self.assertRaises(BrokenPipeError, list, self.request().body)
        self.assertEqual(payloads(self.log, "tool.failed", "result"), [{"status": 200, "body": ["a", "b"]}])

    def test_a_slow_call_meets_its_own_timeout(self):
        def agent(_):
            began = time.monotonic()
            return attempt(self.request, timeout=600).args, round((time.monotonic() - began) / 600)

        self.harness.simulate_failure("http", "slow")
        self.assertEqual(self.harness.run_once(agent, virtual_time=True).output, (("timeout",), 1))
        self.assertEqual(self.failures(), [("slow", True)])


class HandedDownTests(WireCase):
    is_recorded = False

    def setUp(self):
        super().setUp()

        def ask(tries=3):
            for _ in range(tries):
                if (reply := self.request()).status == 200:
                    return "".join(reply.body)
            if tries:
                raise SdkError
            return None

        def stream():
            try:
                for letter in self.request().body:
                    yield from (letter, letter.upper())
            except BrokenPipeError:
                raise SdkError from None

        self.ask, self.stream = ask, stream
        for model in ask, stream:
            spec = self.harness._watches.add_function(model, WatchOptions("model", "model"), shares_name=True)
            spec.make_exchange = lambda *args: DelegatingCall()

    def test_every_request_within_fails_and_it_is_one_failed_call(self):
        self.harness.simulate_failure("model", "5xx")
        self.assertRaises(SdkError, self.ask)
        self.assertEqual((self.served, self.failures("model")), ([], [("5xx", True)]))
        self.assertEqual(self.ask(), "abc")
        self.assertEqual(outcomes(self.log), ["invoked model", "failed model", "invoked model", "completed model"])

    def test_a_lost_reply_reaches_the_server_once(self):
        self.harness.simulate_failure("model", "5xx", lose_reply=True)
        self.assertRaises(SdkError, self.ask)
        self.assertEqual(len(self.served), 1)

    def test_a_stream_breaks_after_its_own_items_not_the_requests(self):
        for count in range(4):
            self.harness.simulate_failure("model", after_items=count)
            read = []
            self.assertRaises(SdkError, read.extend, self.stream())
            self.assertEqual(read, list("aAb"[:count]))
        self.assertEqual(self.failures("model"), [("transient", True)] * 4)

    def test_an_error_of_the_tests_own_is_raised_by_the_call_itself(self):
        self.harness.simulate_failure("model", error=KeyError)
        self.assertRaises(KeyError, self.ask)

    def test_a_fault_that_nothing_inherits_fails_the_test(self):
        self.harness.simulate_failure("model")
        self.ask(0)
        with self.assertRaisesRegex(AssertionError, "made no request"):
            self.harness.__exit__(None)
