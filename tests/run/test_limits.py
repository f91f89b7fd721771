import contextlib
import itertools
import threading

from harbortest import HarborTestCase, Harness, LimitExceededError, Limits, call_tool, emit, run_once

from ..support import ANN


def nested(levels):
    return [nested(levels - 1)] if levels else []


def chatter(_):
    while True:
        with contextlib.suppress(Exception):
            emit("tick")


def in_a_thread(_):
    thread = threading.Thread(target=chatter, args=[None])
    thread.start()
    thread.join()


def catches_everything(_):
    with contextlib.suppress(BaseException):
        chatter(None)
    return "fine"


class LimitTests(HarborTestCase):
    def makeHarness(self):
        return Harness(limits=Limits(events=50, calls=20, depth=10))

    def test_each_limit_is_named_with_how_to_raise_it_and_cannot_be_swallowed(self):
        self.catalog.register(lambda: call_tool("recurse"), name="recurse")
        self.catalog.register(dict)
        for name, agent, limit in [
            ("events", chatter, "events=500"),
            ("in a thread", in_a_thread, "events=500"),
            ("caught", catches_everything, "events=500"),
            ("endless generator", lambda _: (each for each in itertools.count()), "events=500"),
            ("calls", lambda _: [call_tool("dict") for _ in range(21)], "calls=200"),
            ("recursion", lambda _: call_tool("recurse"), "depth=100"),
            ("deep output", lambda _: nested(20), "depth=100"),
        ]:
            with self.subTest(name), self.assertRaisesRegex(LimitExceededError, rf"Limits\({limit}\)"):
                self.runOnce(agent, check=False)

    def test_a_run_may_use_all_of_its_limit_and_the_next_starts_afresh(self):
        self.catalog.register(dict)
        for _ in range(2):
            self.assertEventCount(self.runOnce(lambda _: [call_tool("dict") for _ in range(20)]), "tool.completed", 20)

    def test_calls_count_as_events(self):
        self.catalog.register(dict)
        with self.assertRaisesRegex(LimitExceededError, "limit of 1 events"):
            self.runOnce(lambda _: call_tool("dict"), limits=Limits(events=1))

    def test_the_default_depth_comes_before_pythons_own(self):
        def recurse(_):
            recurse(_)

        self.watch(recurse)
        self.assertRaisesRegex(LimitExceededError, "nested in each other", run_once, recurse)

    def test_an_acting_block_has_the_limits_too(self):
        for block in chatter, catches_everything:
            with self.subTest(block.__name__), self.assertRaises(LimitExceededError), self.actingAs(ANN):
                block(None)

    def test_a_limit_is_a_whole_number(self):
        self.assertRaisesRegex(TypeError, "Limits.calls must be a whole number", Limits, calls="9")
