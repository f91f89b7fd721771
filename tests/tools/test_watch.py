import asyncio
import functools
import inspect
import zlib
from unittest import mock

from harbortest import HarborTestCase, Harness, SimulatedFailure, call_tool, called

from ..support import ANN
from . import attempt, outcomes, payloads, shop
from .shop import get_order

SHOP = shop.__name__


class WatchCase(HarborTestCase):
    def assertArguments(self, *expected):
        self.assertEqual(payloads(self.event_log, "tool.invoked", "args"), list(expected))


class FunctionTests(WatchCase):
    def test_a_function_is_recorded_however_it_is_reached(self):
        self.watch(shop.get_order)
        result = self.runOnce(lambda _: [get_order(1), shop.TOOLS["get_order"](2, full=True)], identity=ANN)
        self.assertArguments({"order_id": 1, "full": False}, {"order_id": 2, "full": True})
        self.assertEqual(payloads(result.log, "tool.completed", "result"), result.output)
        self.assertEqual({(e.identity, e.run_id) for e in result.log[1:]}, {(ANN, result.run_id)})

    def test_a_call_outside_any_run_is_recorded_without_identity_and_can_fail(self):
        self.watch(f"{SHOP}.get_order")
        self.simulateFailure("get_order")
        self.assertRaises(ConnectionError, get_order, 1)
        self.assertIsNone(self.event_log.select("tool.failed")[0].identity)

    def test_every_kind_of_parameter_is_passed_on_and_named(self):
        bonus = 10

        def tool(a, /, b=2, *rest, c, d=4, **more):
            return a + bonus, b, rest, c, d, more

        signature = inspect.signature(tool)
        self.watch(tool)
        self.assertEqual(tool(1, 2, 3, c=0, e=5), (11, 2, (3,), 0, 4, {"e": 5}))
        bonus = 20
        self.assertEqual(tool(1, c=0)[0], 21)
        self.assertEqual(inspect.signature(tool), signature)
        self.assertSequence(self.event_log, [called("tool", a=1, b=2, rest=(3,), c=0, d=4, e=5)])

    def test_functions_keep_their_kind_and_get_their_code_back(self):
        def lines():
            yield

        async def chunks():
            yield

        kinds = {
            shop.fetch: inspect.iscoroutinefunction,
            lines: inspect.isgeneratorfunction,
            chunks: inspect.isasyncgenfunction,
        }
        for function, is_kind in kinds.items():
            code = function.__code__
            with self.subTest(function.__name__), Harness() as harness:
                harness.watch(function)
                self.assertTrue(is_kind(function))
            self.assertIs(function.__code__, code)

    def test_a_retry_decorator_sees_the_fault(self):
        self.watch(shop.charge)
        self.simulateFailure("charge")
        self.assertEqual(self.runOnce(shop.charge, 5).output, 5)
        self.assertEqual(payloads(self.event_log, "tool.failed", "simulated"), [True])

    def test_under_a_cache_or_a_partial_the_function_itself_is_watched(self):
        cached = functools.lru_cache(lambda key: key * 2)
        self.watch(functools.partial(cached, 1), name="double")
        self.assertEqual([cached(1), cached(1), cached(2)], [2, 2, 4])
        self.assertArguments({"key": 1}, {"key": 2})

    def test_hidden_arguments_are_left_out_but_can_pick_a_fault(self):
        self.watch(get_order, hide="order_id")
        self.simulateFailure("get_order", when=lambda args: args["order_id"] == 7)
        self.assertRaises(SimulatedFailure, get_order, 7)
        self.assertArguments({"full": False})

    def test_an_argument_named_cls_is_recorded(self):
        def seats(cls):
            return cls

        self.watch(seats)
        seats("economy")
        self.assertArguments({"cls": "economy"})

    def test_a_model_gives_model_events_and_answers_to_model(self):
        self.watch(shop.fetch, kind="Model")
        self.simulateFailure("model", "5xx")
        self.assertEqual(self.runOnce(shop.fetch, "a", check=False).error.status_code, 503)
        self.assertSequence(self.runOnce(shop.fetch, "a"), ["model.invoked", "model.completed"])
        self.assertEventCount(self.event_log, "model.failed", 1)

    def test_watching_twice_records_once_with_the_later_options(self):
        self.watch(get_order)
        self.watch([get_order], hide=["full"])
        get_order(1)
        self.assertArguments({"order_id": 1})

    def test_a_clash_asks_for_a_name_and_watches_nothing(self):
        with self.assertRaisesRegex(ValueError, "both named 'balance'.*name="):
            self.watch(shop.Account.balance, shop.Savings.balance)
        shop.Savings().balance()
        self.assertArguments()

    def test_bad_targets_and_options_name_the_cause_and_the_remedy(self):
        for targets, options, message in [
            ((), {}, "needs something to watch"),
            ((zlib.crc32,), {}, "dotted path"),
            ((mock.Mock(spec=get_order),), {}, "Pass name="),
            ((lambda: 1,), {}, "Pass name="),
            ((f"{SHOP}.get_ordr",), {}, "Did you mean 'get_order'"),
            (("get_order",), {}, "whole dotted path"),
            (("sqlite3.Connection.execute",), {}, "Watch your own function"),
            ((f"{SHOP}.text.upper",), {}, "Watch your own function"),
            ((get_order,), {"kind": "llm"}, "'tool', 'model'"),
            ((get_order,), {"hide": ["ful"]}, "Did you mean 'full'"),
            ((get_order,), {"errors": [OSError]}, "maps classes to exceptions"),
        ]:
            with self.subTest(message), self.assertRaisesRegex((TypeError, ValueError), message):
                self.watch(*targets, **options)


class MethodTests(WatchCase):
    def test_a_method_is_watched_for_every_instance_and_through_super(self):
        self.watch(shop.Account.balance)
        self.watch(shop.Savings.balance, name="savings")
        self.assertEqual(shop.Savings().balance("usd"), "saved usd")
        self.assertEqual(outcomes(self.event_log)[:2], ["invoked savings", "invoked balance"])
        self.assertArguments({"currency": "usd"}, {"currency": "usd"})

    def test_a_bound_method_is_watched_for_that_instance_only(self):
        mine, yours, other = shop.Account(), shop.Account(), shop.Account()
        self.watch(mine.balance)
        self.watch(yours.balance, name="yours")
        self.assertEqual([each.balance() for each in (mine, yours, other)], ["eur"] * 3)
        self.assertEqual(payloads(self.event_log, "tool.invoked", "tool"), ["balance", "yours"])

    def test_the_instance_is_left_out_even_where_the_signature_does_not_name_it(self):
        class Client:
            def send(*args, **kwargs):
                return len(args)

        self.watch((client := Client()).send)
        self.assertEqual(client.send("a", to="b"), 2)
        self.assertArguments({"args": ("a",), "to": "b"})

    def test_class_and_static_methods_are_watched_for_subclasses_too(self):
        self.watch(shop.Account.open, f"{SHOP}.Account.rate")
        self.assertEqual([shop.Savings.open("ann"), shop.Savings().rate("eur")], [("Savings", "ann"), 3])
        self.assertArguments({"owner": "ann"}, {"currency": "eur"})


class DottedPathTests(WatchCase):
    def test_a_c_function_is_watched_where_the_code_reaches_it(self):
        with Harness() as harness:
            harness.watch(f"{SHOP}.crc32")
            self.assertEqual(shop.crc32(b"a"), zlib.crc32(b"a"))
            self.assertRaises(TypeError, shop.crc32)
        self.assertEqual(outcomes(harness.event_log)[1::2], ["completed crc32", "failed crc32"])
        self.assertIs(shop.crc32, zlib.crc32)

    def test_on_a_class_it_binds_as_it_did(self):
        before = repr(vars(shop.Cache))
        with Harness() as harness:
            for _ in range(2):
                harness.watch(f"{SHOP}.Cache.get", f"{SHOP}.Cache.root", f"{SHOP}.Cache.size", f"{SHOP}.Cache.fromkeys")
            cache = shop.cache
            got = [cache.get("a"), shop.Cache.get(cache, "a"), cache.root(4), cache.size("abc"), cache.fromkeys("b")]
        self.assertEqual(got, [1, 1, 2, 3, {"b": None}])
        self.assertEqual(payloads(harness.event_log, "tool.completed", "result"), got)
        self.assertEqual(payloads(harness.event_log, "tool.invoked", "args")[0], {"key": "a", "default": None})
        self.assertEqual(repr(vars(shop.Cache)), before)

    def test_each_mock_in_turn_is_watched_and_still_counts_its_calls(self):
        for options in [{}, {"spec": True}, {"new_callable": mock.Mock}]:
            with self.subTest(options), mock.patch.object(shop, "get_order", return_value=5, **options) as fake:
                self.watch(f"{SHOP}.get_order")
                self.assertEqual(
                    payloads(self.runOnce(lambda _: shop.get_order(1)).log, "tool.completed", "result"), [5]
                )
                fake.assert_called_once_with(1)
        self.assertIs(shop.get_order, get_order)

    def test_an_autospecced_method_is_watched(self):
        with mock.patch.object(shop.Account, "balance", autospec=True, return_value=5):
            self.watch(f"{SHOP}.Account.balance")
            self.assertEqual(shop.Account().balance("usd"), 5)
        self.assertEqual(outcomes(self.event_log), ["invoked balance", "completed balance"])

    def test_an_async_mock_fails_at_the_await(self):
        async def agent(_):
            return await asyncio.gather(shop.fetch("a"), shop.fetch("b"), return_exceptions=True)

        with mock.patch.object(shop, "fetch", return_value="ok"):
            self.watch(f"{SHOP}.fetch")
            self.simulateFailure("fetch")
            failed, passed = self.runOnce(agent).output
        self.assertEqual((failed.tool, passed), ("fetch", "ok"))


class RegisteredAndWatchedTests(WatchCase):
    def test_a_call_is_recorded_once_with_what_either_says(self):
        self.catalog.register(get_order, name="lookup")
        self.watch(get_order, hide="order_id", errors={"timeout": KeyError})
        self.simulateFailure("get_order", "timeout")
        self.assertIsInstance(self.runOnce(lambda _: attempt(call_tool, "lookup", 1)).output, KeyError)
        self.assertEqual(outcomes(self.event_log), ["invoked lookup", "failed lookup"])
        self.assertArguments({"full": False})

    def test_a_bound_method_is_recorded_once(self):
        self.catalog.register(shop.Account().balance)
        self.catalog.register(get_order)
        self.watch(shop.Account.balance)
        self.runOnce(lambda _: [call_tool("balance", "usd"), call_tool("get_order", 1)])
        self.assertArguments({"currency": "usd"}, {"order_id": 1, "full": False})

    def test_a_c_function_is_recorded_once(self):
        self.watch(f"{SHOP}.crc32")
        self.catalog.register(shop.crc32)
        self.assertEventCount(self.runOnce(lambda _: call_tool("crc32", b"")), called("crc32"), 1)

    def test_under_another_name_the_decorated_whole_and_each_attempt_are_two_tools(self):
        self.catalog.register(shop.charge, name="pay")
        self.watch(shop.charge)
        log = self.runOnce(lambda _: call_tool("pay", 5)).log
        self.assertEqual(outcomes(log), ["invoked pay", "invoked charge", "completed charge", "completed pay"])

    def test_its_retry_decorator_still_sees_the_fault(self):
        self.catalog.register(shop.charge)
        self.watch(shop.charge)
        self.simulateFailure("charge")
        self.assertEventCount(self.runOnce(lambda _: call_tool("charge", 5)), called("charge"), 2)
