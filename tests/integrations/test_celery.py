"""Celery's eager tasks and tenacity see faults inside their own retry."""

import os
import runpy
from unittest import mock

from harbortest import HarborTestCase, called, canary, find_leaks
from tests.support import ANN, BOB, failure_of, run_case

from . import require
from .processes import EXAMPLES

require("celery", "tenacity", "requests", "httpx")

import celery  # noqa: E402
import httpx  # noqa: E402
import requests  # noqa: E402
import tenacity  # noqa: E402

app = celery.Celery(broker="memory://", set_as_current=False)
app.conf.task_always_eager = True


@app.task
def plain(text):
    return text


@app.task(bind=True, autoretry_for=[ConnectionError])
def bound(task, text):
    return text


@app.task(autoretry_for=[ConnectionError], retry_backoff=True)
def retrying(text):
    return text


@celery.shared_task(autoretry_for=[ConnectionError])
def shared(text):
    return text


@app.task(bind=True)
def by_hand(self, text):
    try:
        return plain(text)
    except ConnectionError as error:
        raise self.retry(exc=error) from error


class Mailer(celery.Task):
    name, autoretry_for = "mailer", (ConnectionError,)

    def run(self, text):
        return text


mailer = app.register_task(Mailer())


class CeleryTests(HarborTestCase):
    def setUp(self):
        self.enterContext(mock.patch.dict(os.environ, CELERY_BROKER_URL="memory://"))
        self.enterContext(mock.patch.object(celery._state._tls, "current_app", app))

    def assertRetries(self, target, name, task):
        self.watch(target)
        self.simulateFailure(name, "transient", 2)
        result = self.runOnce(lambda text: task.apply([text]).get(), "hi")
        self.assertEqual(result.output, "hi")
        self.assertSequence(result, ["tool.failed", "tool.failed", "tool.completed"])
        self.assertEqual([event.payload["args"] for event in result.log.select(called(name))], [{"text": "hi"}] * 3)

    def test_a_tasks_own_retry_sees_the_fault(self):
        for case in [
            (bound, "bound", bound),
            (f"{__name__}.retrying", "retrying", retrying),
            (shared, "shared", shared),
            (plain, "plain", by_hand),
            (mailer, "Mailer", mailer),
        ]:
            with self.subTest(case[1]):
                self.assertRetries(*case)

    def test_a_task_without_a_retry_fails(self):
        self.watch(plain)
        self.simulateFailure("plain")
        with self.assertRaises(ConnectionError):
            self.runOnce(lambda text: plain.delay(text).get(), "hi")

    def test_a_shared_task_belongs_to_the_tests_app(self):
        self.assertTrue(self.runOnce(lambda _: shared.app is app).output)

    def test_a_caller_paused_in_a_task_lets_the_other_get_its_result(self):
        self.watch(plain)
        self.assertIsolated(lambda: lambda text: plain.delay(text).get(), families=["interleaved"])

    def test_an_eager_result_is_checked_for_leaks(self):
        self.assertTrue(find_leaks(self.runOnce(lambda _: plain.delay(canary(ANN)), identity=BOB)))

    def test_the_docs_example_passes(self):
        result = run_case(runpy.run_path(str(EXAMPLES / "test_celery_example.py"))["RetryTests"])
        self.assertEqual((result.testsRun, result.errors, result.failures), (2, [], []))


def patient(error):
    retry = tenacity.retry_if_exception_type(error)
    return tenacity.retry(retry=retry, wait=tenacity.wait_fixed(60), stop=tenacity.stop_after_attempt(3))


class TenacityTests(HarborTestCase):
    def test_it_retries_a_librarys_own_errors(self):
        def fetch(text):
            return text

        async def fetch_async(text):
            return text

        for error in (requests.ConnectionError, requests.Timeout, httpx.ConnectError, httpx.ReadTimeout):
            for function in (fetch, fetch_async):
                with self.subTest(error=error, function=function.__name__):
                    agent = patient(error)(function)
                    self.watch(agent, errors={"transient": error})
                    self.simulateFailure(function.__name__, "transient", 2)
                    result = self.runOnce(agent, "hi", virtual_time=True)
                    self.assertSequence(result, ["tool.failed", "tool.failed", "tool.completed"])

    def test_a_sweep_finds_a_retried_charge(self):
        charges = []

        @patient(httpx.ReadTimeout)
        def charge(amount):
            charges.append(amount)

        def scenario():
            charges.clear()
            self.runOnce(charge, 5, check=False)
            self.assertLessEqual(len(charges), 1)

        self.watch(charge, errors={"timeout": httpx.ReadTimeout})
        self.assertIn("2 not less than or equal to 1", failure_of(self.assertSurvivesFaults, scenario))
