"""A service that didn't work, or work that belongs to nobody, is never a pass."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor

from harbortest import HarborTestCase, called

from ..integrations import require
from ..support import ANN, BOB, PATIENCE, failure_of
from .desks import Desk, Retrying, charge

require("fastapi", "flask", "httpx")

import flask  # noqa: E402
import httpx  # noqa: E402
from fastapi import FastAPI, HTTPException  # noqa: E402
from fastapi.testclient import TestClient  # noqa: E402

from .apps import asgi_app  # noqa: E402

URL = "http://127.0.0.1"


class ErrorResponseTests(HarborTestCase):
    def isolate(self, handler, parameter="text", **options):
        app = FastAPI()
        app.get("/")(handler)
        client = TestClient(app, raise_server_exceptions=False)
        return self.assertIsolated(
            lambda: lambda text: client.get("/", params={parameter: text}), families=["in_turn"], **options
        )

    def test_a_service_that_answers_passes(self):
        self.assertTrue(self.isolate(lambda text: text).complete)

    def test_a_misnamed_parameter_fails(self):
        self.assertIn("answered 422", failure_of(self.isolate, lambda text: text, parameter="txet"))

    def test_a_refusal_that_echoes_the_canary_fails(self):
        def refuse(text):
            raise HTTPException(401, text)

        self.assertIn("answered 401", failure_of(self.isolate, refuse))

    def test_a_crash_fails(self):
        self.assertIn("answered 500", failure_of(self.isolate, lambda text: text.missing))

    def test_an_error_that_is_only_logged_fails(self):
        logger = logging.getLogger(self.id())
        logger.addHandler(logging.NullHandler())

        def apologise(text):
            logger.error("The model is down.")
            return text

        self.assertIn("The model is down.", failure_of(self.isolate, apologise))

    def test_ok_can_reject_an_error_in_the_body_of_a_200(self):
        def ok(result):
            return "error" not in result.output.json()

        self.assertIn("ok= rejects", failure_of(self.isolate, lambda text: {"error": text}, ok=ok))
        self.assertTrue(self.isolate(lambda text: {"reply": text}, ok=ok).complete)

    def test_a_wsgi_app_passes_only_with_a_good_status(self):
        app = flask.Flask(__name__)
        app.get("/<int:status>/<text>")(lambda status, text: (text, status))
        over_httpx = self.enterContext(httpx.Client(transport=httpx.WSGITransport(app)))
        for client in app.test_client(), over_httpx:

            def isolate(status, client=client):
                return self.assertIsolated(
                    lambda: lambda text: client.get(f"{URL}/{status}/{text}"), families=["in_turn"]
                )

            with self.subTest(type(client).__name__):
                self.assertTrue(isolate(200).complete)
                self.assertIn("answered 403", failure_of(isolate, 403))
                self.assertIn("answered 500", failure_of(isolate, 500))

    def test_a_sweep_of_a_service_that_refuses_everything_fails(self):
        self.watch(charge)
        client = TestClient(asgi_app(Retrying()))

        def sweep(parameter):
            return self.assertSurvivesFaults(
                lambda: self.runOnce(lambda text: client.get("/sync", params={parameter: text}), "tea")
            )

        self.assertTrue(sweep("text").complete)
        self.assertIn("422", failure_of(sweep, "txet"))


class Quiet(Desk):
    async def answer_async(self, text):
        return text


class UnattributedCallTests(HarborTestCase):
    def ask_during_anothers_run(self, desk, path):
        self.watch(charge)
        client = self.enterContext(TestClient(asgi_app(desk)))
        has_begun, may_end = threading.Event(), threading.Event()

        def linger(_):
            has_begun.set()
            may_end.wait(PATIENCE)

        with ThreadPoolExecutor() as pool:
            other = pool.submit(self.runOnce, linger, identity=BOB)
            self.assertTrue(has_begun.wait(PATIENCE))
            result = self.runOnce(lambda text: client.get(path, params={"text": text}), "tea", identity=ANN)
            may_end.set()
        return result, other.result()

    def test_a_workers_call_while_two_runs_are_active_lets_no_count_pass(self):
        for result in self.ask_during_anothers_run(Retrying(), "/worker"):
            for count in 0, 1:
                with self.subTest(result.identity.user_id, count=count):
                    self.assertIn("can't count", failure_of(self.assertEventCount, result, called("charge"), count))

    def test_a_handlers_call_counts_for_its_own_run_only(self):
        anns, bobs = self.ask_during_anothers_run(Retrying(), "/async")
        self.assertEventCount(anns, called("charge"), 1)
        self.assertEventCount(bobs, called("charge"), 0)

    def test_a_worker_that_makes_no_call_lets_a_count_of_zero_pass(self):
        for result in self.ask_during_anothers_run(Quiet(), "/worker"):
            self.assertEventCount(result, called("charge"), 0)
