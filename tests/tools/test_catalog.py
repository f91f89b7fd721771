import asyncio
import functools
import unittest

import wrapt

from harbortest import (
    FaultInjector,
    HarborTestCase,
    ToolCatalog,
    ToolInvalidArgsError,
    ToolNotFoundError,
    call_tool,
    run_once,
    simulate_failure,
)

from . import attempt, outcomes, payloads, shop


def with_database(function):
    return functools.wraps(function)(lambda *args: function("db", *args))


def with_async_database(function):
    @functools.wraps(function)
    async def supply(*args):
        return function("db", *args)

    return supply


class CatalogTests(unittest.TestCase):
    def test_tools_are_registered_by_call_or_decorator_and_listed_by_tags(self):
        catalog = ToolCatalog()
        self.assertIs(catalog.register(shop.get_order, tags="read"), shop.get_order)

        @catalog.register(name="pay", tags=["write", "money"])
        def charge():
            """Take the money."""

        self.assertEqual(repr(catalog.list()), "[<Tool 'get_order'>, <Tool 'pay'>]")
        self.assertEqual([tool.description for tool in catalog.list(tags=("money", "write"))], ["Take the money."])
        self.assertEqual(catalog.resolve("get_order")(1), {"id": 1, "full": False})

    def test_mistakes_name_the_cause_and_the_remedy(self):
        catalog = ToolCatalog()
        catalog.register(shop.get_order)
        for call, kind, message in [
            (lambda: catalog.resolve("get_ordr"), ToolNotFoundError, "Did you mean 'get_order'"),
            (lambda: run_once(call_tool, "zzz", catalog=catalog), ToolNotFoundError, "catalog.register"),
            (lambda: catalog.register(shop.get_order), ValueError, "already registered.*name="),
            (lambda: catalog.register("refund"), TypeError, "function first"),
            (lambda: FaultInjector({}), TypeError, "wraps a ToolCatalog, not dict"),
            (lambda: simulate_failure(catalog, "x"), TypeError, "FaultInjector first"),
        ]:
            with self.subTest(message):
                self.assertRaisesRegex(kind, message, call)

    def test_a_tool_needs_no_run_and_no_test(self):
        injector = FaultInjector(ToolCatalog())
        injector.catalog.register(shop.get_order)
        simulate_failure(injector, "get_order")
        tool = injector.catalog.resolve("get_order")
        self.assertEqual([type(attempt(tool, 1)) is dict for _ in range(2)], [False, True])

    def test_the_injector_proxies_the_catalog_and_leaves_it_sound(self):
        catalog = ToolCatalog()
        inner = FaultInjector(catalog)
        outer = FaultInjector(inner.catalog)
        simulate_failure(inner, "get_order", "timeout")
        simulate_failure(outer, "get_order")
        outer.catalog.register(shop.get_order)
        self.assertIsInstance(inner.catalog, wrapt.ObjectProxy)
        self.assertEqual(catalog.resolve("get_order")(1)["id"], 1)
        (tool,) = outer.catalog.list()
        self.assertEqual([attempt(tool, 1).error_class for _ in range(2)], ["transient", "timeout"])


class CallTests(HarborTestCase):
    def test_arguments_that_do_not_fit_are_refused_recorded_and_spare_the_fault(self):
        self.catalog.register(shop.get_order)
        self.simulateFailure("get_order")
        result = self.runOnce(lambda _: [attempt(call_tool, "get_order", id=1), attempt(call_tool, "get_order", 1)])
        self.assertIsInstance(result.output[0], ToolInvalidArgsError)
        self.assertRegex(str(result.output[0]), "get_order.*'id'")
        self.assertEqual(payloads(result.log, "tool.failed", "simulated"), [False, True])

    def test_a_decorator_may_supply_an_argument(self):
        for decorate in with_database, with_async_database:
            with self.subTest(name := decorate.__name__):
                self.catalog.register(decorate(lambda database, key: database + key), name=name)
                self.assertEqual(self.runOnce(functools.partial(call_tool, name), "!").output, "db!")
                self.assertIs(type(self.runOnce(functools.partial(call_tool, name), 1, check=False).error), TypeError)

    def test_a_decorated_tool_still_refuses_arguments_that_do_not_fit(self):
        self.catalog.register(shop.charge)
        self.assertRaisesRegex(ToolInvalidArgsError, "'amount'", self.catalog.resolve("charge"))

    def test_an_async_tool_fails_at_the_await(self):
        async def agent(_):
            return await asyncio.gather(call_tool("fetch", "a"), call_tool("fetch", url="b"), return_exceptions=True)

        self.catalog.register(shop.fetch)
        self.simulateFailure("fetch")
        failed, page = self.runOnce(agent).output
        self.assertEqual((failed.tool, page), ("fetch", "page b"))

    def test_a_cancelled_call_is_recorded_as_failed(self):
        async def agent(_):
            async with asyncio.timeout(0):
                await call_tool("sleep", 3600)

        self.catalog.register(asyncio.sleep)
        self.assertEqual(outcomes(self.runOnce(agent, check=False).log), ["invoked sleep", "failed sleep"])

    def test_arguments_are_recorded_as_they_were_and_paired_with_their_result(self):
        self.catalog.register(lambda name: name.pop(), name="pop")
        log = self.runOnce(lambda _: call_tool("pop", name=[1, 2])).log
        self.assertEqual(payloads(log, "tool.invoked", "args"), [{"name": [1, 2]}])
        self.assertEqual(payloads(log, "tool.invoked", "call_id"), payloads(log, "tool.completed", "call_id"))
