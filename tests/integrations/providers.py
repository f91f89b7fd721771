"""The checks that every watched model passes if it speaks HTTP: a fault beside a server that really fails."""

import functools
import json
import time
from typing import NamedTuple

from tests.http.server import Server, Visit, events
from tests.integrations.conformance import calls_in
from tests.support import PATIENCE

STATUSES = {"5xx": 503, "rate_limited": 429, "unauthorized": 401, "permanent": 400}
FAILED_ONCE = [("model.invoked", "model"), ("model.failed", "model")]
_REPLY = {"id": "1", "created": 1, "model": "m"}
CHUNKS = events(
    *(
        {**_REPLY, "object": "chat.completion.chunk", "choices": [{"index": 0, "delta": delta, "finish_reason": end}]}
        for delta, end in [*(({"role": "assistant", "content": word}, None) for word in "abcdef"), ({}, "stop")]
    )
)


def complete_chat(visit):
    """Answer as OpenAI's chat completions do. No connection is kept, since each run may have a loop of its own."""
    close = {"Connection": "close"}
    if json.loads(visit.body).get("stream"):
        visit.stream([*CHUNKS, b"data: [DONE]\n\n"], headers=close)
    else:
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "abcdef"}}
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        visit.reply({**_REPLY, "object": "chat.completion", "choices": [choice], "usage": usage}, headers=close)


class Ways(NamedTuple):
    """What to watch, and the agents that ask the model for a whole reply or read a stream to its end."""

    targets: list
    whole: list
    streamed: list


class HttpModelChecks:
    """Mix into a HarborTestCase, and write ``build``."""

    def build(self, client_options):
        """Return the :class:`Ways` to a model whose OpenAI client has these options."""
        raise NotImplementedError

    def setUp(self):
        super().setUp()
        self.server = Server(self, complete_chat)

    def watched(self, max_retries=0, timeout=PATIENCE):
        url = f"{self.server.url}/v1"
        ways = self.build({"api_key": "unused", "base_url": url, "max_retries": max_retries, "timeout": timeout})
        self.watch(ways.targets)
        return ways

    def assert_alike(self, ask, answer, error_class, **options):
        self.server.answer = answer
        real = self.runOnce(ask, "Hi", check=False).error
        self.server.answer = complete_chat
        self.simulateFailure("model", error_class, **options)
        result = self.runOnce(ask, "Hi", check=False)
        self.assertIsNotNone(real)
        self.assertIs(type(result.error), type(real))
        self.assertEqual(getattr(result.error, "status_code", None), getattr(real, "status_code", None))
        self.assertEqual(calls_in(result), FAILED_ONCE)
        failure = result.log.select("model.failed")[0].payload
        self.assertEqual((failure["error_class"], failure["simulated"]), (error_class, True))

    def test_a_fault_raises_what_a_real_failure_does(self):
        ways, body = self.watched(), {"error": {"message": "No."}}
        answers = {
            name: functools.partial(Visit.reply, body=body, status=status, headers={"Connection": "close"})
            for name, status in STATUSES.items()
        }
        for index, ask in enumerate([*ways.whole, *ways.streamed]):
            for error_class, answer in {**answers, "transient": Visit.reset}.items():
                with self.subTest(index, error_class=error_class):
                    self.assert_alike(ask, answer, error_class)

    def test_a_timeout_raises_what_a_real_one_does(self):
        self.assert_alike(self.watched(timeout=0.05).whole[0], Visit.fall_silent, "timeout")

    def test_a_broken_stream_raises_what_a_real_one_does(self):
        def drop(visit):
            visit.stream(CHUNKS[:3], then=lambda: setattr(visit, "close_connection", True))

        def refuse(visit):
            error = {"message": "No.", "type": "server_error"}
            visit.stream([*CHUNKS[:3], *events({"error": error})], headers={"Connection": "close"})

        for index, ask in enumerate(self.watched().streamed):
            with self.subTest(index):
                self.assert_alike(ask, refuse, "5xx", after_items=2)
                self.server.answer = drop
                real = self.runOnce(ask, "Hi", check=False).error
                self.server.answer = complete_chat
                self.simulateFailure("model", "transient", after_items=2)
                result = self.runOnce(ask, "Hi", check=False)
                # Where httpx's own error gets through, a reset and a close are two kinds of TransportError.
                self.assertIn(type(real).__mro__[:3][-1], type(result.error).__mro__)
                self.assertEqual(len(result.log.select("model.failed")[0].payload["result"]), 2)

    def test_one_fault_outlasts_the_sdks_retries_without_their_waits(self):
        ways = self.watched(max_retries=12)  # Their real waits would outlast the run's deadline.
        self.runOnce(str, virtual_time=True)  # The clock's own patch of time.sleep is now in place.
        sleep = time.sleep
        for index, ask in enumerate([*ways.whole, *ways.streamed]):
            with self.subTest(index):
                self.server.received.clear()
                self.simulateFailure("model", "transient", lose_reply=True)
                self.assertEqual(calls_in(self.runOnce(ask, "Hi", check=False)), FAILED_ONCE)
                self.assertEqual(len(self.server.received), 1)
                self.assertTrue(self.runOnce(ask, "Hi").output)
        self.assertIs(time.sleep, sleep)

    def test_a_slow_model_runs_into_its_timeout(self):
        ask = self.watched().whole[0]
        self.simulateFailure("model", "slow")
        self.assertEqual(calls_in(self.runOnce(ask, "Hi", check=False, virtual_time=True)), FAILED_ONCE)
        self.assertEqual(self.server.received, [])

    def test_with_watch_http_too_each_request_is_one_model_call(self):
        ways = self.watched()
        self.watchHttp(model="/v1/")
        for index, ask in enumerate([*ways.whole, *ways.streamed]):
            with self.subTest(index):
                result = self.runOnce(ask, "Hello there")
                [call] = result.log.select("model.invoked")
                self.assertIn("Hello there", str(call.payload["args"]))
                self.assertEqual([each.payload["tool"] for each in result.log.select("tool.invoked")], ["http"])
                self.assertEqual(result.log.select("run.completed")[0].payload["unfinished"], [])

    def test_a_sweep_fails_the_model_and_not_its_request_as_well(self):
        ask, errors = self.watched(max_retries=2).whole[0], []
        self.watchHttp()
        options = {"errors": ["rate_limited"], "outages": False}
        self.assertSurvivesFaults(lambda: errors.append(self.runOnce(ask, "Hi", check=False).error), **options)
        self.assertEqual([getattr(each, "status_code", None) for each in errors], [None, 429])

    def test_an_error_of_the_tests_own_is_raised_without_a_request(self):
        ways = self.watched()
        self.watch(ways.targets[0], errors={"timeout": KeyError})
        self.simulateFailure("model", "timeout")
        self.simulateFailure("model", error=KeyError)
        for _ in range(2):
            self.assertRaises(KeyError, self.runOnce, ways.whole[0], "Hi")
        self.assertEqual(self.server.received, [])
