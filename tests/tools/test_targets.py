"""A count of calls is right, or is refused, whatever was watched and whenever."""

import collections.abc
import functools
import zlib
from unittest import mock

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


class Scorer:
    def __call__(self, text):
        return len(text)


class ForeignTool:
    """Like the tools of a framework that the kit has no module for, which runs them by ``call``."""

    def __init__(self, fn):
        self.fn = fn

    def __call__(self, *args):
        return self.call(*args)

    def call(self, *args):
        return self.fn(*args)


scorer = Scorer()
foreign_tool = ForeignTool(shop.get_order)
CHECKSUMS = {"adler": zlib.adler32}


class CapturedTargetTests(HarborTestCase):
    def test_a_mock_is_recorded_through_a_reference_that_was_taken_earlier(self):
        with mock.patch.object(shop, "get_order") as fake:
            tools = {"get_order": shop.get_order}
            self.watch(f"{shop.__name__}.get_order")
            self.assertEventCount(self.runOnce(tools["get_order"], 1), called("get_order"), 1)
        fake.assert_called_once_with(1)

    def test_a_mock_needs_no_path_and_its_children_are_not_watched(self):
        bank = mock.Mock()
        self.watch(bank.refund)
        bank.refund(1), bank.refund.undo(2), bank.charge(3)
        self.assertEqual(outcomes(self.event_log), ["invoked refund", "completed refund"])
        self.assertRaisesRegex(ValueError, "name=", self.watch, mock.AsyncMock())

    def test_a_callable_object_is_recorded_through_any_reference_and_no_other_instance_is(self):
        tools = [scorer, Scorer()]
        self.watch(f"{__name__}.scorer")
        self.assertEqual([tool("ab") for tool in tools], [2, 2])
        self.assertEventCount(self.event_log, called("scorer", text="ab"), 1)

    def test_an_object_with_other_ways_to_run_is_refused_and_the_advice_works(self):
        for target in foreign_tool, f"{__name__}.foreign_tool":
            self.assertRaisesRegex(TypeError, r"watch\(tool.fn,", self.watch, target)
        self.watch(foreign_tool.fn)
        self.assertEventCount(self.runOnce(foreign_tool.call, 1), called("get_order"), 1)

    def test_a_c_function_is_recorded_in_a_module_that_imported_it_by_name(self):
        self.watch("zlib.crc32")
        self.assertEventCount(self.runOnce(lambda _: (shop.crc32(b""), zlib.crc32(b""))), called("crc32"), 2)

    def test_a_c_function_that_an_object_keeps_is_refused_and_left_as_it_was(self):
        self.assertRaisesRegex(TypeError, "through .*CHECKSUMS", self.watch, "zlib.adler32")
        self.assertIs(zlib.adler32, CHECKSUMS["adler"])
        agent = ForeignTool(functools.partial(zlib.crc32))
        self.assertRaisesRegex(TypeError, "through agent", self.watch, "zlib.crc32")
        self.assertEqual(agent(b""), 0)

    def test_an_abstract_method_is_refused(self):
        self.assertRaisesRegex(TypeError, "abstract", self.watch, collections.abc.Mapping.__getitem__)


class ReplacedTargetTests(HarborTestCase):
    def test_a_count_is_refused_if_a_mock_took_the_calls(self):
        account = shop.Account()
        self.watch(shop.get_order, shop.Savings.balance)
        self.watch(account.balance, name="funds")
        for owner, name, tool in [
            (shop, "get_order", "get_order"),
            (shop.Savings, "balance", "balance"),
            (account, "balance", "funds"),
        ]:
            for options in {}, {"autospec": True}:
                with self.subTest(tool, **options), mock.patch.object(owner, name, **options):
                    self.assertEventCount(self.event_log, called(tool), 0)
                    getattr(owner, name)(1)
                    with self.assertRaisesRegex(ToolNotFoundError, "A mock has taken the place"):
                        self.assertEventCount(self.event_log, called(tool), 0)

    def test_a_mock_that_passes_its_calls_on_is_no_obstacle(self):
        self.watch(shop.get_order)
        with mock.patch.object(shop, "get_order", wraps=shop.get_order):
            self.assertEventCount(self.runOnce(shop.get_order, 1), called("get_order", order_id=2), 0)

    def test_a_name_that_a_later_watch_replaced_cannot_be_counted(self):
        self.watch(shop.get_order)
        self.watch(shop.get_order, name="lookup")
        with self.assertRaisesRegex(ToolNotFoundError, "watched again as 'lookup'"):
            self.assertEventCount(self.runOnce(shop.get_order, 1), called("get_order"), 0)
