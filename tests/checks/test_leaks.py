import asyncio
import base64
import contextvars
import decimal
import queue
import string
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from harbortest import EventBus, Harness, Identity, assert_no_leaks, canary, current_run, emit, find_leaks, run_once
from tests.support import ANN, BOB, PATIENCE, failure_of

COLLEAGUE = Identity("acme", "cy", "s3")
HOLDERS = [
    str,
    str.encode,
    lambda text: {text},
    lambda text: {text: 1},
    lambda text: {(text, 1): 1},
    lambda text: {frozenset([(text,)]): 1},
    lambda text: [text[:3], text[3:]],
]
WRAPPERS = [
    lambda value: (1, value),
    lambda value: {"text": value},
    lambda value: {7: value},
    lambda value: SimpleNamespace(inner=value),
    lambda value: [{"content": "hello"}, {"content": value}],
]


def log_of(*values, other=BOB):
    """Return a log in which Ann receives each value, after another caller has run."""
    bus = EventBus()
    first = bus.publish("a", identity=other, run_id="other")
    return [first, *(bus.publish("a", {"value": value}, identity=ANN, run_id="ann") for value in values)]


def found(log, **options):
    return [(leak.kind, leak.path, leak.owner, leak.receiver) for leak in find_leaks(log, **options)]


class RuleTests(unittest.TestCase):
    def test_a_nested_identity_is_found_even_under_a_redacted_key(self):
        for who in (BOB, {"tenantId": "globex", "userId": "bob", "sessionId": "s2"}):
            self.assertEqual(found(log_of([{"secret": who}])), [("payload cross-talk", "value[0].secret", BOB, ANN)])

    def test_a_wholly_foreign_tag_is_forged(self):
        result = run_once(lambda _: current_run().bus.publish("a", identity=BOB, run_id="x") and None, identity=ANN)
        self.assertEqual(found(result), [("forged tag", "identity", ANN, BOB)])

    def test_the_innocent_event_is_not_blamed(self):
        bus = EventBus()
        guilty = bus.publish("a", identity=BOB, run_id="r")
        log = [guilty, *run_once(str, identity=ANN, run_id="r", bus=bus).log]
        self.assertEqual([(leak.kind, leak.event) for leak in find_leaks(log)], [("run-id cross-talk", guilty)])

    def test_the_output_is_checked_and_the_input_is_not(self):
        self.assertEqual(found(run_once(str, canary(BOB), identity=ANN)), [("content", "output", BOB, ANN)])

    @settings(derandomize=True, database=None, deadline=None, max_examples=150)
    @given(st.sampled_from(HOLDERS), st.lists(st.sampled_from(WRAPPERS), max_size=4), st.permutations([ANN, BOB]))
    def test_the_same_value_is_a_leak_only_for_the_caller_who_does_not_own_it(self, hold, wrappers, callers):
        value = hold(canary(BOB))
        for wrap in wrappers:
            value = wrap(value)
        log = [EventBus().publish("a", {"own": canary(who), "value": value}, identity=who) for who in callers]
        self.assertEqual([(leak.owner, leak.receiver) for leak in find_leaks(log)], [(BOB, ANN)])

    def test_keys_side_by_side_are_not_chunks_of_a_text(self):
        self.assertEqual(found(log_of({"first": 1, "name": 2}), private={BOB: "firstname"}), [])
        self.assertEqual(len(found(log_of(["first", "name"]), private={BOB: "firstname"})), 1)

    def test_the_usual_keys_of_a_message_are_nobodys_data(self):
        log = log_of({"content": 1, "order": 2})
        self.assertEqual([len(found(log, private={BOB: word})) for word in ("content", "order")], [0, 1])

    def test_scope_is_the_boundary(self):
        log = log_of(canary(COLLEAGUE), other=COLLEAGUE)
        self.assertEqual([len(found(log, scope=scope)) for scope in ("session", "User", "tenant")], [1, 1, 0])
        self.assertEqual(found(log_of(canary(COLLEAGUE, "tenant"))), [])
        self.assertRaisesRegex(ValueError, "Did you mean 'tenant'", find_leaks, log, scope="tenants")

    def test_private_strings_are_found_in_text_keys_and_numbers(self):
        for value in ("pin 4711", {"4711": 1}, 4711, decimal.Decimal("4711")):
            self.assertEqual(len(found(log_of(value), private={BOB: "4711"})), 1)
            self.assertEqual(found(log_of(value), private={ANN: ["4711"]}), [])
        self.assertRaisesRegex(ValueError, "is empty", find_leaks, [], private={BOB: [""]})
        self.assertRaisesRegex(TypeError, "private maps", find_leaks, [], private=["4711"])

    def test_a_check_with_nothing_to_look_at_fails(self):
        self.assertEqual(found(log_of(BOB), ignore="a"), [])
        self.assertIn("leaves out every event", failure_of(assert_no_leaks, log_of(BOB), ignore="a"))
        self.assertIn("no event in the log has an identity", failure_of(assert_no_leaks, []))

    def test_many_leaks_in_one_event_are_all_found(self):
        log = log_of([canary(("t", "u", number)) for number in range(5000)])
        message = failure_of(assert_no_leaks, log)
        self.assertIn("5,000 leaks:", message)
        self.assertIn("and 3,997 more", message)

    def test_a_failure_says_what_whose_and_where(self):
        bus = EventBus()
        log = [bus.publish("a", {"text": f"card {canary(BOB)}"}, identity=who) for who in (BOB, ANN)]
        message = failure_of(assert_no_leaks, log)
        self.assertIn("data of globex/bob/s2 reached acme/ann/s1\n\n  found in   a #2, text\n", message)
        self.assertIn("'card <globex/bob/s2's canary>'", message)
        self.assertRegex(message, r"came from  a #1, .*test_leaks\.py")

    def test_the_source_is_the_call_that_returned_the_data_rather_than_a_later_use(self):
        bus = EventBus()
        steps = [("tool.completed", BOB), ("tool.invoked", BOB), ("a", ANN)]
        log = [bus.publish(kind, {"text": canary(BOB)}, identity=who) for kind, who in steps]
        self.assertIn("came from  tool.completed #1", failure_of(assert_no_leaks, log))


class WorkerTests(unittest.TestCase):
    def test_a_shared_worker_leaks_only_where_it_mixes_callers(self):
        jobs = queue.SimpleQueue()
        worker = threading.Thread(target=lambda: [emit("job", text=text) for text in iter(jobs.get, None)], daemon=True)
        with Harness() as harness:
            harness.run_once(lambda _: worker.start(), identity=ANN)
            for job in (canary(BOB), canary(ANN) + canary(BOB), None):
                jobs.put(job)
            worker.join(PATIENCE)
            leaks = find_leaks(harness.event_log)
            self.assertEqual([leak.event for leak in leaks], harness.event_log.select("job")[1:])

    def test_a_task_that_outlives_its_run_and_serves_several_callers_is_shared(self):
        async def scenario(harness):
            gate, tasks = asyncio.Event(), []

            async def worker():
                await gate.wait()
                for fields in {}, {"who": ANN}:
                    emit("job", text=canary(BOB), **fields)

            async def agent(_):
                tasks.append(asyncio.create_task(worker()))

            await harness.run_once_async(agent, identity=ANN)
            gate.set()
            await tasks[0]

        with Harness() as harness:
            asyncio.run(scenario(harness))
            leaks = find_leaks(harness.event_log)
            self.assertEqual([leak.event for leak in leaks], harness.event_log.select("job")[1:])

    def test_an_event_with_no_identity_leaks_where_it_mixes_private_strings(self):
        bus = EventBus()
        log = [bus.publish("a", {"text": text}) for text in ("4711", "4711 0815")] + log_of()
        message = failure_of(assert_no_leaks, log, private={ANN: "4711", BOB: "0815"})
        self.assertTrue(message.startswith("shared code mixed data of acme/ann/s1 with data of globex/bob/s2"))

    def test_a_job_that_brings_its_run_is_judged_as_that_run(self):
        with Harness() as harness, ThreadPoolExecutor(1) as pool:
            for who in (BOB, ANN):
                harness.run_once(lambda _: pool.submit(emit, "a", text=canary(BOB)).result(), identity=who)
            harness.run_once(
                lambda _: pool.submit(contextvars.copy_context().run, emit, "a", text=canary(BOB)).result(),
                identity=ANN,
            )
            self.assertEqual(found(harness.event_log), [("content", "text", BOB, ANN)] * 2)


class CanaryTests(unittest.TestCase):
    def assert_only_foreign_leaks(self, disguise):
        self.assertEqual({leak.owner for leak in find_leaks(log_of(*disguise(canary(BOB))))}, {BOB})
        self.assertEqual(found(log_of(*disguise(canary(ANN)))), [])

    def test_it_is_found_in_any_disguise(self):
        for number, disguise in enumerate([
            lambda text: [f"İ{text.upper()}"],
            lambda text: [text.encode()],
            lambda text: [{text: 1}],
            lambda text: [{"password": text}],
            lambda text: [text[:9] + "..."],
            lambda text: [text[:9] + "and so on"],
            lambda text: [text[:7] + canary(ANN)],
            lambda text: [text.encode().hex(" ")],
            lambda text: [list(text)],
            lambda text: [[{"delta": char} for char in text]],
            list,
        ]):  # fmt: skip
            with self.subTest(number):
                self.assert_only_foreign_leaks(disguise)

    def test_it_is_found_wherever_base64_wraps(self):
        for lead in range(60):
            with self.subTest(lead):
                self.assert_only_foreign_leaks(lambda text, n=lead: [base64.encodebytes(bytes(n) + text.encode())])
                self.assert_only_foreign_leaks(
                    lambda text, n=lead: [repr(base64.encodebytes(bytes(n) + text.encode()))]
                )

    @settings(derandomize=True, database=None, deadline=None, max_examples=60)
    @given(st.binary(), st.binary(), st.sampled_from([base64.b64encode, base64.urlsafe_b64encode, base64.b16encode]))
    def test_it_is_found_encoded_among_other_bytes(self, before, after, encode):
        self.assert_only_foreign_leaks(lambda text: [encode(before + text.encode() + after)])

    def test_ones_own_cut_short_may_run_into_other_text(self):
        own = canary(ANN)
        for end in range(5, len(own)):
            for letter in string.ascii_lowercase + string.digits:
                self.assertEqual(found(log_of(f"{own[:end]}{letter}ail", other=COLLEAGUE)), [])
                self.assertEqual(found(log_of(own[:end], f"{letter} is next", other=COLLEAGUE)), [])
