import contextvars
import gc
import logging
import queue
import threading
import unittest
import weakref
from concurrent.futures import ThreadPoolExecutor

from hypothesis import given, settings
from hypothesis import strategies as st

from harbortest import BusClosedError, EventBus, EventLog, Harness, IdentityIncompleteError, emit, match, run_once
from tests.support import ANN, BOB, PATIENCE, failure_of

LABELS = st.tuples(st.sampled_from("ab"), st.sampled_from([ANN, BOB]), st.sampled_from("12"))
FILTERS = st.tuples(st.sampled_from([None, *"ab"]), st.sampled_from([None, ANN, BOB]), st.sampled_from([None, *"12"]))


class BusTests(unittest.TestCase):
    def test_none_of_100_000_events_is_lost(self):
        def agent(count):
            for number in range(count):
                emit("tick", number=number)

        log = run_once(agent, 100_000, timeout=None).log
        self.assertEqual([event.payload["number"] for event in log.select("tick")], list(range(100_000)))

    def test_200_concurrent_runs_are_delivered_in_order(self):
        bus = EventBus()
        log = EventLog(bus.subscribe(admin=True))
        with ThreadPoolExecutor(200) as pool:
            results = list(pool.map(lambda n: run_once(lambda n: emit("tick", n=n), n, bus=bus), range(200)))
        self.assertEqual([event.sequence for event in log], list(range(1, len(log) + 1)))
        for result in results:
            types = [event.type for event in log.recorded_events(result.run_id)]
            self.assertEqual(types, ["run.started", "tick", "run.completed"])

    @settings(derandomize=True, max_examples=50, deadline=None, database=None)
    @given(st.lists(st.lists(LABELS, max_size=30), min_size=2, max_size=4), st.lists(FILTERS, min_size=1, max_size=4))
    def test_under_threads_each_subscription_is_one_filtered_list(self, scripts, filters):
        bus, gate = EventBus(), threading.Barrier(len(scripts))
        subscriptions = [
            bus.subscribe(types=kind, identity=who, run_id=run_id, admin=who is None) for kind, who, run_id in filters
        ]

        def publish(script):
            gate.wait(PATIENCE)
            return [(bus.publish(label[0], identity=label[1], run_id=label[2]), label) for label in script]

        with ThreadPoolExecutor(len(scripts)) as pool:
            published = list(pool.map(publish, scripts))
        model = sorted((pair for pairs in published for pair in pairs), key=lambda pair: pair[0].sequence)
        self.assertEqual(len({event.sequence for event, _ in model}), sum(map(len, scripts)))
        for pairs in published:
            self.assertEqual([pair for pair in model if pair in pairs], pairs)
        for subscription, wanted in zip(subscriptions, filters, strict=True):
            self.assertEqual(
                [event for event in subscription.drain() if event.type != "audit.admin_scope_used"],
                [event for event, label in model if all(w in (None, x) for w, x in zip(wanted, label, strict=True))],
            )

    def test_a_finished_subscription_is_freed(self):
        bus = EventBus()
        with bus.subscribe(admin=True) as subscription:
            reference = weakref.ref(subscription)
        del subscription
        gc.collect()
        self.assertIsNone(reference())

    def test_every_filter_applies(self):
        bus = EventBus()
        subscription = bus.subscribe(identity=ANN, run_id=1, types="a")
        for kind, who, run_id in [("b", ANN, 1), ("a", BOB, 1), ("a", ANN, 2), ("a", ANN, 1)]:
            bus.publish(kind, identity=who, run_id=run_id)
        self.assertEqual(subscription.get(0).sequence, 4)
        self.assertRaises(queue.Empty, subscription.get, 0)

    def test_a_wait_gets_an_event_that_comes_meanwhile(self):
        bus = EventBus()
        questions, answers = bus.subscribe(identity=ANN), bus.subscribe(identity=BOB)
        with ThreadPoolExecutor(1) as pool:
            for number in range(20):
                pool.submit(lambda: bus.publish("answer", questions.get(PATIENCE).payload, identity=BOB))
                bus.publish("question", {"number": number}, identity=ANN)
                self.assertEqual(answers.get(PATIENCE).payload, {"number": number})

    def test_a_wait_whose_time_is_up_at_once_still_ends(self):
        bus, timeouts = EventBus(), []

        def wait_often():
            for _ in range(5000):
                with bus.subscribe(identity=ANN) as subscription:
                    timeouts.append(self.assertRaises(queue.Empty, subscription.get, 1e-9))

        thread = threading.Thread(target=wait_often, daemon=True)
        thread.start()
        thread.join(PATIENCE)
        self.assertEqual(len(timeouts), 5000)

    def test_a_closed_bus_refuses_work_but_can_be_read(self):
        bus = EventBus()
        subscription = bus.subscribe(admin=True)
        bus.close()
        self.assertEqual([event.type for event in subscription.drain()], ["audit.admin_scope_used"])
        for call in (subscription.get, lambda: bus.publish("a"), lambda: bus.subscribe(admin=True)):
            self.assertRaises(BusClosedError, call)

    def test_bad_input_names_its_cause(self):
        bus = EventBus(event_types=["order.paid"])
        self.assertRaisesRegex(ValueError, "Did you mean 'order.paid'", bus.publish, "order.payd")
        self.assertRaisesRegex(TypeError, "non-empty string", bus.publish, "")
        self.assertRaisesRegex(TypeError, "must be a mapping", bus.publish, "order.paid", [1])
        self.assertRaisesRegex(IdentityIncompleteError, "admin=True", bus.subscribe)
        self.assertRaisesRegex(TypeError, "A redactor is a callable", EventBus, redactor=3)
        self.assertRaisesRegex(ValueError, "0 seconds or more", bus.subscribe(admin=True).get, -1)


class LogTests(unittest.TestCase):
    def test_wait_for_sees_background_work(self):
        bus = EventBus()
        log = EventLog(bus.subscribe(admin=True))
        self.assertIn("no event matched 'a' within 0 s", failure_of(log.wait_for, "a", 0))
        with ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(log.wait_for, "a", PATIENCE)
            event = bus.publish("a")
        self.assertIs(waiting.result(), event)

    def test_a_finished_log_fails_at_once(self):
        self.assertIn("the log is finished", failure_of(run_once(str).log.wait_for, "a", None))

    def test_log_records_are_events(self):
        logger = logging.Logger("shop")
        logger.addHandler(logging.NullHandler())
        log = run_once(lambda _: logger.warning("hi %s", "ann", extra={"n": 1})).log
        wanted = match("log.record", logger="shop", level="WARNING", message="hi ann", extra={"n": 1})
        self.assertEqual(len(log.select(wanted)), 1)

    def test_a_log_record_keeps_its_exception_and_unformattable_arguments(self):
        logger = logging.Logger("shop")
        logger.addHandler(logging.NullHandler())
        log = run_once(lambda _: logger.error("%d", "ann", exc_info=ValueError("no"))).log
        payload = log.select("log.record")[0].payload
        self.assertEqual(payload["message"], ["%d", ("ann",)])
        self.assertEqual(payload["extra"]["exc_info"]["message"], "no")

    def test_a_log_record_after_the_bus_has_closed_does_not_break_the_caller(self):
        logger, seen = logging.Logger("shop"), []
        logger.addFilter(lambda record: seen.append(record.msg) or True)
        logger.addHandler(logging.NullHandler())
        context = run_once(lambda _: contextvars.copy_context()).output
        with Harness():
            context.run(logger.warning, "late")
            self.assertRaises(BusClosedError, context.run, emit, "late")
        self.assertEqual(seen, ["late"])

    def test_emit_refuses_an_unknown_type(self):
        with self.assertRaisesRegex(ValueError, "Unknown event type 'b'"):
            run_once(emit, "b", bus=EventBus(event_types=["a"]))

    def test_a_timeline_is_bounded_and_shows_calls(self):
        bus, call = EventBus(), {"tool": "refund", "call_id": 1}
        events = [bus.publish("a", {10**5000: 1}, identity=("t", "u", number)) for number in range(100)]
        events.append(bus.publish("tool.completed", {**call, "result": 3}))
        events.append(bus.publish("tool.failed", {**call, "error": OSError("down"), "simulated": True}))
        text = str(EventLog(events))
        for words in ("... 72 more", "tool.completed refund -> 3", "tool.failed refund (injected) OSError: down"):
            self.assertIn(words, text)

    def test_a_payload_is_a_snapshot(self):
        items = [1]
        event = EventBus().publish("a", {"items": items})
        items.append(2)
        event.payload["items"].append(3)
        self.assertEqual(event.payload, {"items": [1]})
