"""A test client waits for a handler's background tasks, though the reply was sent before them."""

import uuid

from harbortest import HarborTestCase, canary

from ..integrations import require
from ..support import failure_of

require("fastapi", "httpx")

from fastapi import BackgroundTasks, FastAPI  # noqa: E402
from fastapi.testclient import TestClient  # noqa: E402


def send_mail(text):
    return "accepted"


def mailer(after_a_failure):
    def serve():
        app = FastAPI()
        jobs = {}

        def work(job, text):
            try:
                send_mail(text)
                jobs[job] = "sent"
            except Exception:
                jobs[job] = after_a_failure

        @app.post("/mail")
        def start(text: str, tasks: BackgroundTasks):
            job = uuid.uuid4().hex
            jobs[job] = "queued"
            tasks.add_task(work, job, text)
            return {"id": job}

        @app.get("/mail/{job}")
        def read(job: str):
            return {"status": jobs[job]}

        with TestClient(app) as client:
            yield lambda request: client.request(*request)

    return serve


def send_and_ask(who):
    accepted = yield "POST", f"/mail?text={canary(who)}"
    yield "GET", f"/mail/{accepted.json()['id']}"


class BackgroundTaskTests(HarborTestCase):
    def setUp(self):
        super().setUp()
        self.watch(send_mail)

    def test_a_job_that_is_read_as_failed_is_no_false_success(self):
        self.assertTrue(self.assertRecovers(mailer("failed"), send_and_ask, effects=["send_mail"]).complete)

    def test_one_that_is_read_as_done_is(self):
        message = failure_of(self.assertRecovers, mailer("sent"), send_and_ask, effects=["send_mail"])
        self.assertIn("send_mail never took effect", message)
