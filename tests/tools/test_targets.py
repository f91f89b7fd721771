"""A count of calls is right, or is refused, whatever was watched and whenever."""

import functools

from harbortest import HarborTestCase, ToolNotFoundError, called, run_once

from . import outcomes, shop


def make_dispatcher():
    @functools.singledispatch
    def describe(value):
        return "thing"

    @describe.register(int)
    @describe.register(float)
    @shop.retrying
    def _(number):
        return "number"

    return describe


class Printer:
    @functools.singledispatchmethod
    def show(self, value):
        return "thing"

    @show.register
    def _(self, value: int):
        return "number"

    @functools.singledispatchmethod
    @classmethod
    def parse(cls, value):
        return "thing"

    @parse.register
    @classmethod
    def _(cls, value: int):
        return "number"


class DispatchTests(HarborTestCase):
    def test_each_implementation_is_one_call_even_if_it_is_registered_later(self):
        describe = make_dispatcher()
        self.watch(describe)
        self.watch(describe)
        describe.register(str)(lambda text: "text")
        self.assertEqual([describe(each) for each in (None, 1, 1.5, "")], ["thing", "number", "number", "text"])
        self.assertEventCount(self.event_log, called("describe"), 4)
        self.assertEventCount(self.event_log, called("describe", number=1.5), 1)

    def test_an_implementations_own_decorator_sees_a_fault(self):
        describe = make_dispatcher()
        self.watch(describe)
        self.simulateFailure("describe")
        self.assertEqual((describe(1), outcomes(self.event_log)[1]), ("number", "failed describe"))

    def test_a_method_is_watched_for_its_class(self):
        self.watch(Printer.show, Printer.parse)
        self.assertEqual([Printer().show(1), Printer().show(""), Printer.parse(1)], ["number", "thing", "number"])
        self.assertEventCount(self.event_log, called("show"), 2)
        self.assertEventCount(self.event_log, called("parse", value=1), 1)

    def test_a_bound_method_is_watched_for_its_instance(self):
        ours = Printer()
        self.watch(ours.show)
        ours.show(1), Printer().show(2)
        self.assertEventCount(self.event_log, called("show"), 1)
        self.assertEventCount(self.event_log, called("show", value=1), 1)

    def test_an_implementation_that_cannot_be_watched_is_refused(self):
        describe = make_dispatcher()
        describe.register(list, len)
        self.assertRaisesRegex(TypeError, "describe for list.*Register a function", self.watch, describe)


class LateWatchTests(HarborTestCase):
    def test_a_run_that_ended_before_the_watch_cannot_be_counted(self):
        results = self.runOnce(shop.get_order, 1), run_once(shop.get_order, 1), self.event_log
        self.watch(shop.get_order)
        for result in results:
            with self.assertRaisesRegex(ToolNotFoundError, "watched only after a run"):
                self.assertEventCount(result, called("get_order"), 0)

    def test_a_later_run_can_and_so_can_one_between_two_watches(self):
        self.runOnce(shop.get_order, 1)
        self.watch(shop.get_order)
        results = self.runOnce(str), run_once(str)
        self.watch(shop.get_order)
        for result in results:
            self.assertEventCount(result, called("get_order"), 0)
