"""How the records of logging, structlog and loguru become events."""

import asyncio
import logging
import threading
import unittest

from harbortest import Harness, assert_no_leaks, canary, run_once
from tests.events.test_shapes import library
from tests.support import BOB, PATIENCE, failure_of


def records(log):
    return [event.payload for event in run_once(lambda _: log()).log.select("log.record")]


def said(log):
    return [(record["level"], record["message"]) for record in records(log)]


class LoggerCase(unittest.TestCase):
    def setUp(self):
        self.emitted = []
        self.handler = logging.Handler()
        self.handler.emit = self.emitted.append
        self.logger = logging.getLogger(self.id())
        self.logger.propagate = False
        self.logger.addHandler(self.handler)
        self.logger.setLevel(logging.ERROR)


class LoggingTests(LoggerCase):
    def test_info_and_above_are_recorded_but_handlers_get_only_what_the_level_allows(self):
        def log():
            self.logger.debug("a")
            self.logger.info("b %s", 1)
            self.logger.log(logging.WARNING, "c %(n)d", {"n": 2})
            self.logger.error("d")
            self.assertFalse(self.logger.isEnabledFor(logging.INFO))

        self.assertEqual(said(log), [("INFO", "b 1"), ("WARNING", "c 2"), ("ERROR", "d")])
        self.assertEqual([(record.msg, record.funcName) for record in self.emitted], [("d", "log")])

    def test_an_adapter_adds_its_fields_at_any_level(self):
        adapter = logging.LoggerAdapter(logging.LoggerAdapter(self.logger, {"tenant": "acme"}))
        extras = [record["extra"] for record in records(lambda: (adapter.info("a"), adapter.error("b")))]
        self.assertEqual(extras, [{"tenant": "acme"}] * 2)

    def test_arguments_that_do_not_fit_are_recorded_as_they_are(self):
        self.assertEqual(said(lambda: self.logger.info("%d", "a")), [("INFO", ["%d", ("a",)])])

    def test_the_whole_chain_of_a_logged_exception_is_checked(self):
        def agent(hides_context):
            try:
                try:
                    raise KeyError(canary(BOB))
                except KeyError:
                    if hides_context:
                        raise ValueError from None
                    int("")
            except ValueError:
                self.logger.exception("failed")

        self.assertIn("extra.exc_context[0]", failure_of(assert_no_leaks, run_once(agent, False)))
        assert_no_leaks(run_once(agent, True))

    def test_a_thread_of_no_run_is_recorded_while_a_run_is_active(self):
        asked = threading.Event()
        server = threading.Thread(target=lambda: asked.wait(PATIENCE) and self.logger.info("served"))
        server.start()
        with Harness() as harness:
            log = harness.run_once(lambda _: (asked.set(), server.join(PATIENCE))).log
        found = [(event.identity, event.payload["message"]) for event in log.select("log.record")]
        self.assertEqual(found, [(None, "served")])

    def test_nothing_is_recorded_while_no_run_is_active_and_no_patch_is_left(self):
        before = dict(vars(logging.Logger))
        with Harness() as harness:
            self.logger.error("a")
            self.logger.info("b")
        self.assertEqual((harness.event_log.select("log.record"), dict(vars(logging.Logger))), ([], before))


class StructlogTests(LoggerCase):
    def setUp(self):
        super().setUp()
        self.structlog = library("structlog")

    def test_a_record_has_its_bound_fields_and_those_that_processors_add(self):
        callsite = self.structlog.processors.CallsiteParameterAdder
        processors = [callsite([self.structlog.processors.CallsiteParameter.FUNC_NAME]), lambda *args: "line"]
        logger = self.structlog.wrap_logger(self.structlog.ReturnLogger(), processors).bind(tenant="acme")

        def log():
            self.assertEqual(logger.warn("a %s", 1, order=17), "line")

        extra = {"tenant": "acme", "order": 17, "func_name": "log"}
        self.assertEqual(records(log), [{"logger": "structlog", "level": "WARNING", "message": "a 1", "extra": extra}])

    def test_info_is_recorded_but_not_emitted_under_a_higher_level(self):
        sink = self.structlog.testing.CapturingLogger()
        logger = self.structlog.wrap_logger(sink, wrapper_class=self.structlog.make_filtering_bound_logger(40))

        def log():
            logger.debug("a")
            logger.info("b")
            logger.log(30, "c")
            asyncio.run(logger.ainfo("d"))

        self.assertEqual((said(log), sink.calls), ([("INFO", "b"), ("WARNING", "c"), ("INFO", "d")], []))

    def test_a_record_that_is_forwarded_to_logging_is_recorded_once(self):
        stdlib = self.structlog.stdlib
        for filters in ([], [stdlib.filter_by_level]):
            logger = self.structlog.wrap_logger(
                self.logger, [*filters, stdlib.render_to_log_kwargs], stdlib.BoundLogger
            )
            found = said(lambda logger=logger: (logger.info("a %d", 1), logger.exception("b")))
            self.assertEqual(found, [("INFO", "a 1"), ("ERROR", "b")])
        self.assertEqual([record.msg for record in self.emitted], ["b", "b"])


class LoguruTests(LoggerCase):
    def setUp(self):
        super().setUp()
        self.loguru = library("loguru").logger
        self.loguru.remove()
        self.addCleanup(self.loguru.remove)

    def test_info_and_above_are_recorded_once_and_handlers_get_only_what_their_level_allows(self):
        self.loguru.add(self.logger.error, level="ERROR", format="{function} {message}")

        def log():
            with self.loguru.contextualize(tenant="acme"):
                self.loguru.debug("a")
                self.loguru.bind(order=17).info("b {}", 1)
                self.loguru.error("c {n}", n=2)

        found = [(record["level"], record["message"], record["extra"]) for record in records(log)]
        expected = [("INFO", "b 1", {"tenant": "acme", "order": 17}), ("ERROR", "c 2", {"tenant": "acme", "n": 2})]
        self.assertEqual((found, [record.msg for record in self.emitted]), (expected, ["log c 2\n"]))

    def test_a_record_that_logging_forwards_is_recorded_once(self):
        self.handler.emit = lambda record: self.loguru.error(record.getMessage())
        self.assertEqual(said(lambda: self.logger.error("a")), [("ERROR", "a")])

    def test_a_caught_exception_is_checked(self):
        self.loguru.add(lambda line: None)
        result = run_once(self.loguru.catch(lambda _: {}[canary(BOB)]))
        self.assertIn("extra.exc_info", failure_of(assert_no_leaks, result))
