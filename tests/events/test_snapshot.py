import dataclasses
import threading
import unittest
from collections import deque
from types import SimpleNamespace

from harbortest import EventBus, LimitExceededError, Limits, canary, emit, find_leaks, match, run_once
from tests.support import ANN, BOB, PATIENCE


def publish(value):
    return EventBus().publish("a", {"value": value}, identity=ANN)


def recorded(value):
    return publish(value).payload["value"]


class SnapshotTests(unittest.TestCase):
    def test_an_object_first_met_too_deep_is_still_read_near_the_top(self):
        deep = row = SimpleNamespace(card=canary(BOB))
        for _ in range(5):
            deep = SimpleNamespace(inner=deep)
        self.assertEqual([leak.path for leak in find_leaks([publish([deep, row])])], ["value[1].card"])

    def test_a_callers_own_class_gives_its_private_fields_but_a_client_gives_nothing(self):
        class Client:
            def __init__(self):
                self._card = "4111"

            def greet(self): ...

        class ShopClient(Client):
            def close(self): ...

        self.assertEqual(recorded([Client(), ShopClient()]), [{"_card": "4111"}, "<ShopClient>"])

    def test_a_cycle_through_an_object_becomes_a_marker(self):
        node = SimpleNamespace()
        node.children = [node]
        self.assertEqual(recorded(node), {"children": ["<cycle>"]})

    def test_shared_references_inside_an_object_are_handled_once(self):
        shared = [canary(BOB)]
        for _ in range(60):
            shared = [shared, shared]
        self.assertEqual(len(find_leaks([publish(SimpleNamespace(shared=shared))])), 1)

    def test_a_key_that_can_no_longer_be_hashed_does_not_reach_the_agent(self):
        class Key:
            def __hash__(self):
                return self.number

        key = Key()
        key.number = 1
        value = {key: []}
        del key.number
        self.assertEqual(recorded(value), "<dict>")

    def test_a_container_that_another_thread_changes_is_read_whole(self):
        value, done = {"kept": [1], "queue": deque([1])}, threading.Event()

        def churn():
            while not done.is_set():
                value["passing"] = []
                del value["passing"]
                value["queue"].append(2)
                value["queue"].pop()

        thread = threading.Thread(target=churn)
        thread.start()
        self.addCleanup(thread.join, PATIENCE)
        self.addCleanup(done.set)
        for _ in range(2000):
            copy = recorded(value)
            self.assertEqual((copy["kept"], copy["queue"][0]), ([1], 1))

    def test_values_that_live_only_for_the_call_are_not_taken_for_each_other(self):
        def agent(_):
            emit("a", first=[1], second=SimpleNamespace(), third={2}, fourth=(3,), fifth={4})

        payload = run_once(agent).log.select("a")[0].payload
        self.assertEqual([payload[name] for name in ("first", "third", "fourth", "fifth")], [[1], {2}, (3,), {4}])

    def test_a_records_fields_are_read_without_its_hooks(self):
        asked = []
        for hook in ("__getattr__", "__getattribute__"):
            fields = ["row", ("unset", int, dataclasses.field(init=False))]
            kind = dataclasses.make_dataclass("Row", fields, namespace={hook: lambda _, name: asked.append(name)})
            self.assertEqual(recorded(kind([1])), {"row": [1]})
        self.assertEqual(asked, [])

    def test_a_field_may_have_any_name(self):
        names = ("class", "a-b", "\N{MICRO SIGN}", "plain")
        kind = type("Row", (), {"__annotations__": dict.fromkeys(names, int), "__doc__": "A row of a table."})
        row = dataclasses.dataclass(kind, init=False, repr=False, eq=False)()
        vars(row).update(dict.fromkeys(names, 1))
        self.assertEqual(recorded(row), vars(row))

    def test_a_later_change_to_one_of_many_messages_is_not_seen(self):
        class Message:  # Python stores an instance's dict in a way of its own.
            def __init__(self, content):
                self.content = content

        for content in ("hello", ["hello"], bytearray(b"hello")):
            message = Message(content)
            prompt = [{"content": "hi"}, vars(message)]
            event = publish(prompt)
            before = repr(event.payload)
            getattr(content, "clear", int)()
            prompt[0]["content"] = "changed"
            self.assertEqual(repr(event.payload), before)

    def test_nesting_past_the_limit_is_an_error(self):
        deep = []
        for _ in range(300):
            deep = [deep]
        self.assertRaisesRegex(LimitExceededError, "more than 200 levels", publish, deep)
        with self.assertRaisesRegex(LimitExceededError, "depth"):
            run_once(lambda _: emit("a", value=[[[[[]]]]]), limits=Limits(depth=3))

    def test_a_set_of_objects_becomes_a_list(self):
        class Row:
            def __init__(self):
                self.number = 1

        self.assertEqual(recorded({Row()}), [{"number": 1}])

    def test_expected_objects_are_snapshotted_too(self):
        log = run_once(lambda _: emit("a", row=SimpleNamespace(number=1))).log
        counts = [len(log.select(match("a", row=SimpleNamespace(number=number)))) for number in (1, 2)]
        self.assertEqual(counts, [1, 0])
